//! Address space and persisted rings follow what is used.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::{MODES, scenario};

#[test]
fn a_program_that_fits_its_address_space_still_does() {
    for mode in ["off", "stream", "flight"] {
        let run = scenario("allocates").mode(mode).env("MALLOC_ARENA_MAX", "1");
        let finished = run.limit_address_space(500 << 20).succeed();
        assert!(mode == "off" || finished.trace().entries("leaf") == 16, "{}", finished.stderr);
    }
}

#[test]
fn a_refused_mapping_is_not_asked_for_at_each_call() {
    for mode in MODES {
        // Under any limit, the writer keeps no memory ready for the thread.
        let run = scenario(&format!("starved 200000 {}", 1u64 << 44)).limit_address_space(1 << 44);
        let finished = run.mode(mode).preload("refused_mappings").succeed();
        assert!((1..100).contains(&finished.number("refused")), "{}", finished.stdout);
        assert_eq!(finished.trace().dropped_calls(), 200_000);
        assert!(finished.stderr.contains("ulimit -v"), "{}", finished.stderr);
    }
}

fn allocated_bytes(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten();
    let own = path.symlink_metadata().map_or(0, |metadata| metadata.blocks() * 512);
    own + inside.map(|entry| allocated_bytes(&entry.path())).sum::<u64>()
}

#[test]
fn ended_threads_keep_only_what_they_used_of_a_persisted_ring() {
    for trigger in ["", "nothing>1s"] {
        let run = scenario("threads_in_turn 40").mode("flight").set("PERSIST", "rings").set("BUFFER", "1M");
        let running = run.set("TRIGGER", trigger).spawn();
        running.wait_for("ready");
        running.wait_until(|| allocated_bytes(&running.path("rings")) <= 5 << 20);
        assert_eq!(running.succeed().trace().entries("leaf"), 40);
    }
}
