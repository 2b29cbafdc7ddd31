//! Bridges to other tools, each behind its feature.

#[cfg(all(
    feature = "itt",
    not(feature = "off"),
    not(miri),
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) mod itt;
#[cfg(feature = "tracing")]
pub(crate) mod layer;
