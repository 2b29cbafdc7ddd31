//! What a function inlines and calls, from the binary alone.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Reference;
use super::edge::{Calls, Edge, Inlined};
use super::names;
use super::program::{FileId, Location, Program};

/// Real calls fan out without end, so they are followed only until the tree has this many nodes.
const MAX_NODES: usize = 200_000;
pub(super) const MAX_DEPTH: usize = 200;

/// A function that its parent inlines or calls.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its path, or with line tables only, perhaps just the last segment.
    pub name: String,
    /// How its parent reaches it. For the root, [`Inlined::Unknown`].
    pub edge: Edge,
    /// The number of calls between the root and it.
    pub depth: u32,
}

pub(super) fn build(program: &Program, name: &str, depth: Option<usize>) -> Vec<Node> {
    // An `async fn` only makes a future. What it does is in its body.
    let is_root = |&copy: &usize| {
        let own = program.function_of(copy).name();
        own == name
            || program.is_asynchronous_body(program.instances[copy].function) && names::enclosing(own) == name
    };
    let copies = (0..program.instances.len()).filter(is_root).collect();
    let mut builder =
        Builder { program, follows_calls: depth.is_some(), nodes: Vec::new(), open: FxHashSet::default() };
    let root = Group { name, copies, ..Group::default() };
    if !root.copies.is_empty() {
        builder.add(root, 0, depth.unwrap_or(MAX_DEPTH).min(MAX_DEPTH));
    }
    builder.nodes
}

/// The copies of one function that a parent reaches.
#[derive(Default)]
pub(super) struct Group<'a> {
    name: &'a str,
    pub(super) copies: Vec<usize>,
    pub(super) calls: Calls,
    address_taken: bool,
}

struct Builder<'a> {
    program: &'a Program,
    follows_calls: bool,
    nodes: Vec<Node>,
    /// The copies on the way from the root.
    open: FxHashSet<usize>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, mut group: Group<'a>, depth: u32, levels_left: usize) {
        let program = self.program;
        let mut inlined = group.calls.answer();
        let is_root = inlined == Inlined::Unknown;
        let mut note = None;
        if inlined == Inlined::Yes && group.address_taken {
            (inlined, note) = (Inlined::Partly, Some("also called through a pointer".to_owned()));
        }
        if levels_left > 0 {
            let is_full = self.nodes.len() >= MAX_NODES;
            group.copies.retain(|&copy| {
                let is_call = !is_root && program.instances[copy].address.is_some();
                let obstacle = if is_call && !self.follows_calls {
                    return false;
                } else if self.open.contains(&copy) {
                    "recursive".to_owned()
                } else if is_call && is_full {
                    "not followed: the tree is too large, so lower the depth".to_owned()
                } else if is_root && program.described_as(copy).name() != program.function_of(copy).name() {
                    format!("its code is that of {}", program.described_as(copy).name())
                } else if is_root && program.function_of(copy).extent.is_none() {
                    "no debug information: build its crate with `debug = 1` in Cargo.toml".to_owned()
                } else {
                    return true;
                };
                note.get_or_insert(obstacle);
                false
            });
        }
        if is_root && !program.has_code {
            note = Some("real calls are not listed: the file's code cannot be read".to_owned());
        }

        let edge = group.calls.edge(program, inlined, note);
        self.nodes.push(Node { name: group.name.to_owned(), edge, depth });
        if levels_left > 0 {
            self.open.extend(&group.copies);
            for callee in callees(program, &group.copies) {
                self.add(callee, depth + 1, levels_left - 1);
            }
            group.copies.iter().for_each(|copy| _ = self.open.remove(copy));
        }
    }
}

/// What `copies` inline and call. Of what the runtime's frames do, only the user's functions are kept.
pub(super) fn callees<'a>(program: &'a Program, copies: &[usize]) -> Vec<Group<'a>> {
    let mut groups = Groups { program, by_name: FxHashMap::default() };
    let mut calls_pointer = false;
    // Inside the runtime, the user's line that led there stands for its own.
    let mut pending: Vec<(usize, bool, Option<Location>)> =
        copies.iter().map(|&copy| (copy, false, None)).collect();
    while let Some((instance, in_runtime, outer_site)) = pending.pop() {
        let site_of = |own| if in_runtime { outer_site } else { own };
        let is_listed = |callee: usize| {
            let function = program.function_of(callee);
            if in_runtime { program.is_users(function) } else { !function.is_runtime }
        };
        for &child in &program.instances[instance].inlined {
            let site = site_of(program.instances[child].call_site);
            if is_listed(child) {
                let group = groups.of(child);
                group.copies.push(child);
                group.calls.inlined.push(site);
            } else {
                pending.push((child, true, site));
            }
        }
        for &(reference, location) in &program.instances[instance].references {
            match reference {
                Reference::Call(address) => {
                    let targets = program.called(program.entry_points[&address][0]);
                    for target in targets.into_iter().filter(|&target| is_listed(target)) {
                        let group = groups.of(target);
                        group.copies.push(target);
                        group.calls.real.push(site_of(location));
                    }
                }
                Reference::PointerCall => calls_pointer |= !in_runtime,
                Reference::Address(_) => {}
            }
        }
    }
    if calls_pointer {
        groups.note_addresses_taken(copies);
    }
    let mut groups: Vec<_> = groups.by_name.into_values().filter(|group| !group.copies.is_empty()).collect();
    for group in &mut groups {
        group.copies.sort_unstable();
        group.copies.dedup();
    }
    groups.sort_by_cached_key(|group| {
        (group.calls.inlined.iter().chain(&group.calls.real).flatten().copied().min(), group.copies[0])
    });
    groups
}

struct Groups<'a> {
    program: &'a Program,
    by_name: FxHashMap<(&'a str, Option<FileId>), Group<'a>>,
}

impl<'a> Groups<'a> {
    fn of(&mut self, instance: usize) -> &mut Group<'a> {
        let function = self.program.function_of(instance);
        let name = function.name();
        let file = function.extent.filter(|_| function.path.is_none()).map(|extent| extent.file);
        self.by_name.entry((name, file)).or_insert_with(|| Group { name, ..Group::default() })
    }

    /// The instruction that takes an address often belongs to the inlined function that it is passed to.
    fn note_addresses_taken(&mut self, copies: &[usize]) {
        let program = self.program;
        let mut pending = copies.to_vec();
        while let Some(instance) = pending.pop() {
            pending.extend(&program.instances[instance].inlined);
            for (reference, _) in &program.instances[instance].references {
                if let Reference::Address(address) = reference {
                    self.of(program.entry_points[address][0]).address_taken = true;
                }
            }
        }
    }
}
