//! Expressions that would make a function do something else while it is recorded.

#[flightline::traced(args(last = items.pop()))]
fn changes(items: &mut Vec<u8>) {}

#[flightline::traced(args(length = text.into_bytes().len()))]
fn moves(text: String) {}

#[flightline::traced(args(first = items.first()?))]
fn leaves(items: &[u8]) -> Option<u8> {
    None
}

fn main() {}
