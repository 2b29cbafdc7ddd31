//! A strict reader, apart from the command's: it panics at anything that `docs/format.md` forbids.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flightline_format::block::{ANCHOR_TICKS, PROCESS_TID};
use flightline_format::event::Ending;
use flightline_format::{CallKind, Event, Header, Record};

/// Something that happened on a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    /// An entry of the function with this id.
    Enter(u32),
    /// An exit of it.
    Exit(u32),
    /// An XRay call argument.
    CallArgument(u64),
    /// A custom event.
    Mark(&'static str),
    /// A typed event.
    Event(Event<'static>),
}

/// One thread's blocks.
#[derive(Debug, Default)]
pub struct Thread {
    /// Its latest name.
    pub name: &'static str,
    /// What happened, each with its time in ticks.
    pub items: Vec<(u64, Item)>,
    /// The functions of the calls that are open at its end.
    pub open: Vec<u32>,
    /// The number of its blocks.
    pub blocks: u64,
    sequence: u64,
    ticks: u64,
}

/// A whole file.
#[derive(Debug)]
pub struct Trace {
    /// Where it was read from.
    pub path: PathBuf,
    /// Its header.
    pub header: Header,
    /// Its process.
    pub pid: u32,
    /// The events of the process.
    pub process: Vec<Event<'static>>,
    /// The threads, by their ids in the file.
    pub threads: BTreeMap<u32, Thread>,
    /// The functions' names, by id.
    pub names: BTreeMap<u32, &'static str>,
}

impl Thread {
    fn read_block(&mut self, records: impl Iterator<Item = Record<'static>>) {
        for record in records {
            let (ticks, item) = match record {
                Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => (ticks, None),
                Record::Function(call) if call.kind == CallKind::Exit => {
                    assert_eq!(self.open.pop(), Some(call.function), "an exit without its entry");
                    (self.ticks + u64::from(call.delta), Some(Item::Exit(call.function)))
                }
                Record::Function(call) => {
                    self.open.push(call.function);
                    (self.ticks + u64::from(call.delta), Some(Item::Enter(call.function)))
                }
                Record::CallArgument { value } => (self.ticks, Some(Item::CallArgument(value))),
                Record::Custom { delta, payload } => (
                    self.ticks + u64::try_from(delta).unwrap(),
                    Some(Item::Mark(str::from_utf8(payload).unwrap())),
                ),
                Record::Typed { delta, event_type, payload } => {
                    let event = Event::decode(event_type, payload).unwrap().unwrap();
                    if let Event::Thread { name, .. } = event {
                        self.name = name.as_str();
                    }
                    (self.ticks + u64::try_from(delta).unwrap(), Some(Item::Event(event)))
                }
                other => panic!("{other:?} inside a block"),
            };
            assert!(ticks >= self.ticks, "time goes back from {} to {ticks}", self.ticks);
            self.ticks = ticks;
            self.items.extend(item.map(|item| (ticks, item)));
        }
        let anchored = matches!(self.items[0], (ANCHOR_TICKS, Item::Event(Event::Anchor { .. })));
        assert!(anchored, "a thread opens with {:?}", self.items[0]);
    }

    /// Its typed events.
    pub fn events(&self) -> impl Iterator<Item = Event<'static>> {
        self.items
            .iter()
            .filter_map(|&(_, item)| if let Item::Event(event) = item { Some(event) } else { None })
    }
}

impl Trace {
    /// Reads the file at `path`, which stays in memory for good.
    pub fn read(path: &Path) -> Self {
        Self::parse(path, std::fs::read(path).unwrap().leak())
    }

    /// Reads the `bytes` of the file at `path`.
    pub fn parse(path: &Path, bytes: &'static [u8]) -> Self {
        let header = Header::decode(bytes).unwrap();
        let block_limit = u64::from_le_bytes(header.free_form[..8].try_into().unwrap());
        let (mut rest, mut threads, mut pid) = (&bytes[Header::SIZE..], BTreeMap::<u32, Thread>::new(), 0);
        while !rest.is_empty() {
            let Ok((Record::BufferExtents { size }, head)) = Record::decode(rest, 5) else {
                panic!("no extents")
            };
            assert!(size <= block_limit);
            let mut block;
            (block, rest) = rest[head..].split_at(size as usize);
            let mut records = std::iter::from_fn(|| {
                let (record, size) = (!block.is_empty()).then(|| Record::decode(block, 5).unwrap())?;
                block = &block[size..];
                Some(record)
            });
            let preamble: Vec<_> = records.by_ref().take(3).collect();
            let [
                Record::NewBuffer { tid },
                Record::WallTime { seconds, microseconds },
                Record::Pid { pid: of },
            ] = preamble[..]
            else {
                panic!("a block opens with {preamble:?}");
            };
            let thread = threads.entry(tid).or_default();
            thread.blocks += 1;
            assert!(
                seconds == u64::from(microseconds)
                    && seconds > std::mem::replace(&mut thread.sequence, seconds)
            );
            thread.read_block(records);
            pid = of;
        }
        let process: Vec<_> =
            threads.remove(&PROCESS_TID).expect("a block of the process").events().collect();
        let name = |event: &Event<'static>| match *event {
            Event::Function { id, name, .. } => Some((id, name.as_str())),
            _ => None,
        };
        let names = process.iter().filter_map(name).collect();
        let trace = Self { path: path.to_owned(), header, pid, process, threads, names };
        assert!(trace.items().all(|item| !matches!(item, Item::Enter(id) if !trace.names.contains_key(&id))));
        if let Some(&Event::End { events, dropped_calls, .. }) = trace.process.last() {
            assert_eq!((events, dropped_calls), (trace.event_count(), trace.dropped_calls()));
        }
        trace
    }

    /// What happened on all threads, one thread after another.
    pub fn items(&self) -> impl Iterator<Item = Item> {
        self.threads.values().flat_map(|thread| &thread.items).map(|&(_, item)| item)
    }

    /// The typed events of the process and then of each thread.
    pub fn events(&self) -> impl Iterator<Item = Event<'static>> {
        self.process.iter().copied().chain(self.threads.values().flat_map(Thread::events))
    }

    /// The marks' texts.
    pub fn marks(&self) -> Vec<&'static str> {
        self.items().filter_map(|item| if let Item::Mark(text) = item { Some(text) } else { None }).collect()
    }

    /// The XRay call arguments.
    pub fn call_arguments(&self) -> Vec<u64> {
        self.items()
            .filter_map(|item| if let Item::CallArgument(value) = item { Some(value) } else { None })
            .collect()
    }

    /// Its events, as an `End` counts them.
    pub fn event_count(&self) -> u64 {
        let counted = |item: &Item| match item {
            Item::Enter(_) | Item::Exit(_) | Item::Mark(_) => true,
            Item::CallArgument(_) => false,
            Item::Event(event) => event.is_counted(),
        };
        self.items().filter(counted).count() as u64
    }

    /// The calls in all gaps.
    pub fn dropped_calls(&self) -> u64 {
        self.events().map(|event| if let Event::Gap { calls, .. } = event { calls } else { 0 }).sum()
    }

    /// How it ends, and with which signal, if it is whole.
    pub fn ending(&self) -> Option<(Ending, i32)> {
        let &Event::End { ending, signal, .. } = self.process.last()? else { return None };
        Some((ending, signal.into()))
    }

    /// The last part of a function's name.
    pub fn short_name(&self, id: u32) -> &'static str {
        self.names[&id].rsplit("::").next().unwrap()
    }

    /// The entries of the functions whose names end in `::name`.
    pub fn entries(&self, name: &str) -> u64 {
        let ids: Vec<_> = self.names.keys().filter(|&&id| self.short_name(id) == name).collect();
        self.items().filter(|item| matches!(item, Item::Enter(id) if ids.contains(&id))).count() as u64
    }

    /// All entries.
    pub fn all_entries(&self) -> u64 {
        self.items().filter(|item| matches!(item, Item::Enter(_))).count() as u64
    }

    /// Ticks as nanoseconds.
    pub fn ns(&self, ticks: u64) -> u64 {
        (u128::from(ticks) * 1_000_000_000 / u128::from(self.header.frequency)) as u64
    }

    /// The name, the start and the end in ticks of each call that has an exit.
    pub fn calls(&self) -> Vec<(&'static str, u64, u64)> {
        let (mut calls, mut starts) = (Vec::new(), Vec::new());
        for &(ticks, item) in self.threads.values().flat_map(|thread| &thread.items) {
            match item {
                Item::Enter(_) => starts.push(ticks),
                Item::Exit(id) => calls.push((self.names[&id], starts.pop().unwrap(), ticks)),
                _ => {}
            }
        }
        calls
    }

    /// The nanoseconds of each call that has an exit, of the functions whose names end in `name`.
    pub fn durations(&self, name: &str) -> Vec<u64> {
        self.calls()
            .into_iter()
            .filter(|call| call.0.ends_with(name))
            .map(|(_, from, to)| self.ns(to - from))
            .collect()
    }

    /// The thread with this name.
    #[track_caller]
    pub fn thread(&self, name: &str) -> &Thread {
        self.threads.values().find(|thread| thread.name == name).unwrap_or_else(|| panic!("no thread {name}"))
    }

    /// A thread's calls and marks in short: `a{b{} "mark"}`. A call that stays open has no `}`.
    #[track_caller]
    pub fn outline(&self, thread: &str) -> String {
        let word = |&(_, item): &(u64, Item)| match item {
            Item::Enter(id) => Some(format!("{}{{", self.short_name(id))),
            Item::Exit(_) => Some("}".to_owned()),
            Item::Mark(text) => Some(format!("{text:?}")),
            Item::Event(Event::Clipped { count }) => Some(format!("clipped:{count}")),
            Item::Event(Event::Abandoned { count }) => Some(format!("abandoned:{count}")),
            _ => None,
        };
        let words: Vec<_> = self.thread(thread).items.iter().filter_map(word).collect();
        words.join(" ").replace("{ ", "{").replace(" }", "}")
    }
}
