//! A word counter in two builds, `words-old` and `words-new`. They differ in one line of `normalise`.

use std::collections::HashMap;

use flightline::traced;

/// Counts the words of a made-up text.
#[traced]
pub fn run<const NEW: bool>() {
    let mut counts = HashMap::new();
    for page in 0..100 {
        count(normalise::<NEW>(read_page(page)), &mut counts);
    }
    println!("{} different words", counts.len());
}

#[traced]
fn read_page(page: u32) -> String {
    (0..2000).map(|word| format!("Wörter{}, ", (page * 31 + word * word) % 5003)).collect()
}

#[traced]
fn normalise<const NEW: bool>(text: String) -> String {
    if NEW {
        text.chars().map(|letter| letter.to_string().to_lowercase()).collect()
    } else {
        text.to_ascii_lowercase()
    }
}

#[traced]
fn count(text: String, counts: &mut HashMap<String, u32>) {
    for word in text.split(", ") {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
}
