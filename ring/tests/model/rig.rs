//! Runs a script on a producer and on the model at once.

use std::cell::{Cell, RefCell};

use flightline_format::{Event, Text, Value};
use flightline_ring::sync::AtomicU64;
use flightline_ring::{Exit, Geometry, Host, Identity, Keep, MoreChunks, Producer, Ring, Tally, Token, WORD};

use crate::model::{Model, ORIGIN};
use crate::reader::Follower;
use crate::script::{Action, Setup, Step};
use crate::trace::What;

pub(crate) const IDENTITY: Identity =
    Identity { id: 3, tid: 7, os_tid: 7, name: *b"worker\0\0\0\0\0\0\0\0\0\0" };

pub(crate) fn memory_for(geometry: Geometry) -> Vec<AtomicU64> {
    (0..geometry.words()).map(|_| AtomicU64::new(0)).collect()
}

/// The rest of a ring's memory, given out a chunk at a time.
struct Rest<'a>(&'a [AtomicU64], Geometry);

impl MoreChunks for Rest<'_> {
    fn grow(&self, index: usize) -> Option<usize> {
        Some(index + 1)
    }

    fn words(&self, index: usize) -> &[AtomicU64] {
        &self.0[(index - Geometry::FIRST_CHUNKS) * self.1.chunk_words..][..self.1.chunk_words]
    }
}

/// What is around a producer.
pub(crate) struct World<'a> {
    counter: Cell<u64>,
    pub(crate) epoch: Cell<u64>,
    pub(crate) wants_aftermath: Cell<bool>,
    /// How often the producer has waited.
    pub(crate) waits: Cell<u64>,
    /// The consumer of a stream, unless there is none or it has gone away.
    pub(crate) follower: RefCell<Option<Follower<'a>>>,
}

impl Host for World<'_> {
    fn now(&self) -> u64 {
        self.counter.get()
    }

    fn cpu(&self) -> u16 {
        1
    }

    fn chunk_filled(&self, _: u64) {}

    fn wait(&self) -> bool {
        self.waits.set(self.waits.get() + 1);
        self.follower.borrow_mut().as_mut().map(|follower| follower.drain(true)).is_some()
    }

    fn freeze_epoch(&self) -> u64 {
        self.epoch.get()
    }

    fn wants_aftermath(&self) -> bool {
        self.wants_aftermath.get()
    }
}

pub(crate) struct Rig<'a> {
    pub(crate) ring: Ring<'a>,
    pub(crate) producer: Producer<'a, World<'a>>,
    pub(crate) model: Model,
    /// The function, the token and whether the call is timed, for each guard that is alive.
    guards: Vec<(u32, Token, bool)>,
    /// The ticks since the producer last read the counter.
    unseen_ticks: i64,
    /// How often the producer had waited by the end of its latest mark.
    pub(crate) waits_until_mark: u64,
    /// Whether what the producer answers is compared with the model.
    pub(crate) checks: bool,
}

/// Gives `work` a new ring and its memory.
pub(crate) fn with_rig<T>(setup: Setup, work: impl FnOnce(&mut Rig<'_>, &[AtomicU64]) -> T) -> T {
    let (memory, mut held) = (memory_for(setup.geometry), vec![0; setup.held_bytes]);
    let (first, rest) = memory.split_at(setup.geometry.first_words());
    let rest = Rest(rest, setup.geometry);
    let ring = if setup.grows {
        Ring::create_growing(first, &rest, setup.geometry, IDENTITY)
    } else {
        Ring::create(&memory, setup.geometry, IDENTITY)
    };
    let world = World {
        counter: ORIGIN.into(),
        epoch: 0.into(),
        wants_aftermath: Cell::new(false),
        waits: 0.into(),
        follower: None.into(),
    };
    let producer = Producer::new(ring, world, setup.when_full, setup.leave_out, &mut held);
    let model = Model::new(setup);
    work(
        &mut Rig {
            ring,
            producer,
            model,
            guards: vec![],
            unseen_ticks: 0,
            waits_until_mark: 0,
            checks: true,
        },
        &memory,
    )
}

impl<'a> Rig<'a> {
    pub(crate) fn world(&self) -> &World<'a> {
        self.producer.host()
    }

    pub(crate) fn follow(&self) {
        self.world().follower.replace(Some(Follower::new(self.ring)));
    }

    pub(crate) fn run(&mut self, script: &[Step]) {
        script.iter().for_each(|&step| self.step(step));
    }

    fn with_follower(&self, work: impl FnOnce(&mut Follower<'a>)) {
        self.world().follower.borrow_mut().as_mut().map(work);
    }

    fn step(&mut self, step: Step) {
        let counter = &self.world().counter;
        counter.set(counter.get().checked_add_signed(step.ticks).unwrap());
        self.unseen_ticks += step.ticks;
        match step.action {
            Action::Enter => self.enter(step, false, false, false, None),
            Action::EnterWith { argument, always, timed, detail } => {
                self.enter(Step { hot: step.hot && !timed, ..step }, argument, always, timed, detail);
            }
            Action::Exit(younger) => self.exit(step, younger),
            Action::Abandon(younger) => self.abandon(step, younger),
            Action::Forget => drop(self.guards.pop()),
            Action::Mark(length) => self.mark(step, length),
            Action::Counter => {
                let (now, number) = (self.read_counter(step), self.model.facts.len() as u64);
                let event = Event::Counter { name: Text::new("n"), value: Value::Unsigned(number) };
                // SAFETY: the limit is 0 or the current one.
                if unsafe { self.producer.try_event(self.limit(step), |_| event) }.is_none() {
                    self.producer.event(&event, now);
                }
                self.model.event(What::Counter(number));
            }
            Action::Detail(length) => self.property(step, length),
            Action::Allocate(bytes) => {
                let made = Tally { count: 1, bytes };
                // SAFETY: the limit is 0 or the current one.
                if unsafe { self.producer.try_allocations(self.limit(step), made) }.is_none() {
                    self.producer.allocations(made);
                }
                self.model.allocate(bytes);
            }
            Action::Drain { release } => self.with_follower(|follower| follower.drain(release)),
            Action::Rotate => self.with_follower(Follower::rotate),
        }
    }

    fn read_counter(&mut self, step: Step) -> u64 {
        let from = self.model.now;
        self.model.advance(std::mem::take(&mut self.unseen_ticks));
        if step.off_cpu && self.model.now > from {
            self.with_follower(|follower| follower.was_off_cpu(from, self.model.now));
        }
        self.world().now()
    }

    fn limit(&self, step: Step) -> usize {
        if step.hot && !self.model.is_ambiguous { self.producer.limit() } else { 0 }
    }

    /// Text that differs from that of its neighbours, and a limit under which it fits in a chunk.
    fn text(&self, length: usize) -> (String, usize) {
        let limit = ((self.ring.geometry().chunk_words - 8) * WORD).min(1024);
        (format!("{};", self.model.facts.len()).chars().cycle().take(length).collect(), limit)
    }

    fn enter(&mut self, step: Step, argument: bool, always: bool, timed: bool, detail: Option<usize>) {
        let (now, function) = (self.read_counter(step), self.model.next_function());
        let argument = argument.then_some(!u64::from(function));
        let is_within_depth = self.model.enter(argument, always);
        let (limit, word) = (self.limit(step), function << 4);
        let (whole, most) = self.text(detail.unwrap_or(0));
        let text = detail.map(|_| Text::limited(&whole, most));
        let event = text.map(|text| Event::Argument { name: Text::new("k"), value: Value::Text(text) });
        let producer = &mut self.producer;
        let hot_token = match (argument, event) {
            // SAFETY: the limit is 0 or the current one.
            (None, None) => unsafe { producer.try_enter(limit, word) },
            // SAFETY: the same.
            _ => unsafe {
                producer.try_enter_with(limit, word, argument, |draft| {
                    event.iter().for_each(|it| draft.detail(it))
                })
            },
        };
        let token = hot_token.unwrap_or_else(|| {
            let token =
                producer.enter(word, now, argument, if always { Keep::Always } else { Keep::IfLong }, timed);
            event.iter().filter(|_| token != 0).for_each(|event| producer.detail(event));
            token
        });
        assert!(!self.checks || (token != 0) == is_within_depth);
        self.guards.push((function, token, timed));
        if let Some(text) = text.filter(|_| token != 0) {
            self.model.detail(text.as_str());
        }
    }

    fn exit(&mut self, step: Step, younger: usize) {
        let Some(index) = self.guards.len().checked_sub(younger + 1) else { return };
        let (function, token @ 1.., timed) = self.guards.remove(index) else { return };
        let now = self.read_counter(step);
        let limit = self.limit(step);
        // SAFETY: the limit is 0 or the current one, and the token is not 0.
        let is_done = unsafe { self.producer.try_exit(limit, token) }.is_some();
        let exit = if is_done { None } else { self.producer.exit(token, now) };
        let expected =
            self.model.exit(function).filter(|_| timed).map(|duration| Exit { function, duration });
        assert!(!self.checks || exit == expected, "{exit:?} is not {expected:?}");
    }

    fn abandon(&mut self, step: Step, younger: usize) {
        let Some(index) = self.guards.len().checked_sub(younger + 1) else { return };
        let (function, token @ 1.., _) = self.guards.remove(index) else { return };
        let (now, before) = (self.read_counter(step), self.producer.innermost_slot());
        self.producer.abandon(token, now);
        self.model.abandon(function, (before - self.producer.innermost_slot()) / size_of::<Token>());
    }

    fn mark(&mut self, step: Step, length: usize) {
        let (now, (whole, most)) = (self.read_counter(step), self.text(length));
        let text = Text::limited(&whole, most);
        let limit = self.limit(step);
        // SAFETY: the limit is 0 or the current one.
        if unsafe { self.producer.try_mark(limit, whole.as_bytes()) }.is_none() {
            self.producer.mark(text, now);
        }
        self.waits_until_mark = self.world().waits.get();
        let payload = if length == 0 { " " } else { text.as_str() }.to_owned();
        self.model.event(What::Mark { payload, cut: text.is_cut(), empty: length == 0 });
    }

    fn property(&mut self, step: Step, length: usize) {
        let (whole, most) = self.text(length);
        let text = Text::limited(&whole, most);
        let event = Event::Property { key: Text::new("k"), value: Value::Text(text) };
        // SAFETY: the limit is 0 or the current one.
        if unsafe { self.producer.try_detail(self.limit(step), &event) }.is_none() {
            self.producer.detail(&event);
        }
        self.model.detail(text.as_str());
    }
}
