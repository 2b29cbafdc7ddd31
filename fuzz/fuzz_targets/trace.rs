//! Any bytes as one or more traces, through every report and export.

#![no_main]

use std::io::sink;

use flightline_analysis::export::Export;
use flightline_analysis::report::account::{Grouping, account};
use flightline_analysis::report::{self, callers, frames, slowest, tree};
use flightline_analysis::{FunctionId, Progress, Selection, Trace, Window};
use flightline_format::event::Origin;

/// Parts the files of one input. `seeds.rs` has it too.
const SEPARATOR: &[u8] = b"--NEXT--";
const QUIET: Progress<'static> = &|_, _| {};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files = match bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        Some(at) => vec![bytes[..at].to_vec(), bytes[at + SEPARATOR.len()..].to_vec()],
        None => vec![bytes.to_vec()],
    };
    let Ok(trace) = Trace::from_bytes(files) else { return };
    let middle = Window { since: trace.duration() / 4, until: trace.duration() / 2 };
    for window in [Window::ALL, middle] {
        let selection = Selection { window, ..Selection::all(&trace) };
        reports(&trace, &selection);
        exports(Export { trace: &trace, selection: &selection, progress: QUIET });
    }
});

/// Once a trace in memory is open, nothing can fail.
fn reports(trace: &Trace, selection: &Selection) {
    for row in account(trace, selection, Grouping::FunctionAndThread, QUIET).unwrap() {
        assert!(row.min_ns <= row.p50_ns && row.p50_ns <= row.p99_ns && row.p99_ns <= row.max_ns, "{row:?}");
        assert!(row.total_ns <= row.sum_ns && row.self_ns <= row.sum_ns, "{row:?}");
    }
    let functions: Vec<_> = (0..trace.functions().len().min(3) as u32).map(FunctionId).collect();
    account(trace, selection, Grouping::Name, QUIET).unwrap();
    tree::tree(trace, selection, tree::Scope::default(), QUIET).unwrap();
    tree::tree(trace, selection, tree::Scope { from: Some(&functions), depth: Some(1) }, QUIET).unwrap();
    callers::callers(trace, selection, &functions, QUIET).unwrap();
    slowest::slowest(trace, selection, &functions, 2, QUIET).unwrap();
    frames::frames(trace, selection, "frame", 2, QUIET).unwrap();
    report::tallies(trace, selection, QUIET).unwrap();
    report::permanent_filter(trace);
    let _ = trace.find_functions("drw");
}

fn exports(export: Export<'_>) {
    export.chrome(Some(3), &mut sink()).unwrap();
    export.perfetto(None, &mut sink()).unwrap();
    export.folded(&mut sink()).unwrap();
    export.svg(&mut sink()).unwrap();
    export.ctf(|_| Ok(sink())).unwrap();
    let mut rewritten = Vec::new();
    export.xray(Origin::Converted, &mut rewritten, &mut sink()).unwrap();
    assert!(Trace::from_bytes([rewritten]).unwrap().is_complete());
}
