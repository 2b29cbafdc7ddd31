//! What a filter means, shared so that a reader can tell which functions the runtime left out.

/// The name of the [`Setting`](crate::Event::Setting) that holds a filter.
pub const SETTING: &str = "FLIGHTLINE_FILTER";

/// The name of the setting which says that so many filters before its time are missing from the file.
pub const LOST_SETTING: &str = "lost_filters";

/// A file has no more bytes of a filter than this.
pub const MAX_BYTES: usize = 2048;

/// Each pattern of a filter, and whether it records what it matches.
pub fn globs(filter: &str) -> impl Iterator<Item = (&str, bool)> {
    crate::setting::items(filter)
        .map(|item| (item.strip_prefix(['-', '+']).unwrap_or(item).trim_start(), !item.starts_with('-')))
}

/// Whether a function is recorded, given for each glob whether it matches and whether it records. It takes them all.
pub fn is_recorded(globs: impl Iterator<Item = (bool, bool)>) -> bool {
    let mut globs = globs.peekable();
    let by_default = globs.peek().is_none_or(|&(_, records)| !records);
    globs.fold(by_default, |so_far, (matches, records)| if matches { records } else { so_far })
}
