//! Flightline's typed events: all that XRay has no record for. `docs/format.md` is their specification.

use crate::bytes::{Input, Length};
use crate::field::Field;
use crate::{DecodeError, Ids, Record, Sink, Text, Value};

/// The version in every [`Event::Anchor`]. It rises only for a change that an older reader would misread.
pub const EXTENSION_VERSION: u16 = 1;

/// The first of the 256 event types that Flightline reserves.
pub const FIRST_TYPE: u16 = 0xf100;

/// The name and the value of the [`Event::Setting`] after which a thread's time outside any [`Event::OffCpu`] is running.
pub const OFF_CPU_SETTING: (&str, &str) = ("FLIGHTLINE_COUNTERS", "off-cpu");

/// The same for the one after which a call without [`Event::Allocations`] has made none.
pub const ALLOCATIONS_SETTING: (&str, &str) = ("FLIGHTLINE_COUNTERS", "allocations");

/// The same for the one after which each wake of a traced future is an [`Event::Wake`].
pub const WAKES_SETTING: (&str, &str) = ("FLIGHTLINE_COUNTERS", "wakes");

/// The name of the [`Event::Setting`] whose value is the rate of the samples, such as `223Hz`.
pub const SAMPLE_SETTING: &str = "FLIGHTLINE_SAMPLE";

/// The module of the [`Event::Symbol`] that stands for all of the kernel.
pub const KERNEL_MODULE: &str = "kernel";

/// The name of the [`Event::Setting`] whose value is about what tracing adds to a call on that machine, such as `46ns`.
pub const CALL_COST_SETTING: &str = "call_cost";

/// The name and the value of the [`Event::Setting`] that a debug build writes.
pub const DEBUG_BUILD_SETTING: (&str, &str) = ("debug_assertions", "on");

/// Declares one-byte codes. A code that this version does not know decodes as `Other`.
macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $code:literal $word:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub enum $name {
            /// A code from a later version.
            Other = 0,
            $($(#[$about])* $variant = $code,)*
        }

        impl $name {
            /// Every code that this version knows.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The variant with this code.
            pub fn from_code(code: u8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Other,
                }
            }

            /// The word for it in settings and reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other => "other",
                }
            }
        }

        impl Field<'_> for $name {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn put(&self, out: &mut impl Sink) {
                (*self as u8).put(out);
            }

            fn take(input: &mut Input<'_>) -> Result<Self, DecodeError> {
                u8::take(input).map(Self::from_code)
            }
        }
    )*};
}

codes! {
    /// How a file came to be.
    Origin {
        /// Written while the program ran.
        Stream = 1 "stream",
        /// A snapshot in flight mode.
        Snapshot = 2 "snapshot",
        /// Put together from persisted rings.
        Recovered = 3 "recovered",
        /// Rewritten from another trace.
        Converted = 4 "converted",
    }
    /// What the ticks count.
    ClockSource {
        /// The CPU's counter: `rdtsc` or `cntvct_el0`.
        Counter = 1 "tsc",
        /// Nanoseconds of `CLOCK_MONOTONIC`.
        Monotonic = 2 "monotonic",
    }
    /// Why events are missing.
    GapCause {
        /// The ring had no room.
        RingFull = 1 "ring-full",
        /// The calls were deeper than the stack that is kept.
        TooDeep = 2 "too-deep",
        /// A signal handler ran while its thread was in the middle of a record.
        Reentered = 3 "reentered",
        /// The thread could not get a ring, or the function an id.
        NoResources = 4 "no-resources",
        /// The process was killed, and not all that it had done was persisted. Nobody knows how much is missing.
        Unsaved = 5 "unsaved",
    }
    /// How an asynchronous call ended.
    TaskOutcome {
        /// Its future gave a result.
        Completed = 1 "completed",
        /// Its future was dropped before it gave a result.
        Cancelled = 2 "cancelled",
        /// A poll of its future unwound.
        Panicked = 3 "panicked",
    }
    /// Why a thread was not running.
    OffCpuState {
        /// It could have run, but the kernel ran something else.
        Preempted = 1 "preempted",
        /// It slept or waited.
        Blocked = 2 "blocked",
        /// The kernel's records of this interval were lost, so it may have run or not.
        Unknown = 3 "unknown",
    }
    /// Why samples are missing.
    UnsampledCause {
        /// The writer fell behind.
        BufferFull = 1 "buffer-full",
        /// The kernel would not sample the thread.
        Refused = 2 "refused",
        /// They are older than what flight mode keeps, or the disk budget has no room for them.
        NotKept = 3 "not-kept",
        /// The kernel's timer skipped them: the rate was too high for it, or a virtual machine stood still.
        Skipped = 4 "skipped",
        /// The thread switched so often that samples which nobody had asked for cost it too much.
        TooCostly = 5 "too-costly",
        /// The calls were recovered from persisted rings, which hold no samples.
        NotPersisted = 6 "not-persisted",
    }
    /// A count that the kernel keeps for each thread.
    PerfCounter {
        /// Page faults.
        PageFaults = 1 "page-faults",
        /// Context switches.
        ContextSwitches = 2 "context-switches",
        /// Instructions retired in user mode.
        Instructions = 3 "instructions",
        /// CPU cycles in user mode.
        Cycles = 4 "cycles",
        /// Last-level cache misses in user mode.
        CacheMisses = 5 "cache-misses",
    }
    /// Why a file ends where it does.
    Ending {
        /// The process exited, or the library was unloaded.
        Exit = 1 "exit",
        /// The program called `stop`.
        Stop = 2 "stop",
        /// A signal ended the process.
        FatalSignal = 3 "fatal-signal",
        /// The stream goes on in the next part.
        Rotation = 4 "rotation",
        /// The program called `snapshot`.
        Request = 5 "request",
        /// The snapshot signal arrived.
        SnapshotSignal = 6 "snapshot-signal",
        /// A trigger fired.
        Trigger = 7 "trigger",
        /// The process was killed, or the file cut, and this is what could be recovered.
        Recovery = 8 "recovery",
    }
}

/// What a typed event's record holds.
pub trait Payload {
    /// The number in the record.
    fn event_type(&self) -> u16;

    /// Appends the fields.
    fn put(&self, out: &mut impl Sink);

    /// The size of the whole record.
    #[inline(always)]
    fn record_size(&self) -> usize {
        let mut length = Length(Record::METADATA_SIZE);
        self.put(&mut length);
        length.0
    }

    /// Appends the whole record, which moves the running time by `delta`.
    #[inline(always)]
    fn put_record(&self, delta: i32, out: &mut impl Sink) {
        out.put(&Record::typed_head(delta, self.event_type(), self.record_size() - Record::METADATA_SIZE));
        self.put(out);
    }
}

/// An event that is known to have this [`event_type`]. Code that encodes it is compiled without that for all the others.
pub struct Only<'a, const TYPE: u16>(pub Event<'a>);

/// Declares [`Event`] and its codec from one table, so that the two cannot disagree.
macro_rules! events {
    ($($(#[$doc:meta])* $number:literal $variant:ident { $($field:ident: $type:ty),* })*) => {
        /// A typed event of Flightline's. Its fields are encoded in order, without padding.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(missing_docs, reason = "each variant describes its fields")]
        pub enum Event<'a> {
            $($(#[$doc])* $variant { $($field: $type),* },)*
        }

        /// The number in the record of each [`Event`], for code that sorts events without decoding them.
        #[allow(non_upper_case_globals, missing_docs, reason = "each is named as its variant")]
        pub mod event_type {
            $(pub const $variant: u16 = super::FIRST_TYPE + $number;)*
        }

        impl Payload for Event<'_> {
            #[inline(always)]
            fn event_type(&self) -> u16 {
                match self {
                    $(Self::$variant { .. } => event_type::$variant,)*
                }
            }

            #[inline(always)]
            fn put(&self, out: &mut impl Sink) {
                match self {
                    $(Self::$variant { $($field),* } => { $($field.put(out);)* })*
                }
            }
        }

        impl<const TYPE: u16> Payload for Only<'_, TYPE> {
            #[inline(always)]
            fn event_type(&self) -> u16 {
                TYPE
            }

            #[inline(always)]
            fn put(&self, out: &mut impl Sink) {
                $(if const { TYPE == event_type::$variant } {
                    let Event::$variant { $($field),* } = &self.0 else { unreachable!("the event has that type") };
                    $($field.put(out);)*
                })*
            }
        }

        impl<'a> Event<'a> {
            /// Reads a typed event's payload. A type that this version does not know gives `None`, and bytes
            /// after the known fields are ignored.
            pub fn decode(event_type: u16, payload: &'a [u8]) -> Result<Option<Self>, DecodeError> {
                let input = &mut Input(payload);
                Ok(Some(match event_type.wrapping_sub(FIRST_TYPE) {
                    $($number => Self::$variant { $($field: Field::take(input)?),* },)*
                    _ => return Ok(None),
                }))
            }
        }
    };
}

events! {
    /// Opens each thread, and gives the `version` of these events.
    0 Anchor { version: u16 }
    /// The process. Files of one recording share `recording`, and `part` numbers them. The ids are in hexadecimal.
    1 Process {
        origin: Origin, clock: ClockSource, recording: u64, part: u32,
        program: Text<'a>, build_id: Text<'a>, boot_id: Text<'a>, host: Option<Text<'a>>
    }
    /// The block's thread: the kernel's id for it, and its name. A later one replaces an earlier one.
    2 Thread { os_tid: u32, name: Text<'a> }
    /// Names function `id`.
    3 Function { id: u32, line: u32, name: Text<'a>, file: Text<'a> }
    /// Names call site `id`.
    4 Site { id: u32, line: u32, file: Text<'a> }
    /// One moment on three clocks.
    5 Clock { ticks: u64, monotonic_ns: u64, wall_ns: u64 }
    /// Whole `calls` and other `events` are missing between the ticks `from` and `to`.
    6 Gap { cause: GapCause, calls: u64, events: u64, from: u64, to: u64 }
    /// The thread waited for room in its ring between the ticks `from` and `to`.
    7 Stall { from: u64, to: u64 }
    /// The next `count` entries are of calls that began earlier than their records say.
    8 Clipped { count: u32 }
    /// The next `count` exits close calls whose true end is not known.
    9 Abandoned { count: u32 }
    /// The innermost open call came from call site `site`.
    10 Caller { site: u32 }
    /// An argument of the innermost open call.
    11 Argument { name: Text<'a>, value: Value<'a> }
    /// A property of the innermost open call.
    12 Property { key: Text<'a>, value: Value<'a> }
    /// A sample of a counter.
    13 Counter { name: Text<'a>, value: Value<'a> }
    /// Frame `id` begins.
    14 FrameBegin { id: u64, name: Text<'a> }
    /// Frame `id` ends after `duration` ticks, perhaps on another thread than it began on.
    15 FrameEnd { id: u64, duration: u64, name: Text<'a> }
    /// The innermost open call is a poll of `task`, and perhaps its `first`.
    16 Poll { task: u64, first: bool }
    /// `task`, an asynchronous call of `function`, is over.
    17 TaskEnd { task: u64, function: u32, outcome: TaskOutcome }
    /// The text of the next mark was `cut`, or is `empty` in spite of its one-byte payload.
    18 MarkNote { cut: bool, empty: bool }
    /// The thread did not run between the ticks `from` and `to`.
    19 OffCpu { state: OffCpuState, from: u64, to: u64 }
    /// The thread's running `total` of a kernel counter.
    20 PerfSample { counter: PerfCounter, total: u64 }
    /// From tick `at` on, the budget keeps `function` out of the trace (`muted`) or lets it in again.
    21 Muted { function: u32, muted: bool, at: u64 }
    /// A setting that leaves calls out, under its variable's name, as it stood from tick `at` on.
    22 Setting { at: u64, name: Text<'a>, value: Text<'a> }
    /// The trigger `rule` fired at tick `at`, because `name` took `duration` ticks on thread `os_tid`.
    23 Trigger { at: u64, duration: u64, os_tid: u32, rule: Text<'a>, name: Text<'a> }
    /// The file holds persisted ring `ring` up to `position`.
    24 RingPosition { ring: u32, position: u64 }
    /// Closes a whole file, with its totals. `signal` is 0 unless a signal was the cause.
    25 End { ending: Ending, signal: u8, at: u64, events: u64, dropped_calls: u64 }
    /// The thread's blocks since its last such event hold all that it recorded between the ticks `from` and `to`.
    /// `from` is 0 if it recorded nothing before, and it `has_ended` if nothing follows. It `ends_others_work` if it
    /// has ever ended a task, or a frame that another thread began.
    26 Covered { from: u64, to: u64, has_ended: bool, ends_others_work: bool }
    /// Symbol `id` is the function with this `name`, perhaps mangled, in `module`. Either is empty if it is not known.
    27 Symbol { id: u32, name: Text<'a>, module: Text<'a> }
    /// At tick `at` the thread ran the first of `symbols`, and each of the others had called the one before it. Only
    /// between the first `unbroken` is it certain that no caller is left out. It stands for `period_ns` on the CPU.
    28 Sample { at: u64, period_ns: u32, unbroken: u8, symbols: Ids<'a> }
    /// The thread lacks about so many `samples` between the ticks `from` and `to`. 0 means that nobody knows.
    29 Unsampled { cause: UnsampledCause, samples: u64, from: u64, to: u64 }
    /// Since the thread's record before this one, the innermost open call has made `count` allocations of so many `bytes`.
    30 Allocations { count: u64, bytes: u64 }
    /// The thread wakes `task`. Wakes that the same code makes have the same `site`.
    31 Wake { task: u64, site: u32 }
    /// `task`, which is in no other, was first polled with this `waker`. So it stands for a task of the executor.
    32 Waker { task: u64, waker: u64 }
    /// The innermost open call hands work over, as flow `id`.
    33 Flow { id: u64 }
    /// The calls from here on were caused by the flow or the task with this `id`.
    34 Follow { id: u64 }
    /// They no longer are.
    35 Unfollow { id: u64 }
}

impl Event<'_> {
    /// The size of the whole record, payload included.
    #[inline(always)]
    pub fn encoded_size(&self) -> usize {
        self.record_size()
    }

    /// Appends the whole record, which moves the running time by `delta`.
    #[inline(always)]
    pub fn encode(&self, delta: i32, out: &mut impl Sink) {
        self.put_record(delta, out);
    }

    /// Whether it counts towards a trace's `events`, as entries, exits and marks do.
    pub fn is_counted(&self) -> bool {
        Self::type_is_counted(self.event_type())
    }

    /// [`Event::is_counted`], for an event that is not decoded.
    #[inline]
    pub fn type_is_counted(event_type: u16) -> bool {
        matches!(event_type, event_type::Counter | event_type::FrameBegin | event_type::FrameEnd)
    }
}
