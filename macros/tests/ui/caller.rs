use flightline::traced;

#[traced(caller)]
async fn asynchronous() {}

#[traced(caller)]
extern "C" fn foreign() {}

#[traced(caller)]
fn main() {}
