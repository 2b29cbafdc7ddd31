//! The test programs that need tokio or `tracing`. The argument names one.

mod service;
mod sites;
mod spans;
mod tasks;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("many-tasks") => tasks::many_tasks(),
        Some("slow-wait") => tasks::slow_wait(),
        Some("endings") => tasks::endings(),
        Some("async-trait") => tasks::with_async_trait(),
        Some("async-recursion") => tasks::with_async_recursion(),
        Some("spans") => spans::main(),
        Some("span-for-each-line") => spans::for_each_line(),
        Some("messages") => spans::messages(),
        Some("sites") => sites::in_each_subscriber(),
        Some("unusual-places") => sites::unusual_places(),
        Some("service") => service::main(),
        other => panic!("no such program: {other:?}"),
    }
}
