//! What the kernel records of one thread, on its way from the kernel's log to the side stream of a track.

mod mappings;
mod module;
mod modules;
mod off_cpu;
mod sample_events;
mod samples;
mod switch_rate;
pub(super) mod symbols;
mod timer;

use self::mappings::KernelMappings;
use self::off_cpu::{OffCpuEvents, OffCpuLog};
use self::sample_events::SampleEvents;
use self::samples::SampleLog;
use self::switch_rate::SwitchRate;
use self::symbols::Symbols;
use super::context::Context;
use crate::engine::platform::perf::log::{Logged, ThreadLog};
use crate::engine::platform::sync;
use crate::engine::thread::ThreadState;

/// A place in a [`KernelLog`].
pub(super) type KernelEvents<'a> = (OffCpuEvents<'a>, Option<SampleEvents<'a>>);

/// The bytes that a snapshot gives to each kind of event.
#[derive(Clone, Copy)]
pub(super) struct KernelBytes {
    off_cpu: usize,
    samples: usize,
    first_sample: u64,
}

impl KernelBytes {
    pub(super) fn total(self) -> usize {
        self.off_cpu + self.samples
    }
}

/// One thread's latest events. It stays empty if none are wanted.
pub(super) struct KernelLog {
    source: Option<ThreadLog>,
    /// The kernel has given the thread no log.
    is_refused: bool,
    off_cpu: OffCpuLog,
    /// In a stream, the number of the first interval that is not written.
    next_off_cpu: u64,
    samples: Option<SampleLog>,
    /// It is watched if the log is only for samples that nobody has asked for.
    switch_rate: Option<SwitchRate>,
    /// The time of the log's latest record.
    pub(super) latest: u64,
}

impl KernelLog {
    pub(super) fn new(thread: &ThreadState, context: &Context) -> Self {
        let (source, has_samples) = thread.counters.log.try_lock().and_then(|mut log| log.take()).unzip();
        let settings = &context.settings;
        Self {
            is_refused: source.is_none(),
            source,
            off_cpu: OffCpuLog::new(settings.counters.off_cpu, thread.began),
            next_off_cpu: 0,
            samples: SampleLog::new(settings, has_samples == Some(true), thread.began),
            switch_rate: (!settings.samples_are_asked_for && !settings.counters.off_cpu)
                .then(SwitchRate::default),
            latest: thread.began,
        }
    }

    pub(super) fn has_off_cpu(&self) -> bool {
        self.off_cpu.is_on()
    }

    /// Takes in the log's new records. Its samples may be in code that the threads of `others` have mapped.
    pub(super) fn read<'a>(&mut self, context: &Context, others: impl Iterator<Item = &'a Self> + Clone) {
        let Self { source: Some(source), off_cpu, samples, switch_rate, latest, .. } = self else { return };
        let (time, mut symbols) = (&context.time, context.symbols.borrow_mut());
        let now = time.now();
        samples.iter_mut().for_each(|samples| samples.begin_reading(now));
        let is_full = source.read(|kernel_time, logged| {
            // The rate changes a little from pass to pass, which must not reorder them.
            *latest = time.ticks_at_kernel_time(kernel_time).max(*latest);
            off_cpu.take_in(*latest, &logged);
            if let (Some(rate), Logged::SwitchIn) = (switch_rate.as_mut(), &logged) {
                rate.add_switch(*latest);
            }
            if let Some((samples, symbols)) = samples.as_mut().zip(symbols.as_mut()) {
                let logs = others.clone().filter_map(|other| other.source.as_ref()).chain([&*source]);
                let mappings = KernelMappings { logs, time };
                if matches!(logged, Logged::Mapped)
                    && source.next_mapping_time().is_some_and(|it| it <= kernel_time)
                {
                    symbols.take_in_mappings(*latest, &mappings);
                }
                samples
                    .take_in(*latest, logged, |stack, ids| symbols.of_stack(stack, *latest, &mappings, ids));
            }
        });
        samples.iter_mut().filter(|_| is_full).for_each(SampleLog::note_full_log);
        if switch_rate.as_ref().is_some_and(|rate| rate.is_too_high) {
            samples.iter_mut().for_each(SampleLog::give_up);
            self.source = None;
        }
    }

    /// Makes sure that the log speaks for the time up to `now`, whose records are about to be written. If those
    /// are the `last` in their file, nothing can wait for a later pass.
    pub(super) fn cover<'a>(
        &mut self,
        context: &Context,
        others: impl Iterator<Item = &'a Self> + Clone,
        now: u64,
        last: bool,
    ) {
        if self.is_refused {
            self.off_cpu.add_unknown(now);
        }
        if let Some(wait) = self.samples.as_ref().and_then(SampleLog::wait_for_timer) {
            sync::sleep(wait);
            self.read(context, others);
        }
        self.samples.iter_mut().for_each(|samples| samples.cover(now, last));
    }

    /// For a thread that has ended: the kernel gets its locked memory back.
    pub(super) fn close(&mut self) {
        self.source = None;
        self.samples.iter_mut().for_each(SampleLog::stop_timer);
    }

    /// The memory that the samples take.
    pub(super) fn used_bytes(&self) -> usize {
        self.samples.as_ref().map_or(0, SampleLog::used_bytes)
    }

    /// Has `write` take some of the events that a stream has not had, for a track that has reached the time `since`.
    /// With a time `now`, the interval that the thread is still in comes last.
    pub(super) fn stream<T>(
        &mut self,
        context: &Context,
        since: u64,
        now: Option<u64>,
        write: impl FnOnce(&mut KernelEvents<'_>) -> T,
    ) -> T {
        let mut symbols = context.symbols.borrow_mut();
        let samples = self
            .samples
            .as_ref()
            .zip(symbols.as_mut())
            .map(|(log, it)| SampleEvents::unwritten(log, it, since));
        let mut events = (self.off_cpu.events_from(self.next_off_cpu, since, now), samples);
        let result = write(&mut events);
        self.next_off_cpu = events.0.next;
        if let Some((place, samples)) = events.1.map(SampleEvents::into_place).zip(self.samples.as_mut()) {
            samples.note_written(place);
        }
        result
    }

    /// What the latest events take in a snapshot that begins at the time `since`, as far as they fit in `room`.
    pub(super) fn bytes_within(&self, context: &Context, room: usize, since: u64) -> KernelBytes {
        let off_cpu = self.off_cpu.bytes_within(if self.samples.is_some() { room / 2 } else { room });
        let mut symbols = context.symbols.borrow_mut();
        let fit = |(log, symbols)| sample_events::latest_within(log, symbols, room - off_cpu, since);
        let (first_sample, samples) = self.samples.as_ref().zip(symbols.as_mut()).map_or((0, 0), fit);
        KernelBytes { off_cpu, samples, first_sample }
    }

    /// Those events, less the ones before `since`. `now` is as for [`KernelLog::stream`].
    pub(super) fn latest_events<'a>(
        &'a self,
        symbols: Option<&'a mut Symbols>,
        bytes: KernelBytes,
        since: u64,
        now: Option<u64>,
    ) -> KernelEvents<'a> {
        let samples = |(log, symbols)| SampleEvents::since(log, symbols, bytes.first_sample, since);
        (
            self.off_cpu.latest_events(bytes.off_cpu, since, now),
            self.samples.as_ref().zip(symbols).map(samples),
        )
    }
}
