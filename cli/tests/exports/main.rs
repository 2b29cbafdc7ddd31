//! `convert`, `-m` and `--inlining`, through the command, judged by the tools that read or write the same formats.

#[path = "../cli/binary.rs"]
mod binary;
mod chrome;
mod clang;
mod ctf;
mod files;
mod inlining;
mod libraries;
#[path = "../cli/view/linked.rs"]
mod linked;
mod perfetto;
mod pprof;
mod samples;
mod stacks;
mod support;
#[path = "../../../analysis/src/testing.rs"]
mod testing;
mod xray;
