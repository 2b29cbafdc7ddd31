//! The inlining module.
