//! Decides which engine the target gets.

use std::env;

fn main() {
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let is_set = |name: &str| env::var_os(name).is_some();
    let (system, processor) = (target("OS"), target("ARCH"));
    let is_known =
        matches!((&*system, &*processor), ("linux" | "macos", "x86_64" | "aarch64") | ("windows", "x86_64"));
    let has_engine = is_known && !is_set("CARGO_FEATURE_OFF") && !is_set("CARGO_CFG_MIRI");
    // With `--cfg flightline_posix`, Linux does without them, and so runs the code for macOS.
    let linux_features = has_engine && system == "linux" && !is_set("CARGO_CFG_FLIGHTLINE_POSIX");
    let has_itt = linux_features && is_set("CARGO_FEATURE_ITT");
    let has_near_local = linux_features && processor == "x86_64" && target("POINTER_WIDTH") == "64";

    println!("cargo::rerun-if-changed=build.rs");
    for (name, holds) in [
        ("has_engine", has_engine),
        ("linux_features", linux_features),
        ("has_itt", has_itt),
        ("has_near_local", has_near_local),
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
