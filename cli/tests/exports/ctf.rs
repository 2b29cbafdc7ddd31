//! CTF, as babeltrace2 reads it.

use std::collections::HashMap;

use crate::samples::{self, Call};
use crate::support::{Folder, succeed, text};

/// The time, name and fields of each event, and its thread.
fn read(folder: &Folder) -> Vec<(u64, String, u32, String)> {
    let output = succeed(&mut folder.command("babeltrace2 --clock-cycles --no-delta --color=never ctf"));
    assert_eq!(text(&output.stderr), "");
    let event = |line: &str| {
        let (time, rest) = line[1..].split_once("] ")?;
        let (name, rest) = rest.split_once(": { vpid = 42, vtid = ")?;
        let (tid, fields) = (rest.split_once(',')?.0, rest.split_once("}, { ")?.1.strip_suffix(" }")?);
        Some((time.parse().ok()?, name.to_owned(), tid.parse().ok()?, fields.to_owned()))
    };
    text(&output.stdout).lines().map(|line| event(line).unwrap_or_else(|| panic!("{line}"))).collect()
}

#[test]
#[ignore = "needs babeltrace2: run `cargo xtask test`"]
fn entries_and_exits_give_back_the_calls() {
    let (trace, expected) = samples::random(20_000, 0);
    let folder = Folder::with(trace.bytes());
    folder.stdout("flightline convert -f ctf -o ctf t.xray");
    let symbols = text(&folder.read("ctf/symbols/functions.txt"));
    let names: HashMap<String, &str> = (symbols.lines().map(|line| line.split_once(" T ").unwrap()))
        .map(|(address, name)| {
            (format!("addr = {:#X}, call_site = 0x0", u64::from_str_radix(address, 16).unwrap()), name)
        })
        .collect();

    let mut events = read(&folder);
    events.sort_by_key(|event| event.2);
    let (mut calls, mut open) = (Vec::new(), Vec::new());
    for (time, kind, tid, fields) in events {
        if kind == "lttng_ust_cyg_profile:func_entry" {
            calls.push(Call { tid, start: time, end: 0, depth: open.len(), name: names[&fields].to_owned() });
            open.push(calls.len() - 1);
        } else {
            let call = &mut calls[open.pop().unwrap()];
            assert_eq!((&*kind, names[&fields]), ("lttng_ust_cyg_profile:func_exit", &*call.name));
            call.end = time;
        }
    }
    assert!(calls == expected);
}

#[test]
#[ignore = "needs babeltrace2: run `cargo xtask test`"]
fn other_events_keep_their_fields_and_a_second_export_replaces_the_first() {
    let folder = Folder::with(samples::everything().bytes());
    let others = |options: &str| {
        folder.stdout(&format!("flightline convert -f ctf -o ctf t.xray {options}"));
        let events = read(&folder).into_iter();
        let line = |(time, name, _, fields): (u64, String, u32, String)| {
            Some(format!("{time} {} {fields}", name.strip_prefix("flightline:")?))
        };
        events.filter_map(line).collect::<Vec<_>>()
    };
    let all = others("");
    for expected in [
        r#"0 property key = "count", value = "-3""#,
        r#"350 mark text = "=a\"b\\c;<script>&\e[31m\n é""#,
        r#"450 frame_end name = "scene", frame = 1, duration_ns = 400"#,
        r#"600 counter name = "queue", value = 4"#,
        r#"660 task_end task = 9, outcome = "completed""#,
        r#"800 gap cause = "ring-full", calls = 5, events = 1, from_ns = 700, to_ns = 800"#,
        r#"900 wait reason = "blocked", from_ns = 820, to_ns = 900"#,
    ] {
        assert!(all.iter().any(|line| line == expected), "{expected} is not in {all:#?}");
    }
    assert_eq!(others("--thread worker --since 700ns"), [r#"1000 incomplete reason = "clipped, open""#]);
    assert!(folder.stdout("babeltrace2 --clock-seconds ctf").starts_with("[1700000005.000001700]"));
    assert_eq!(others("--since 1s"), [""; 0]);
}
