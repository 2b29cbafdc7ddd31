//! The attribute changes nothing but the trace: each program is compared with itself, without the attribute.

use crate::build::{DEBUG, Program, stdout};
use crate::recording::Recording;

/// The rules for temporaries and for `impl Trait` differ between them.
const EDITIONS: [u32; 2] = [2021, 2024];

pub(crate) fn twins(path: &str, edition: u32) -> [Program; 2] {
    let [traced, untraced] =
        [Program::new(path).edition(edition), Program::new(path).edition(edition).untraced()];
    assert_ne!(traced.source().trim_end(), untraced.source());
    [traced, untraced]
}

#[test]
fn results_drop_order_and_panic_locations() {
    for (path, edition) in [("signatures.rs", 2024), ("moved_bodies.rs", 2021), ("moved_bodies.rs", 2024)] {
        let [traced, untraced] = twins(path, edition);
        let (expected, mut command) = (stdout(&mut untraced.build(&[])), traced.build(&[]));
        assert_eq!(stdout(&mut command), expected, "{path} in {edition}, recording off");
        assert_eq!(Recording::of(command).stdout, expected, "{path} in {edition}, recording on");
    }
}

/// Gives the codes that both have.
fn compare_diagnostics(path: &str, compiler: &str, flags: &[&str]) -> Vec<String> {
    let mut codes = Vec::new();
    for edition in EDITIONS {
        let [traced, untraced] = twins(path, edition).map(|program| program.diagnostics(compiler, flags));
        assert_eq!(traced, untraced, "{path} in {edition}");
        codes.extend(traced.into_iter().map(|(_, code)| code));
    }
    codes
}

#[test]
fn lints_fire_where_they_did() {
    let flags = ["-Wunused-qualifications", "-Wunused-results", "-Wlet-underscore", "-Wtrivial-casts"];
    for path in ["signatures.rs", "moved_bodies.rs"] {
        assert!(compare_diagnostics(path, "rustc", &flags).contains(&"dead_code".to_owned()));
    }
}

#[test]
#[ignore = "needs Clippy: run `cargo xtask test`"]
fn pedantic_clippy_finds_what_it_did() {
    for path in ["signatures.rs", "moved_bodies.rs"] {
        let codes = compare_diagnostics(path, "clippy-driver", &["-Wclippy::pedantic"]);
        assert!(codes.iter().any(|code| code.starts_with("clippy::")), "Clippy did not look at {path}");
    }
    assert_eq!(
        Program::new("library.rs").diagnostics("clippy-driver", &["--crate-type=lib", "-Wclippy::pedantic"]),
        []
    );
}

#[test]
fn type_errors_stay_on_their_lines() {
    let functions_with_mistakes = 12;
    assert_eq!(
        compare_diagnostics("type_errors.rs", "rustc", &[]).len(),
        functions_with_mistakes * EDITIONS.len()
    );
}

#[test]
fn a_strict_library_without_std_compiles_in_every_edition() {
    for edition in [2018, 2021, 2024] {
        assert_eq!(
            Program::new("library.rs").edition(edition).diagnostics("rustc", &["--crate-type=lib"]),
            []
        );
    }
}

#[test]
fn twenty_nested_futures_stay_send_and_grow_by_a_constant() {
    let [traced, untraced] = twins("nested_futures.rs", 2024).map(|program| {
        let sizes = stdout(&mut program.build(&[]));
        sizes.lines().rev().map(|size| size.parse().unwrap()).collect::<Vec<usize>>()
    });
    assert_eq!(traced.len(), 20);
    for ((traced, untraced), depth) in traced.iter().zip(untraced).zip(1..) {
        assert!(traced - untraced <= 24 * depth, "{traced} bytes against {untraced} at depth {depth}");
    }
}

#[test]
fn a_call_includes_the_temporaries_of_its_tail_which_keep_their_order() {
    for edition in [2015, 2018, 2021, 2024] {
        let [traced, untraced] = twins("tail_temporaries.rs", edition).map(Program::beside_macros);
        let recording = Recording::of(traced.build(&[]));
        assert_eq!(recording.stdout, stdout(&mut untraced.build(&[])), "{edition}");

        let (local, temporary) = (r#"  drop of="local""#, r#"  drop of="temporary""#);
        let both = if edition < 2024 { [local, temporary] } else { [temporary, local] };
        let expected: [&[&str]; 5] = [
            &["app::plain", both[0], both[1], r#"drop of="parameter""#],
            &["app::matched limit=1", temporary],
            &["app::tracked", temporary],
            &["app::before_macro", both[0], both[1]],
            &["app::before_instrument", temporary],
        ];
        assert_eq!(recording.outline(), expected.concat(), "{edition}");
    }
}

#[test]
fn nested_futures_take_at_most_a_quarter_more_stack_in_a_debug_build() {
    let [traced, untraced] =
        twins("future_stacks.rs", 2024).map(|program| program.beside_macros().runtime(&DEBUG));
    let sizes = |printed: String| printed.lines().map(|size| size.parse().unwrap()).collect::<Vec<usize>>();
    let (untraced, mut command) = (sizes(stdout(&mut untraced.build(&[]))), traced.build(&[]));
    assert!(untraced.len() == 5 && untraced.iter().all(|&size| size > 256 << 10), "{untraced:?}");
    for traced in [sizes(stdout(&mut command)), sizes(Recording::of(command).stdout)] {
        let is_within = |index: usize| traced[index] <= untraced[index] + untraced[index] / 4;
        assert!((0..4).all(is_within), "{traced:?} bytes against {untraced:?}");
        // A small future has so little stack of its own that our one frame for each level is what counts.
        assert!(traced[4] <= untraced[4] + 4000 * 128, "{traced:?} bytes against {untraced:?}");
    }
}

#[test]
fn rustdoc_runs_the_examples_that_it_did() {
    let examples = Program::new("documented.rs").examples();
    assert_eq!((examples.len(), &examples), (4, &Program::new("documented.rs").untraced().examples()));
}
