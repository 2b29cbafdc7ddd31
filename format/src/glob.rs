//! The patterns of `FLIGHTLINE_FILTER`, shared so that a filter and a report pick the same functions.

/// Whether all of `name` matches `pattern`, in which `*` stands for any text and `?` for one character.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.chars(), name.chars());
    // Only the latest star ever needs to take more text, which bounds the work by the product of the lengths.
    let mut after_star = None;
    loop {
        let wanted = pattern.next();
        if wanted == Some('*') && pattern.as_str().is_empty() {
            return true;
        } else if wanted == Some('*') {
            after_star = Some((pattern.clone(), name.clone()));
            continue;
        }
        match (wanted, name.next()) {
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
            _ => {
                let Some((rest_of_pattern, rest_of_name)) = &mut after_star else { return false };
                if rest_of_name.next().is_none() {
                    return false;
                }
                (pattern, name) = (rest_of_pattern.clone(), rest_of_name.clone());
            }
        }
    }
}
