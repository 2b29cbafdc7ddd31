//! C and C++ programs that clang compiles with sleds, linked with `flightline link-args` as a user links them.

#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]

mod children;
mod header;
mod interface;
mod libraries;
mod linking;
mod project;
mod stacks;
