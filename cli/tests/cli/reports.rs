//! Each report's fields, options and tables.

use std::io::Write;

use flightline_format::event::{Ending, GapCause, OffCpuState, TaskOutcome};
use flightline_format::{Event, Text, Value};
use serde_json::json;

use crate::testing::TraceBuilder;
use crate::{Desk, Outcome, fields};

const O: u64 = TraceBuilder::ORIGIN;

/// Four frames on thread 501, of which the third is slow by `hitch`, and a worker that lost calls.
fn game(hitch: u64) -> TraceBuilder {
    let (mut trace, mut now) = (TraceBuilder::new(), 0);
    trace.process_event(Event::Site { id: 1, line: 77, file: Text::new("src/scene.rs") });
    trace
        .event(Event::Thread { os_tid: 501, name: Text::new("main") })
        .enter("app::main", 0)
        .mark("frame", 0);
    for index in 0..4 {
        let end = now + 1000 + if index == 2 { hitch } else { 0 };
        trace.enter("app::Scene::draw", now).enter("app::load", now + 900).event(Event::Caller { site: 1 });
        trace.event(Event::Argument { name: Text::new("level"), value: Value::Unsigned(index) });
        trace.exit("app::load", end).exit("app::Scene::draw", end).mark("frame", end);
        now = end;
    }
    trace.exit("app::main", now).block(2, 50).event(Event::Thread { os_tid: 502, name: Text::new("worker") });
    trace.call("app::load", 50, 70).event(Event::Stall { from: O + 70, to: O + 75 });
    trace.event(Event::Gap { cause: GapCause::RingFull, calls: 9, events: 0, from: O + 80, to: O + 90 });
    trace.event_at(Event::Counter { name: Text::new("queue"), value: Value::Float(0.5) }, 95);
    trace
}

#[test]
fn info_tells_what_is_there_and_what_was_lost() {
    let mut trace = game(5000);
    trace.ending = Some(Ending::Trigger);
    let (rule, name) = (Text::new("frame>5us"), Text::new("frame"));
    trace.process_event(Event::Trigger { at: O + 8000, duration: 6000, os_tid: 501, rule, name });
    trace.process_event(setting("FLIGHTLINE_MAX_DEPTH", "12"));
    let desk = Desk::with(&trace);
    let info = desk.json("info t.xray");
    assert_eq!(
        fields(&json!([info]), "events,dropped_calls,complete,duration_ns"),
        json!([[26, 9, true, 9000]])
    );
    assert_eq!(fields(&info["threads"], "pid,tid,name"), json!([[42, 501, "main"], [42, 502, "worker"]]));
    assert_eq!(desk.json("info t.xray --thread worker --until 70ns")["events"], 2);
    let table = desk.text("info t.xray");
    for fact in
        ["frame>5us: frame took 6.00 µs", "FLIGHTLINE_MAX_DEPTH=12", "9 calls", "FLIGHTLINE_BUFFER", "1 wait"]
    {
        assert!(table.contains(fact), "{fact} is not in\n{table}");
    }
}

#[test]
fn account_sorts_cuts_and_selects() {
    let desk = Desk::with(&game(5000));
    let rows =
        |options: &str, names| fields(&desk.json(&format!("account t.xray {options}"))["functions"], names);
    assert_eq!(
        rows("--top 1", "id,name,file,line,count,sum_ns,total_ns,self_ns,min_ns,p50_ns,p90_ns,p99_ns,max_ns"),
        json!([[3, "app::load", "src/app.rs", 30, 5, 5420, 5420, 5420, 20, 100, 5100, 5100, 5100]])
    );
    assert_eq!(rows("--sort count --thread 502", "name,count"), json!([["app::load", 1]]));
    assert_eq!(rows("--sort name --since 1us --until 2us --top 1", "count,sum_ns"), json!([[1, 1000]]));
    assert_eq!(rows("--per-thread --top 1", "tid,count"), json!([[501, 4], [502, 1]]));
    let expected = "   self  share    total  calls      min      p50      p90      p99      max  function
5.42 µs  60.1%  5.42 µs      5    20 ns   100 ns  5.10 µs  5.10 µs  5.10 µs  app::load
3.60 µs  39.9%  9.00 µs      4  1.00 µs  1.00 µs  6.00 µs  6.00 µs  6.00 µs  app::Scene::draw
and 1 more function, with 0.0% of the self time

Tracing cost an estimated 620 ns at 50 ns a call, 7% of the threads' time
";
    let outcome = desk.run("account t.xray --top 2");
    assert_eq!(outcome.stdout, expected);
    assert!(outcome.stderr.contains("dropped 9 calls"));
}

#[test]
fn account_suggests_the_filter_for_muted_functions() {
    let desk = Desk::with(game(0).process_event(Event::Muted { function: 3, muted: true, at: O }));
    let table = desk.text("account t.xray");
    assert!(table.contains("FLIGHTLINE_FILTER='*,-app::load'") && table.contains("partial\n"), "{table}");
    // The overhead is low because of the muting, and not in spite of it.
    for report in ["account t.xray", "info t.xray"] {
        assert!(
            desk.text(report).contains("of the threads' time; without the budget's muting it would be more")
        );
    }
}

#[test]
fn tree_callers_slowest_and_frames_find_the_hitch() {
    let desk = Desk::with(&game(5000));
    let roots = &desk.json("tree t.xray --from draw --depth 1")["roots"];
    let node = "name,count,total_ns,self_ns,inlined";
    assert_eq!(fields(roots, node), json!([["app::Scene::draw", 4, 9000, 3600, "unknown"]]));
    assert_eq!(fields(&roots[0]["children"], "name,count,children"), json!([["app::load", 4, []]]));
    assert_eq!(fields(&desk.json("tree t.xray")["roots"], "name"), json!([["app::main"], ["app::load"]]));

    assert_eq!(
        fields(&desk.json("callers t.xray --of load")["callers"], "name,file,line,count,total_ns"),
        json!([["app::Scene::draw", "src/scene.rs", 77, 4, 5400], ["(no traced caller)", null, null, 1, 20]])
    );
    assert_eq!(
        fields(
            &desk.json("slowest t.xray --of *::lo?d --top 1")["calls"],
            "tid,start_ns,duration_ns,off_cpu_ns,args,stack"
        ),
        json!([[501, 2900, 5100, null, {"level": 2}, ["app::main", "app::Scene::draw", "app::load"]]])
    );
    let frames = desk.json("frames t.xray --top 1");
    assert_eq!(fields(&json!([frames]), "count,p50_ns,p99_ns,max_ns"), json!([[4, 1000, 6000, 6000]]));
    assert_eq!(fields(&frames["slowest"], "index,start_ns,duration_ns"), json!([[2, 2000, 6000]]));
    assert_eq!(fields(&frames["slowest"][0]["causes"], "name,excess_ns"), json!([["app::load", 5000]]));
    assert!(desk.text("frames t.xray").contains("+5.00 µs  app::load"));
}

#[test]
fn account_slowest_and_frames_split_wall_time_and_frames_gives_counters() {
    let desk = Desk::with(&crate::view::scene::game());
    let split = "running_ns,preempted_ns,blocked_ns,unknown_ns";
    let load = json!([[700_000, 300_000, 4_000_000, 0]]);
    assert_eq!(
        fields(&desk.json("account t.xray --sort name --top 3 --thread main")["functions"], split)[1],
        load[0]
    );
    assert_eq!(fields(&desk.json("slowest t.xray --of load")["calls"], split), load);
    let frames = desk.json("frames t.xray --top 1");
    assert_eq!(fields(&frames["slowest"], split), json!([[1_700_000, 300_000, 4_000_000, 0]]));
    assert_eq!(fields(&frames["slowest"], "off_cpu_ns,counters"), json!([[4_300_000, {"page-faults": 302}]]));
    for (report, text) in [
        ("account", "running  preempted  blocked"),
        ("slowest --of load", "running 700 µs, preempted 300 µs, blocked 4.00 ms"),
        ("frames", "running 1.70 ms, preempted 300 µs, blocked 4.00 ms"),
        ("frames", "302  page-faults (usually 2)"),
    ] {
        let table = desk.text(&format!("{report} t.xray"));
        assert!(table.contains(text), "{text} is not in\n{table}");
    }
}

#[test]
fn frames_names_what_a_request_awaited() {
    let (mut trace, name) = (TraceBuilder::new(), Text::new("request"));
    let end = Event::TaskEnd { task: 1, function: trace.id("db::query"), outcome: TaskOutcome::Completed };
    trace.event(Event::FrameBegin { id: 1, name });
    trace.enter("db::query", 0).event(Event::Poll { task: 1, first: true }).exit("db::query", 10);
    trace
        .enter("db::query", 5010)
        .event(Event::Poll { task: 1, first: false })
        .event(end)
        .exit("db::query", 5020);
    let desk = Desk::with(trace.event(Event::FrameEnd { id: 1, duration: 5020, name }));
    let causes = &desk.json("frames t.xray")["slowest"][0]["causes"];
    assert_eq!(fields(causes, "name,excess_ns,self_ns,awaiting_ns"), json!([["db::query", 5020, 20, 5000]]));
    let table = desk.text("frames t.xray");
    assert!(table.ends_with("+5.02 µs  db::query (awaiting 5.00 µs, self 20 ns)\n"), "{table}");
}

#[test]
fn slowest_lists_a_stuck_call_apart_from_the_timed_ones() {
    let desk =
        Desk::with(TraceBuilder::new().script("f>0 f<20 f>20 g>900 g<920").block(2, 915).script("f>915"));
    let report = desk.json("slowest t.xray --of f --top 1");
    assert_eq!(fields(&report["calls"], "duration_ns"), json!([[20]]));
    assert_eq!(fields(&report["uncounted"], "duration_ns,at_least_ns,open"), json!([[null, 900, true]]));
    assert!(desk.text("slowest t.xray --of f").starts_with("at least 900 ns  f (still open)"));
}

#[test]
fn diff_matches_by_name_and_gates() {
    let desk = Desk::with(&game(0));
    let mut rebuilt = TraceBuilder::new();
    rebuilt
        .script("app::new>0 app::new<5 app::load>5 app::load<827 app::Scene::draw>827 app::Scene::draw<1827");
    desk.write("b.xray", &rebuilt.bytes());
    let changes = desk.json("diff t.xray b.xray");
    let self_times = |change: &serde_json::Value| {
        json!([change["name"], change["before"]["self_ns"], change["after"]["self_ns"]])
    };
    assert_eq!(
        changes["functions"].as_array().unwrap().iter().map(self_times).collect::<serde_json::Value>(),
        json!([
            ["app::Scene::draw", 3600, 1000],
            ["app::load", 420, 822],
            ["app::new", null, 5],
            ["app::main", 0, null]
        ])
    );
    // A limit needs a trace that has lost nothing. This one has the same self times.
    desk.write(
        "t.xray",
        &TraceBuilder::new().call("app::Scene::draw", 0, 3600).call("app::load", 3600, 4020).bytes(),
    );
    // `load` grew by 402 ns, which is exactly 10% of A.
    assert_eq!(desk.run("diff t.xray b.xray --fail-above 10%").status, 0);
    let failed = desk.run("diff t.xray b.xray --fail-above 9.9% --top 1");
    assert_eq!(failed.status, 3);
    assert!(failed.stderr.contains("app::load grew by 402 ns"), "{}", failed.stderr);
    desk.write("empty.xray", &TraceBuilder::new().bytes());
    assert_eq!(desk.run("diff t.xray empty.xray --fail-above 10%").status, 1);
}

pub(crate) fn setting<'a>(name: &'a str, value: &'a str) -> Event<'a> {
    Event::Setting { at: 0, name: Text::new(name), value: Text::new(value) }
}

#[test]
fn diff_judges_the_callers_of_a_muted_function_but_not_itself() {
    let muted = Event::Muted { function: 2, muted: true, at: O };
    let desk = Desk::with(TraceBuilder::new().script("f>0 hot>0 hot<100 f<1000").process_event(muted));
    desk.write("b.xray", &TraceBuilder::new().script("f>0 hot>0 hot<900 f<1850").bytes());
    let mut silent = TraceBuilder::new();
    silent.call("f", 0, 900).id("hot");
    desk.write("silent.xray", &silent.process_event(muted).bytes());
    for before in ["t.xray", "silent.xray"] {
        let passed = desk.run(&format!("diff {before} b.xray --fail-above 10%"));
        assert_eq!(passed.status, 0, "{}", passed.stderr);
        assert!(
            passed.stderr.contains("muted hot") && passed.stderr.contains("not judged"),
            "{}",
            passed.stderr
        );
        assert!(passed.stdout.lines().nth(2).unwrap().ends_with("partial"), "{}", passed.stdout);
    }
    let failed = desk.run("diff t.xray b.xray --fail-above 4%");
    assert_eq!(failed.status, 3);
    assert!(
        failed.stderr.contains("of f grew") && !failed.stderr.contains("of hot grew"),
        "{}",
        failed.stderr
    );
    assert_eq!(desk.json("diff t.xray b.xray")["functions"][0]["name"], "hot");
}

#[test]
fn diff_warns_if_only_one_build_is_a_debug_build() {
    let desk = Desk::with(TraceBuilder::new().call("f", 0, 5));
    let debug = TraceBuilder::new().call("f", 0, 50).process_event(setting("debug_assertions", "on")).bytes();
    desk.write("debug.xray", &debug);
    assert!(desk.run("diff debug.xray t.xray").stderr.contains("A is from a debug build, and B is not"));
    assert!(desk.run("diff t.xray debug.xray").stderr.contains("B is from a debug build, and A is not"));
    assert_eq!(desk.run("diff debug.xray debug.xray").stderr, "");
}

#[test]
fn tables_note_calls_as_short_as_the_cost_of_tracing() {
    let notes = |report: &str, each: u64, last: u64| {
        let mut trace = TraceBuilder::new();
        (0..2000).for_each(|call| _ = trace.call("tiny", call * each, (call + 1) * each));
        Desk::with(trace.call("tiny", 2000 * each, 2000 * each + last))
            .run(&format!("{report} t.xray"))
            .stderr
    };
    for report in ["account", "account --per-thread", "diff t.xray"] {
        let note = notes(report, 10, 10);
        assert!(note.contains("calls of tiny are") && note.contains("FLIGHTLINE_BUDGET=2%"), "{note}");
        assert_eq!(notes(&format!("{report} --format json"), 10, 10), "");
    }
    assert_eq!(notes("account", 500, 500), "");
    assert_eq!(notes("account", 10, 100_000_000), "");
}

#[test]
fn a_report_without_calls_says_why() {
    let mut trace = TraceBuilder::new();
    trace.process_event(setting("FLIGHTLINE_FILTER", "typo::*")).mark("frame", 0);
    let desk = Desk::with(trace.process_event(setting("FLIGHTLINE_MIN_DURATION", "5s")));
    desk.write("b.xray", &TraceBuilder::new().call("f", 0, 5).mark("later", 50).bytes());
    for report in ["account", "tree", "tree --from f"] {
        let note = desk.run(&format!("{report} t.xray")).stderr;
        let settings = "FLIGHTLINE_FILTER='typo::*' and FLIGHTLINE_MIN_DURATION='5s'";
        assert!(note.contains("holds no calls") && note.contains(settings), "{note}");
        let note = desk.run(&format!("{report} b.xray --since 20ns")).stderr;
        assert!(note.contains("in the selected threads and time"), "{note}");
    }
}

#[test]
fn a_function_without_calls_points_to_the_filter() {
    let mut trace = TraceBuilder::new();
    trace.process_event(setting("FLIGHTLINE_FILTER", "app::*")).call("app::f", 0, 5).id("<app::T as U>::g");
    let desk = Desk::with(&trace);
    for report in ["slowest --of", "callers --of", "tree --from"] {
        let note = desk.run(&format!("{report} T::g t.xray")).stderr;
        assert!(note.contains("no call of `T::g`") && note.contains("FLIGHTLINE_FILTER='app::*'"), "{note}");
    }
}

#[test]
fn the_measured_cost_of_a_call_is_not_shown_as_a_setting() {
    let desk = Desk::with(TraceBuilder::new().call("f", 0, 5).process_event(setting("call_cost", "44ns")));
    assert!(!desk.text("info t.xray").contains("call_cost"));
    assert_eq!(desk.json("info t.xray")["files"][0]["settings"][0]["name"], "call_cost");
}

/// An asynchronous call that is busy for 20 ns of 5,020, and a plain one of 100 ns.
fn waiting() -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    let end = Event::TaskEnd { task: 1, function: trace.id("waits"), outcome: TaskOutcome::Completed };
    trace
        .enter("waits", 0)
        .event(Event::Poll { task: 1, first: true })
        .exit("waits", 10)
        .call("works", 10, 110);
    trace.enter("waits", 5010).event(Event::Poll { task: 1, first: false }).event(end).exit("waits", 5020);
    trace
}

#[test]
fn account_sorts_by_wall_time() {
    let desk = Desk::with(waiting().call("brief", 5020, 5030));
    let names = |sort| fields(&desk.json(&format!("account t.xray --sort {sort}"))["functions"], "name");
    assert_eq!(names("total"), json!([["works"], ["waits"], ["brief"]]));
    assert_eq!(names("wall"), json!([["waits"], ["works"], ["brief"]]));
}

#[test]
fn account_sorts_by_running_time_if_the_trace_has_it() {
    let mut trace = TraceBuilder::new();
    trace.script("works>0 works<100 sleeps>100");
    let refused = Desk::with(&trace).run("account t.xray --sort running");
    assert!(refused.status == 1 && refused.stderr.contains("COUNTERS=off-cpu"), "{}", refused.stderr);
    trace.event(Event::OffCpu { state: OffCpuState::Blocked, from: O + 110, to: O + 990 });
    let desk = Desk::with(trace.exit("sleeps", 1000));
    let rows = desk.json("account t.xray --sort running");
    assert_eq!(fields(&rows["functions"], "name,running_ns"), json!([["works", 100], ["sleeps", 20]]));
    // It is the last of the optional columns to go, and stays if the rows are sorted by it.
    for (report, columns) in [("account t.xray", "45"), ("account t.xray --sort running", "30")] {
        let table = Outcome::of(desk.command(report).env("COLUMNS", columns)).stdout;
        assert!(table.contains("total  running  calls"), "{table}");
    }
}

#[test]
fn slowest_breaks_a_call_down_by_its_direct_callees() {
    let mut trace = TraceBuilder::new();
    trace.script("f>0 g>10 h>20 h<30 g<40 f>50 h>60 h<260 f<300 g>300 g<305");
    trace.event(Event::Gap { cause: GapCause::RingFull, calls: 2, events: 0, from: O + 310, to: O + 350 });
    let desk = Desk::with(trace.script("f<400 h>400 h<900"));
    let calls = &desk.json("slowest t.xray --of f")["calls"];
    assert_eq!(fields(calls, "duration_ns,self_ns,gap_ns"), json!([[400, 75, 40], [250, 50, 0]]));
    assert_eq!(fields(&calls[0]["callees"], "name,count,total_ns"), json!([["f", 1, 250], ["g", 2, 35]]));
    assert_eq!(fields(&calls[1]["callees"], "name,count,total_ns"), json!([["h", 1, 200]]));
    let table = desk.text("slowest t.xray --of f");
    assert!(table.contains("35 ns   8.8%  g (2 calls)") && table.contains("gap    40 ns"), "{table}");

    let cut = &desk.json("slowest t.xray --of f --until 100ns")["uncounted"][0]["callees"];
    assert_eq!(fields(cut, "name,count,total_ns,open"), json!([["f", 0, 50, 1], ["g", 1, 30, 0]]));
}

#[test]
fn slowest_adds_up_the_polls_of_a_task_on_all_threads() {
    let mut trace = TraceBuilder::new();
    let end = Event::TaskEnd { task: 1, function: trace.id("serve"), outcome: TaskOutcome::Completed };
    trace.enter("serve", 0).event(Event::Poll { task: 1, first: true }).script("parse>5 parse<25 serve<30");
    trace.enter("serve", 40).event(Event::Poll { task: 2, first: true }).script("parse>40 parse<50 serve<50");
    trace.block(2, 900).enter("serve", 900).event(Event::Poll { task: 1, first: false });
    let desk =
        Desk::with(trace.script("parse>900 parse<910 reply>910 reply<990").event(end).exit("serve", 1000));
    let calls = &desk.json("slowest t.xray --of serve")["calls"];
    assert_eq!(fields(calls, "duration_ns,self_ns,between_polls_ns"), json!([[1000, 20, 870]]));
    assert_eq!(
        fields(&calls[0]["callees"], "name,count,total_ns"),
        json!([["reply", 1, 80], ["parse", 2, 30]])
    );
    assert!(desk.text("slowest t.xray --of serve").contains("870 ns  87.0%  between polls\n"));
}

#[test]
fn the_time_between_two_snapshots_is_a_gap_that_is_not_covered() {
    let desk = Desk::new();
    for (part, start) in [(1, 0), (2, 1000)] {
        let mut trace = TraceBuilder::new();
        (trace.origin, trace.part) = (flightline_format::event::Origin::Snapshot, part);
        let covered = Event::Covered {
            from: O + start,
            to: O + start + 100,
            has_ended: false,
            ends_others_work: false,
        };
        desk.write(&format!("{part}.xray"), &trace.call("f", start, start + 50).event(covered).bytes());
    }
    assert_eq!(desk.json("info .")["threads"][0]["not_covered_ns"], 900);
    assert!(desk.text("info .").contains("of 1 thread, up to 900 ns is not in the trace"));
    assert_eq!(
        fields(&json!([desk.dump(".")[2]]), "kind,name,from_ns,to_ns"),
        json!([["gap", "not-covered", 100, 1000]])
    );
}

#[test]
fn what_two_snapshots_both_hold_counts_once() {
    let mut trace = waiting();
    trace.origin = flightline_format::event::Origin::Snapshot;
    let desk = Desk::with(&trace);
    trace.part = 1;
    desk.write("b.xray", &trace.bytes());
    assert_eq!(
        fields(&desk.json("account t.xray b.xray")["functions"], "name,count,polls,busy_ns,wall_ns"),
        json!([["works", 1, null, null, null], ["waits", 1, 2, 20, 5020]])
    );
    assert_eq!(desk.json("info t.xray b.xray")["events"], desk.json("info t.xray")["events"]);
}

#[test]
fn dump_merges_threads_in_order_of_time() {
    let mut trace = TraceBuilder::new();
    for tid in 1..=3 {
        trace.block(tid, 0);
        (0..1000)
            .for_each(|call| _ = trace.call("f", call * 7 * u64::from(tid), call * 7 * u64::from(tid) + 3));
    }
    let lines = Desk::with(&trace).dump("t.xray");
    assert_eq!(lines.len(), 6000);
    assert!(lines.is_sorted_by_key(|line| line["time_ns"].as_u64().unwrap()));
    assert_eq!(
        fields(&Desk::with(&game(0)).dump("t.xray --thread work*").into(), "kind,name,pid,tid,time_ns"),
        json!([
            ["enter", "app::load", 42, 502, 50],
            ["exit", "app::load", 42, 502, 70],
            ["stall", "", 42, 502, 70],
            ["gap", "ring-full", 42, 502, 70],
            ["counter", "queue", 42, 502, 95],
        ])
    );
}

#[test]
fn a_gzipped_trace_reads_like_a_plain_one_even_when_cut() {
    let (desk, mut packer) =
        (Desk::with(&game(0)), flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    packer.write_all(&game(0).bytes()).unwrap();
    let packed = packer.finish().unwrap();
    desk.write("t.gz", &packed);
    assert_eq!(desk.json("account t.gz"), desk.json("account t.xray"));
    desk.write("cut.gz", &packed[..packed.len() - 40]);
    let info = desk.json("info cut.gz");
    assert!(info["complete"] == false && info["events"].as_u64() > Some(10), "{info}");
    assert!(info["warnings"].to_string().contains("gzip"));
}

#[test]
fn a_stack_100_000_deep_and_100_000_threads_are_reported() {
    let mut trace = TraceBuilder::new();
    (0..100_000).for_each(|time| _ = trace.enter("deep", time));
    (100_000..200_000).for_each(|time| _ = trace.exit("deep", time));
    let desk = Desk::with(&trace);
    assert_eq!(
        fields(&desk.json("account t.xray")["functions"], "count,total_ns"),
        json!([[100_000, 199_999]])
    );
    assert_eq!(desk.text("tree t.xray --format json").matches("\"deep\"").count(), 100_000);
    assert!(desk.text("tree t.xray").lines().all(|line| line.len() < 150));
    assert_eq!(desk.json("slowest t.xray --of deep")["calls"][9]["stack"].as_array().unwrap().len(), 10);

    let mut trace = TraceBuilder::new();
    (1..=100_000).for_each(|tid| _ = trace.block(tid, tid.into()).call("f", tid.into(), u64::from(tid) + 5));
    let desk = Desk::with(&trace);
    assert_eq!(
        fields(&desk.json("account t.xray")["functions"], "count,sum_ns"),
        json!([[100_000, 500_000]])
    );
    assert!(desk.text("info t.xray").contains("100,000 threads"));
}
