//! What is derived from a walk. Each concept has its one implementation here, which the reports, the exports and
//! the timeline share.

pub(crate) mod account;
pub(crate) mod call_tree;
pub mod counting;
pub(crate) mod flame;
pub mod frames;
pub mod links;
pub mod off_cpu;
pub mod omissions;
pub mod overhead;
pub mod samples;
pub(crate) mod tasks;
pub(crate) mod window;
