//! An argument of each type that can be recorded.

use std::borrow::Cow;

use flightline::traced;

#[traced(args(real, small, wide, yes, letter))]
fn scalars(real: f32, small: i8, wide: u128, yes: bool, letter: char, unrecorded: Vec<u8>) {}

#[traced(args(borrowed, owned, either, r#ref))]
fn texts(borrowed: &str, owned: String, either: Cow<'_, str>, r#ref: &mut u16) {}

#[traced(args(second, first, absent))]
fn parts((first, second): (u8, u8), #[cfg(any())] absent: u8) {}

#[traced(args(second))]
async fn parts_later(&(_, second): &(u8, u8)) {}

#[traced(args(id))]
fn chosen(#[cfg(any())] id: u64, #[cfg(all())] id: i32) {}

#[traced(args(id))]
async fn chosen_later(#[cfg(any())] id: u64, #[cfg(all())] id: i32) {}

fn main() {
    scalars(0.5, -3, u128::MAX, true, 'é', Vec::new());
    texts("a", "b".to_owned(), "c".into(), &mut 4);
    parts((1, 2));
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(std::pin::pin!(parts_later(&(3, 4))).poll(&mut context).is_ready());
    chosen(5);
    assert!(std::pin::pin!(chosen_later(6)).poll(&mut context).is_ready());
}
