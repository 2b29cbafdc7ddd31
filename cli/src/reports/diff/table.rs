//! The comparison for people.

use std::io::{self, Write};

use flightline_analysis::inlining;
use flightline_analysis::report::account::Row;
use flightline_analysis::report::diff::{Change, Diff, Spread};

use super::by::By;
use super::verdict::Verdict;
use crate::reports::{UNKNOWN, time_cell};
use crate::table::{Column, Screen, Table};
use crate::units;

/// The rows of the table on inlining, unless `--top` says otherwise.
const INLINING_ROWS: usize = 10;

fn signed(growth: f64, size: String) -> String {
    let sign = if growth > 0.0 {
        "+"
    } else if growth < 0.0 {
        "-"
    } else {
        ""
    };
    format!("{sign}{size}")
}

/// The size of `growth` as a percentage of `base`.
pub(super) fn share(growth: f64, base: f64) -> String {
    format!("{:.1}%", 100.0 * growth.abs() / base.max(1.0))
}

fn before_and_after([before, after]: [u64; 2]) -> String {
    let growth = after as f64 - before as f64;
    let share = if before == 0 {
        String::new()
    } else {
        format!(" ({})", signed(growth, share(growth, before as f64)))
    };
    format!("{} in A, {} in B{share}", units::duration(before), units::duration(after))
}

pub(super) fn write_changes(
    out: &mut dyn Write,
    screen: Screen,
    diff: &Diff<'_>,
    changes: &[&Change<'_>],
    (by, row_noun): (By, &'static str),
    verdict: Option<&Verdict<'_>>,
) -> io::Result<()> {
    let (number, (_, [title_a, title_b])) = (Column::number, by.words());
    let mut table = Table::new([
        number("change"),
        number("of A"),
        number("noise").optional(1),
        number(title_a).optional(2),
        number("range A").optional(4),
        number(title_b).optional(2),
        number("range B").optional(4),
        number("waiting A").optional(3),
        number("waiting B").optional(3),
        number("calls A").optional(5),
        number("calls B").optional(5),
        number("p50 A").optional(6),
        number("p50 B").optional(6),
        Column::name(row_noun),
        Column::text("note"),
    ]);
    let unknown = || UNKNOWN.to_owned();
    for change in changes {
        let rows = change.rows.each_ref().map(Option::as_ref);
        // The measure has its own columns.
        let unless_by = |shown: By, cell: fn(&Row<'_>) -> String| {
            rows.map(|row| if by == shown { String::new() } else { row.map_or_else(unknown, cell) })
        };
        let [calls_a, calls_b] = &unless_by(By::Count, |row| units::count(row.count));
        let [p50_a, p50_b] = &unless_by(By::P50, |row| time_cell(row.p50_ns, row.count));
        let [figure_a, figure_b] = &[0, 1].map(|side| {
            let has_calls = rows[side].is_some_and(|row| row.count > 0);
            let spread = change.spreads[side].filter(|spread| has_calls || spread.max > 0);
            spread.map_or_else(unknown, |spread| by.amount(spread.typical as f64))
        });
        let range =
            |spread: Spread| format!("{} – {}", by.amount(spread.min as f64), by.amount(spread.max as f64));
        let [range_a, range_b] = &change
            .spreads
            .map(|spread| spread.filter(|it| it.runs > 1 && it.max > 0).map(range).unwrap_or_default());
        let [waiting_a, waiting_b] = &change.waiting_ns.map(|ns| ns.map(units::duration).unwrap_or_default());
        let measured = change.measured();
        let growth = &measured.map_or_else(unknown, |it| signed(it.growth, by.amount(it.growth)));
        let share = &measured.map_or_else(unknown, |it| signed(it.growth, share(it.growth, it.base)));
        let noise =
            &measured.and_then(|it| it.noise).map(|it| format!("±{}", by.amount(it))).unwrap_or_default();
        let note = match rows {
            _ if diff.muted.contains(change.name) || change.is_partial() => "partial",
            [None, _] => "new",
            [_, None] => "gone",
            _ if measured.is_some_and(|it| it.noise.is_none() || it.growth == 0.0) => "",
            _ if verdict.is_some_and(|verdict| verdict.is_above(change.name)) => "above the limit",
            _ if change.is_beyond_noise() == Some(false) => "within noise",
            _ => "",
        };
        table.row([
            growth,
            share,
            noise,
            figure_a,
            range_a,
            figure_b,
            range_b,
            waiting_a,
            waiting_b,
            calls_a,
            calls_b,
            p50_a,
            p50_b,
            change.name,
            note,
        ]);
    }
    table.write(out, screen)?;
    if let more @ 1.. = diff.changes.len() - changes.len() {
        writeln!(out, "and {}", units::counted(more as u64, &format!("more {row_noun}")))?;
    }
    write_totals(out, screen, diff)
}

fn write_totals(out: &mut dyn Write, screen: Screen, diff: &Diff<'_>) -> io::Result<()> {
    writeln!(out, "\nAll self time: {}", before_and_after(diff.self_ns))?;
    // A sum would count a wait once for each call around it.
    let waits = diff.changes.iter().map(|change| (change.name, change.waiting_ns.map(|ns| ns.unwrap_or(0))));
    if let Some((name, waiting)) = waits.filter(|(_, [a, b])| a != b).max_by_key(|&(_, [a, b])| a.abs_diff(b))
    {
        let title = ["Waiting changed most in ", name, ":"].map(str::to_owned);
        writeln!(out, "{}", screen.fit_names(&[title]).concat())?;
        writeln!(out, "  {}", before_and_after(waiting))?;
    }
    match diff.runs {
        [1, 1] => writeln!(out, "With one run a side, noise cannot be told from change."),
        [a, b] => writeln!(out, "Figures are of a typical run, out of {a} in A and {b} in B."),
    }
}

pub(super) fn write_inlining(
    out: &mut dyn Write,
    screen: Screen,
    changes: &[inlining::Change],
    top: Option<usize>,
) -> io::Result<()> {
    let (number, name) = (Column::number, Column::name);
    writeln!(out, "\nInlining differs for {}", units::counted(changes.len() as u64, "call"))?;
    let mut table = Table::new([number("in A"), number("in B"), name("caller"), name("callee")]);
    let (shown, rest) = changes.split_at(top.unwrap_or(INLINING_ROWS).min(changes.len()));
    for change in shown {
        table.row([&change.before.to_string(), &change.after.to_string(), &change.caller, &change.callee]);
    }
    table.write(out, screen)?;
    if !rest.is_empty() {
        writeln!(out, "and {} more, which --format json lists", units::count(rest.len() as u64))?;
    }
    Ok(())
}
