//! Self time by stack, for folded stacks and the flame graph. Memory follows the number of distinct stacks.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::output::Output;
use super::window::{self, Windowed};
use super::{Export, Notice};
use crate::Error;
use crate::text::printable;
use crate::walk::{Call, CallEnd, Entry, Event, Visitor};

/// Each line repeats its callers, so the output of a recursion grows with the square of its depth.
pub(super) const MAX_DEPTH: usize = 2048;

/// A stack: its innermost function, under the node of the rest.
#[derive(Default)]
pub(super) struct Node {
    name: u32,
    parent: u32,
    /// Of its whole calls, which add up without rounding.
    self_ticks: u64,
    self_time: u64,
    pub(super) total_time: u64,
    /// In order of name. Those without any time are left out.
    children: Vec<u32>,
}

/// All selected threads together. Functions of one name are one.
pub(super) struct Stacks {
    names: Vec<String>,
    /// The first is the root, which is no call.
    nodes: Vec<Node>,
    pub(super) notices: Vec<Notice>,
}

impl Stacks {
    pub(super) fn collect(export: Export<'_>) -> Result<Self, Error> {
        let printed: Vec<String> =
            export.trace.functions().iter().map(|it| printable(&it.name).into_owned()).collect();
        let mut names = printed.clone();
        names.sort_unstable();
        names.dedup();
        let name_of = printed.iter().map(|name| names.partition_point(|other| other < name) as u32).collect();
        let mut collector = Collector { name_of, nodes: vec![Node::default()], ..Collector::default() };
        let orphans = window::walk(export, &mut collector)?;

        let Collector { mut nodes, dropped, too_deep, .. } = collector;
        // A node comes after its parent.
        for index in (1..nodes.len()).rev() {
            let node = &mut nodes[index];
            node.self_time = node.self_time.saturating_add(export.trace.ns(node.self_ticks));
            node.total_time = node.total_time.saturating_add(node.self_time);
            let (time, parent) = (node.total_time, node.parent as usize);
            nodes[parent].total_time = nodes[parent].total_time.saturating_add(time);
            nodes[parent].children.extend((time > 0).then_some(index as u32));
        }
        for index in 0..nodes.len() {
            let mut children = std::mem::take(&mut nodes[index].children);
            children.sort_unstable_by_key(|&child| nodes[child as usize].name);
            nodes[index].children = children;
        }
        let gaps = (dropped > 0).then_some(Notice::Gaps { calls: dropped });
        let deep = (too_deep > 0).then_some(Notice::DeepCallsMerged { calls: too_deep });
        Ok(Self { names, nodes, notices: [gaps, deep, orphans].into_iter().flatten().collect() })
    }

    pub(super) fn root(&self) -> &Node {
        &self.nodes[0]
    }

    /// Fit for one line of text.
    pub(super) fn name(&self, node: &Node) -> &str {
        &self.names[node.name as usize]
    }

    pub(super) fn children<'a>(&'a self, node: &'a Node) -> impl DoubleEndedIterator<Item = &'a Node> {
        node.children.iter().map(|&child| &self.nodes[child as usize])
    }

    pub(super) fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        // The format has no escape for its separator, so a name gets the full-width semicolon instead.
        let names: Vec<String> = self.names.iter().map(|name| name.replace(';', "；")).collect();
        let mut out = Output::new(out);
        let mut line = String::new();
        let mut pending: Vec<(&Node, usize)> =
            self.children(self.root()).rev().map(|node| (node, 0)).collect();
        while let Some((node, callers_length)) = pending.pop().filter(|_| !out.has_failed()) {
            line.truncate(callers_length);
            line.push_str(&names[node.name as usize]);
            if node.self_time > 0 {
                writeln!(out.bytes, "{line} {}", node.self_time)?;
                out.write_if_full();
            }
            line.push(';');
            pending.extend(self.children(node).rev().map(|child| (child, line.len())));
        }
        out.finish().map(drop)
    }
}

struct OpenCall {
    node: u32,
    start: u64,
    /// The time so far in its callees and in gaps.
    elsewhere: u64,
}

#[derive(Default)]
struct Collector {
    name_of: Vec<u32>,
    nodes: Vec<Node>,
    /// By parent and name.
    children: FxHashMap<(u32, u32), u32>,
    open: Vec<OpenCall>,
    dropped: u64,
    too_deep: u64,
}

impl Visitor for Collector {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        let (parent, name) =
            (self.open.last().map_or(0, |call| call.node), self.name_of[entry.function.index()]);
        let node = if self.open.len() >= MAX_DEPTH {
            self.too_deep += 1;
            parent
        } else {
            *self.children.entry((parent, name)).or_insert_with(|| {
                self.nodes.push(Node { name, parent, ..Node::default() });
                self.nodes.len() as u32 - 1
            })
        };
        self.open.push(OpenCall { node, start: entry.time, elsewhere: 0 });
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(OpenCall { node, elsewhere, .. }) = self.open.pop() else { return };
        let (node, length) = (&mut self.nodes[node as usize], call.end - call.start);
        if call.is_whole() {
            node.self_ticks = node.self_ticks.saturating_add(call.self_ticks);
        } else if call.ending != CallEnd::Abandoned {
            // It was running for all that was seen of it, which is not known of an abandoned call.
            node.self_time = node.self_time.saturating_add(length.saturating_sub(elsewhere));
        }
        if let Some(caller) = self.open.last_mut() {
            caller.elsewhere = caller.elsewhere.saturating_add(length);
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        let &Event::Gap { calls, from, mut to, .. } = event else { return };
        self.dropped = self.dropped.saturating_add(calls);
        for call in self.open.iter_mut().rev() {
            if to <= from {
                break;
            }
            call.elsewhere = call.elsewhere.saturating_add(to.saturating_sub(from.max(call.start)));
            to = to.min(call.start);
        }
    }
}

impl Windowed for Collector {}
