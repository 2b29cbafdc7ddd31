//! Any bytes as traces, through every report.

#![no_main]

mod input;

use flightline_analysis::model::links::Origins;
use flightline_analysis::report::account::{Grouping, account};
use flightline_analysis::report::{self, callers, frames, hotspots, linked_tree, slowest, tree};
use flightline_analysis::{FunctionId, Selection, Trace};

use crate::input::QUIET;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| input::each_selection(bytes, reports));

/// Once a trace in memory is open, nothing can fail.
fn reports(trace: &Trace, selection: &Selection) {
    for row in account(trace, selection, Grouping::FunctionAndThread, QUIET).unwrap() {
        assert!(row.min_ns <= row.p50_ns && row.p50_ns <= row.p99_ns && row.p99_ns <= row.max_ns, "{row:?}");
        assert!(row.total_ns <= row.sum_ns && row.self_ns <= row.sum_ns, "{row:?}");
    }
    let functions: Vec<_> = (0..trace.functions().len().min(3) as u32).map(FunctionId).collect();
    account(trace, selection, Grouping::Name, QUIET).unwrap();
    let whole = tree::tree(trace, selection, tree::Scope::default(), QUIET).unwrap();
    whole.inside.values().for_each(|inside| drop(inside.sampled.read(trace, Some(1000))));
    let found = hotspots::hotspots(trace, selection, None, None, QUIET).unwrap();
    assert_eq!(found.functions.iter().map(|row| row.samples).sum::<u64>(), found.sampling.samples);
    tree::tree(trace, selection, tree::Scope { from: Some(&functions), depth: Some(1) }, QUIET).unwrap();
    let origins = Origins::find(trace, QUIET).unwrap();
    linked_tree::linked_tree(trace, selection, tree::Scope::default(), &origins, QUIET).unwrap();
    for origins in [None, Some(&origins)] {
        callers::callers(trace, selection, &functions, origins, QUIET).unwrap();
    }
    slowest::slowest(trace, selection, &functions, 2, QUIET).unwrap();
    frames::frames(trace, selection, "frame", frames::Wanted { top: 2, share: Some(0.5) }, QUIET).unwrap();
    report::tallies(trace, selection, QUIET).unwrap();
    report::permanent_filter(trace);
    let _ = trace.find_functions("drw");
}
