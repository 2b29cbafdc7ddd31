//! A flame graph as plain SVG. It has no script, so that it shows wherever an image does.

use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};

use rustc_hash::FxBuildHasher;

use super::stacks::Stacks;
use crate::util::name::{shorten_name, text_width};
use crate::util::text::duration;

// In pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING_HEIGHT: usize = 36;
const ROW_HEIGHT: usize = 16;
const CHARACTER_WIDTH: f64 = 6.7;
const NARROWEST: f64 = 0.1;

pub(super) fn write(stacks: &Stacks, out: &mut dyn Write) -> io::Result<()> {
    let total = stacks.graph.total;
    let share = |time: u64| time as f64 / total.max(1) as f64;
    let pixels = |time: u64| share(time) * (WIDTH - 2.0 * MARGIN);
    // Each as its row from the bottom, its name, its offset and its time.
    let mut bars = vec![(0, "all", 0, total)];
    let visible = stacks.graph.bars().filter(|bar| pixels(bar.width) >= NARROWEST);
    bars.extend(
        visible.map(|bar| (bar.node.depth as usize + 1, stacks.name(bar.node), bar.offset, bar.width)),
    );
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
<text x="{MARGIN}" y="22" font-size="14">Flame graph of {} in traced calls</text>"##,
        duration(total),
    )?;
    for (row, name, offset, time) in bars {
        let (x, width) = (MARGIN + pixels(offset), pixels(time));
        let y = HEADING_HEIGHT + (rows - 1 - row) * ROW_HEIGHT;
        let (time, percent) = (duration(time), 100.0 * share(time));
        write!(out, "<g><title>{} ({time}, {percent:.2}%)</title>", escape(name))?;
        write!(
            out,
            r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" fill="{}"/>"#,
            ROW_HEIGHT - 1,
            colour(name)
        )?;
        if let Some(label) = label(name, width) {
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

/// A warm colour, the same for a name in every graph, and light enough for black text.
fn colour(name: &str) -> String {
    let [red, green, blue, ..] = FxBuildHasher.hash_one(name).to_le_bytes();
    format!("#{:02x}{:02x}{:02x}", 224 + red / 8, 112 + green / 2, 48 + blue / 4)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
