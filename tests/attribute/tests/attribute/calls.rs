//! What the attribute puts in the trace.

use crate::build::Program;
use crate::recording::{Recording, asynchronous};

/// The calls of `programs/signatures.rs`.
pub(crate) const SIGNATURES: [&str; 32] = [
    "app::generic",
    "app::opaque",
    "app::borrowed",
    "app::never",
    "app::dereference",
    "app::exported",
    "app::tracked",
    "app::patterns",
    "app::inner_attributes",
    "app::leading_items",
    "app::match",
    "app::early_return",
    "app::early_return",
    "app::tail_temporary",
    "app::empty",
    "app::shadowing",
    "app::from_fragments",
    "app::doubled",
    "app::doubled_after_item",
    "app::Point::from_item",
    "app::Stack<_>::push",
    "renamed method",
    "app::Stack<_>::traced_once",
    "app::Shape::describe",
    "  <app::Point as app::Shape>::area",
    "app::outer::Unit::method",
    "  app::outer::nested::deep",
    "  app::outer::quiet::shown",
    "app::bare::without_prelude x=9",
    "stacked",
    "the rest of main",
    "  app::empty",
];

#[test]
fn each_call_is_recorded_once_under_its_path_and_line() {
    let program = Program::new("signatures.rs");
    let recording = Recording::of(program.build(&[]));
    assert_eq!(recording.outline(), SIGNATURES);

    let source = program.source();
    let line_of = |text: &str| source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    let recorded = |name: &str| recording.calls.iter().find(|call| call.name.ends_with(name)).unwrap().line;
    assert_eq!(recorded("exported"), line_of("fn exported"));
    assert_eq!(recorded("push"), line_of("fn push"));
    assert_eq!(recorded("deep"), line_of("fn deep"));
    assert_eq!(recorded("renamed method"), line_of("fn renamed"));
    assert_eq!(recorded("from_fragments"), line_of("make_function!(#"));
    assert_eq!(recorded("the rest of main"), line_of("span!"));
}

#[test]
fn the_oldest_edition_is_traced_and_gets_our_own_errors() {
    let program = Program::new("edition_2015.rs").edition(2015);
    let expected = [
        "app::Visitor::anonymous",
        "app::Visitor::mixed named=2",
        "app::try async=true dyn=4",
        "app::bare_objects result=2",
    ];
    assert_eq!(Recording::of(program.build(&[])).outline(), expected);
    let errors = program.errors(&["--cfg=mistake"]);
    assert!(errors.starts_with("error: `missing` is not an argument of this function"), "{errors}");
}

#[test]
fn a_site_is_the_true_one_or_none() {
    let program = Program::new("callers.rs");
    for flags in [&[][..], &["-O"]] {
        let recording = Recording::of(program.build(flags));
        assert_eq!(recording.calls.len(), 15);
        for call in &recording.calls {
            let line: u32 = call.values[0].strip_prefix("expected=").unwrap().parse().unwrap();
            assert_eq!(call.site, (line != 0).then(|| ("app.rs".to_owned(), line)), "{call:?}");
        }
    }
}

#[test]
fn the_interpreter_shows_guest_and_host_calls_in_one_stack() {
    let program = Program::new("../../../runtime/examples/interpreter.rs");
    let mut command = program.build(&[]);
    command.arg("3");
    let recording = Recording::of(command);
    let expected = [
        "app::Interpreter::load",
        "app::Interpreter::run",
        "  main",
        "    fib n:+3",
        "      fib n:+2",
        "        fib n:+1",
        "        fib n:+0",
        "      fib n:+1",
        "    square n:+2",
        "    app::print value=+4",
    ];
    assert_eq!(recording.outline(), expected);
    let sites = [3, 4].map(|index| recording.calls[index].site.clone().unwrap());
    assert_eq!(sites, [3, 1].map(|line| ("squares.guest".to_owned(), line)));
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn llvm_xray_reads_every_kind_of_call() {
    for path in
        ["moved_bodies.rs", "arguments.rs", "callers.rs", "whole_api.rs", "paths.rs", "expressions.rs"]
    {
        let program = Program::new(path);
        Recording::of(program.build(&[])).check_with_llvm_xray();
    }
    for program in ["many-tasks", "endings", "async-trait", "spans", "service"] {
        Recording::of(asynchronous(program)).check_with_llvm_xray();
    }
}

#[test]
fn what_cannot_be_recorded_is_an_error_on_its_line() {
    let expected = [(5, "E0277"), (10, "E0308"), (11, "E0277")].map(|(line, code)| (line, code.to_owned()));
    assert_eq!(Program::new("wrong_types.rs").diagnostics("rustc", &[]), expected);
}
