//! Any bytes as traces, through every export but Parquet.

#![no_main]

mod input;

use std::io::sink;

use flightline_analysis::export::{Export, Weight};
use flightline_analysis::{Selection, Trace};
use flightline_format::event::Origin;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| input::each_selection(bytes, exports));

fn exports(trace: &Trace, selection: &Selection) {
    let export = Export { trace, selection, progress: input::QUIET };
    export.chrome(Some(3), &mut sink()).unwrap();
    export.perfetto(None, &mut sink()).unwrap();
    export.folded(Weight::Time, &mut sink()).unwrap();
    export.svg(Weight::Allocations, &mut sink()).unwrap();
    export.pprof(&mut sink()).unwrap();
    export.ctf(|_| Ok(sink())).unwrap();
    let mut rewritten = Vec::new();
    export.xray(Origin::Converted, &mut rewritten, &mut sink()).unwrap();
    let rewritten = Trace::from_bytes([rewritten]).unwrap();
    assert!(rewritten.is_intact());
    // A gap of unknown size is neither lost nor invented.
    assert_eq!(rewritten.is_complete(), !trace.losses().iter().any(|loss| loss.unknown_amount));
}
