//! What the seeds and the targets agree on.

/// Stands between the two files of one input.
pub(crate) const SEPARATOR: &[u8] = b"--NEXT--";
