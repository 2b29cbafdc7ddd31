//! The settings that are lists: filters, triggers and counters.

use std::time::Duration;

use flightline_format::event::PerfCounter;

use super::values;

const MAX_GLOBS: usize = 1024;
pub(crate) const MAX_TRIGGERS: usize = 16;

/// Splits at commas, except those inside the brackets of a name such as `Map<K, V>::get`.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let (mut open, mut previous) = (0usize, ' ');
    let separates = move |letter: char| {
        match letter {
            '<' | '(' | '[' => open += 1,
            '>' if previous == '-' => {}
            '>' | ')' | ']' => open = open.saturating_sub(1),
            _ => {}
        }
        previous = letter;
        letter == ',' && open == 0
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// One item of a filter.
#[derive(Debug, PartialEq)]
pub(crate) struct Glob {
    pub(crate) pattern: String,
    pub(crate) records: bool,
}

pub(crate) fn filter(list: &str) -> Option<Vec<Glob>> {
    let glob = |item: &str| {
        let pattern = item.strip_prefix(['-', '+']).unwrap_or(item).trim_start();
        (!pattern.is_empty()).then(|| Glob { pattern: pattern.to_owned(), records: !item.starts_with('-') })
    };
    items(list).map(glob).collect::<Option<Vec<_>>>().filter(|globs| globs.len() <= MAX_GLOBS)
}

/// One item of `FLIGHTLINE_TRIGGER`.
#[derive(Debug, PartialEq)]
pub(crate) struct Trigger {
    pub(crate) text: String,
    pub(crate) pattern: String,
    pub(crate) limit: Duration,
}

pub(crate) fn triggers(list: &str) -> Option<Vec<Trigger>> {
    let trigger = |item: &str| {
        let (pattern, limit) = item.rsplit_once('>')?;
        let (pattern, limit) = (pattern.trim_end(), values::duration(limit.trim_start())?);
        (!pattern.is_empty()).then(|| Trigger { text: item.to_owned(), pattern: pattern.to_owned(), limit })
    };
    items(list).map(trigger).collect::<Option<Vec<_>>>().filter(|triggers| triggers.len() <= MAX_TRIGGERS)
}

/// `FLIGHTLINE_COUNTERS`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Counters {
    pub(crate) off_cpu: bool,
    pub(crate) sampled: Vec<PerfCounter>,
}

pub(crate) fn counters(list: &str) -> Option<Counters> {
    let mut counters = Counters::default();
    for item in items(list) {
        if item.eq_ignore_ascii_case("off-cpu") {
            counters.off_cpu = true;
            continue;
        }
        let counter = PerfCounter::ALL.iter().find(|counter| counter.name().eq_ignore_ascii_case(item))?;
        if !counters.sampled.contains(counter) {
            counters.sampled.push(*counter);
        }
    }
    Some(counters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_a_name_do_not_split_it() {
        let globs = filter(" a::* , - <m::Map<K, V> as T>::get,,F<fn(u8, u8) -> u8, B>::f").unwrap();
        let globs: Vec<_> = globs.iter().map(|glob| (glob.pattern.as_str(), glob.records)).collect();
        assert_eq!(
            globs,
            [("a::*", true), ("<m::Map<K, V> as T>::get", false), ("F<fn(u8, u8) -> u8, B>::f", true)]
        );
        assert_eq!(filter("a,-"), None);
    }

    #[test]
    fn a_trigger_splits_at_its_last_angle() {
        let rules = triggers("frame > 20ms,<A<B, C> as D>::f>5us").unwrap();
        let rules: Vec<_> =
            rules.iter().map(|rule| (rule.pattern.as_str(), rule.limit.as_micros())).collect();
        assert_eq!(rules, [("frame", 20_000), ("<A<B, C> as D>::f", 5)]);
        for bad in ["frame", "frame>20", ">5ms", "frame<5ms", &"f>1ms,".repeat(17)] {
            assert_eq!(triggers(bad), None, "{bad}");
        }
    }
}
