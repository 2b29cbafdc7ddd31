//! Twenty nested traced futures, under the default recursion limit. Prints the size of each.

use std::future::Future;

use flightline::traced;

macro_rules! nest {
    ($innermost:ident) => {
        #[traced(args(length = _text.len(), next = _number + 1))]
        async fn $innermost(_text: String, _number: u64) {
            std::future::ready(()).await;
        }
    };
    ($outer:ident $inner:ident $($rest:ident)*) => {
        #[traced(args(text, number))]
        async fn $outer(text: String, number: u64) {
            $inner(text, number + 1).await;
        }
        nest!($inner $($rest)*);
    };
}

macro_rules! nest_and_measure {
    ($($name:ident)*) => {
        fn main() {
            $(println!("{}", size_of_sendable($name(String::new(), 0)));)*
        }
        nest!($($name)*);
    };
}

fn size_of_sendable(future: impl Future + Send) -> usize {
    size_of_val(&future)
}

nest_and_measure!(f20 f19 f18 f17 f16 f15 f14 f13 f12 f11 f10 f9 f8 f7 f6 f5 f4 f3 f2 f1);
