//! What the page says is missing from the trace or from the drawing, and how the trace was recorded.

use super::Timeline;
use super::lane::Names;
use super::segment_items::MAX_ROWS;
use crate::model::samples::missing_samples;
use crate::util::text::gap_cause;

const MAX_LINES: usize = 50;

impl Timeline {
    pub(super) fn warnings(&self) -> Vec<String> {
        let partial = self.trace.functions().iter().filter(|function| function.muted).count() as u64;
        let too_deep = self.threads.iter().map(|thread| thread.too_deep).sum();
        let left_out = self.threads.iter().map(|thread| thread.left_out).sum();
        let unnamed = self.trace.functions().iter().filter(|it| it.called && !it.named).count() as u64;
        let mut lines = Vec::new();
        let mut warn = |count: u64, noun: &str, rest: &str| match count {
            0 => {}
            1 => lines.push(format!("1 {noun} was {rest}")),
            _ => lines.push(format!("{count} {}s were {rest}", noun.replace(" or", "s or"))),
        };
        let remedy = "For a trace of clang's, pass the program and its libraries with -m.";
        warn(unnamed, "function", &format!("not named. {remedy}"));
        for loss in self.trace.losses() {
            let rest = format!("dropped: {}. Hatching shows the gaps.", gap_cause(loss.cause));
            warn(loss.calls, "call", &rest);
            warn(loss.events, "other event", &rest);
        }
        warn(partial, "function", "not recorded throughout, and flagged as partial.");
        let why =
            format!("not drawn: past the longest {}, or past {MAX_ROWS} at one time.", self.limits.tasks);
        warn(self.tasks.not_drawn(), "task", &why);
        warn(too_deep, "call", &format!("more than {MAX_ROWS} deep: counted, but not drawn."));
        let why = format!("not drawn: not a finite number, or past {} names.", Names::MAX_SERIES);
        warn(left_out, "frame or sample", &why);
        if let Some(names) = &self.hidden_time.in_any {
            lines.push(format!("Any function's self time may include the missing calls of {names}."));
        }
        if self.names.marks.is_full() {
            lines.push("There are too many different marks for the search to know them all.".to_owned());
        }
        lines.extend(missing_samples(&self.trace.sampling()));
        lines.extend(self.overhead.and_then(|overhead| overhead.warning(&self.trace)));
        lines.extend(self.trace.warnings().iter().map(ToString::to_string));
        first_lines(lines)
    }

    pub(super) fn notes_of_recording(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for file in self.trace.files() {
            notes.extend(
                file.triggers.iter().map(|it| format!("Triggered by {}: {} was slow.", it.rule, it.name)),
            );
            notes.extend(file.chosen_settings().map(|it| format!("Recorded with {}={}", it.name, it.value)));
        }
        notes.sort_unstable_by(|a, b| b.cmp(a));
        notes.dedup();
        first_lines(notes)
    }
}

fn first_lines(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES - 1).len();
        lines.push(format!("There are {more} more, which `flightline info` lists."));
    }
    lines
}
