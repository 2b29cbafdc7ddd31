//! Each function's figures over the whole trace.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Timeline;
use super::group::{ItemGroup, ItemId};
use super::segment_items::{ItemVisitor, SegmentItems};
use crate::model::account::{AccountBuilder, AccountMerger, Grouping};
use crate::model::omissions::PartialCallees;
use crate::trace::{Error, FunctionId, Trace, Window};
use crate::util::histogram::Histogram;
use crate::util::name::few_names;
use crate::walk::{Allocated, Call, Entry, Visitor};

/// Here each poll is a call, so that one can be set against the others. Tasks have figures of their own.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct FunctionStats {
    pub(super) durations: Histogram,
    /// How many of `durations` are of polls.
    pub(super) polls: u64,
    pub(super) slowest: Option<ItemGroup>,
    pub(super) total: u64,
    pub(super) self_time: u64,
    pub(super) allocated: Option<Allocated>,
}

impl FunctionStats {
    #[inline]
    fn offer(&mut self, call: &ItemGroup) {
        if self.slowest.is_none_or(|slowest| call.rank() > slowest.rank()) {
            self.slowest = Some(*call);
        }
    }
}

/// Whose self time may hold the missing calls of partial functions. Each text names the first few of those.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct HiddenTime {
    pub(super) by_caller: FxHashMap<FunctionId, String>,
    /// Those whose callers are not known.
    pub(super) in_any: Option<String>,
}

impl HiddenTime {
    pub(super) fn find(trace: &Trace) -> Result<Self, Error> {
        let callees = PartialCallees::find(trace, &|_, _| {})?;
        let text = |names: BTreeSet<&str>| (!names.is_empty()).then(|| few_names(names, 3));
        let functions = (0..trace.functions().len() as u32).map(FunctionId);
        Ok(Self {
            by_caller: functions.filter_map(|id| Some((id, text(callees.of(id, Window::ALL))?))).collect(),
            in_any: text(callees.omissions(Window::ALL).unknown_callers_of),
        })
    }
}

/// A row of a table of functions.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct FunctionRow {
    /// Of a group, the function that has its slowest call.
    id: u32,
    pub(super) name: String,
    pub(super) partial: bool,
    #[serde(rename = "partialCallees")]
    pub(super) partial_callees: Option<String>,
    /// It is asynchronous: `count` is of its tasks, and `max` is a wall time.
    pub(super) tasks: bool,
    pub(super) count: u64,
    /// Short tasks may be missing from `count`.
    #[serde(rename = "atLeast")]
    pub(super) is_count_least: bool,
    pub(super) max: u64,
    pub(super) total: u64,
    #[serde(rename = "self")]
    pub(super) self_time: u64,
    #[serde(flatten)]
    pub(super) allocated: Option<Allocated>,
}

impl FunctionRow {
    /// The page shows this many, by whichever column the user sorts.
    const SHOWN: usize = 200;

    pub(super) fn new(timeline: &Timeline, id: FunctionId, [count, max, total, self_time]: [u64; 4]) -> Self {
        let function = timeline.trace.function(id);
        let partial_callees = timeline.hidden_time.by_caller.get(&id).cloned();
        let (name, partial) = (function.name.clone(), function.partial);
        Self {
            id: id.0,
            name,
            partial,
            partial_callees,
            tasks: false,
            count,
            is_count_least: false,
            max,
            total,
            self_time,
            allocated: None,
        }
    }

    /// The top rows of each column, together.
    pub(super) fn top_rows(mut rows: Vec<Self>) -> Vec<Self> {
        let columns: [fn(&Self) -> u64; 6] = [
            |row| row.count,
            |row| row.max,
            |row| row.total,
            |row| row.self_time,
            |row| row.allocated.unwrap_or_default().allocations,
            |row| row.allocated.unwrap_or_default().allocated_bytes,
        ];
        let shown = if rows.iter().any(|row| row.allocated.is_some()) { 6 } else { 4 };
        let mut kept = Vec::new();
        for column in columns.into_iter().take(shown) {
            rows.sort_by_key(column);
            kept.extend(rows.drain(rows.len().saturating_sub(Self::SHOWN)..).rev());
        }
        kept
    }
}

/// The figures of the threads that one worker indexes.
pub(super) struct FunctionStatsBuilder<'a> {
    account: AccountBuilder<'a>,
    functions: Vec<FunctionStats>,
}

impl<'a> FunctionStatsBuilder<'a> {
    pub(super) fn new(trace: &'a Trace) -> Self {
        let functions = vec![FunctionStats::default(); trace.functions().len()];
        Self { account: AccountBuilder::new(trace, Window::ALL), functions }
    }

    /// A loop of its own lets the histograms' cache misses overlap.
    pub(super) fn add_durations(&mut self, items: &SegmentItems) {
        for row in items.call_rows() {
            for call in row {
                let totals = &mut self.functions[call.label as usize];
                if call.longest >= totals.durations.max() {
                    totals.offer(call);
                }
                if call.is_whole() {
                    totals.durations.record(call.longest);
                }
            }
        }
        for (_, poll) in &items.polls {
            self.functions[poll.label as usize].polls += u64::from(poll.is_whole());
        }
    }

    pub(super) fn finish(trace: &Trace, builders: Vec<Self>) -> Vec<FunctionStats> {
        let mut merger = AccountMerger::new(trace, Grouping::Function);
        let mut functions = vec![FunctionStats::default(); trace.functions().len()];
        for builder in builders {
            merger.add(builder.account);
            for (totals, share) in functions.iter_mut().zip(builder.functions) {
                totals.durations.merge(&share.durations);
                totals.polls += share.polls;
                share.slowest.iter().for_each(|call| totals.offer(call));
            }
        }
        for row in merger.into_rows() {
            let totals = &mut functions[row.function.index()];
            (totals.total, totals.self_time, totals.allocated) = (row.total_ns, row.self_ns, row.allocated);
        }
        functions
    }
}

impl ItemVisitor for FunctionStatsBuilder<'_> {
    #[inline(always)]
    fn enter(&mut self, _: ItemId, entry: &Entry) {
        self.account.enter(entry);
    }

    #[inline(always)]
    fn exit(&mut self, _: ItemId, call: &Call) {
        // The page draws the histogram, so it is kept here, and not a second time in the account.
        if call.is_whole() {
            self.account.add_time(call);
        }
    }
}
