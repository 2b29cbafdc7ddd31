//! What every file of one recording has in common: its process, its clock and its settings.

use std::time::Duration;

use flightline_format::block::ANCHOR_TICKS;
use flightline_format::event::{DEBUG_BUILD_SETTING, Origin};
use flightline_format::{Event, Header, Text};
use flightline_ring::persisted;

use crate::config::values::{self, Setting};
use crate::engine::catalog::{FUNCTIONS, SITES};
use crate::engine::clock::{Calibration, Sample, Ticker};
use crate::engine::filter::FILTER;
use crate::engine::mailbox::Failure;
use crate::engine::settings::Settings;
use crate::engine::shared::Reading;
use crate::engine::sys::text::Buffer;
use crate::engine::{current, persist, sys};

pub(super) struct Recording {
    pub(super) settings: Reading<'static, Settings>,
    pub(super) pid: u32,
    pub(super) ticker: Ticker,
    is_invariant: bool,
    boot_id: Buffer<40>,
    /// How far a time namespace puts our `CLOCK_MONOTONIC` ahead of the kernel's.
    monotonic_offset_ns: i64,
    /// The output belongs to an ancestor, so this process needs a name of its own.
    pub(super) is_child: bool,
    /// The moment at which the recording began. Its wall-clock time is the recording's id.
    pub(super) first: Sample,
    pub(super) calibration: Calibration,
    /// The age at which the rate is next persisted.
    persist_rate_at: Duration,
}

impl Recording {
    pub(super) fn new(settings: Reading<'static, Settings>, is_forked: bool) -> Self {
        let ticker = Ticker::choose(settings.clock);
        let first = ticker.sample();
        Self {
            pid: sys::process::id(),
            ticker,
            is_invariant: ticker.is_invariant(),
            boot_id: sys::process::boot_id(),
            monotonic_offset_ns: sys::process::monotonic_offset_ns(),
            is_child: is_forked || settings.output_is_inherited,
            first,
            calibration: Calibration::new(first),
            persist_rate_at: Duration::ZERO,
            settings,
        }
    }

    pub(super) fn age(&self) -> Duration {
        Duration::from_nanos(self.calibration.latest.monotonic_ns - self.first.monotonic_ns)
    }

    pub(super) fn now(&self) -> u64 {
        self.ticker.now()
    }

    /// The counter at a recent time that the kernel has noted, which it does outside any time namespace.
    pub(super) fn ticks_at_kernel_time(&self, monotonic_ns: u64) -> u64 {
        self.calibration.ticks_at(monotonic_ns.saturating_add_signed(self.monotonic_offset_ns))
    }

    /// A file's header, still without its rate.
    pub(super) fn header(&self, block_size: usize) -> Header {
        Header::flightline(0, self.is_invariant, self.is_invariant, block_size as u64)
    }

    /// A reading of the counter as a time in this recording's files.
    pub(super) fn file_ticks(&self, ticks: u64) -> u64 {
        ticks.saturating_sub(self.first.ticks) + ANCHOR_TICKS
    }

    pub(super) fn calibrate(&mut self) {
        self.calibration.add(self.ticker.sample());
        current::set_rate(self.calibration.rate());
        if self.age() >= self.persist_rate_at {
            self.persist_rate_at = 2 * self.age();
            persist::append_number(persisted::FREQUENCY, self.calibration.rate().0);
            persist::append(&self.clock_event());
            let (origin, frequency) = (self.first.ticks, self.calibration.rate().0);
            persist::link_clock(format_args!("{origin} {frequency} {}", u8::from(self.is_invariant)));
        }
    }

    pub(super) fn begin_persisting(&mut self) -> Result<(), Failure> {
        let Some(parent) = &self.settings.persist else { return Ok(()) };
        persist::create(parent, self.pid, self.first.wall_ns)?;
        persist::append_number(persisted::PID, self.pid.into());
        persist::append_number(persisted::ORIGIN, self.first.ticks);
        persist::append_number(persisted::INVARIANT, self.is_invariant.into());
        self.describe(Origin::Recovered, 0, persist::append);
        self.describe_filter(0, persist::append);
        for catalog in [&FUNCTIONS, &SITES] {
            catalog.entries().for_each(|entry| persist::append(&catalog.definition(entry)));
        }
        Ok(())
    }

    pub(super) fn clock_event(&self) -> Event<'static> {
        let Sample { ticks, monotonic_ns, wall_ns } = self.calibration.latest;
        // As the kernel counts it, so that the files of one machine share an axis whatever their namespaces.
        let monotonic_ns = monotonic_ns.saturating_add_signed(self.monotonic_offset_ns.saturating_neg());
        Event::Clock { ticks: self.file_ticks(ticks), monotonic_ns, wall_ns }
    }

    /// Gives `put` the events that open a file.
    pub(super) fn describe(&self, origin: Origin, part: u32, mut put: impl FnMut(&Event<'_>)) {
        let settings = &*self.settings;
        put(&Event::Process {
            origin,
            clock: self.ticker.source(),
            recording: self.first.wall_ns,
            part,
            program: Text::limited(&settings.program, 256),
            build_id: Text::new(&settings.binary.build_id),
            boot_id: Text::new(self.boot_id.as_str()),
        });
        put(&self.clock_event());
        if cfg!(debug_assertions) {
            put(&Event::Setting {
                at: ANCHOR_TICKS,
                name: Text::new(DEBUG_BUILD_SETTING.0),
                value: Text::new(DEBUG_BUILD_SETTING.1),
            });
        }
        let mut put_setting = |setting, value: std::fmt::Arguments<'_>| {
            put(&setting_event(setting, ANCHOR_TICKS, Buffer::<48>::formatted(value).as_str()));
        };
        if !settings.min_duration.is_zero() {
            put_setting(values::MIN_DURATION, format_args!("{:?}", settings.min_duration));
        }
        if let Some(depth) = settings.max_depth {
            put_setting(values::MAX_DEPTH, format_args!("{depth}"));
        }
        if let Some(share) = settings.budget {
            put_setting(values::BUDGET, format_args!("{}%", (share * 1e6).round() / 1e4));
        }
    }

    /// Gives `put` the filter, unless it is the one with the serial number `known`, and gives its number.
    pub(super) fn describe_filter(&self, known: u64, mut put: impl FnMut(&Event<'_>)) -> u64 {
        let Some(filter) = FILTER.read().filter(|filter| filter.serial != known) else { return known };
        put(&setting_event(
            values::FILTER,
            self.file_ticks(self.calibration.ticks_at(filter.set_ns)),
            &filter.text,
        ));
        filter.serial
    }
}

fn setting_event(setting: Setting, at: u64, value: &str) -> Event<'_> {
    Event::Setting { at, name: Text::new(setting.name()), value: Text::limited(value, 2048) }
}
