//! Which of a binary's functions each traced function is.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::names;
use super::program::{Extent, Function, Program};
use crate::trace::Function as Traced;

/// For each function of `program`, the index of the traced function that it is. A function without calls in
/// the trace counts as untraced.
pub(super) fn assign(program: &Program, traced: &[Traced]) -> Vec<Option<usize>> {
    let index = Index::new(program, traced);
    let mut assigned = vec![None; program.functions.len()];
    let mut found: Vec<Vec<usize>> = vec![Vec::new(); traced.len()];
    // Stronger evidence goes first, and a function goes to the first that claims it.
    for rule in [Index::by_name_and_line, Index::by_name, Index::by_short_name, Index::by_line] {
        for (id, function) in traced.iter().enumerate() {
            if function.called && found[id].is_empty() {
                found[id] = rule(&index, function);
                found[id].retain(|&candidate| *assigned[candidate].get_or_insert(id) == id);
            }
        }
    }
    // The calls of an asynchronous function are the polls of its body, not the calls that make its future.
    for (id, function) in traced.iter().enumerate().filter(|(_, function)| function.called) {
        let bodies = index.asynchronous_bodies(function, &found[id]);
        if !bodies.is_empty() && bodies.iter().all(|&body| assigned[body].is_none_or(|owner| owner == id)) {
            found[id].iter().for_each(|&maker| assigned[maker] = None);
            bodies.iter().for_each(|&body| assigned[body] = Some(id));
        }
    }
    assigned
}

struct Index<'a> {
    program: &'a Program,
    traced: &'a [Traced],
    /// By plain path. Closures and asynchronous bodies stand under the function that they are written in.
    by_path: FxHashMap<String, Vec<usize>>,
    /// By the last segment of the file's path.
    by_file_name: FxHashMap<&'a std::ffi::OsStr, Vec<(usize, Extent)>>,
}

/// The first line of a function's own code, if the function may be the one declared on `line`.
fn opening(extent: Extent, line: u32) -> Option<u32> {
    [extent.first, extent.second].into_iter().find(|&opening| opening >= line)
}

impl<'a> Index<'a> {
    fn new(program: &'a Program, traced: &'a [Traced]) -> Self {
        let (by_path, by_file_name) = Default::default();
        let mut index = Self { program, traced, by_path, by_file_name };
        for (id, function) in program.functions.iter().enumerate() {
            if let Some(path) = &function.path {
                index.by_path.entry(names::enclosing(&names::plain(path)).to_owned()).or_default().push(id);
            }
            if let Some(extent) = function.extent.filter(|_| program.is_users(function)) {
                let name = program.file(extent.file).file_name().unwrap_or_default();
                index.by_file_name.entry(name).or_default().push((id, extent));
            }
        }
        index
    }

    fn function(&self, id: usize) -> &'a Function {
        &self.program.functions[id]
    }

    fn under_path(&self, path: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.by_path.get(&names::plain(path)).into_iter().flatten().copied()
    }

    /// The functions in the traced function's file.
    fn neighbours(&self, traced: &Traced) -> impl Iterator<Item = (usize, Extent)> {
        let file = Path::new(traced.file.as_deref().unwrap_or_default());
        let candidates = file.file_name().and_then(|name| self.by_file_name.get(name));
        candidates.into_iter().flatten().copied().filter(move |(_, extent)| {
            let path = self.program.file(extent.file);
            // Cargo gives the files of a crate from a registry by absolute paths.
            let is_foreign = file.is_relative() && path.to_string_lossy().contains("/registry/src/");
            path.ends_with(file) && !is_foreign
        })
    }

    /// Tells apart the likes of `From<A>` and `From<B>`, whose plain paths are the same.
    fn by_name_and_line(&self, traced: &Traced) -> Vec<usize> {
        let Some(line) = traced.line else { return Vec::new() };
        let mut found = self.by_name(traced);
        found.retain(|&id| self.function(id).extent.is_some_and(|at| (at.first..=at.last).contains(&line)));
        found
    }

    fn by_name(&self, traced: &Traced) -> Vec<usize> {
        self.under_path(&traced.name).filter(|&id| !self.function(id).is_closure()).collect()
    }

    /// With line tables only, an inlined function has just its last segment, and the lines that kept some code.
    /// Those follow the traced line, with no other function in between.
    fn by_short_name(&self, traced: &Traced) -> Vec<usize> {
        let (short, Some(line)) = (names::short(&traced.name), traced.line) else { return Vec::new() };
        let next_namesake = (self.traced.iter())
            .filter(|other| other.called && other.file == traced.file && other.line > traced.line)
            .filter_map(|other| other.line.filter(|_| names::short(&other.name) == short))
            .min();
        let next_function = (self.neighbours(traced))
            .filter(|&(id, at)| {
                at.first > line && self.function(id).short != short && !self.function(id).is_closure()
            })
            .map(|(_, at)| at.last)
            .min();
        (self.neighbours(traced))
            .filter(|&(id, _)| self.function(id).short == short)
            .filter(|&(id, at)| at.first == line || self.function(id).path.is_none())
            .filter(|(_, at)| at.last >= line && next_namesake.is_none_or(|next| at.last < next))
            .filter(|(_, at)| next_function.is_none_or(|next| at.first <= next))
            .map(|(id, _)| id)
            .collect()
    }

    /// For a name that the user chose: the one function that starts on the line, or at its attribute.
    fn by_line(&self, traced: &Traced) -> Vec<usize> {
        let Some(line) = traced.line else { return Vec::new() };
        let candidates =
            self.neighbours(traced).filter(|&(id, at)| at.first <= line && !self.function(id).is_closure());
        // `#[traced]` learns the default name from an item that it puts inside the function, on the same line.
        let inside = format!("{}::", names::plain(&traced.name));
        let is_inside =
            |id| self.function(id).path.as_ref().is_some_and(|it| names::plain(it).starts_with(&inside));
        let found = nearest(candidates.filter(|&(id, _)| !is_inside(id)), line);
        let identity = |&id: &usize| (&self.function(id).short, self.function(id).extent.map(|at| at.file));
        let is_one = found.iter().all(|other| identity(other) == identity(&found[0]));
        if is_one { found } else { Vec::new() }
    }

    fn asynchronous_bodies(&self, traced: &Traced, makers: &[usize]) -> Vec<usize> {
        let is_body = |id: &usize| self.program.is_asynchronous_body(*id);
        let paths = makers.iter().filter_map(|&id| self.function(id).path.as_deref()).chain([&*traced.name]);
        let mut bodies: Vec<usize> = paths.flat_map(|path| self.under_path(path)).filter(is_body).collect();
        if let Some(line) = traced.line {
            // A body without a path starts by the next line, and no function ends before it.
            let ends = self
                .neighbours(traced)
                .filter(|&(id, _)| !self.function(id).is_closure())
                .map(|(_, at)| at.last);
            let next_end = ends.filter(|&end| end >= line).min().unwrap_or(u32::MAX);
            let candidates = self.neighbours(traced).filter(|&(id, at)| {
                let slack = u32::from(self.function(id).path.is_none());
                is_body(&id) && at.first <= line.saturating_add(slack) && opening(at, line) <= Some(next_end)
            });
            bodies.extend(nearest(candidates, line));
        }
        bodies
    }
}

/// Those of the functions whose code opens soonest after `line`.
fn nearest(functions: impl Iterator<Item = (usize, Extent)>, line: u32) -> Vec<usize> {
    let openings: Vec<(u32, usize)> =
        functions.filter_map(|(id, at)| Some((opening(at, line)?, id))).collect();
    let soonest = openings.iter().map(|&(opening, _)| opening).min();
    openings.iter().filter(|&&(opening, _)| Some(opening) == soonest).map(|&(_, id)| id).collect()
}
