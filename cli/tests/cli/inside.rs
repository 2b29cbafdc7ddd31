//! Samples and allocations in the reports.

use flightline_format::event::UnsampledCause;
use flightline_format::{Event, Text};
use serde_json::{Value, json};

use crate::testing::TraceBuilder;
use crate::view::scene::{sampled, ticks};
use crate::{Desk, fields};

const MS: u64 = 1_000_000;

fn callees(sampled: &Value) -> Value {
    fields(&sampled["callees"], "name,depth,samples,total_ns")
}

fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn hotspots_ranks_all_functions_or_those_inside_one() {
    let desk = Desk::with(&sampled(true));
    let ranked = |options: &str| {
        fields(&desk.json(&format!("hotspots t.xray {options}"))["functions"], "name,samples,total_samples")
    };
    let all = json!([
        ["app::step", 160, 160],
        ["app::render", 120, 160],
        ["app::update", 80, 260],
        ["[kernel]", 40, 40],
        ["memcmp", 20, 20],
        ["app::main", 0, 380],
        ["app::compare", 0, 20]
    ]);
    assert_eq!(ranked(""), all);
    assert_eq!(ranked("--of render"), json!([["app::render", 120, 160], ["[kernel]", 40, 40]]));
    assert_eq!(ranked("--of compare"), json!([["memcmp", 20, 20], ["app::compare", 0, 20]]));
    assert_eq!(ranked("--since 300ms --until 330ms --top 1"), json!([["memcmp", 20, 20]]));
    assert_eq!(ranked("--group crate --top 1"), json!([["app", 360, 420]]));
    assert_eq!(ranked("--group crate --of app --top 1"), json!([["app", 360, 420]]));
    let (report, table) = (desk.json("hotspots t.xray"), desk.run("hotspots t.xray"));
    assert_eq!([&report["samples"], &report["lost_samples"]], [420, 30]);
    assert_eq!(
        fields(&json!([row(&report["functions"], "memcmp")]), "self_ns,module"),
        json!([[20 * MS, "libc.so.6"]])
    );
    assert!(table.stdout.starts_with("≈ 420 ms on the CPU, estimated from 420 samples"), "{}", table.stdout);
    assert!(table.stderr.contains("about 30 samples are missing"), "{}", table.stderr);
}

#[test]
fn too_few_samples_give_no_verdict_and_none_say_how_to_get_them() {
    let desk = Desk::with(&sampled(true));
    let few = desk.run("hotspots t.xray --until 4ms");
    assert!(
        !few.stdout.contains("step") && few.stderr.contains("4 samples, there are too few"),
        "{}",
        few.stderr
    );
    let calls = desk.json("slowest t.xray --of render")["calls"].take();
    assert_eq!(calls[0]["sampled"], json!({"samples": 4, "own_samples": 3, "callees": []}));
    let desk = Desk::with(&sampled(false));
    for (line, remedy) in [
        ("hotspots t.xray", "FLIGHTLINE_SAMPLE=on"),
        ("account t.xray --sort allocations", "FLIGHTLINE_COUNTERS=allocations"),
        ("convert -f svg --weight allocations -o - t.xray", "FLIGHTLINE_COUNTERS=allocations"),
    ] {
        let outcome = desk.run(line);
        assert!(outcome.status == 1 && outcome.stderr.contains(remedy), "{line}: {}", outcome.stderr);
    }
}

#[test]
fn slowest_tree_and_frames_go_on_below_the_call() {
    let desk = Desk::with(&sampled(true));
    let in_slow_call = json!([["app::compare", 0, 20, 20 * MS], ["memcmp", 1, 20, 20 * MS]]);
    assert_eq!(callees(&desk.json("slowest t.xray --of update")["calls"][0]["sampled"]), in_slow_call);
    let cause = &desk.json("frames t.xray")["slowest"][0]["causes"][0];
    assert_eq!((&cause["name"], callees(&cause["sampled"])), (&json!("app::update"), in_slow_call));
    assert_eq!(cause["sampled"]["callees"][0]["usual_ns"], 0);
    let tree = desk.json("tree t.xray");
    let expected = json!([
        ["app::step", 0, 160, 160 * MS],
        ["app::compare", 0, 20, 20 * MS],
        ["memcmp", 1, 20, 20 * MS]
    ]);
    assert_eq!(callees(&row(&tree["roots"], "app::update")["sampled"]), expected);
    for report in ["slowest --of update", "frames", "tree"] {
        let text = desk.text(&format!("{report} t.xray"));
        let line = text.lines().find(|line| line.contains("memcmp")).unwrap_or_default();
        assert!(line.contains("≈ 20") && line.contains("20 samples"), "{text}");
    }
    let is_explained = |desk: &Desk, words| desk.run(words).stderr.contains("rows with ≈ are sampled");
    assert!(is_explained(&desk, "tree t.xray") && !is_explained(&desk, "tree t.xray --format json"));
    assert!(!is_explained(&Desk::with(&sampled(false)), "tree t.xray"));
}

#[test]
fn self_time_is_called_waiting_only_if_the_samples_show_that() {
    use UnsampledCause::{BufferFull, Skipped};
    for (samples, missing, is_waiting) in [
        (20, None, true),
        (20, Some((Skipped, 5)), true),
        (60, None, false),
        (4, None, false),
        (20, Some((Skipped, 40)), false),
        (20, Some((BufferFull, 5)), false),
    ] {
        let mut trace = TraceBuilder::new();
        trace.enter("f", 0).samples(&["f"], 0..samples);
        trace.exit("f", 100 * MS);
        if let Some((cause, samples)) = missing {
            trace.event(Event::Unsampled { cause, samples, from: ticks(0), to: ticks(100 * MS) });
        }
        let note = Desk::with(&trace).run("slowest t.xray --of f").stderr;
        assert_eq!(note.contains("includes waiting"), is_waiting, "{samples} {missing:?}: {note}");
        assert!(!is_waiting || note.contains("is 100 ms, and the samples show ≈ 20.0 ms"), "{note}");
    }
}

#[test]
fn a_muted_function_gets_its_time_back_as_an_estimate() {
    let desk = Desk::with(&sampled(true));
    let estimates = fields(&desk.json("account t.xray")["estimates"], "name,samples,self_ns");
    assert_eq!(estimates, json!([["app::step", 160, 160 * MS]]));
    assert!(desk.text("account t.xray").contains("estimated from 420 samples"));
}

#[test]
fn exact_figures_are_the_same_with_and_without() {
    fn without_inside(value: &mut Value) {
        let added = ["sampled", "untraced_sampled", "estimates", "allocations", "allocated_bytes", "usual"];
        value.as_array_mut().into_iter().flatten().for_each(without_inside);
        if let Some(object) = value.as_object_mut() {
            object.retain(|key, _| !added.contains(&key.as_str()));
            object.values_mut().for_each(without_inside);
        }
    }
    let desks = [true, false].map(|with_inside| Desk::with(&sampled(with_inside)));
    for report in ["account", "tree", "frames", "slowest --of update", "callers --of render"] {
        let [mut with, without] = desks.each_ref().map(|desk| desk.json(&format!("{report} t.xray")));
        without_inside(&mut with);
        assert_eq!(with, without, "{report}");
    }
    let [with, without] = desks.map(|desk| desk.text("convert -f folded --weight traced-time -o - t.xray"));
    assert_eq!(with, without);
}

#[test]
fn callers_that_may_be_above_the_traced_call_are_not_put_below_it() {
    let mut trace = TraceBuilder::new();
    trace
        .enter("app::inlined", 0)
        .samples(&["app::leaf", "app::host", "app::main"], 0..10)
        .exit("app::inlined", 10 * MS);
    let call = &Desk::with(&trace).json("slowest t.xray --of inlined")["calls"][0];
    assert_eq!(callees(&call["sampled"]), json!([["app::leaf", 0, 10, 10 * MS]]));
}

#[test]
fn a_sampled_name_stays_text() {
    let mut trace = TraceBuilder::new();
    trace.enter("f", 0).samples(&["=\u{1b}[31m<b>\n@\u{1b}]0;x"], 0..10).exit("f", 10 * MS);
    let desk = Desk::with(&trace);
    for report in
        ["hotspots", "tree", "slowest --of f", "dump", "convert -f folded -o -", "convert -f svg -o -"]
    {
        let text = desk.text(&format!("{report} t.xray"));
        assert!(text.contains("[31m") && !text.contains('\u{1b}'), "{report}: {text}");
    }
}

#[test]
fn allocations_are_in_account_slowest_frames_and_the_flame_graph() {
    let desk = Desk::with(&sampled(true));
    let all = 39 * 300 + 1_200_000;
    let rows = &desk.json("account t.xray --sort allocations --top 2")["functions"];
    assert_eq!(
        fields(rows, "name,allocations,allocated_bytes"),
        json!([["app::render", all, 8 * all], ["app::update", 0, 0]])
    );
    let calls = &desk.json("slowest t.xray --of render --since 320ms --until 330ms")["calls"];
    assert_eq!(fields(calls, "allocations"), json!([[1_200_000]]));
    assert!(desk.text("frames t.xray").contains("1.2 million allocations, usually 300"));
    assert_eq!(
        desk.text("convert -f folded --weight allocated-bytes -o - t.xray"),
        format!("app::render {}\n", 8 * all)
    );
}

#[test]
fn diff_gates_on_allocations() {
    let desk = Desk::new();
    for (name, count) in [("a.xray", 100), ("b.xray", 130)] {
        let mut trace = TraceBuilder::new();
        for call in 0..50 {
            trace
                .enter("f", 10 * call)
                .event(Event::Allocations { count, bytes: 1 })
                .exit("f", 10 * call + 5);
        }
        desk.write(name, &trace.bytes());
    }
    let status = |line: &str| desk.run(&format!("diff {line} --fail-above 20%")).status;
    let statuses =
        ["a.xray b.xray --by allocations", "b.xray a.xray --by allocations", "a.xray b.xray"].map(status);
    assert_eq!(statuses, [3, 0, 0]);
}

#[test]
fn a_frame_has_no_allocations_if_they_may_be_those_of_another_on_its_thread() {
    let (mut trace, name) = (TraceBuilder::new(), Text::new("frame"));
    let allocations = Event::Allocations { count: 5, bytes: 5 };
    for (id, start, end) in [(1, 0, 100), (3, 200, 250)] {
        trace.event_at(Event::FrameBegin { id, name }, start).event(allocations);
        if id == 1 {
            trace.event_at(Event::FrameBegin { id: 2, name }, 50).event(allocations);
        }
        trace.event_at(Event::FrameEnd { id, duration: end - start, name }, end);
    }
    let slowest = &Desk::with(&trace).json("frames t.xray")["slowest"];
    assert_eq!(fields(slowest, "duration_ns,allocations"), json!([[100, null], [50, 5]]));
}

#[test]
fn what_an_estimate_or_a_weight_leaves_out_is_said() {
    let (mut other, desk) = (TraceBuilder::new(), Desk::with(&sampled(true)));
    other.pid = 43;
    other.event(Event::Allocations { count: 7, bytes: 7 }).call("f", 0, 10);
    desk.write("other.xray", &other.bytes());
    assert!(
        desk.run("hotspots t.xray other.xray").stderr.contains("other.xray was recorded without samples")
    );
    let notes = desk.run("convert -f folded --weight allocations -o - other.xray").stderr;
    assert!(notes.contains("7 allocations"), "{notes}");
}
