//! Standard error: messages and progress.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use console::style;
use flightline_analysis::Progress;
use flightline_analysis::text::printable;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that takes less than this shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);

/// Turns colour off if `NO_COLOR` asks for that, even where `CLICOLOR_FORCE` would turn it on.
pub(crate) fn apply_no_color() {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
}

/// Prints one line that starts with `warning:`.
pub(crate) fn warn(message: impl Display) {
    print_labelled(style("warning:").for_stderr().yellow().bold(), message);
}

/// Prints one line that starts with `error:`.
pub(crate) fn error(message: impl Display) {
    print_labelled(style("error:").for_stderr().red().bold(), message);
}

/// Prints one line that starts with `note:`.
pub(crate) fn note(message: impl Display) {
    print_labelled(style("note:").for_stderr().bold(), message);
}

fn print_labelled(label: impl Display, message: impl Display) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(std::io::stderr(), "{label} {}", printable(&message.to_string()));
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
        if started.elapsed() > PROGRESS_DELAY {
            if bar.length().is_none() {
                bar.set_length(total);
            }
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}
