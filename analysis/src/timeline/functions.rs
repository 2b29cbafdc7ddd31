//! Each function's figures over the whole trace.

use serde::Serialize;

use super::gather::{Beside, Gatherer};
use super::run::{ItemId, Span};
use crate::report::Histogram;
use crate::report::account::{Accountant, Grouping, Ledger};
use crate::report::summing::Summing;
use crate::walk::{Call, Entry, Poll};
use crate::{FunctionId, Trace, Window};

/// With this, a call adds its time to an account or a tree, but is not counted.
pub(super) const TIME_ONLY: Option<Poll> = Some(Poll { task: 0, first: false });

/// The timeline draws polls, so here each poll is a call.
#[derive(Clone, Default)]
pub(super) struct FunctionTotals {
    pub(super) durations: Histogram,
    pub(super) slowest: Option<Span>,
    pub(super) total: u64,
    pub(super) own: u64,
}

impl FunctionTotals {
    #[inline]
    fn offer(&mut self, call: &Span) {
        if self.slowest.is_none_or(|slowest| call.rank() > slowest.rank()) {
            self.slowest = Some(*call);
        }
    }
}

/// A row of a table of functions.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub(super) struct FunctionRow {
    id: u32,
    pub(super) name: String,
    partial: bool,
    pub(super) count: u64,
    pub(super) max: u64,
    pub(super) total: u64,
    #[serde(rename = "self")]
    pub(super) own: u64,
}

impl FunctionRow {
    /// The page shows this many, by whichever column the user sorts.
    const SHOWN: usize = 200;

    pub(super) fn new(trace: &Trace, id: FunctionId, [count, max, total, own]: [u64; 4]) -> Self {
        let function = trace.function(id);
        Self { id: id.0, name: function.name.clone(), partial: function.muted, count, max, total, own }
    }

    /// The rows that lead in any column.
    pub(super) fn leaders(mut rows: Vec<Self>) -> Vec<Self> {
        let columns: [fn(&Self) -> u64; 4] = [|row| row.count, |row| row.max, |row| row.total, |row| row.own];
        let mut kept = Vec::new();
        for column in columns {
            rows.sort_by_key(column);
            kept.extend(rows.drain(rows.len().saturating_sub(Self::SHOWN)..).rev());
        }
        kept
    }
}

/// One worker's share.
pub(super) struct Tallier {
    accountant: Accountant,
    functions: Vec<FunctionTotals>,
}

impl Tallier {
    pub(super) fn new(trace: &Trace) -> Self {
        let functions = vec![FunctionTotals::default(); trace.functions().len()];
        Self { accountant: Accountant::new(trace, Window::ALL), functions }
    }

    /// A loop of its own lets the histograms' cache misses overlap.
    pub(super) fn add_durations(&mut self, gatherer: &Gatherer<'_>) {
        for row in gatherer.call_rows() {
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
    }

    pub(super) fn finish(trace: &Trace, talliers: Vec<Self>) -> Vec<FunctionTotals> {
        let mut ledger = Ledger::new(trace, Grouping::Function);
        let mut functions = vec![FunctionTotals::default(); trace.functions().len()];
        for tallier in talliers {
            ledger.add(tallier.accountant);
            for (totals, share) in functions.iter_mut().zip(tallier.functions) {
                totals.durations.merge(&share.durations);
                share.slowest.iter().for_each(|call| totals.offer(call));
            }
        }
        for row in ledger.into_rows() {
            let totals = &mut functions[row.function.index()];
            (totals.total, totals.own) = (row.total_ns, row.self_ns);
        }
        functions
    }
}

impl Beside for Tallier {
    #[inline(always)]
    fn enter(&mut self, _: ItemId, entry: &Entry) {
        self.accountant.enter::<true>(entry);
    }

    #[inline(always)]
    fn exit(&mut self, _: ItemId, call: &Call) {
        // The page draws the histogram, so it is kept here, and not a second time in the account.
        self.accountant.exit::<true>(&Call { poll: TIME_ONLY, ..*call });
    }
}
