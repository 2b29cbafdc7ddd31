//! Traces of whole programs: `--group`, long names, and very many functions.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use flightline_format::Event;
use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::testing::TraceBuilder;
use crate::view::scene;
use crate::{Desk, Outcome, fields};

const DROP: &str = "core::ptr::drop_in_place";

fn desk() -> Desk {
    Desk::with(&scene::whole_program(1))
}

fn account(desk: &Desk, options: &str, names: &str) -> Value {
    fields(&desk.json(&format!("account t.xray --sort name {options}"))["functions"], names)
}

/// Each node as `depth name count total self`, parents first.
fn tree(desk: &Desk, options: &str) -> Vec<String> {
    fn add(nodes: &Value, lines: &mut Vec<String>) {
        for node in nodes.as_array().unwrap() {
            let [depth, count, total, own] = ["depth", "count", "total_ns", "self_ns"].map(|it| &node[it]);
            lines.push(format!("{depth} {} {count} {total} {own}", node["name"].as_str().unwrap()));
            add(&node["children"], lines);
        }
    }
    let mut lines = Vec::new();
    add(&desk.json(&format!("tree t.xray {options}"))["roots"], &mut lines);
    lines
}

#[test]
fn a_group_counts_nested_members_once_and_is_partial_if_one_of_them_is() {
    let (desk, names) = (desk(), "name,count,sum_ns,total_ns,self_ns,partial,partial_callees");
    assert_eq!(
        account(&desk, "--group crate", names),
        json!([
            ["(no crate)", 1, 5, 5, 5, false, []],
            ["app", 6, 171, 100, 50, false, []],
            ["core", 3, 70, 60, 45, true, ["core"]],
        ])
    );
    assert_eq!(
        account(&desk, "--group generic", names),
        json!([
            ["app::Parser::parse", 3, 56, 36, 31, false, []],
            ["app::main", 1, 100, 100, 4, false, []],
            ["app::main::{closure#0}", 2, 15, 15, 15, false, []],
            [DROP, 2, 40, 30, 30, true, [DROP]],
            ["core::slice::sort", 1, 30, 30, 15, false, []],
            ["memcpy", 1, 5, 5, 5, false, []],
        ])
    );
    let filter = |options| desk.json(&format!("account t.xray {options}"))["suggested_filter"].clone();
    assert_eq!(filter("--group crate"), format!("*,-{DROP}::<app::Item>"));
}

#[test]
fn an_exit_is_paired_with_its_own_function_and_not_with_another_of_the_group() {
    let desk =
        Desk::with(TraceBuilder::new().script("a::f>0 a::thrown>10 a::f<50 a::g>60 a::lost<65 a::g<70"));
    let names = "name,count,total_ns,abandoned,clipped";
    assert_eq!(account(&desk, "--group crate", names), json!([["a", 2, 60, 1, 1]]));
}

#[test]
fn the_tree_by_crate_shows_where_calls_cross_crates() {
    let desk = desk();
    let all = ["0 app 4 100 35", "1 core 3 60 45", "2 app 2 15 15", "1 (no crate) 1 5 5"];
    assert_eq!(tree(&desk, "--group crate"), all);
    assert_eq!(tree(&desk, "--group crate --depth 1"), [all[0], all[1], all[3]]);
    assert_eq!(tree(&desk, "--group crate --from core"), ["0 core 3 60 45", "1 app 2 15 15"]);
    assert_eq!(tree(&desk, "--group crate --from sort"), ["0 core::slice::sort 1 30 15", "1 app 2 15 15"]);
    // The window cuts `main`, so only the whole calls inside it are left.
    assert_eq!(tree(&desk, "--group crate --until 30ns --depth 0"), ["0 app 2 30 25"]);
    assert_eq!(
        tree(&desk, "--group generic --from parse"),
        ["0 app::Parser::parse 2 36 16", "1 app::Parser::parse 1 20 15", "2 memcpy 1 5 5"]
    );
}

#[test]
fn callers_are_grouped_and_the_function_is_named_as_in_source() {
    let desk = desk();
    let callers =
        |options| fields(&desk.json(&format!("callers t.xray {options}"))["callers"], "name,count,total_ns");
    assert_eq!(
        callers("--of Parser::parse"),
        json!([["app::main", 2, 36], ["<app::Parser<u8>>::parse", 1, 20]])
    );
    assert_eq!(callers("--of memcpy --group generic"), json!([["app::Parser::parse", 1, 5]]));
    assert_eq!(callers("--of main::{closure#0} --group crate"), json!([["core", 2, 15]]));
    assert_eq!(callers("--of core --group crate"), json!([["app", 2, 60], ["core", 1, 10]]));
    assert_eq!(callers("--of drop_in_place::<app::Item> --group generic"), json!([[DROP, 1, 10]]));
}

#[test]
fn folded_stacks_and_the_flame_graph_are_grouped() {
    let desk = desk();
    assert_eq!(
        desk.text("convert t.xray -f folded -o - --group crate"),
        "app 35\napp;(no crate) 5\napp;core 45\napp;core;app 15\n"
    );
    let svg = desk.text("convert t.xray -f svg -o - --group generic");
    assert!(svg.contains(">app::Parser::parse<") && !svg.contains("u8"), "{svg}");
    let refused = desk.run("convert t.xray -f chrome -o - --group crate");
    assert!(refused.status == 2 && refused.stderr.contains("-f folded and -f svg"), "{}", refused.stderr);
}

#[test]
fn diff_compares_groups_and_judges_none_that_has_a_muted_member() {
    let desk = desk();
    desk.write("slower.xray", &scene::whole_program(2).bytes());
    let outcome = desk.run("diff t.xray slower.xray --group crate --fail-above 1% --format json");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        fields(&report["functions"], "name,growth,above_limit"),
        json!([["app", 50, true], ["core", 45, false], ["(no crate)", 5, true]])
    );
    assert!(outcome.status == 3 && outcome.stderr.contains("muted functions of core,"), "{}", outcome.stderr);
    let table = desk.text("diff t.xray slower.xray --group crate");
    assert!(table.lines().nth(2).unwrap().ends_with("core        partial"), "{table}");
}

#[test]
fn groups_change_neither_the_sums_of_real_traces_nor_the_cost_of_tracing() {
    let desk = Desk::with_kept("../0.1.0");
    desk.write("crowd.xray", &crowd(700).bytes());
    for trace in ["server.xray", "game.xray", "dropped.xray", "crowd.xray"] {
        let reports =
            ["", "--group generic", "--group crate"].map(|it| desk.json(&format!("account {trace} {it}")));
        let rows = |index: usize| reports[index]["functions"].as_array().unwrap();
        for index in [1, 2] {
            let sum = |index, field| rows(index).iter().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
            assert_eq!(sum(index, "count"), sum(0, "count"), "{trace}");
            // Each row is rounded by itself.
            assert!(sum(index, "self_ns").abs_diff(sum(0, "self_ns")) <= rows(0).len() as u64, "{trace}");
            assert_eq!(reports[index]["overhead"], reports[0]["overhead"], "{trace}");
        }
        let has_tasks = |index| rows(index).iter().any(|row| row.get("wall_ns").is_some());
        assert_eq!([1, 2].map(has_tasks), [has_tasks(0), false], "{trace}");
        assert!(has_tasks(0) || trace != "server.xray");
    }
}

/// `main` calls this many instances of one generic. Their names differ only deep inside, and every second is muted.
fn crowd(instances: u64) -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    trace.enter("app::main", 0);
    for number in 0..instances {
        let [before, after] =
            ["core::iter::adapters::map::Map<", ", app::main::{closure#0}>"].map(|it| it.repeat(12));
        let (name, start) = (format!("{DROP}::<{before}app::Item{number}{after}>"), number * 1000);
        trace.call(&name, start, start + 1).call(&name, start + 2, start + 100 + number);
        if number % 2 == 0 {
            let function = trace.id(&name);
            trace.process_event(Event::Muted { function, muted: true, at: TraceBuilder::ORIGIN + start });
        }
    }
    trace.exit("app::main", instances * 1000);
    trace
}

#[test]
fn instances_look_different_in_a_narrow_table_and_have_their_full_names_elsewhere() {
    let desk = Desk::with(&crowd(30));
    for report in ["account", "tree", "diff t.xray"] {
        let table = Outcome::of(desk.command(&format!("{report} t.xray")).env("COLUMNS", "80")).stdout;
        assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
        assert_eq!(table.matches("drop_in_place").count(), 30, "{table}");
        assert!((0..30).all(|number| table.contains(&format!("[Item{number}]"))), "{table}");
        for format in ["table", "json", "csv"] {
            let text = desk.text(&format!("{report} t.xray --format {format}"));
            assert!(text.contains("Map<app::Item29, app::main::{closure#0}>"), "{report} {format}");
        }
    }
}

#[test]
fn what_is_said_of_hundreds_of_muted_functions_is_short() {
    let desk = Desk::with(&crowd(600));
    for (report, expected) in [
        ("info", "295 more functions"),
        ("account --top 3", "muted 300 functions"),
        ("tree --depth 0", "and 299 more"),
        ("callers --of drop_in_place", "partial"),
        ("slowest --of main", "and 299 more"),
        ("slowest --of drop_in_place --top 1", "and 297 more"),
        ("diff t.xray --top 3", "and 297 more"),
    ] {
        let Outcome { stdout, stderr, .. } =
            Outcome::of(desk.command(&format!("{report} t.xray")).env("COLUMNS", "160"));
        let all = stdout + &stderr;
        assert!(all.contains(expected) && all.len() < 2500, "{report}: {all}");
    }
    let filter = &desk.json("account t.xray --top 1")["suggested_filter"];
    assert_eq!(BTreeSet::from_iter(filter.as_str().unwrap().split(",-").skip(1)).len(), 300);
}

/// What the command writes to a terminal, and to standard error.
fn on_terminal(desk: &Desk, arguments: &str) -> (String, String) {
    let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&controller).and_then(|()| pty::unlockpt(&controller)).unwrap();
    let path = pty::ptsname(&controller, Vec::new()).unwrap().into_string().unwrap();
    let terminal = File::options().write(true).open(path).unwrap();
    let child = desk
        .command(arguments)
        .env("COLUMNS", "100")
        .stdout(terminal)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut shown = Vec::new();
    // On Linux, a terminal that the command has closed ends with an error.
    let _ = File::from(controller).read_to_end(&mut shown);
    let stderr = child.wait_with_output().unwrap().stderr;
    (String::from_utf8(shown).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_terminal_gets_the_first_hundred_rows_and_is_told_of_the_rest() {
    let mut trace = TraceBuilder::new();
    for number in 0..150 {
        let (name, start) = (format!("app::step{number}"), number * 1000);
        trace
            .enter(&name, start)
            .call("app::leaf", start, start + number)
            .exit(&name, start + 2 * number + 1);
    }
    let desk = Desk::with(&trace);
    for (report, steps, rest) in [
        ("account", 99, "and 51 more functions"),
        ("account --top 120", 119, "and 31 more functions"),
        ("tree --depth 0", 100, "100 costliest of 150 paths"),
        ("tree", 83, "100 costliest of 300 paths"),
        ("callers --of leaf", 100, "and 50 more callers"),
        ("diff t.xray", 99, "and 51 more"),
    ] {
        let (shown, notes) = on_terminal(&desk, &format!("{report} t.xray"));
        assert_eq!(shown.matches("app::step").count(), steps, "{report}: {shown}");
        assert!(shown.contains("app::step149") && (shown + &notes).contains(rest), "{report}: {notes}");
    }
    assert_eq!(on_terminal(&desk, "account t.xray --format csv").0.matches("app::step").count(), 150);
    assert_eq!(desk.text("account t.xray").matches("app::step").count(), 150);
}
