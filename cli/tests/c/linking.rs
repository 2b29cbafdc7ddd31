//! The arguments of `link-args` with each compiler, linker and kind of executable.

use crate::project::{Project, RECORD, SLEDS};
use crate::stacks::{EXCEPTIONS, jumps};

/// Rust ships LLVM's linker, for a compiler to find with `-B`.
fn lld() -> String {
    let output = std::process::Command::new("rustc").args(["--print", "target-libdir"]).output().unwrap();
    format!("-fuse-ld=lld -B{}/../bin/gcc-ld", String::from_utf8(output.stdout).unwrap().trim())
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn every_way_to_link_gives_the_same_stacks() {
    let project = Project::new();
    project.build(&format!("clang++-22 {SLEDS} -D_FORTIFY_SOURCE=2 -ffunction-sections -c stacks.cpp"));
    let arguments = "$(flightline link-args)";
    let after_objects = [
        "clang++-22 -fxray-instrument -Werror",
        "clang++-22 -no-pie -Wl,--gc-sections",
        "clang++-22 -static",
        "clang++-22 -static-pie",
        "clang++-22 -static-libstdc++ -static-libgcc",
        &format!("clang++-22 {} -Wl,--gc-sections", lld()),
        "g++ -Werror -Wl,--as-needed",
    ]
    .map(|link| format!("{link} stacks.o {arguments}"));
    // Where make puts `LDFLAGS`, and CMake its linker flags. CMake may also repeat a target's.
    let before_objects = [
        format!("clang++-22 -fxray-instrument -Wl,--as-needed {arguments} stacks.o"),
        format!("clang++-22 {arguments} stacks.o {arguments}"),
    ];
    for link in after_objects.into_iter().chain(before_objects) {
        project.build(&format!("{link} -o stacks"));
        for (scenario, expected) in [("exceptions", EXCEPTIONS), ("jumps", &jumps())] {
            assert_eq!(project.run(RECORD, &format!("stacks {scenario}")).outline(), expected, "{link}");
        }
    }
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn a_c_program_needs_no_cpp_library_and_may_be_compiled_with_the_arguments() {
    let project = Project::new();
    project.build(&format!("rm flightline.h; clang-22 {SLEDS} -Werror $(flightline link-args) -c header.c"));
    for link in ["gcc".to_owned(), format!("clang-22 {}", lld())] {
        project.build(&format!("{link} header.o -o header $(flightline link-args)"));
        assert_eq!(project.run(RECORD, "header events").counts("t.xray")["events"], 1, "{link}");
    }
}
