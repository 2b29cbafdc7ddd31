//! Temporaries of a body's last expression. Each drop is a call, so the trace shows whose it is.

extern crate flightline;
extern crate other_macros;
extern crate tracing;

struct Noisy(&'static str);

impl Noisy {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Noisy {
    #[flightline::traced(name = "drop", args(of = self.0))]
    fn drop(&mut self) {
        print!("[{}]", self.0);
    }
}

#[flightline::traced]
fn plain(_parameter: Noisy) -> usize {
    let _local = Noisy("local");
    Noisy("temporary").len()
}

#[flightline::traced(args(limit))]
fn matched(limit: usize) {
    use std::convert::identity;
    match Noisy("temporary").len() {
        length if length < identity(limit) => print!("short"),
        _ => print!("long"),
    }
}

#[flightline::traced(caller)]
#[track_caller]
fn tracked() -> usize {
    Noisy("temporary").len()
}

#[flightline::traced]
#[other_macros::idle]
fn before_macro() -> usize {
    let _local = Noisy(name());
    fn name() -> &'static str {
        "local"
    }
    Noisy("temporary").len()
}

#[flightline::traced]
#[tracing::instrument]
fn before_instrument() -> usize {
    Noisy("temporary").len()
}

fn main() {
    plain(Noisy("parameter"));
    matched(1);
    tracked();
    before_macro();
    before_instrument();
}
