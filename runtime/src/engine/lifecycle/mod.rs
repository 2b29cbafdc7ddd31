//! Starts and ends recordings: at load and exit, on the program's calls and on `flightline control`, after a fork and on a signal.

#[cfg(flightline_sleds)]
pub mod choices;
pub(crate) mod control;
mod launch;
mod load;
#[cfg(flightline_sleds)]
mod modules;
#[cfg(flightline_sleds)]
mod namespaces;
#[cfg_attr(not(linux_features), path = "without_linux/remote.rs")]
mod remote;
#[cfg_attr(windows, path = "windows/signals.rs")]
mod signals;
