//! Visitors that sum ticks, and need nanoseconds only for a window and for time off the CPU.

use crate::walk::{self, Call, Entry, Event, Visitor};
use crate::{Error, Progress, Selection, Thread, Trace, Window};

/// As [`Visitor`]. If `PLAIN`, there is neither a window nor time off the CPU to mind.
pub(crate) trait Summing: Send {
    fn begin_thread(&mut self, _: &Thread) {}
    fn enter<const PLAIN: bool>(&mut self, entry: &Entry);
    fn exit<const PLAIN: bool>(&mut self, call: &Call);
    fn event(&mut self, _time: u64, _: &Event<'_>) {}
    fn end_thread(&mut self, _: &Thread) {}
}

/// As [`walk::parallel`]. In the plain case no call's nanoseconds are ever worked out.
pub(super) fn sum_up<S: Summing>(
    trace: &Trace,
    selection: &Selection,
    minds_off_cpu: bool,
    progress: Progress<'_>,
    new: impl Fn() -> S + Sync,
) -> Result<Vec<S>, Error> {
    Ok(if minds_off_cpu || selection.window != Window::ALL {
        inner(walk::parallel(trace, selection, progress, || AsVisitor::<_, false>(new()))?)
    } else {
        inner(walk::parallel(trace, selection, progress, || AsVisitor::<_, true>(new()))?)
    })
}

fn inner<S, const PLAIN: bool>(visitors: Vec<AsVisitor<S, PLAIN>>) -> Vec<S> {
    visitors.into_iter().map(|AsVisitor(summing)| summing).collect()
}

struct AsVisitor<S, const PLAIN: bool>(S);

impl<S: Summing, const PLAIN: bool> Visitor for AsVisitor<S, PLAIN> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.0.begin_thread(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.0.enter::<PLAIN>(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.0.exit::<PLAIN>(call);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.0.event(time, event);
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.0.end_thread(thread);
    }
}
