//! Shares the first pass over a large FDR file among the cores, with the result that one scanner would have.
//!
//! Each part begins where a search has found a block. That is a guess, since an event's text can look like one. It is
//! proved when the scan of all earlier bytes ends just there. What a scanner makes of damage depends on what it has seen
//! before, so a later part that has any is read again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::Header;

use super::Error;
use super::contents::Contents;
use super::scan_fdr::Scanner;
use super::scans::ScanProgress;
use super::source::Source;
use crate::util::cores;

/// A smaller part would not pay for its thread.
const LEAST_PART: u64 = 4 << 20;
/// Searching is slower than scanning, and one of clang's blocks can be the whole file.
const MOST_SEARCHED: u64 = 512 << 10;

pub(super) fn scan(source: &Source, progress: ScanProgress<'_>) -> Result<Contents, Error> {
    scan_in_parts(source, (source.size / LEAST_PART).clamp(1, cores::most_workers() as u64), progress)
}

/// Where up to `count` parts of about one size begin, and then where the file ends.
fn bounds(source: &Source, count: u64) -> Result<Vec<u64>, Error> {
    let mut bounds = vec![Header::SIZE as u64];
    for part in 1..count {
        let earliest = (source.size / count * part).max(bounds[bounds.len() - 1] + 1);
        bounds.extend(Scanner::find_extent(source, earliest..source.size.min(earliest + MOST_SEARCHED))?);
    }
    bounds.push(source.size);
    Ok(bounds)
}

fn scan_in_parts(source: &Source, count: u64, progress: ScanProgress<'_>) -> Result<Contents, Error> {
    let bounds = bounds(source, count)?;
    let parts = Vec::from_iter(bounds.windows(2).map(|pair| pair[0]..pair[1]));
    // The parts keep about the same pace, so the first speaks for all.
    let progress_of_first = |offset: u64| progress((offset * parts.len() as u64).min(source.size));
    // Where `cat` has joined many traces, each would otherwise cost a scan of those after it. Relaxed: it only saves work.
    let has_ended_early = AtomicBool::new(false);
    let scanned = cores::run_jobs(&parts, parts.len(), Vec::new, |scanned, part| {
        let is_first = part.start == bounds[0];
        let mut scanner =
            Scanner::new(source, part.start, if is_first { &progress_of_first } else { &|_| {} });
        while scanner.has_more_before(part.end) && !has_ended_early.load(Relaxed) {
            scanner.next_block()?;
        }
        if is_first && scanner.has_ended_early() {
            has_ended_early.store(true, Relaxed);
        }
        scanned.push((part.clone(), scanner));
        Ok::<_, Error>(())
    })?;
    let mut scanned = Vec::from_iter(scanned.into_iter().flatten());
    scanned.sort_unstable_by_key(|(part, _)| part.start);
    let (_, mut whole) = scanned.remove(0);
    for (part, scanner) in scanned {
        whole.append_if_sound(part.clone(), scanner);
        while whole.has_more_before(part.end) {
            whole.next_block()?;
        }
    }
    Ok(whole.finish())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use flightline_format::Event;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::testing::TraceBuilder;

    /// All that a scan finds, without the order of its hash tables.
    fn found(bytes: &[u8], parts: u64) -> String {
        let source = Source::in_memory("trace".into(), bytes.to_vec()).unwrap();
        let mut contents = scan_in_parts(&source, parts, &|_| {}).unwrap();
        let mut called = Vec::from_iter(std::mem::take(&mut contents.called).iter());
        called.sort_unstable();
        format!("{called:?} {contents:?}")
    }

    /// Files of real programs, by Flightline's runtime and by clang's.
    fn kept_traces() -> Vec<Vec<u8>> {
        let entries = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let kept = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/kept"));
        let mut paths = Vec::from_iter(kept.filter(|path| path.is_dir()).flat_map(|folder| entries(&folder)));
        paths.retain(|path| path.extension().is_some_and(|it| it == "xray"));
        paths.sort();
        assert!(paths.len() > 20, "{paths:?}");
        paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
    }

    #[test]
    fn any_number_of_parts_finds_the_same() {
        for bytes in kept_traces() {
            let whole = found(&bytes, 1);
            for parts in [2, 3, 8, 200] {
                assert_eq!(found(&bytes, parts), whole);
            }
        }
    }

    #[test]
    fn a_file_is_split_only_where_a_block_is_near() {
        for (calls_in_a_block, parts) in [(1000, 2), (200_000, 1)] {
            let mut trace = TraceBuilder::new();
            for time in 0..200_000 {
                if time % calls_in_a_block == 0 {
                    trace.block(1, time);
                }
                trace.call("f", time, time);
            }
            let source = Source::in_memory("trace".into(), trace.block(2, 0).script("f>0").bytes()).unwrap();
            assert_eq!(bounds(&source, 2).unwrap().len() - 1, parts);
        }
    }

    #[test]
    fn a_block_inside_an_events_bytes_begins_no_part() {
        let inner = TraceBuilder::new().block(7, 0).script("g>0 g<5").bytes();
        let mut trace = TraceBuilder::new();
        trace
            .script("f>0")
            .record(flightline_format::Record::Custom { delta: 1, payload: &inner[Header::SIZE..] });
        let bytes = trace.event(Event::Flow { id: 1 }).script("f<9").bytes();
        for parts in 2..40 {
            assert_eq!(found(&bytes, parts), found(&bytes, 1));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 200, ..ProptestConfig::default() })]

        #[test]
        fn parts_find_the_same_damage(
            files in prop::collection::vec(any::<Index>(), 1..3),
            overwrites in prop::collection::vec((any::<Index>(), prop::collection::vec(any::<u8>(), 1..60)), 0..4),
            cut: Option<Index>,
            parts in 2..12u64,
        ) {
            let traces = kept_traces();
            let mut bytes = Vec::from_iter(files.iter().flat_map(|file| file.get(&traces).clone()));
            let place = |index: Index, size: usize| Header::SIZE + index.index(size - Header::SIZE);
            for (index, noise) in overwrites {
                let at = place(index, bytes.len());
                bytes[at..].iter_mut().zip(noise).for_each(|(byte, noise)| *byte = noise);
            }
            bytes.truncate(cut.map_or(usize::MAX, |index| place(index, bytes.len())));
            prop_assert_eq!(found(&bytes, parts), found(&bytes, 1));
        }
    }
}
