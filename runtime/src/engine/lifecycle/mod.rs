//! Starts and ends recordings: at load and exit, on the program's calls, after a fork and on a signal.

pub(crate) mod control;
mod launch;
mod load;
mod signals;
