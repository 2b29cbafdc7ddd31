//! A flame graph as plain SVG. It has no script, so that it shows wherever an image does.

use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};

use rustc_hash::FxBuildHasher;

use super::stacks::WeightedStacks;
use crate::model::flame::Weight;
use crate::util::name::{shorten_name, text_width};
use crate::util::text::{count, duration, size};

// In pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING_HEIGHT: usize = 36;
const ROW_HEIGHT: usize = 16;
const CHARACTER_WIDTH: f64 = 6.7;
const NARROWEST: f64 = 0.1;

pub(super) fn write(stacks: &WeightedStacks, out: &mut dyn Write) -> io::Result<()> {
    let total = stacks.graph.total;
    let share = |time: u64| time as f64 / total.max(1) as f64;
    let pixels = |time: u64| share(time) * (WIDTH - 2.0 * MARGIN);
    let amount = |weight: u64| match stacks.weight {
        Weight::Time | Weight::TracedTime => duration(weight),
        Weight::Allocations => format!("{} allocations", count(weight)),
        Weight::AllocatedBytes => format!("{} allocated", size(weight)),
    };
    // Each as its row from the bottom, its name, its samples if it is an estimate, its offset and its weight.
    let mut bars = vec![(0, "all".into(), None, 0, total)];
    let visible = stacks.graph.bars().filter(|bar| pixels(bar.width) >= NARROWEST);
    bars.extend(visible.map(|bar| {
        (
            bar.node.depth as usize + 1,
            stacks.name(&bar),
            bar.sampled.map(|it| it.samples),
            bar.offset,
            bar.width,
        )
    }));
    let has_estimates = bars.iter().any(|(_, _, samples, ..)| samples.is_some());
    bars.sort_by_key(|&(row, ..)| row);

    let rows = bars.last().map_or(0, |(row, ..)| row + 1);
    let height = HEADING_HEIGHT + (rows + 1) * ROW_HEIGHT;
    let mut out = BufWriter::new(out);
    writeln!(
        out,
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="11">
<style>g:hover rect {{ stroke: #000 }} text {{ pointer-events: none }}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="22" font-size="14">Flame graph of {} in traced calls{}</text>"##,
        amount(total),
        if has_estimates { "; blue bars are estimates from samples" } else { "" },
    )?;
    for (row, name, samples, offset, time) in bars {
        let (x, width) = (MARGIN + pixels(offset), pixels(time));
        let y = HEADING_HEIGHT + (rows - 1 - row) * ROW_HEIGHT;
        let (mut text, percent) = (amount(time), 100.0 * share(time));
        if let Some(samples) = samples {
            text = format!("≈ {text} from {} samples", count(samples));
        }
        write!(out, "<g><title>{} ({text}, {percent:.2}%)</title>", escape(&name))?;
        write!(
            out,
            r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" fill="{}"/>"#,
            ROW_HEIGHT - 1,
            colour(&name, samples.is_some())
        )?;
        if let Some(label) = label(&name, width) {
            write!(out, r#"<text x="{:.2}" y="{}">{}</text>"#, x + 3.0, y + ROW_HEIGHT - 5, escape(&label))?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")?;
    out.flush()
}

/// As much of `name` as fits.
fn label(name: &str, width: f64) -> Option<String> {
    let room = ((width - 6.0) / CHARACTER_WIDTH) as usize;
    (room >= 3 || text_width(name) <= room).then(|| shorten_name(name, room))
}

/// A warm colour, or a cold one for an estimate: the same for a name in every graph, and light enough for black text.
fn colour(name: &str, is_estimate: bool) -> String {
    let [red, green, blue, ..] = FxBuildHasher.hash_one(name).to_le_bytes();
    if is_estimate {
        return format!("#{:02x}{:02x}{:02x}", 128 + red / 4, 184 + green / 6, 236 + blue / 16);
    }
    format!("#{:02x}{:02x}{:02x}", 224 + red / 8, 112 + green / 2, 48 + blue / 4)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
