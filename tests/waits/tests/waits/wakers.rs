//! No wake is lost or doubled, and futures behave as they did.

use flightline_tests::{Finished, cli, xray};

use crate::{scene, with_wakes};

fn wakes_in(finished: &Finished) -> usize {
    let dump = cli("dump --format json", &[&finished.trace().path]).stdout;
    String::from_utf8(dump).unwrap().matches(r#""kind":"wake","#).count()
}

#[test]
fn each_wake_reaches_the_executor_once_and_is_recorded_once() {
    for (name, wakes) in [("wakers:exact", 6), ("wakers:racing", 2000)] {
        scene(name).succeed();
        assert_eq!(wakes_in(&scene(name).stream().succeed()), 0);
        assert_eq!(wakes_in(&with_wakes(name, "stream").succeed()), wakes, "{name}");
    }
}

#[test]
fn without_the_setting_a_future_gets_the_executors_own_waker() {
    let runs = [
        scene("wakers:identity"),
        scene("wakers:identity").stream(),
        with_wakes("wakers:identity", "stream"),
    ];
    assert_eq!(runs.map(|run| run.succeed().number("same")), [1, 1, 0]);
}

#[test]
fn select_futures_unordered_and_timeouts_behave_as_before() {
    let expected = scene("wakers:combinators").succeed().stdout;
    assert!(expected.starts_with("10 [10000, 20000, 30000] true true true"), "{expected}");
    for min_duration in ["", "1ms"] {
        assert_eq!(
            with_wakes("wakers:combinators", "stream").set("MIN_DURATION", min_duration).succeed().stdout,
            expected
        );
    }
}

#[test]
#[ignore = "needs valgrind: run `cargo xtask test`"]
fn a_waker_leaks_nothing_and_touches_nothing_that_is_freed() {
    let valgrind = "valgrind --quiet --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite";
    let run = flightline_tests::Run::under(valgrind, env!("CARGO_BIN_EXE_waiting")).args("wakers:exact");
    assert_eq!(wakes_in(&run.stream().set("COUNTERS", "wakes").succeed()), 6);
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn llvm_xray_reads_wakes_and_flows() {
    for name in ["wakers:combinators", "flows:tasks"] {
        xray::assert_accepted(&with_wakes(name, "stream").succeed().trace());
    }
}
