//! Calls whose site is known, and calls whose site is not. Each passes the line that it expects, or 0 for none.

use flightline::traced;

#[traced(caller, args(expected))]
pub(crate) fn free(expected: u32) {}

#[traced(caller, args(expected))]
fn nested(expected: u32) {
    free(line!());
}

#[traced(caller, args(expected))]
fn recursive(expected: u32, again: bool) { if again { recursive(line!(), false) } }

macro_rules! make {
    ($visibility:vis $name:ident) => {
        #[traced(caller, args(expected))]
        $visibility fn $name(expected: u32) {}
    };
}
make!(pub(crate) made_public);
make!(made_private);

trait Plain {
    fn method(&self, expected: u32);
}

impl Plain for u8 {
    #[traced(caller, args(expected))]
    fn method(&self, expected: u32) {}
}

trait Tracked {
    #[traced(caller, args(expected))]
    fn provided(&self, expected: u32) {}
}

impl Tracked for u8 {}

fn main() {
    free(line!());
    nested(line!());
    recursive(line!(), true);
    made_public(line!());
    made_private(line!());
    1_u8.method(line!());
    (&1_u8 as &dyn Tracked).provided(line!());

    for pointer in [free, made_public, made_private] {
        pointer(0);
    }
    (&1_u8 as &dyn Plain).method(0);
    Some(0).map(free);
    (&free as &dyn Fn(u32))(0);
}
