//! Random settings, and random things for a thread to do.

use flightline_ring::{Geometry, LeaveOut, WhenFull};
use proptest::collection::vec;
use proptest::prelude::*;

/// Room for the details of all the calls that a script can hold at once.
pub(crate) const AMPLE_HELD_BYTES: usize = 1 << 19;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) geometry: Geometry,
    pub(crate) when_full: WhenFull,
    pub(crate) leave_out: LeaveOut,
    pub(crate) held_bytes: usize,
    pub(crate) grows: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Enter,
    /// An entry with details. The hot path cannot take one that is timed.
    EnterWith {
        argument: bool,
        always: bool,
        timed: bool,
        detail: Option<usize>,
    },
    /// Drops the guard with this many younger ones.
    Exit(usize),
    /// Abandons the call of the guard with this many younger ones, as a sled does after `longjmp`.
    Abandon(usize),
    /// Forgets the youngest guard.
    Forget,
    /// A mark of this many bytes.
    Mark(usize),
    Counter,
    /// A property of this many bytes.
    Detail(usize),
    /// An allocation of this many bytes.
    Allocate(u64),
    /// The consumer reads the ring, and may free what it has read.
    Drain {
        release: bool,
    },
    /// The consumer begins a new file.
    Rotate,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// How far the counter moves first.
    pub(crate) ticks: i64,
    /// The thread is off the CPU for those ticks.
    pub(crate) off_cpu: bool,
    /// The hot path is tried first.
    pub(crate) hot: bool,
    pub(crate) action: Action,
}

impl Step {
    pub(crate) fn new(ticks: i64, action: Action) -> Self {
        Self { ticks, off_cpu: false, hot: true, action }
    }
}

pub(crate) fn setup(when_full: WhenFull) -> impl Strategy<Value = Setup> {
    let sizes = (prop_oneof![3 => 16..64usize, 1 => 64..700usize], 2..7usize, any::<bool>());
    let max_depth = prop_oneof![1..8usize, 8..64usize];
    let leave_out = (prop_oneof![2 => Just(0), 1 => 1..400u64], proptest::option::weighted(0.2, 1..20usize));
    let held_bytes = prop_oneof![2 => Just(AMPLE_HELD_BYTES), 1 => (2..16usize).prop_map(|words| 8 * words)];
    (sizes, max_depth, leave_out, held_bytes, any::<bool>()).prop_map(
        move |(
            (chunk_words, captured_chunks, spare),
            max_depth,
            (shorter_than, deeper_than),
            held_bytes,
            grows,
        )| {
            let chunks =
                if spare && when_full == WhenFull::Overwrite { 2 * captured_chunks } else { captured_chunks };
            let geometry = Geometry { chunk_words, chunks, captured_chunks, max_depth };
            Setup {
                geometry,
                when_full,
                leave_out: LeaveOut { shorter_than, deeper_than },
                held_bytes,
                grows,
            }
        },
    )
}

fn action() -> impl Strategy<Value = Action> {
    let length = || prop_oneof![8 => 0..20usize, 1 => 0..1100usize];
    let with = (any::<[bool; 3]>(), proptest::option::of(length()));
    prop_oneof![
        12 => Just(Action::Enter),
        4 => with.prop_map(|([argument, always, timed], detail)| Action::EnterWith { argument, always, timed, detail }),
        14 => Just(Action::Exit(0)),
        2 => (1..4usize).prop_map(Action::Exit),
        1 => (0..3usize).prop_map(Action::Abandon),
        1 => Just(Action::Forget),
        4 => length().prop_map(Action::Mark),
        1 => Just(Action::Counter),
        2 => length().prop_map(Action::Detail),
        5 => (1..5000u64).prop_map(Action::Allocate),
    ]
}

fn ticks() -> impl Strategy<Value = i64> {
    prop_oneof![
        24 => 0..100i64,
        1 => (1i64 << 31) - 2..(1 << 31) + 2,
        4 => (1i64 << 32) - 2..(1 << 32) + 4,
        1 => -300..0i64,
        1 => -(1i64 << 34)..-(1 << 19),
    ]
}

/// Steps come in runs, which make stacks deep and fill rings. The consumer is anything from eager to absent.
pub(crate) fn script() -> impl Strategy<Value = Vec<Step>> {
    let step = (ticks(), proptest::bool::weighted(0.05), proptest::bool::weighted(0.8), action())
        .prop_map(|(ticks, off_cpu, hot, action)| Step { ticks, off_cpu, hot, action });
    let run = (step, prop_oneof![6 => Just(1), 1 => 2..40usize], 0..100u32);
    (vec(run, 0..120), prop_oneof![Just(0), 0..10u32, 0..100u32]).prop_map(|(runs, eagerness)| {
        let steps = runs.into_iter().flat_map(|(step, times, luck)| {
            let action =
                if luck % 8 == 7 { Action::Rotate } else { Action::Drain { release: luck % 4 != 2 } };
            std::iter::repeat_n(step, times).chain((luck < eagerness).then_some(Step::new(0, action)))
        });
        steps.collect()
    })
}
