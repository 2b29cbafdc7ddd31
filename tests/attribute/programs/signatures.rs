//! Every kind of signature. What it prints must not depend on the attribute, and no lint may fire with it that does
//! not fire without it.

use std::cell::RefCell;
use std::fmt::{Debug, Display};
use std::panic::catch_unwind;

use flightline::traced;

#[traced]
fn generic<T: Display, const N: usize>(items: [T; N]) -> String
where
    T: Clone,
{
    items.iter().map(T::to_string).collect()
}

#[traced]
fn opaque(step: impl Fn(u32) -> u32) -> impl Iterator<Item = u32> {
    (0..3).map(step)
}

#[traced]
fn borrowed<'a>(items: &'a mut [u32], _other: &str) -> &'a mut u32 {
    &mut items[0]
}

#[traced]
fn never(code: u32) -> ! {
    std::panic::resume_unwind(Box::new(code))
}

#[traced]
unsafe fn dereference(pointer: *const u32) -> u32 {
    unsafe { *pointer }
}

#[traced]
#[unsafe(no_mangle)]
pub extern "C" fn exported(x: i32) -> i32 {
    x + 1
}

#[traced]
#[track_caller]
fn tracked() -> u32 {
    std::panic::Location::caller().line()
}

struct Point {
    x: i32,
    y: i32,
}

#[traced]
fn patterns((a, _): (i32, i32), Point { x, y }: Point, &[first, ..]: &[i32; 2], _: u8, mut sum: i32) -> i32 {
    sum += a + x + y + first;
    sum
}

#[traced]
fn inner_attributes() -> u32 {
    //! Documented from the inside.
    #![allow(unused_variables)]
    let unused = 1;
    2
}

#[traced]
fn leading_items() -> u32 {
    use std::cmp::max;
    thread_local!(static LOCAL: u32 = const { 4 });
    const THREE: u32 = 3;
    struct Unit<const N: usize>;
    impl Unit<{ 1 + 1 }> {
        fn get() -> u32 {
            THREE
        }
    }
    max(Unit::get(), LOCAL.with(|local| *local))
}

#[traced]
fn r#match(r#type: u32) -> u32 {
    r#type
}

#[traced]
fn early_return(text: &str) -> Result<Box<dyn Debug>, Box<dyn std::error::Error>> {
    if text.is_empty() {
        return Ok(Box::new("empty"));
    }
    Ok(Box::new(text.parse::<u8>()?))
}

#[traced]
fn tail_temporary(cell: RefCell<Vec<u8>>) -> usize {
    cell.borrow().len()
}

#[traced]
fn empty() {}

#[traced]
fn never_called() {}

#[traced]
fn shadowing(path: u32, call: u32) -> u32 {
    #[allow(non_camel_case_types, dead_code)]
    struct str;
    const PROBE: u32 = 10;
    path + call + PROBE
}

macro_rules! make_function {
    ($(#[$attribute:meta])* $visibility:vis $name:ident($argument:ident: $type:ty) $body:block) => {
        #[traced]
        $(#[$attribute])* $visibility fn $name($argument: $type) -> u32 $body
    };
}
make_function!(#[inline] from_fragments(x: u32) { x * 2 });

macro_rules! make_arithmetic {
    ($sum:expr, $object:ty, $item:item) => {
        #[traced]
        fn doubled() -> u32 {
            $sum * 2
        }

        #[traced]
        fn doubled_after_item() -> &'static $object {
            const DOUBLED: u32 = $sum * 2;
            let doubled = $sum * 2;
            assert_eq!(doubled, DOUBLED);
            &DOUBLED
        }

        #[traced]
        impl Point {
            const DOUBLED: u32 = $sum * 2;
            $item
        }
    };
}
make_arithmetic!(1 + 2, dyn Debug + Sync, fn from_item(&self) -> i32 { self.x });

struct Stack<T>(Vec<T>);

#[traced]
impl<T: Debug> Stack<T> {
    const LIMIT: usize = if 1 < 2 { 8 } else { 9 };

    const fn new() -> Self {
        Self(Vec::new())
    }

    fn push(&mut self, item: T) -> &mut Self {
        assert!(self.0.len() < Self::LIMIT);
        self.0.push(item);
        self
    }

    #[traced(name = "renamed method")]
    fn renamed(&self) -> usize {
        self.0.len()
    }

    #[traced(skip)]
    fn skipped(&self) -> usize {
        self.0.len()
    }

    #[cfg_attr(all(), traced(skip))]
    fn skipped_conditionally(&self) -> usize {
        self.0.len()
    }

    #[traced]
    fn traced_once(self: Box<Self>) -> Vec<T> {
        self.0
    }

    #[cfg(any())]
    fn absent(&self) -> Missing {}
}

#[traced]
trait Shape {
    const SIDES: u32;
    type Unit;

    fn area(&self) -> i32;

    fn describe(&self) -> String {
        format!("{} sides, area {}", Self::SIDES, self.area())
    }
}

#[traced]
impl Shape for Point {
    const SIDES: u32 = 4;
    type Unit = fn() -> u8;

    fn area(&self) -> i32 {
        self.x * self.y
    }
}

#[traced]
mod outer {
    #![allow(clippy::unused_self)]
    use flightline::traced as renamed_attribute;

    pub(crate) static POINTER: fn() -> u32 = || nested::deep();

    pub(crate) struct Unit;

    impl Unit {
        pub(crate) fn method(&self) -> u32 {
            POINTER() + quiet::hidden() + quiet::shown()
        }
    }

    mod nested {
        pub(super) fn deep() -> u32 {
            1
        }
    }

    #[renamed_attribute(skip)]
    mod quiet {
        pub(super) fn hidden() -> u32 {
            2
        }

        #[flightline::traced]
        pub(super) fn shown() -> u32 {
            3
        }
    }
}

#[no_implicit_prelude]
mod bare {
    pub(crate) mod reexport {
        #[allow(unused_imports)]
        pub(crate) use ::flightline as tracer;
    }

    #[::flightline::traced(crate = crate::bare::reexport::tracer, args(x), caller)]
    pub(crate) fn without_prelude(x: u32) -> u32 {
        x
    }
}

#[traced]
#[traced(name = "stacked")]
fn stacked() {}

fn main() {
    println!("{}", generic([1, 2, 3]));
    println!("{:?}", opaque(|x| x * 2).collect::<Vec<_>>());
    let mut items = [1, 2];
    *borrowed(&mut items, "") += 5;
    println!("{items:?}");
    if cfg!(panic = "unwind") {
        println!("{:?}", catch_unwind(|| never(7)).map_err(|payload| payload.downcast::<u32>().ok()));
    }
    println!("{}", unsafe { dereference(&raw const items[0]) });
    println!("{} {}", exported(1), tracked());
    println!("{}", patterns((1, 2), Point { x: 3, y: 4 }, &[5, 6], 7, 8));
    println!("{} {} {}", inner_attributes(), leading_items(), r#match(5));
    println!("{:?} {:?}", early_return(""), early_return("300"));
    println!("{}", tail_temporary(RefCell::new(vec![1])));
    empty();
    println!("{} {}", shadowing(1, 2), from_fragments(4));
    let point = Point { x: 2, y: 3 };
    println!("{} {:?} {} {}", doubled(), doubled_after_item(), Point::DOUBLED, point.from_item());
    let mut stack = Stack::new();
    stack.push('a');
    println!("{} {} {}", stack.renamed(), stack.skipped(), stack.skipped_conditionally());
    println!("{:?}", Box::new(stack).traced_once());
    println!("{}", point.describe());
    println!("{} {}", outer::Unit.method(), bare::without_prelude(9));
    stacked();
    let _span = flightline::span!("the rest of main");
    empty();
}
