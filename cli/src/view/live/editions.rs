//! The timelines that pages may still ask about. An item's id means something in one of them only.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flightline_analysis::timeline::Timeline;
use serde::Serialize;

/// The newest are kept for the pages that have yet to hear of later ones.
const RECENT: usize = 4;
/// So many are kept for pages that have stopped to look, for this long after they were last heard of. A tab that is
/// hidden may be heard of once a minute.
const HELD: usize = 3;
const HELD_FOR: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edition {
    pub(super) id: u64,
    /// There are earlier records than it has.
    pub(super) has_earlier: bool,
    /// Yet earlier ones have been let go.
    pub(super) is_cut: bool,
    pub(super) is_snapshot: bool,
}

type Entry = (Edition, Arc<Timeline>);

/// Each list has the latest first.
#[derive(Default)]
pub(super) struct Editions {
    count: u64,
    recent: VecDeque<Entry>,
    held: VecDeque<(Instant, Entry)>,
}

impl Editions {
    /// Gives `edition` its id.
    pub(super) fn add(&mut self, timeline: Timeline, edition: Edition) -> Edition {
        self.count += 1;
        let edition = Edition { id: self.count, ..edition };
        self.recent.truncate(RECENT - 1);
        self.recent.push_front((edition, Arc::new(timeline)));
        self.held.retain(|(heard, _)| heard.elapsed() < HELD_FOR);
        edition
    }

    fn find(&self, id: u64) -> Option<&Entry> {
        self.recent
            .iter()
            .chain(self.held.iter().map(|(_, entry)| entry))
            .find(|(edition, _)| edition.id == id)
    }

    pub(super) fn get(&self, id: u64) -> Option<Arc<Timeline>> {
        self.find(id).map(|(_, timeline)| Arc::clone(timeline))
    }

    pub(super) fn hold(&mut self, id: u64) -> Option<Edition> {
        let entry = self.find(id)?.clone();
        self.held.retain(|(_, (edition, _))| edition.id != id);
        self.held.truncate(HELD - 1);
        self.held.push_front((Instant::now(), entry.clone()));
        Some(entry.0)
    }
}
