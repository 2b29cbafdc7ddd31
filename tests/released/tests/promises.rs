//! Holds this version to the release: its variables, flags and fields keep their meaning, and its files their answers.
//! `tests/kept/README.md` says how those were made.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flightline_tests::{Run, cli_path};
use serde_json::{Map, Value};

const PROGRAM: &str = env!("CARGO_BIN_EXE_released");

fn kept() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../kept/0.1.0")
}

/// Each row of CSV as an object, with the JSON in its cells read, so that a new column or field is no difference; or
/// each value of JSON.
fn values(command: &str, output: &str) -> Value {
    if command.contains("--format csv") {
        let mut reader = csv::Reader::from_reader(output.as_bytes());
        let names = reader.headers().unwrap().clone();
        let row = |cells: csv::StringRecord| -> Map<_, _> {
            let value = |cell: &str| serde_json::from_str(cell).unwrap_or_else(|_| cell.into());
            names.iter().zip(&cells).map(|(name, cell)| (name.to_owned(), value(cell))).collect()
        };
        reader.records().map(|cells| row(cells.unwrap())).collect()
    } else {
        serde_json::Deserializer::from_str(output).into_iter::<Value>().map(Result::unwrap).collect()
    }
}

/// Notes what `now` lacks or gives differently. It may have more fields, and warn in other words.
fn differences(place: &str, released: &Value, now: &Value, found: &mut Vec<String>) {
    match (released, now) {
        (Value::Object(released), Value::Object(now)) => {
            for (name, value) in released {
                match now.get(name) {
                    Some(Value::Array(_)) if name == "warnings" => {}
                    Some(now) => differences(&format!("{place} .{name}"), value, now, found),
                    None => found.push(format!("{place}: no field `{name}`")),
                }
            }
        }
        (Value::Array(released), Value::Array(now)) if released.len() == now.len() => {
            for (index, (released, now)) in released.iter().zip(now).enumerate() {
                differences(&format!("{place} [{index}]"), released, now, found);
            }
        }
        _ if released == now => {}
        _ => found.push(format!("{place}: was {released}, is {now}")),
    }
}

#[test]
fn the_releases_files_give_its_answers() {
    let scratch = tempfile::tempdir().unwrap();
    assert!(
        Command::new("cp").arg("-r").arg(kept().join(".")).arg(scratch.path()).status().unwrap().success()
    );
    let (answers, mut found) = (fs::read_to_string(kept().join("answers.txt")).unwrap(), Vec::new());
    let cases: Vec<_> = answers.strip_prefix("$ ").unwrap().split("\n$ ").collect();
    assert_eq!(cases.len(), 91);
    for case in cases {
        let mut lines = case.splitn(3, '\n');
        let (command, status) = (lines.next().unwrap(), lines.next().unwrap());
        let output =
            Command::new(cli_path()).args(command.split(' ')).current_dir(&scratch).output().unwrap();
        if status != format!("status {}", output.status.code().unwrap()) {
            found.push(format!("{command}: not {status}: {}", String::from_utf8_lossy(&output.stderr)));
        } else if let Some(released) = lines.next().filter(|released| !released.is_empty()) {
            let now = values(command, str::from_utf8(&output.stdout).unwrap());
            differences(command, &values(command, released), &now, &mut found);
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_new_field_is_no_difference_but_all_else_is() {
    let count = |released: &str, now: &str| {
        let mut found = Vec::new();
        differences("", &values("", released), &values("", now), &mut found);
        found.len()
    };
    assert_eq!(count(r#"{"a": [{"b": 1}]}"#, r#"{"a": [{"b": 1, "c": 2}], "d": 3}"#), 0);
    for now in
        [r#"{"a": [{"b": 2}]}"#, r#"{"a": [{}]}"#, r#"{"a": []}"#, r#"{"a": [{"b": 1}, {"b": 1}]}"#, ""]
    {
        assert_eq!(count(r#"{"a": [{"b": 1}]}"#, now), 1, "{now}");
    }
}

#[test]
fn the_releases_variables_keep_their_meaning() {
    let listed = Run::new(PROGRAM).args("variables").succeed();
    assert!(listed.stdout.lines().count() >= 46);
    for assignment in listed.stdout.lines() {
        let (name, value) = assignment.split_once('=').unwrap();
        let mut run = Run::new(PROGRAM).args("variable");
        // A recording looks for names that it does not know. XRay's variables count only while ours is unset.
        if name.starts_with("FLIGHTLINE_") {
            run = run.env("FLIGHTLINE", "1");
        }
        run.command.arg(assignment);
        let stderr = run.env(name, value).succeed().stderr;
        assert!(!stderr.contains("not valid") && !stderr.contains("not a setting"), "{assignment}: {stderr}");
    }
}

#[test]
fn record_and_view_take_the_releases_flags() {
    for flag in ["-o", "--output"] {
        let recorded =
            Run::native(cli_path()).args(&format!("record {flag} t.xray -- {PROGRAM} server")).succeed();
        assert!(recorded.read("t.xray").event_count() > 0);
    }
    let mut view = Run::native(cli_path()).args("view --port 0 --no-open");
    view.command.arg(kept().join("game.xray")).arg("-m").arg(kept().join("game.xray.map"));
    view.spawn().wait_for("http://127.0.0.1:");
}
