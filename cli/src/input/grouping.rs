//! `--group`: reports on crates or on generics, in place of single functions.

use flightline_analysis::{FunctionId, GroupBy, NameError, Trace};

#[derive(clap::Args, Debug)]
pub(crate) struct GroupArgs {
    /// Take each group of functions for one function
    #[arg(long, value_enum, value_name = "BY", ignore_case = true)]
    group: Option<Group>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Group {
    /// All functions of one crate, or of one outermost C++ namespace
    Crate,
    /// All instances of one generic function or template
    Generic,
}

impl GroupArgs {
    pub(crate) fn by(&self) -> Option<GroupBy> {
        self.group.map(|group| match group {
            Group::Crate => GroupBy::Crate,
            Group::Generic => GroupBy::Generic,
        })
    }

    pub(crate) fn apply(&self, trace: &mut Trace) {
        self.by().into_iter().for_each(|by| trace.group(by));
    }

    /// As [`Self::apply`], for a report on the functions that `pattern` picks. Gives those.
    pub(crate) fn apply_around(
        &self,
        trace: &mut Trace,
        pattern: &str,
    ) -> Result<Vec<FunctionId>, NameError> {
        match self.by() {
            Some(by) => trace.group_around(by, pattern),
            None => trace.find_functions(pattern),
        }
    }
}
