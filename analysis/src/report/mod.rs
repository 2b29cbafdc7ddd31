//! The answers that the report commands print. Each is a function that walks the selection.

pub mod account;
pub mod callers;
pub mod diff;
pub mod frames;
pub mod hotspots;
pub mod linked_tree;
mod muting;
pub mod slowest;
mod tallies;
#[cfg(test)]
mod tests;
pub mod tree;

pub use muting::permanent_filter;
pub use tallies::tallies;
