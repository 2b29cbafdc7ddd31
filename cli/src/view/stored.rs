//! The timeline of files as they were when they were opened.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use flightline_analysis::Scans;
use flightline_analysis::timeline::{Cache, Timeline};

use super::loading::{Loading, Phase};
use super::watch::Watch;
use crate::input::{Listing, TraceArgs};
use crate::terminal::with_progress;

pub(super) struct Stored {
    pub(super) loading: Loading,
    pub(super) watch: Watch,
    pub(super) timeline: OnceLock<Arc<Timeline>>,
}

fn users_cache() -> Option<Cache> {
    let absolute = |path: PathBuf| path.is_absolute().then_some(path);
    let named_by = |variable| std::env::var_os(variable).and_then(|path| absolute(path.into()));
    let chosen = named_by("XDG_CACHE_HOME").or_else(|| named_by("LOCALAPPDATA").filter(|_| cfg!(windows)));
    let directory = chosen.or_else(|| absolute(std::env::home_dir()?.join(".cache")))?.join("flightline");
    Some(Cache { directory, most_bytes: 2 << 30, least_trace_bytes: 4 << 20 })
}

impl Stored {
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        Self { loading: Loading::new(), watch: Watch::new(paths), timeline: OnceLock::new() }
    }

    /// Makes the timeline. `when_open` is called once the files are known to be traces.
    pub(super) fn index(
        &self,
        args: &TraceArgs,
        listing: &Listing,
        uses_cache: bool,
        when_open: impl FnOnce(),
    ) -> Result<()> {
        let cache = users_cache().filter(|_| uses_cache);
        let entry = cache.as_ref().and_then(|cache| cache.entry(&listing.traces));
        let (scans, stored) = entry.as_ref().and_then(|entry| entry.load()).unzip();
        let mut scans: Scans = scans.unwrap_or_default();
        let progress = |done, total| self.loading.advance(Phase::Reading, done, total);
        let trace = args.open_scanned(listing, entry.as_ref().map(|_| &mut scans), &progress)?;
        when_open();
        let reused = match stored {
            Some(stored) => stored.with(trace, &scans),
            None => Err(trace),
        };
        let is_new = reused.is_err();
        let timeline = reused.or_else(|trace| {
            with_progress("indexing", |bar| {
                Timeline::new(trace, &|done, total| {
                    bar(done, total);
                    self.loading.advance(Phase::Indexing, done, total);
                })
            })
        })?;
        let timeline = self.timeline.get_or_init(|| Arc::new(timeline));
        // It is only a cache, so a full disk is not worth a word.
        entry.filter(|_| is_new).inspect(|entry| _ = entry.store(&scans, timeline));
        Ok(())
    }
}
