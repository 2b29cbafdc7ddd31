//! Any bytes as a trace whose index is kept, and then as that index.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use flightline_analysis::timeline::{Cache, Timeline};
use flightline_analysis::{Scans, Trace};

static FOLDER: LazyLock<std::path::PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap().with_file_name("cache-scratch"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = store_and_damage(bytes);
});

fn store_and_damage(bytes: &[u8]) -> Option<()> {
    let cache = Cache { directory: FOLDER.join("indexes"), most_bytes: 1 << 30, least_trace_bytes: 0 };
    let (traces, mut scans) = ([FOLDER.join("t.xray")], Scans::default());
    fs::create_dir_all(&*FOLDER).and_then(|()| fs::write(&traces[0], bytes)).unwrap();
    let open = |scans: &mut Scans| Trace::open_with(&traces, Some(scans), &|_, _| {}).ok();
    let summary = |timeline: &Timeline| serde_json::to_string(&timeline.summary()).unwrap();
    let (first, entry) =
        (Timeline::new(open(&mut scans)?, &|_, _| {}).unwrap(), cache.entry(&traces).unwrap());
    entry.store(&scans, &first).unwrap();
    let (mut scans, stored) = entry.load().unwrap();
    let trace = open(&mut scans).unwrap();
    assert_eq!(summary(&stored.with(trace, &scans).ok().unwrap()), summary(&first));

    // Damage that the checksum misses must not crash the loading either.
    let path = fs::read_dir(&cache.directory).unwrap().next().unwrap().unwrap().path();
    let mut index = fs::read(&path).unwrap();
    let (body, sum) = index[8..].split_last_chunk_mut().unwrap();
    for &[low, high, byte] in bytes.as_rchunks().1.iter().rev().take(3) {
        body[usize::from(u16::from_le_bytes([low, high])) % body.len()] = byte;
    }
    *sum = crc32fast::hash(body).to_le_bytes();
    fs::write(&path, index).unwrap();
    entry.load().map(drop)
}
