//! Users' text stays text, and tables fit.

use flightline_format::{Event, Text, Value};

use crate::testing::TraceBuilder;
use crate::{Desk, Outcome};

const HOSTILE: &str = "=cmd|\"a\",b;<i>\\\x1b[2J\u{9b}0m\u{202e}\r\n渲染";

const REPORTS: [&str; 8] = [
    "info",
    "account --per-thread",
    "tree",
    "callers --of *",
    "slowest --of *",
    "frames",
    "diff t.xray",
    "dump",
];

fn desk(name: &str) -> Desk {
    let (mut trace, text) = (TraceBuilder::new(), Text::new(name));
    trace
        .process_event(Event::Site { id: 1, line: 1, file: text })
        .event(Event::Thread { os_tid: 1, name: text });
    trace.process_event(Event::Muted { function: 1, muted: true, at: 0 });
    trace.mark("frame", 0).mark("frame", 1).enter(name, 1).enter(name, 2).event(Event::Caller { site: 1 });
    trace.event(Event::Argument { name: text, value: Value::Text(text) }).mark(name, 3);
    Desk::with(trace.exit(name, 80).exit(name, 90).mark("frame", 90))
}

#[test]
fn no_control_character_gets_out_and_json_keeps_the_text() {
    let desk = desk(HOSTILE);
    for report in REPORTS {
        for format in ["table", "json", "csv"] {
            let Outcome { status, stdout, stderr } = desk.run(&format!("{report} t.xray --format {format}"));
            assert!(status == 0 && stdout.contains("渲染"), "{report} {format}: {stdout}{stderr}");
            let all = stdout + &stderr;
            assert!(
                !all.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']) && !all.contains("\n渲"),
                "{report} {format}"
            );
        }
    }
    assert_eq!(desk.json("account t.xray")["functions"][0]["name"], HOSTILE);
    assert_eq!(desk.json("slowest t.xray --of *")["calls"][1]["args"][HOSTILE], HOSTILE);
}

#[test]
fn csv_quotes_text_and_disarms_formulas() {
    let csv = desk("=1+2,\"x\"").text("account t.xray --format csv");
    assert!(
        csv.starts_with("id,name,file,line,count,")
            && csv.contains("\n1,\"'=1+2,\"\"x\"\"\",src/app.rs,10,2,"),
        "{csv}"
    );
}

#[test]
fn tables_fit_the_terminal() {
    let desk = desk(&"some_module::".repeat(20));
    for report in ["account", "tree", "callers --of *", "slowest --of *", "frames", "diff t.xray"] {
        let table = Outcome::of(desk.command(&format!("{report} t.xray")).env("COLUMNS", "60")).stdout;
        // The filter is for copying, so it is never cut.
        let mut lines = table.lines().filter(|line| !line.contains("FLIGHTLINE_FILTER"));
        assert!(table.contains('…') && lines.all(|line| line.chars().count() <= 60), "{table}");
    }
}

#[test]
fn narrow_tables_keep_the_own_name_of_a_template_and_name_the_columns_that_they_lack() {
    let list = "std::vector<geo::Point, std::allocator<geo::Point> >";
    let desk = desk(&format!("void geo::Tree<{list}>::rebalance<{list}>({list} const&) const"));
    let table = |report| Outcome::of(desk.command(&format!("{report} t.xray")).env("COLUMNS", "80")).stdout;
    for report in ["account", "tree", "callers --of *", "slowest --of *", "diff t.xray"] {
        let table = table(report);
        assert!(table.lines().any(|line| line.contains("rebalance") && line.contains('…')), "{table}");
        assert!(
            ["callers --of *", "diff t.xray"].contains(&report) || table.contains("self includes"),
            "{table}"
        );
    }
    assert!(table("account").contains("(no room for share, min, p50, p90, p99, max)"));
    assert!(table("account --sort p99").contains("(no room for share, min, p50, p90, max)"));
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let desk = desk("f");
    let is_coloured = |variables: &[(&str, &str)]| {
        let mut command = desk.command("account t.xray --thread 1 --since 1s");
        let outcome = Outcome::of(command.env_remove("NO_COLOR").envs(variables.iter().copied()));
        (outcome.stdout + &outcome.stderr).contains('\x1b')
    };
    assert!(!is_coloured(&[]) && is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}
