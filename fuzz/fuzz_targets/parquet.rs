//! Any bytes as traces, into Parquet's tables. It is a target of its own because it runs far slower than the other exports.

#![no_main]

mod input;

use std::io::{self, Sink, sink};

use flightline_analysis::export::{Dataset, Export};

struct Nowhere;

impl Dataset for Nowhere {
    type File = Sink;

    fn create(&self, _: &str) -> io::Result<Sink> {
        Ok(sink())
    }

    fn publish(&self, _: Sink, _: &str, name: &str) -> io::Result<()> {
        assert!(!name.contains(['/', '\\', '\0']), "{name:?} is no file's name");
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    input::each_selection(bytes, |trace, selection| {
        Export { trace, selection, progress: input::QUIET }.parquet(&Nowhere).unwrap();
    });
});
