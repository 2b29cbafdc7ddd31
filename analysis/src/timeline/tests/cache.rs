//! A stored index answers as a new one does, and is never used for other files.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::twin::{act, scripts};
use super::{check, draw, small_limits};
use crate::testing::TraceBuilder;
use crate::timeline::build::Limits;
use crate::timeline::viewport::Lane;
use crate::timeline::{Cache, Timeline};
use crate::trace::{Scans, Trace};

fn cache_in(folder: &Path) -> Cache {
    Cache { directory: folder.join("cache"), most_bytes: u64::MAX, least_trace_bytes: 0 }
}

fn store(cache: &Cache, traces: &[PathBuf], limits: Limits) -> Timeline {
    let (entry, mut scans) = (cache.entry(traces).unwrap(), Scans::default());
    let trace = Trace::open_with(traces, Some(&mut scans), &|_, _| {}).unwrap();
    let timeline = Timeline::with_limits(trace, limits, &|_, _| {}).unwrap();
    entry.store(&scans, &timeline).unwrap();
    timeline
}

fn load(cache: &Cache, traces: &[PathBuf]) -> Option<Timeline> {
    let (mut scans, stored) = cache.entry(traces)?.load()?;
    let trace =
        Trace::open_with(traces, Some(&mut scans), &|_, _| panic!("it has scanned the file")).unwrap();
    stored.with(trace, &scans).ok()
}

fn write(folder: &Path, name: &str, script: &str) -> [PathBuf; 1] {
    fs::write(folder.join(name), TraceBuilder::new().script(script).bytes()).unwrap();
    [folder.join(name)]
}

fn stored_files(cache: &Cache) -> Vec<PathBuf> {
    fs::read_dir(&cache.directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_stored_index_gives_the_same_answers_also_for_a_damaged_trace() {
    check((scripts(), small_limits(), 0..40usize), |(script, limits, cut)| {
        let (folder, (bytes, twin)) = (tempfile::tempdir().unwrap(), act(&script));
        let (cache, traces) = (cache_in(folder.path()), [folder.path().join("t.xray")]);
        fs::write(&traces[0], &bytes[..bytes.len() - cut.saturating_sub(20) * 9]).unwrap();
        let answers = |timeline: &Timeline| {
            let lanes = (0..timeline.threads.len() as u32)
                .flat_map(|thread| (0..3).map(move |depth| Lane::Calls { thread, depth }));
            let drawn =
                Vec::from_iter(lanes.flat_map(|lane| draw(timeline, lane, (0, twin.duration.max(1)), 4000)));
            let items = Vec::from_iter(drawn.iter().take(20).map(|drawn| timeline.item(drawn.id).unwrap()));
            (
                serde_json::to_string(&(timeline.summary(), items)).unwrap(),
                format!("{drawn:?} {:?}", timeline.trace.tally()),
            )
        };
        prop_assert_eq!(answers(&store(&cache, &traces, limits)), answers(&load(&cache, &traces).unwrap()));
        Ok(())
    });
}

#[test]
fn a_changed_trace_or_a_damaged_index_is_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, traces) = (cache_in(folder.path()), write(folder.path(), "t.xray", "f>0 f<5"));
    store(&cache, &traces, Limits::USUAL);
    let [index] = &stored_files(&cache)[..] else { panic!("one file for one trace") };
    let whole = fs::read(index).unwrap();
    for at in (0..whole.len()).step_by(7) {
        let mut flipped = whole.clone();
        flipped[at] ^= 4;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(index, damaged).unwrap();
            assert!(load(&cache, &traces).is_none(), "{at}");
        }
    }
    fs::write(index, &whole).unwrap();
    assert!(load(&cache, &traces).is_some());

    // Of the same size, and with the same time of its last change.
    let modified = traces[0].metadata().unwrap().modified().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    write(folder.path(), "t.xray", "f>0 f<6");
    fs::File::open(&traces[0]).unwrap().set_modified(modified).unwrap();
    assert!(load(&cache, &traces).is_none());
    store(&cache, &traces, Limits::USUAL);
    assert_eq!((load(&cache, &traces).unwrap().trace.duration(), stored_files(&cache).len()), (6, 1));
}

#[cfg(unix)]
#[test]
fn it_is_private_and_lets_go_of_what_was_used_longest_ago() {
    let folder = tempfile::tempdir().unwrap();
    let (mut cache, [a, b, c]) =
        (cache_in(folder.path()), ["a", "b", "c"].map(|name| write(folder.path(), name, "f>0 f<5")));
    let after_a_tick = || std::thread::sleep(std::time::Duration::from_millis(20));
    store(&cache, &a, Limits::USUAL);
    let file = stored_files(&cache)[0].metadata().unwrap();
    assert_eq!(
        [&cache.directory.metadata().unwrap(), &file].map(|it| it.permissions().mode() & 0o777),
        [0o700, 0o600]
    );
    cache.most_bytes = file.len() * 5 / 2;
    store(&cache, &b, Limits::USUAL);
    after_a_tick();
    load(&cache, &a).unwrap();
    after_a_tick();
    store(&cache, &c, Limits::USUAL);
    assert_eq!([&a, &b, &c].map(|traces| load(&cache, traces).is_some()), [true, false, true]);
    fs::set_permissions(&cache.directory, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(cache.entry(&a).is_none());
}
