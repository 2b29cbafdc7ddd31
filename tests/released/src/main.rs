//! A program written against the release. It compiles there too, and must go on working: add to it, but change nothing.

#![forbid(unsafe_code)]

mod items;
mod scenes;
mod variables;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["variables"] => variables::list(),
        ["variable", assignment] => variables::check(assignment),
        ["game"] => scenes::game(),
        ["server"] => scenes::server(),
        ["busy", calls] => scenes::busy(calls.parse().expect("a number of calls")),
        ["killed"] => {
            scenes::game();
            println!("ready to be killed");
            std::thread::park();
        }
        _ => panic!("no such scene: {arguments:?}"),
    }
}
