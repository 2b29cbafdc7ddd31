//! Each mistake must be reported with the same code, on the same line, with and without the attribute.

use flightline::traced;

#[traced]
fn wrong_tail() -> u32 {
    let x = 1;
    "text"
}

#[traced]
fn no_tail() -> u32 {
    let x = 1;
}

#[traced]
fn empty() -> u32 {}

#[traced]
async fn wrong_tail_later() -> u32 {
    let x = 1;
    "text"
}

#[traced]
async fn wrong_return_later(early: bool) -> u32 {
    if early {
        return "text";
    }
    1
}

#[traced]
async fn no_tail_later() -> u32 {
    let x = 1;
}

#[traced]
async fn unexpected_value_later() {
    let x = 1;
    x + 1_u8
}

#[traced]
async fn question_mark_later() -> u32 {
    let x = 1;
    "1".parse::<u32>()?
}

#[traced(caller)]
fn wrong_tail_with_caller() -> u32 {
    let x = 1;
    "text"
}

#[traced(caller)]
fn no_tail_with_caller() -> u32 {
    let x = 1;
}

struct Unit;

#[traced]
impl Unit {
    fn unknown_method(&self) {
        let x = 1;
        self.missing();
    }

    fn half_typed(&self) {
        let x = 1 +;
    }
}

fn main() {}
