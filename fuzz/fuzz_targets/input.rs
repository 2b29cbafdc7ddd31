//! Takes a fuzzer's bytes for one or two traces.

#[path = "separator.rs"]
mod separator;

use flightline_analysis::{Progress, Selection, Trace, Window};

use self::separator::SEPARATOR;

pub(crate) const QUIET: Progress<'static> = &|_, _| {};

/// If the bytes open, calls `check` for the whole trace and for a window of it.
pub(crate) fn each_selection(bytes: &[u8], check: impl Fn(&Trace, &Selection)) {
    let files = match bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        Some(at) => vec![bytes[..at].to_vec(), bytes[at + SEPARATOR.len()..].to_vec()],
        None => vec![bytes.to_vec()],
    };
    let Ok(trace) = Trace::from_bytes(files) else { return };
    let middle = Window { since: trace.duration() / 4, until: trace.duration() / 2 };
    for window in [Window::ALL, middle] {
        check(&trace, &Selection { window, ..Selection::all(&trace) });
    }
}
