//! What `args` records.

use crate::build::{OFF, Program, stdout};
use crate::recording::Recording;

#[test]
fn arguments_keep_their_types() {
    let program = Program::new("arguments.rs");
    let expected = [
        &format!("app::scalars real=0.5 small=-3 wide={}u128 yes=true letter='é'", u128::MAX),
        r#"app::texts borrowed="a" owned="b" either="c" ref=4"#,
        "app::parts second=2 first=1",
        "app::parts_later second=4",
        "app::chosen id=+5",
        "app::chosen_later id=+6",
    ];
    assert_eq!(Recording::of(program.build(&[])).outline(), expected);
}

#[test]
fn a_path_is_whole_or_flagged_and_nothing_is_allocated() {
    let program = Program::new("paths.rs");
    let recording = Recording::of(program.build(&[]));
    let expected = [
        r#"app::kinds owned="/a" either="é/b" shared="c" name="d" owned_name="e""#,
        r#"app::options number=1 path="f" path:"f""#,
        r#"app::open path="/caf"…"#,
        r#"app::open path=""…"#,
        r#"app::open path="""#,
        &format!(r#"app::open path="{}""#, "x".repeat(1024)),
        &format!(r#"app::open path="x{}"…"#, "é".repeat(511)),
    ];
    assert_eq!(recording.outline(), expected);
    assert_eq!(recording.stdout, "0\n");
}

#[test]
fn an_expression_is_evaluated_only_for_a_call_that_is_recorded() {
    let program = Program::new("expressions.rs");
    let recording = Recording::of(program.build(&[]));
    let expected = [
        "app::counted",
        r#"app::Queue::append length=1 items=2 text="[8, 9]""#,
        "app::Queue::peek first=7 type=2",
        "app::counted",
        "app::Queue::later sum=3 length=3",
        r#"app::only_recorded id=4 text=" n""#,
        "app::from_fragment doubled=+6",
    ];
    assert_eq!(recording.outline(), expected);
    assert_eq!(recording.stdout, "2\n");

    assert_eq!(stdout(&mut program.command()), "0\n");
    let mut filtered = program.command();
    filtered.env("FLIGHTLINE_FILTER", "*,-app::Queue::*");
    assert_eq!(Recording::of(filtered).stdout, "0\n");
    assert_eq!(stdout(program.runtime(&OFF).build(&[]).env("FLIGHTLINE", "stream")), "0\n");
}

#[test]
fn an_expression_cannot_change_what_the_function_does() {
    let expected = [(3, "E0596"), (6, "E0507"), (9, "E0277")].map(|(line, code)| (line, code.to_owned()));
    assert_eq!(Program::new("wrong_expressions.rs").diagnostics("rustc", &[]), expected);
}

#[test]
fn the_error_for_another_type_points_to_annotate() {
    let errors = Program::new("wrong_types.rs").errors(&[]);
    assert!(
        errors.contains("`[u8]` cannot be recorded") && errors.contains("`flightline::annotate`"),
        "{errors}"
    );
}
