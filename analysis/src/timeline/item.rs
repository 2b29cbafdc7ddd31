//! All that is known of one item.

use serde::Serialize;

use super::distribution::Distribution;
use super::gather::Beside;
use super::lane::{LaneKey, Stretch};
use super::run::{ItemId, Span};
use super::segment::Key;
use super::{NO_SUCH_ITEM, QueryError, Reader, Timeline};
use crate::report::{TimeSplit, value_text};
use crate::walk::{Call, CallEnd, Entry, Event};
use crate::{FunctionId, ThreadId, Window};

const MAX_CALLERS: usize = 64;
const MAX_NOTES: usize = 200;
/// A long call may have properties in any number of segments.
const MAX_SEGMENTS_OF_NOTES: usize = 128;
const MAX_MARK_CHARS: usize = 10_000;

type Pairs = Vec<(String, String)>;

/// A call, a frame, a mark or a stretch.
#[derive(Debug, Serialize)]
pub struct Item {
    id: ItemId,
    pub(super) thread: u32,
    pub(super) name: String,
    pub(super) start: u64,
    pub(super) duration: u64,
    #[serde(flatten)]
    pub(super) details: Details,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Details {
    Call(Box<CallDetails>),
    Frame { series: usize, distribution: Distribution },
    Mark,
    Stretch { facts: Pairs },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallDetails {
    pub(super) depth: u32,
    partial: bool,
    source: Option<String>,
    site: Option<String>,
    clipped: bool,
    open: bool,
    abandoned: bool,
    #[serde(rename = "self")]
    pub(super) self_time: Option<u64>,
    pub(super) off_cpu: Option<OffCpu>,
    pub(super) arguments: Pairs,
    pub(super) properties: Pairs,
    more_properties: bool,
    pub(super) stack: Vec<String>,
    task: Option<Task>,
    distribution: Distribution,
}

#[derive(Debug, Serialize)]
struct Task {
    /// As text, since it may pass 2^53.
    id: String,
    first: bool,
    outcome: Option<&'static str>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(super) struct OffCpu {
    pub(super) preempted: u64,
    pub(super) blocked: u64,
    pub(super) unknown: u64,
}

impl From<TimeSplit> for OffCpu {
    fn from(split: TimeSplit) -> Self {
        Self { preempted: split.preempted_ns, blocked: split.blocked_ns, unknown: split.unknown_ns }
    }
}

impl Timeline {
    /// The item with this id.
    pub fn item(&self, id: ItemId) -> Result<Item, QueryError> {
        let cursor = &self.segment(id.segment).ok_or(NO_SUCH_ITEM)?.cursor;
        let stack = cursor.open_calls(&self.trace).map(|entry| entry.function).collect();
        let (mut reader, mut finder) = (self.reader(), Finder { id, stack, call: None, facts: Vec::new() });
        let gatherer = reader.gather_beside(id.segment, &mut finder)?;
        let (lane, &span) = gatherer.items().find(|(_, span)| span.id == id).ok_or(NO_SUCH_ITEM)?;
        let name = match gatherer.spilled.get(&id) {
            Some(text) => text.as_str().into(),
            None => self.name_in(lane, span.label).unwrap_or_default(),
        };
        let details = match (lane, finder.call) {
            (_, Some(call)) => Details::Call(Box::new(self.call_details(
                &mut reader,
                cursor.thread(),
                id,
                &call,
                &finder.stack,
            )?)),
            (LaneKey::Marks(_), _) => Details::Mark,
            (LaneKey::Stretches(..), _) => Details::Stretch { facts: finder.facts },
            _ => {
                let series = self.frames.iter().position(|series| series.key == lane).ok_or(NO_SUCH_ITEM)?;
                Details::Frame { series, distribution: Distribution::of(&self.frames[series].durations) }
            }
        };
        let name = match name.char_indices().nth(MAX_MARK_CHARS) {
            Some((end, _)) => format!("{}…", &name[..end]),
            None => name.to_string(),
        };
        Ok(Item {
            id,
            thread: cursor.thread().0,
            name,
            start: span.extent.start,
            duration: span.longest,
            details,
        })
    }

    fn call_details(
        &self,
        reader: &mut Reader<'_>,
        thread: ThreadId,
        id: ItemId,
        call: &Call,
        stack: &[FunctionId],
    ) -> Result<CallDetails, QueryError> {
        let function = self.trace.function(call.function);
        let Notes { arguments, properties, more, outcome, .. } =
            self.notes(reader, thread, id, call.depth)?;
        let has_off_cpu = call.is_whole() && self.coverage.has(self.trace.thread(thread));
        let window = Window { since: call.start, until: call.end };
        Ok(CallDetails {
            depth: call.depth,
            partial: function.muted,
            source: function
                .file
                .as_ref()
                .map(|file| function.line.map_or(file.clone(), |line| format!("{file}:{line}"))),
            site: call
                .site
                .map(|site| self.trace.site(site))
                .map(|site| format!("{}:{}", site.file, site.line)),
            clipped: call.clipped,
            open: call.ending == CallEnd::Open,
            abandoned: call.ending == CallEnd::Abandoned,
            self_time: call.is_whole().then_some(call.self_time),
            off_cpu: has_off_cpu.then(|| self.off_cpu(reader, thread, window)).transpose()?,
            arguments,
            properties,
            more_properties: more,
            stack: stack
                .iter()
                .rev()
                .take(MAX_CALLERS)
                .map(|&id| self.trace.function(id).name.clone())
                .collect(),
            task: call.poll.map(|poll| Task { id: poll.task.to_string(), first: poll.first, outcome }),
            distribution: Distribution::of(&self.functions[call.function.index()].durations),
        })
    }

    /// Reads the segment that the call begins in, the one it ends in, and those between that say something of
    /// it.
    fn notes(
        &self,
        reader: &mut Reader<'_>,
        thread: ThreadId,
        id: ItemId,
        depth: u32,
    ) -> Result<Notes, QueryError> {
        let segments = self.segments_of(thread);
        let earlier = &segments[..segments.partition_point(|segment| segment.number < id.segment)];
        let earliest = earlier.iter().rposition(|segment| segment.shallowest <= depth).unwrap_or(0);
        let mut noted = (earlier[earliest..].iter().enumerate())
            .filter(|&(index, segment)| index == 0 || segment.may_hold(Key::Note(depth)))
            .map(|(_, segment)| segment);
        let mut notes = Notes { id, depth, ..Notes::default() };
        for segment in noted.by_ref().take(MAX_SEGMENTS_OF_NOTES).chain(self.segment(id.segment)) {
            notes.open = segment.cursor.depth() as u32;
            reader.gather_beside(segment.number, &mut notes)?;
        }
        notes.more |= noted.next().is_some() && notes.began_in != id.segment;
        Ok(notes)
    }

    fn off_cpu(
        &self,
        reader: &mut Reader<'_>,
        thread: ThreadId,
        window: Window,
    ) -> Result<OffCpu, QueryError> {
        let mut time_in = |kind| {
            let key = LaneKey::Stretches(thread, kind);
            let (mut time, mut edges) = (0u64, Vec::<Span>::new());
            if let Some(forest) = self.spans.get(&key) {
                forest.visit(
                    window,
                    |extent| window.holds(extent.start, extent.end),
                    |run| match window.holds(run.extent.start, run.extent.end) {
                        true => time = time.saturating_add(run.busy),
                        false => edges.push(*run),
                    },
                );
            }
            // Stretches that overlap, as only a wrong file has them, could all be at an edge.
            for leaf in edges.iter().take(MAX_SEGMENTS_OF_NOTES) {
                for Span { extent, .. } in leaf.extent.items(reader.gather(leaf.id.segment)?.spans(key)) {
                    time = time.saturating_add(
                        extent.end.min(window.until).saturating_sub(extent.start.max(window.since)),
                    );
                }
            }
            Ok::<_, QueryError>(time)
        };
        Ok(OffCpu {
            preempted: time_in(Stretch::Preempted)?,
            blocked: time_in(Stretch::Blocked)?,
            unknown: time_in(Stretch::Unknown)?,
        })
    }
}

/// Picks out of a segment what the lanes do not keep of one item.
struct Finder {
    id: ItemId,
    /// The open calls; once `call` is found, its callers.
    stack: Vec<FunctionId>,
    call: Option<Call>,
    facts: Pairs,
}

impl Beside for Finder {
    fn enter(&mut self, _: ItemId, entry: &Entry) {
        if self.call.is_none() {
            self.stack.push(entry.function);
        }
    }

    fn exit(&mut self, id: ItemId, call: &Call) {
        if self.call.is_none() {
            self.stack.pop();
            self.call = (id == self.id).then_some(*call);
        }
    }

    fn event(&mut self, id: ItemId, _: u64, event: &Event<'_>) {
        let fact = |term: &str, value: &dyn ToString| (term.to_owned(), value.to_string());
        self.facts = match *event {
            _ if id != self.id => return,
            Event::Gap { cause, calls, events, .. } => {
                vec![
                    fact("Cause", &cause.name()),
                    fact("Calls missing", &calls),
                    fact("Other events missing", &events),
                ]
            }
            Event::Stall { .. } => vec![fact("Cause", &"The thread waited for room in its ring.")],
            Event::Damage => vec![fact("Cause", &"Records are lost here, to damage or between two files.")],
            _ => return,
        };
    }
}

/// What is said of the calls at `depth`, each of which replaces the last, until the one with `id` ends.
#[derive(Default)]
struct Notes {
    id: ItemId,
    depth: u32,
    open: u32,
    began_in: u32,
    ended: bool,
    arguments: Pairs,
    properties: Pairs,
    more: bool,
    outcome: Option<&'static str>,
    task: Option<u64>,
}

impl Beside for Notes {
    fn enter(&mut self, next: ItemId, entry: &Entry) {
        if entry.depth == self.depth && !self.ended {
            *self = Self { id: self.id, depth: self.depth, began_in: next.segment, ..Self::default() };
        }
        self.open = entry.depth + 1;
    }

    fn exit(&mut self, id: ItemId, call: &Call) {
        self.open = call.depth;
        self.ended |= id == self.id;
    }

    fn event(&mut self, _: ItemId, _: u64, event: &Event<'_>) {
        let (list, name, value) = match *event {
            _ if self.ended || self.open != self.depth + 1 => return,
            Event::Argument { name, value } => (&mut self.arguments, name, value),
            Event::Property { key, value } => (&mut self.properties, key, value),
            Event::Poll(poll) => return self.task = Some(poll.task),
            Event::TaskEnd { task, outcome, .. } if self.task == Some(task) => {
                return self.outcome = Some(outcome.name());
            }
            _ => return,
        };
        self.more |= list.len() == MAX_NOTES;
        if list.len() < MAX_NOTES {
            list.push((name.to_owned(), value_text(value)));
        }
    }
}
