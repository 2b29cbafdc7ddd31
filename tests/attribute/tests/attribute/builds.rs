//! Builds that remove what they can.

use std::fs;

use crate::build::{OFF, Program, stdout};
use crate::calls::SIGNATURES;
use crate::recording::Recording;

#[test]
fn lto_strip_and_abort_lose_no_call_or_name() {
    let program = Program::new("signatures.rs");
    let command = program.build(&["-Copt-level=3", "-Clto=fat", "-Cstrip=symbols", "-Cpanic=abort"]);
    let mut expected = SIGNATURES.to_vec();
    expected.retain(|&name| name != "app::never");
    assert_eq!(Recording::of(command).outline(), expected);
}

fn contains(binary: &[u8], text: &str) -> bool {
    binary.windows(text.len()).any(|window| window.eq_ignore_ascii_case(text.as_bytes()))
}

#[test]
fn feature_off_leaves_no_symbol_or_text() {
    const TRACES_OF_US: [&str; 4] = ["flightline", "secret", "xray", "__itt_"];
    let on = Program::new("whole_api.rs");
    on.build(&["-O"]);
    let binary = fs::read(on.executable()).unwrap();
    assert!(TRACES_OF_US[..3].iter().all(|text| contains(&binary, text)), "the search finds nothing at all");

    let off = Program::new("whole_api.rs").runtime(&OFF);
    let printed = stdout(off.build(&["-O"]).arg("under its own control").env("FLIGHTLINE", "stream"));
    assert_eq!(printed, "Ready(()) false\n");
    let binary = fs::read(off.executable()).unwrap();
    for text in TRACES_OF_US {
        assert!(!contains(&binary, text), "`{text}` is in the binary");
    }
}

#[test]
fn feature_off_gives_the_code_and_data_of_an_untraced_program() {
    let [off, untraced] =
        [Program::new("moved_bodies.rs"), Program::new("moved_bodies.rs").untraced()].map(|program| {
            let program = program.runtime(&OFF);
            program.build(&["-O", "-Cstrip=symbols", "-Ccodegen-units=1", "-Clink-arg=-Wl,--build-id=none"]);
            fs::read(program.executable()).unwrap()
        });
    assert!(off == untraced, "the binaries differ: {} bytes against {}", off.len(), untraced.len());
}

#[test]
fn feature_off_still_checks_options() {
    let [on, off] = [
        Program::new("../../../macros/tests/ui/options.rs"),
        Program::new("../../../macros/tests/ui/options.rs").runtime(&OFF),
    ]
    .map(|program| program.diagnostics("rustc", &[]));
    assert!(!on.is_empty());
    assert_eq!(on, off);
    assert_eq!(Program::new("library.rs").runtime(&OFF).diagnostics("rustc", &["--crate-type=lib"]), []);
}
