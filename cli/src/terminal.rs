//! Standard error, and users' text on a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use console::style;
use flightline_analysis::Progress;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that takes less than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

/// Turns colour off if `NO_COLOR` asks for that, even where `CLICOLOR_FORCE` would turn it on.
pub(crate) fn heed_no_color() {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
}

/// Whether a terminal would act on the character, or reorder its neighbours, instead of showing it.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether all of `text` is printable ASCII. It never stops early, which lets it test many bytes at once.
fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
}

/// `text` with its control characters escaped, as `\n` or `\u{1b}`.
pub(crate) fn safe(text: &str) -> Cow<'_, str> {
    if is_plain(text) || !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// Prints one line that starts with `warning:`.
pub(crate) fn warn(message: impl Display) {
    tell(style("warning:").for_stderr().yellow().bold(), message);
}

/// Prints one line that starts with `error:`.
pub(crate) fn error(message: impl Display) {
    tell(style("error:").for_stderr().red().bold(), message);
}

/// Prints one line that starts with `note:`.
pub(crate) fn note(message: impl Display) {
    tell(style("note:").for_stderr().bold(), message);
}

fn tell(label: impl Display, message: impl Display) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(std::io::stderr(), "{label} {}", safe(&message.to_string()));
}

/// Runs `work`, with a bar on standard error if that is a terminal and the work is slow.
pub(crate) fn with_progress<T>(label: &'static str, work: impl FnOnce(Progress<'_>) -> T) -> T {
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
    if bar.is_hidden() {
        return work(&|_, _| {});
    }
    let template = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {eta:>4}");
    let bar = bar.with_style(template.expect("the template is valid")).with_message(label);
    let started = Instant::now();
    let result = work(&|done, total| {
        if started.elapsed() > PATIENCE {
            if bar.length().is_none() {
                bar.set_length(total);
            }
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}
