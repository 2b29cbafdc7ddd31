//! The index that is kept between runs.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{Server, scene};
use crate::Desk;

#[test]
fn a_large_trace_is_indexed_once_and_anew_when_it_or_its_index_has_changed() {
    let (desk, mut builder) = (Desk::new(), scene::game());
    builder.block(9, 0);
    (0..270_000).for_each(|index| _ = builder.call("filler", 10 * index, 10 * index + 5));
    desk.write("large.xray", &builder.bytes());
    desk.write("small.xray", &scene::game().bytes());
    let indexes = || {
        Vec::from_iter(
            fs::read_dir(desk.path().join(".cache/flightline"))
                .into_iter()
                .flatten()
                .map(|it| it.unwrap().path()),
        )
    };
    // Its summary, and the inode of the index, which is new each time that one is stored.
    let open = |words: &str| {
        (Server::on(&desk, words).ask("trace"), indexes().first().map(|path| path.metadata().unwrap().ino()))
    };

    assert_eq!(open("small.xray").1, None);
    let (summary, none) = open("large.xray --no-cache");
    let first = open("large.xray");
    assert!(none.is_none() && first.0 == summary && first.1.is_some());
    assert_eq!(open("large.xray"), first);

    fs::OpenOptions::new().write(true).open(&indexes()[0]).unwrap().set_len(5000).unwrap();
    let rebuilt = open("large.xray");
    assert!(rebuilt.0 == summary && rebuilt.1 != first.1);

    builder.call("filler", 9_000_000, 9_000_005);
    desk.write("large.xray", &builder.bytes());
    assert_eq!(open("large.xray").0["events"], summary["events"].as_u64().unwrap() + 2);
    assert_eq!(indexes().len(), 1);
}
