//! Stream mode: moving what the rings hold into the file, pass by pass.

use std::time::Duration;

use flightline_format::event::GapCause;
use flightline_ring::{Batch, Records, Track, WORD};

use super::context::Context;
use super::parts::{Parts, PartsTarget};
use super::threads::{OtherThreads, WatchedThread, WatchedThreads};
use crate::engine::platform::memory::Pages;
use crate::engine::recording::outcome::Failure;
use crate::engine::recording::{losses, persist};

/// In a file that has no end, a silent thread is known to have been silent only until the last sample of the clocks.
const BETWEEN_CLOCK_SAMPLES: Duration = Duration::from_millis(200);

pub(super) struct Stream {
    pub(super) parts: Parts,
    /// The [`losses::totals`] that are in a file.
    losses_written: [u64; 2],
    /// The age at which the file gets its next sample of the clocks.
    clock_due: Duration,
    /// The same, if a thread has written since the last sample.
    clock_due_after_news: Duration,
    has_news: bool,
    /// Room for one chunk.
    scratch: Pages<u8>,
}

impl Stream {
    pub(super) fn new(context: &mut Context) -> Result<Self, Failure> {
        let scratch =
            Pages::zeroed(context.settings.geometry.chunk_words * WORD).map_err(Failure::Resources)?;
        Ok(Self {
            parts: Parts::new(context)?,
            losses_written: [0; 2],
            clock_due: Duration::ZERO,
            clock_due_after_news: Duration::ZERO,
            has_news: false,
            scratch,
        })
    }

    /// Writes all that the rings hold, and says whether that was a lot.
    pub(super) fn pass(
        &mut self,
        context: &Context,
        threads: &mut WatchedThreads,
        is_awaited: bool,
    ) -> Result<bool, Failure> {
        let mut words = 0;
        for index in 0..threads.all.len() {
            let (thread, others) = threads.single_out(index);
            thread.check_for_end();
            words += self.write_thread(context, thread, others, thread.has_ended())?;
        }
        self.write_process_events(context);
        let (file, age) = (&mut self.parts.file, context.time.age());
        self.has_news |= words > 0;
        if age >= self.clock_due || (self.has_news && age >= self.clock_due_after_news) {
            self.clock_due = age + age.min(Duration::from_secs(10));
            (self.clock_due_after_news, self.has_news) = (age + BETWEEN_CLOCK_SAMPLES, false);
            file.add_clock_sample(context);
        }
        file.update_map(is_awaited);
        file.blocks.flush();
        file.blocks.output.check()?;
        threads.all.iter().filter(|thread| thread.has_ended()).for_each(WatchedThread::remove_ring_file);
        threads.all.retain(|thread| !thread.has_ended());
        Ok(words >= context.settings.geometry.chunk_words as u64)
    }

    fn write_process_events(&mut self, context: &Context) {
        let file = &mut self.parts.file;
        file.add_new_names();
        file.add_new_settings(context);
        let totals @ [calls, events] = losses::totals();
        let old @ [old_calls, old_events] = std::mem::replace(&mut self.losses_written, totals);
        if totals != old {
            let gap = context.gap(GapCause::NoResources, calls - old_calls, events - old_events);
            file.blocks.process_event(&gap);
        }
    }

    /// Writes what the ring of `thread` holds now, and gives its words. If that `is_last`, it ends the thread.
    fn write_thread(
        &mut self,
        context: &Context,
        thread: &mut WatchedThread,
        others: OtherThreads<'_>,
        is_last: bool,
    ) -> Result<u64, Failure> {
        let ring = thread.state.ring();
        // Kernel events that are read in this pass may have records before them that are not published yet, and so may any
        // while an entry is held back.
        let complete_until = if ring.holds_calls() { 0 } else { thread.kernel_log.latest };
        // In this order, so that the losses are not later than the records, and the kernel's events not earlier.
        let (losses, end) = (ring.losses(), ring.end());
        thread.read_kernel_log(context, others);
        if is_last || thread.track.as_ref().is_none_or(|track| track.position() != end) {
            thread.cover_with_kernel_log(context, others, is_last);
        }
        let new_name = (is_last || thread.has_just_gone_idle()).then(|| thread.new_name()).flatten();
        let now = (is_last && !thread.has_ended()).then(|| context.time.now());
        let ring = thread.state.ring();
        let track = match &mut thread.track {
            Some(track) => track,
            none => {
                let stack = Pages::zeroed(ring.geometry().max_depth + 1).map_err(Failure::Resources)?;
                none.insert(Track::new(ring.identity(), stack, persist::is_on()))
            }
        };
        let words = ring.words_between(track.position(), end);
        let (records, complete_until) =
            (Records::Unread(&mut self.scratch), if is_last { u64::MAX } else { complete_until });
        let batch = Batch { ring, losses, end, records, new_name, complete_until, is_last };
        // For the calls that are held back.
        self.parts.file.add_new_names();
        let (since, target) = (track.ticks(), &mut PartsTarget(&mut self.parts, context));
        thread.kernel_log.stream(context, since, now, |kernel| track.write(batch, kernel, target))?;
        self.parts.file.note_off_cpu_recorded(&thread.kernel_log);
        Ok(words)
    }

    /// Writes all that is left at the end of the recording, and ends every thread.
    pub(super) fn drain(&mut self, context: &Context, threads: &mut WatchedThreads) -> Result<(), Failure> {
        for index in 0..threads.all.len() {
            let (thread, others) = threads.single_out(index);
            self.write_thread(context, thread, others, true)?;
        }
        self.write_process_events(context);
        threads.gap_for_missing(context).inspect(|gap| self.parts.file.blocks.process_event(gap));
        Ok(())
    }
}
