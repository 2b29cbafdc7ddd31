//! Flightline's recording, whether the attribute or the layer feeds it. Its mode comes from the environment, as in a
//! user's program.

use crate::{Kept, Load};

/// Checks that the environment has turned recording on.
pub fn start() {
    assert!(flightline::is_enabled(), "FLIGHTLINE must name a mode");
}

/// Stops recording, and counts what was written.
pub fn finish(load: Load) -> Kept {
    let summary = flightline::stop().expect("the trace is written");
    let count =
        if matches!(load, Load::Marks | Load::Counters) { summary.events } else { summary.events / 2 };
    match std::env::var("FLIGHTLINE").as_deref() {
        Ok("flight") => Kept::Recent { count, dropped: Some(summary.dropped_calls) },
        _ => Kept::All(count),
    }
}
