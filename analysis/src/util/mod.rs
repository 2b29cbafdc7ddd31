//! Tools that know nothing of traces.

pub(crate) mod cores;
pub mod histogram;
pub(crate) mod hot_loop;
pub mod name;
pub mod system;
pub mod text;
pub(crate) mod top;
pub mod value;

/// A callback, for any thread, that gets the bytes done and the total. `&|_, _| {}` ignores them.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
