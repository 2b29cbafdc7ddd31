//! The estimate of what tracing cost, on traces in which that is planted.

use flightline_format::event::{Ending, Origin};
use serde_json::json;

use crate::reports::setting;
use crate::testing::TraceBuilder;
use crate::view::Server;
use crate::{Desk, fields};

/// 2,000 calls of `work` nanoseconds, with as much work between them. Each record takes 15 ns to write.
fn paced(work: u64) -> TraceBuilder {
    let (mut trace, step) = (TraceBuilder::new(), work + 15);
    (0..2000).for_each(|call| _ = trace.call("f", 2 * call * step, (2 * call + 1) * step));
    trace
}

#[test]
fn the_cost_is_measured_or_assumed_unless_the_trace_shows_less() {
    for (work, settings, expected) in [
        (0, &[("call_cost", "40ns")][..], json!([59_985, 30, "trace", true, false])),
        (100, &[("call_cost", "40ns")], json!([80_000, 40, "measured", true, false])),
        (1000, &[("call_cost", "40ns")], json!([80_000, 40, "measured", false, false])),
        (0, &[], json!([59_985, 30, "trace", true, false])),
        (1000, &[("call_cost", "much")], json!([100_000, 50, "assumed", false, false])),
        (1000, &[("FLIGHTLINE_MAX_DEPTH", "1")], json!([100_000, 50, "assumed", false, true])),
    ] {
        let mut trace = paced(work);
        settings.iter().for_each(|&(name, value)| _ = trace.process_event(setting(name, value)));
        let desk = Desk::with(&trace);
        for report in ["info t.xray", "account t.xray"] {
            let overhead = json!([desk.json(report)["overhead"]]);
            assert_eq!(fields(&overhead, "estimated_ns,call_ns,basis,distorts,omits_calls")[0], expected);
            let table = desk.run(report);
            assert!(table.stdout.contains("an estimated"), "{}", table.stdout);
            assert_eq!(expected[3], table.stderr.contains("distorts"), "{}", table.stderr);
        }
        let warnings = Server::on(&desk, "t.xray").ask("trace")["warnings"].to_string();
        assert_eq!(expected[3], warnings.contains("distorts"), "{warnings}");
    }
}

#[test]
fn a_budget_is_not_advised_for_a_trace_that_had_one() {
    let without = Desk::with(&paced(0)).run("account t.xray").stderr;
    let with =
        Desk::with(paced(0).process_event(setting("FLIGHTLINE_BUDGET", "2%"))).run("account t.xray").stderr;
    assert_eq!(without.matches("with FLIGHTLINE_BUDGET=2%").count(), 2, "{without}");
    assert_eq!(with.matches("with a lower FLIGHTLINE_BUDGET").count(), 2, "{with}");
}

#[test]
fn idle_threads_do_not_hide_a_distorted_one_and_a_brief_one_is_no_reason_to_warn() {
    for (idle_ns, distorts) in [(100_000, true), (1_000_000_000, false)] {
        let mut trace = paced(0);
        (2..30).for_each(|tid| _ = trace.block(tid, 0).call("wait", 0, idle_ns));
        let overhead = &Desk::with(&trace).json("info t.xray")["overhead"];
        assert!(overhead["share"].as_f64().unwrap() < 0.03 && overhead["distorts"] == distorts, "{overhead}");
    }
}

#[test]
fn the_time_between_two_snapshots_does_not_thin_the_estimate() {
    let desk = Desk::new();
    for (part, start) in [(1, 0), (2, 1_000_000_000)] {
        let mut trace = TraceBuilder::new();
        (trace.origin, trace.ending, trace.part) = (Origin::Snapshot, Some(Ending::Request), part);
        (0..2000).for_each(|call| _ = trace.call("f", start + 30 * call, start + 30 * call + 15));
        desk.write(&format!("t.{part}.xray"), &trace.bytes());
    }
    let overhead = &desk.json("info t.1.xray t.2.xray")["overhead"];
    assert!(overhead["share"].as_f64().unwrap() > 0.99 && overhead["distorts"] == true, "{overhead}");
}
