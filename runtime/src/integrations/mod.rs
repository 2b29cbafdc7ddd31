//! Bridges to other tools, each behind its feature.

#[cfg(has_itt)]
pub(crate) mod itt;
#[cfg(feature = "tracing")]
pub(crate) mod layer;
