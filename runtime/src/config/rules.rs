//! The settings that are lists: filters, triggers and counters.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::event::{ALLOCATIONS_SETTING, OFF_CPU_SETTING, PerfCounter, WAKES_SETTING};
use flightline_format::glob_matches;
use flightline_format::setting::items;

use super::values;

const MAX_GLOBS: usize = 1024;
pub(crate) const MAX_TRIGGERS: usize = 16;

/// A glob that remembers whether it has matched any name, so that a mistyped one can be reported.
pub(crate) struct Pattern {
    pub(crate) text: String,
    /// Relaxed: it guards no data.
    has_matched: AtomicBool,
}

impl Pattern {
    fn new(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self { text: text.to_owned(), has_matched: AtomicBool::new(false) })
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.note(glob_matches(&self.text, name))
    }

    /// Whether it matches the function's `name`, or is that name without its generic arguments, and perhaps its trait.
    pub(crate) fn matches_instance(&self, name: &str) -> bool {
        let text = || self.text.bytes();
        self.matches(name)
            || self.note(without_arguments(name).eq(text()))
            || name.starts_with('<') && self.note(without_trait(without_arguments(name)).eq(text()))
    }

    fn note(&self, matches: bool) -> bool {
        if matches && !self.has_matched() {
            self.has_matched.store(true, Relaxed);
        }
        matches
    }

    pub(crate) fn has_matched(&self) -> bool {
        self.has_matched.load(Relaxed)
    }
}

/// `a::Type::f` for `a::Type<T>::f::<U>`. Unlike the reports' spellings of a name, it does not allocate.
fn without_arguments(name: &str) -> impl Iterator<Item = u8> {
    let (bytes, mut depth) = (name.as_bytes(), 0usize);
    (0..bytes.len()).filter_map(move |at| {
        let (before, rest) = bytes.split_at(at);
        match (rest, before.last()) {
            // Those of `<Type as Trait>::f` hold no arguments.
            ([b'<', ..], None | Some(b'<' | b' ')) if depth == 0 => return Some(b'<'),
            ([b'<', ..], _) => depth += 1,
            ([b'>', ..], last) if depth > 0 => depth -= usize::from(last != Some(&b'-')),
            ([b':', b':', b'<', ..] | [b':', b'<', ..], _) => {}
            _ => return (depth == 0).then_some(rest[0]),
        }
        None
    })
}

/// `a::Type::f` for `<a::Type as a::Trait>::f`, which has no generic arguments.
fn without_trait(name: impl Iterator<Item = u8>) -> impl Iterator<Item = u8> {
    let mut is_in_trait = false;
    name.skip(1).filter(move |&byte| {
        is_in_trait = byte == b' ' || is_in_trait && byte != b'>';
        !is_in_trait && byte != b'>'
    })
}

/// One item of a filter.
pub(crate) struct Glob {
    pub(crate) pattern: Pattern,
    pub(crate) records: bool,
    /// Relaxed: it guards no data.
    misses_methods: AtomicBool,
}

impl Glob {
    /// Notes whether it would record `name`, which no glob has matched, but for the `<` that begins a trait's method.
    pub(crate) fn note_missed(&self, name: &str) {
        if self.records && name.strip_prefix('<').is_some_and(|rest| glob_matches(&self.pattern.text, rest)) {
            self.misses_methods.store(true, Relaxed);
        }
    }

    pub(crate) fn misses_methods(&self) -> bool {
        self.misses_methods.load(Relaxed)
    }
}

pub(crate) fn filter(list: &str) -> Option<Vec<Glob>> {
    let glob = |(pattern, records)| {
        Some(Glob { pattern: Pattern::new(pattern)?, records, misses_methods: AtomicBool::new(false) })
    };
    flightline_format::filter::globs(list)
        .map(glob)
        .collect::<Option<Vec<_>>>()
        .filter(|globs| globs.len() <= MAX_GLOBS)
}

/// One item of `FLIGHTLINE_TRIGGER`.
pub(crate) struct Trigger {
    pub(crate) text: String,
    pub(crate) pattern: Pattern,
    pub(crate) limit: Duration,
}

pub(crate) fn triggers(list: &str) -> Option<Vec<Trigger>> {
    let trigger = |item: &str| {
        let (pattern, limit) = item.rsplit_once('>')?;
        let (pattern, limit) = (Pattern::new(pattern.trim_end())?, values::duration(limit.trim_start())?);
        Some(Trigger { text: item.to_owned(), pattern, limit })
    };
    items(list).map(trigger).collect::<Option<Vec<_>>>().filter(|triggers| triggers.len() <= MAX_TRIGGERS)
}

/// `FLIGHTLINE_COUNTERS`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Counters {
    pub(crate) off_cpu: bool,
    pub(crate) allocations: bool,
    pub(crate) wakes: bool,
    pub(crate) sampled: Vec<PerfCounter>,
}

pub(crate) fn counters(list: &str) -> Option<Counters> {
    let mut counters = Counters::default();
    for item in items(list) {
        if item.eq_ignore_ascii_case(OFF_CPU_SETTING.1) {
            counters.off_cpu = true;
        } else if item.eq_ignore_ascii_case(ALLOCATIONS_SETTING.1) {
            counters.allocations = true;
        } else if item.eq_ignore_ascii_case(WAKES_SETTING.1) {
            counters.wakes = true;
        } else {
            let counter =
                PerfCounter::ALL.iter().find(|counter| counter.name().eq_ignore_ascii_case(item))?;
            if !counters.sampled.contains(counter) {
                counters.sampled.push(*counter);
            }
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
        let globs: Vec<_> = globs.iter().map(|glob| (glob.pattern.text.as_str(), glob.records)).collect();
        assert_eq!(
            globs,
            [("a::*", true), ("<m::Map<K, V> as T>::get", false), ("F<fn(u8, u8) -> u8, B>::f", true)]
        );
        assert!(filter("a,-").is_none());
    }

    #[test]
    fn the_name_of_a_generic_stands_for_its_instances() {
        for (pattern, name, expected) in [
            ("a::Printer::all", "a::Printer<io::Buf<Lock>>::all::<&mut Box<dyn Read>>", true),
            ("a::map", "a::map::<fn(u8) -> u8, <T as a::U>::V>", true),
            ("<a::Lexer as Iterator>::next", "<a::Lexer<u8> as Iterator>::next", true),
            ("a::Lexer::next", "<a::Lexer<fn() -> u8> as a::Source<u8>>::next::<T>", true),
            ("a::Lexer::peek", "<a::Lexer<u8>>::peek", true),
            ("a::Source::next", "<a::Lexer as a::Source>::next", false),
            ("a::Lexer::next", "<a::Lexer as a::Source>::next::{closure#0}", false),
            ("a::parse", "a::parse::<u8>::{closure#0}", false),
            ("a::parse::<i8>", "a::parse::<u8>", false),
            ("a::Lexer", "a::Lexer<u8>::next", false),
        ] {
            let pattern = Pattern::new(pattern).unwrap();
            assert_eq!([pattern.matches_instance(name), pattern.has_matched()], [expected; 2], "{name}");
        }
    }

    #[test]
    fn a_trigger_splits_at_its_last_angle() {
        let rules = triggers("frame > 20ms,<A<B, C> as D>::f>5us").unwrap();
        let rules: Vec<_> =
            rules.iter().map(|rule| (rule.pattern.text.as_str(), rule.limit.as_micros())).collect();
        assert_eq!(rules, [("frame", 20_000), ("<A<B, C> as D>::f", 5)]);
        for bad in ["frame", "frame>20", ">5ms", "frame<5ms", &"f>1ms,".repeat(17)] {
            assert!(triggers(bad).is_none(), "{bad}");
        }
    }
}
