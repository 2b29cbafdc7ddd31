//! `scenes NAME [NUMBER]`: the programs of the tests. Every function that a test looks for is in a module, and is not inlined.

mod beside_guards;
mod lifetime;
mod policy;
mod racing;
mod registers;
mod stacks;
mod straggler;
mod unlisted;

use std::hint::black_box;

/// Keeps the call before it from being a tail call, and its function from being removed.
#[inline(always)]
fn go_on() {
    black_box(());
}

fn main() {
    let mut words = std::env::args().skip(1);
    let (name, number) = (words.next().unwrap(), words.next().map_or(0, |word| word.parse().unwrap()));
    match name.as_str() {
        "nested" => stacks::nested(),
        "tail" => stacks::tail(),
        "panics" => stacks::panics(),
        "handlers" => stacks::handlers(),
        "small_stack" => stacks::small_stack(),
        "coroutine" => stacks::coroutine(),
        "deep" => stacks::deep(number),
        "registers" => registers::print_results(),
        "mixed" => beside_guards::mixed(),
        "own_symbols" => beside_guards::own_symbols(),
        "spans" => beside_guards::spans(),
        "returned_guard" => beside_guards::returned_guard(),
        "filter_while_open" => policy::filter_while_open(),
        "hot" => policy::hot(),
        "short_threads" => policy::short_threads(),
        "spinning" => policy::spinning(),
        "crowd" => policy::crowd(),
        "recursion" => policy::recursion(),
        "slow_call" => policy::slow_call(),
        "start_and_stop" => lifetime::start_and_stop(),
        "serves" => lifetime::serves(),
        "fork" => lifetime::fork(),
        "die" => lifetime::die(number as i32),
        "overflow" => lifetime::overflow(),
        "forbidden" => lifetime::forbidden(),
        "racing" => racing::run(number),
        "straggler" => straggler::run(),
        "unlisted" => unlisted::run(),
        other => panic!("no scene is called {other}"),
    }
}
