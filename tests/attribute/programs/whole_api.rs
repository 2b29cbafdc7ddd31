//! Uses all of the API. Each text that it passes begins with `secret`.

use flightline::{Config, Function, Site, annotate, counter, frame, mark, span, traced};

#[traced(name = "secret name", args(secret_argument), caller)]
#[inline(never)]
fn called(secret_argument: usize) {
    let _span = span!("secret span");
    annotate("secret key", "secret value");
}

#[traced]
async fn polled() {
    counter("secret counter", 1);
}

#[traced]
fn main() {
    if std::env::args().len() > 1 {
        flightline::start(Config::new()).unwrap();
        flightline::set_filter("secret*").unwrap();
        flightline::flush().unwrap();
        flightline::snapshot("secret.xray").unwrap();
        flightline::stop().unwrap();
    }
    let (first, second) = (frame("secret frame"), frame("secret overlapping frame"));
    called(1);
    drop(first);
    std::thread::spawn(move || drop(second)).join().unwrap();
    mark("secret mark\0");

    let _guest = Function::register("secret guest", "secret.lua", 1).enter_from(Site::register("secret.lua", 2));
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    println!("{:?} {}", std::pin::pin!(polled()).poll(&mut context), flightline::is_enabled());
}
