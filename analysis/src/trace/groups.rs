//! Groups of functions, which reports then take for one function each.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, FunctionId, NameError, Trace};
use crate::util::name::{crate_of, generic_of};

/// The group of the functions whose names tell no crate, as those of C.
const NO_CRATE: &str = "(no crate)";

/// What functions are grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupBy {
    /// Their crate, or their outermost namespace.
    Crate,
    /// Their name without generic arguments.
    Generic,
}

impl GroupBy {
    pub(crate) fn name_for(self, function: &str) -> String {
        match self {
            Self::Crate => crate_of(function).unwrap_or(NO_CRATE).to_owned(),
            Self::Generic => generic_of(function),
        }
    }
}

/// Some functions, sorted into groups. A group's id is its index.
#[derive(Debug)]
pub(crate) struct Groups {
    pub(crate) groups: Vec<Function>,
    /// The group of each function.
    pub(crate) of: Vec<FunctionId>,
}

impl Groups {
    pub(crate) fn new(functions: &[Function], by: GroupBy) -> Self {
        Self::by_key(functions, functions.iter().map(|function| (by.name_for(&function.name), false)))
    }

    /// A key is the group's name, and a flag that keeps two groups of one name apart.
    fn by_key(functions: &[Function], keys: impl Iterator<Item = (String, bool)>) -> Self {
        let (mut groups, mut ids) = (Vec::<Function>::new(), FxHashMap::default());
        let add = |(function, key): (&Function, (String, bool))| {
            let id = *ids.entry(key).or_insert_with_key(|(name, _)| {
                groups.push(Function { name: name.clone(), file: function.file.clone(), ..*function });
                FunctionId(groups.len() as u32 - 1)
            });
            let group = &mut groups[id.index()];
            group.file.take_if(|file| function.file.as_ref() != Some(file));
            group.line.take_if(|line| group.file.is_none() || function.line != Some(*line));
            group.named &= function.named;
            group.called |= function.called;
            group.partial |= function.partial;
            group.muted |= function.muted;
            id
        };
        let of = functions.iter().zip(keys).map(add).collect();
        Self { groups, of }
    }
}

/// What a trace keeps of its functions once groups stand in their place.
#[derive(Debug)]
pub(super) struct Members {
    by: GroupBy,
    functions: Vec<Function>,
    group_of: Vec<FunctionId>,
}

impl Trace {
    /// Makes each group one function, for every walk and report from now on. It must be called only once.
    pub fn group(&mut self, by: GroupBy) {
        self.replace_functions(by, Groups::new(&self.functions, by));
    }

    /// As [`Self::group`], and gives what `pattern` picks: the group of that name, or else functions.
    ///
    /// Those functions stay out of the other groups, so that a report can be of one function and by crate.
    pub fn group_around(&mut self, by: GroupBy, pattern: &str) -> Result<Vec<FunctionId>, NameError> {
        let usual = Groups::new(&self.functions, by);
        if let Some(index) = usual.groups.iter().position(|group| group.name == pattern) {
            self.replace_functions(by, usual);
            return Ok(vec![FunctionId(index as u32)]);
        }
        let picked = FxHashSet::from_iter(self.find_functions(pattern)?);
        let (generics, ids) = (Groups::new(&self.functions, GroupBy::Generic), (0..).map(FunctionId));
        let left = ids.clone().zip(&generics.of).filter(|(id, _)| !picked.contains(id));
        let left: FxHashSet<FunctionId> = left.map(|(_, &generic)| generic).collect();
        let keys = ids.zip(&self.functions).map(|(id, function)| match generics.of[id.index()] {
            _ if !picked.contains(&id) => (usual.groups[usual.of[id.index()].index()].name.clone(), false),
            // The name of a generic would promise all of its instances.
            generic if left.contains(&generic) => (function.name.clone(), true),
            generic => (generics.groups[generic.index()].name.clone(), true),
        });
        let groups = Groups::by_key(&self.functions, keys);
        let mut found: Vec<FunctionId> = picked.iter().map(|id| groups.of[id.index()]).collect();
        found.sort_unstable();
        found.dedup();
        self.replace_functions(by, groups);
        Ok(found)
    }

    fn replace_functions(&mut self, by: GroupBy, Groups { groups, of }: Groups) {
        debug_assert!(self.members.is_none());
        for recording in &mut self.recordings {
            let grouped = recording.functions.mapped(|function| of[function.index()]);
            recording.ungrouped = Some(std::mem::replace(&mut recording.functions, grouped));
        }
        let functions = std::mem::replace(&mut self.functions, groups);
        self.members = Some(Members { by, functions, group_of: of });
    }

    /// What [`Self::functions`] are groups by, if they are.
    pub fn grouped_by(&self) -> Option<GroupBy> {
        self.members.as_ref().map(|members| members.by)
    }

    /// The functions as they were before any grouping. Filters and [`super::Muting`] are about these.
    pub fn ungrouped_functions(&self) -> &[Function] {
        self.members.as_ref().map_or(&self.functions, |members| &members.functions)
    }

    /// Which of [`Self::functions`] one of [`Self::ungrouped_functions`] is in.
    pub(crate) fn group_of(&self, ungrouped: FunctionId) -> FunctionId {
        self.members.as_ref().map_or(ungrouped, |members| members.group_of[ungrouped.index()])
    }
}
