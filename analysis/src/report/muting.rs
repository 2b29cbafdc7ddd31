//! From what the budget muted to a filter that leaves the same functions out.

use crate::trace::Trace;

/// The value of `FLIGHTLINE_FILTER` that adds the muted functions to the filter in use, if any were muted.
pub fn permanent_filter(trace: &Trace) -> Option<String> {
    let muted = trace.ungrouped_functions().iter().filter(|function| function.muted && function.named);
    let mut exclusions: Vec<String> =
        muted.map(|function| format!(",-{}", pattern_for(&function.name))).collect();
    exclusions.sort_unstable();
    exclusions.dedup();
    let settings = trace.files().iter().flat_map(|file| &file.settings);
    let in_use = settings
        .filter(|setting| setting.name == flightline_format::filter::SETTING)
        .max_by_key(|setting| setting.at);
    let in_use = in_use.map(|setting| setting.value.trim()).filter(|value| !value.is_empty());
    (!exclusions.is_empty()).then(|| in_use.unwrap_or("*").to_owned() + &exclusions.concat())
}

/// A filter has no escapes, so `?` stands in for each character that it would take for syntax.
fn pattern_for(name: &str) -> String {
    let step = |c| i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
    let depths = || {
        name.chars().scan(0, |depth, c| {
            *depth += step(c);
            Some(*depth)
        })
    };
    let balanced = depths().all(|depth| depth >= 0) && depths().last() == Some(0);
    let last = name.chars().count().saturating_sub(1);
    let mask = |(at, (c, depth)): (usize, (char, i32))| {
        let is_syntax = match c {
            ',' => depth == 0 || !balanced,
            '*' => true,
            _ if step(c) != 0 => !balanced,
            _ => c.is_control() || c.is_whitespace() && (at == 0 || at == last),
        };
        if is_syntax { '?' } else { c }
    };
    name.chars().zip(depths()).enumerate().map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax_in_a_name_is_masked() {
        for (name, pattern) in [
            ("<a::Map<K, V> as a::Get>::get", "<a::Map<K, V> as a::Get>::get"),
            ("load, then parse ", "load? then parse?"),
            ("<*const T as a::F>::f", "<?const T as a::F>::f"),
            ("<fn(A, B) -> C as F>::f", "?fn?A? B? -? C as F?::f"),
        ] {
            assert_eq!(pattern_for(name), pattern);
            assert!(flightline_format::glob_matches(pattern, name));
        }
    }
}
