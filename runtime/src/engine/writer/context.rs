//! What every file of one recording has in common: its process, its clock and its settings.

use std::cell::{OnceCell, RefCell};

use flightline_format::block::ANCHOR_TICKS;
use flightline_format::event::{CALL_COST_SETTING, DEBUG_BUILD_SETTING, GapCause, Origin, WAKES_SETTING};
use flightline_format::{Event, Text, filter};
use flightline_ring::persisted;

use super::kernel::symbols::Symbols;
use crate::config::values;
use crate::engine::platform::published::ReadGuard;
use crate::engine::platform::text::Buffer;
use crate::engine::platform::{self, OsResult};
use crate::engine::policy::filter::FILTER;
use crate::engine::recording::clock::Timebase;
use crate::engine::recording::outcome::Failure;
use crate::engine::recording::persist;
use crate::engine::recording::settings::Settings;
use crate::engine::registry::catalog::{FUNCTIONS, SITES};

/// What a typical call costs, in pairs of readings of the clock. Without optimisation the rest of the path counts more.
const COST_OVER_CLOCK: f64 = if cfg!(debug_assertions) { 3.0 } else { 2.0 };

pub(super) struct Context {
    pub(super) settings: ReadGuard<'static, Settings>,
    pub(super) pid: u32,
    pub(super) time: Timebase,
    boot_id: Buffer<40>,
    host: Buffer<72>,
    /// The output belongs to an ancestor, so this process needs a name of its own.
    pub(super) is_child: bool,
    /// When threads began to stop recording, or the greatest time if they have not.
    pub(super) closed_at: u64,
    /// The serial number of the latest filter that is persisted.
    persisted_filter: u64,
    call_cost_ns: OnceCell<u64>,
    /// If there are samples. Only a thread's `KernelLog`, or the events from it, borrow them.
    pub(super) symbols: RefCell<Option<Symbols>>,
}

impl Context {
    pub(super) fn new(settings: ReadGuard<'static, Settings>, is_forked: bool) -> OsResult<Self> {
        let (pid, time) = (platform::process::id(), Timebase::new(settings.clock));
        #[cfg(linux_features)]
        let boot_id = platform::process::boot_id();
        // With an id of its own, a recording is placed beside others by the wall clock.
        #[cfg(not(linux_features))]
        let boot_id =
            Buffer::formatted(format_args!("{:016x}{pid:08x}", time.first.monotonic_ns.swap_bytes()));
        Ok(Self {
            pid,
            time,
            boot_id,
            host: platform::process::host_name(),
            is_child: is_forked || settings.output_is_inherited,
            closed_at: u64::MAX,
            persisted_filter: 0,
            call_cost_ns: OnceCell::new(),
            symbols: RefCell::new((settings.sample_rate != 0).then(Symbols::new).transpose()?),
            settings,
        })
    }

    /// A gap that belongs to no thread, at the present time.
    pub(super) fn gap(&self, cause: GapCause, calls: u64, events: u64) -> Event<'static> {
        let at = self.time.file_ticks(self.time.now());
        Event::Gap { cause, calls, events, from: at, to: at }
    }

    pub(super) fn begin_persisting(&mut self) -> Result<(), Failure> {
        let Some(parent) = &self.settings.persist else { return Ok(()) };
        persist::create(parent, self.pid, self.time.first.wall_ns)?;
        persist::append_number(persisted::PID, self.pid.into());
        persist::append_number(persisted::ORIGIN, self.time.first.ticks);
        persist::append_number(persisted::INVARIANT, self.time.is_invariant.into());
        self.describe(Origin::Recovered, 0, persist::append);
        self.persist_new_filters();
        for catalog in [&FUNCTIONS, &SITES] {
            catalog.definitions().for_each(|definition| persist::append(&catalog.event_for(definition)));
        }
        Ok(())
    }

    /// Gives `put` the events that open a file.
    pub(super) fn describe(&self, origin: Origin, part: u32, mut put: impl FnMut(&Event<'_>)) {
        let settings = &*self.settings;
        put(&Event::Process {
            origin,
            clock: self.time.source.in_format(),
            recording: self.time.first.wall_ns,
            part,
            program: Text::limited(&settings.program, 256),
            build_id: Text::new(&settings.binary.build_id),
            boot_id: Text::new(self.boot_id.as_str()),
            host: Some(Text::new(self.host.as_str())),
        });
        put(&self.time.clock_event());
        if cfg!(debug_assertions) {
            put(&setting_event(DEBUG_BUILD_SETTING, ANCHOR_TICKS));
        }
        if settings.counters.wakes {
            put(&setting_event(WAKES_SETTING, ANCHOR_TICKS));
        }
        let mut put_setting = |setting: values::Setting, value: std::fmt::Arguments<'_>| {
            put(&setting_event((setting.name(), Buffer::<48>::formatted(value).as_str()), ANCHOR_TICKS));
        };
        if settings.sample_rate != 0 {
            put_setting(values::SAMPLE, format_args!("{}Hz", settings.sample_rate));
        }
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

    /// Gives `put` what a call costs. The first use measures that, so it must not be one that `start` waits for.
    pub(super) fn describe_call_cost(&self, put: impl FnOnce(&Event<'_>)) {
        let ns = self
            .call_cost_ns
            .get_or_init(|| (self.time.two_readings_ns() * COST_OVER_CLOCK).max(10.0) as u64);
        put(&setting_event(
            (CALL_COST_SETTING, Buffer::<24>::formatted(format_args!("{ns}ns")).as_str()),
            ANCHOR_TICKS,
        ));
    }

    /// Gives `put` each filter after the one with the serial number `known`, and gives the last one's number.
    pub(super) fn describe_filters(&self, mut known: u64, mut put: impl FnMut(&Event<'_>)) -> u64 {
        let Some(current) = FILTER.read() else { return known };
        // A forked child also has the filters that its parent replaced before the fork.
        let before_start =
            current.changes.partition_point(|change| change.set_ns <= self.time.first.monotonic_ns);
        for change in &current.changes[before_start.saturating_sub(1)..] {
            if change.serial > known {
                let at = self.time.file_ticks(self.time.ticks_at(change.set_ns));
                if known != 0 && change.serial > known + 1 {
                    let lost = Buffer::<24>::formatted(format_args!("{}", change.serial - known - 1));
                    put(&setting_event((filter::LOST_SETTING, lost.as_str()), at));
                }
                put(&setting_event((filter::SETTING, &change.text), at));
                known = change.serial;
            }
        }
        known
    }

    pub(super) fn persist_new_filters(&mut self) {
        self.persisted_filter = self.describe_filters(self.persisted_filter, persist::append);
    }
}

pub(super) fn setting_event<'a>((name, value): (&'a str, &'a str), at: u64) -> Event<'a> {
    Event::Setting { at, name: Text::new(name), value: Text::limited(value, filter::MAX_BYTES) }
}
