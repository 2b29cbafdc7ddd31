//! The attribute beside other attribute macros.

use flightline_format::event::TaskOutcome::{Cancelled, Completed};

use crate::build::{OFF, Program, stdout};
use crate::recording::Recording;
use crate::unchanged::twins;

#[test]
fn other_macros_see_and_do_what_they_did() {
    for edition in [2018, 2021, 2024] {
        let [traced, untraced] = twins("beside_macros.rs", edition).map(Program::beside_macros);
        assert_eq!(traced.diagnostics("rustc", &[]), untraced.diagnostics("rustc", &[]), "{edition}");
        let (expected, mut command) = (stdout(&mut untraced.build(&[])), traced.build(&[]));
        assert!(expected.starts_with("(#[helper]State(id):State<u8>,muta:Noisy,"), "{expected}");
        assert_eq!(stdout(&mut command), expected, "{edition}, recording off");
        assert_eq!(Recording::of(command).stdout, expected, "{edition}, recording on");
        if edition == 2024 {
            assert_eq!(stdout(&mut traced.runtime(&OFF).build(&[])), expected, "feature `off`");
        }
    }
}

#[test]
fn every_poll_and_argument_is_recorded_in_either_order() {
    let program = Program::new("beside_macros.rs").beside_macros();
    let recording = Recording::of(program.build(&[]));
    for (name, arguments) in [
        ("app::macro_below", "id=1"),
        ("app::macro_above", "id=2"),
        ("app::left_behind", "n=2"),
        ("app::before_forgetful", "id=4"),
        ("app::instrument_below", "n=3"),
        ("app::instrument_above", "pool=6"),
        ("app::recursion_below", "n=3"),
        ("app::recursion_above", "n=3"),
        ("Store>::plain", "key=\"key\" n=12"),
        ("Store>::pattern", "id=8 n=23"),
        ("Store>::instrument_below", "id=9"),
        ("Store>::instrument_above", "b=2 size=30"),
    ] {
        let tasks = recording.tasks(name).into_iter().map(|(task, polls)| {
            (polls.iter().map(|poll| poll.values.join(" ")).collect::<Vec<_>>(), recording.outcome(task))
        });
        let expected =
            [(vec![arguments.into()], Cancelled), (vec![arguments.into(), String::new()], Completed)];
        assert_eq!(tasks.collect::<Vec<_>>(), expected, "{name}");
    }

    let polls = recording.tasks("Tree::descend").into_values();
    let depths: Vec<Vec<_>> = polls.map(|polls| polls.iter().map(|poll| poll.depth).collect()).collect();
    assert_eq!(depths, [vec![0], vec![1], vec![0, 0], vec![1, 1]]);

    let source = program.source();
    for name in ["with_caller", "left_behind_with_caller", "recursion_above"] {
        let call = recording.calls.iter().find(|call| call.name == format!("app::{name}")).unwrap();
        let line = source.lines().nth(call.site.as_ref().unwrap().1 as usize - 1).unwrap();
        assert!(line.contains(&format!(" {name}(")) && !line.contains("fn "), "{name}: {line}");
    }
    assert!(recording.outline().contains(&"app::tail_in_sight".to_owned()));
}
