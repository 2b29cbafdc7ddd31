//! `--follow` and `--pid`: a timeline of the newest records, made anew whenever a page asks and there are more.

mod editions;
#[cfg_attr(not(linux_features), path = "../without_linux/process.rs")]
mod process;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flightline_analysis::timeline::Timeline;
use flightline_analysis::{Follower, Pulse, Tail};
use serde::{Deserialize, Serialize};

use self::editions::{Edition, Editions};
pub(super) use self::process::Act;
use self::process::{Process, Status};
use crate::files::is_standard_stream;
use crate::input::UsageError;

/// The records that are kept in memory: about 16 million calls.
const KEPT_BYTES: usize = 256 << 20;
/// Of those, a page that follows is shown as many as are indexed in this time, within these bounds.
const TIME_TO_INDEX: Duration = Duration::from_millis(70);
const SHOWN_BYTES: [usize; 2] = [1 << 20, 32 << 20];

/// As often as a writer writes.
const BETWEEN_READS: Duration = Duration::from_millis(20);
const BETWEEN_STATUSES: Duration = Duration::from_millis(100);

pub(super) struct Live {
    /// What is followed, in words.
    subject: String,
    follower: Mutex<Follower>,
    process: Option<Process>,
    editions: Mutex<Editions>,
    /// Held while an edition is made for the pages that follow.
    latest: Mutex<Latest>,
    /// Held while one is made of all that is kept.
    making_whole: Mutex<()>,
}

struct Latest {
    edition: Option<Edition>,
    /// The state of the follower that it was made from.
    revision: Option<(u64, Pulse)>,
    shown_bytes: usize,
}

/// What a page wants.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Wish {
    Newest,
    /// All that is kept.
    Whole,
    /// To go on looking at this edition.
    Hold(u64),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct News {
    subject: String,
    pulse: Pulse,
    edition: Option<Edition>,
    /// With `--pid`: how the process stood last, and whether it still answers.
    process: Option<Status>,
    is_reachable: bool,
    problem: Option<String>,
    kept_bytes: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Live {
    pub(super) fn of_streams(paths: &[PathBuf]) -> Result<Arc<Self>> {
        if paths.iter().any(|path| is_standard_stream(path)) {
            bail!(UsageError("--follow needs a file: through a pipe, the program would wait for the viewer"));
        }
        let mut follower = Follower::new(KEPT_BYTES);
        paths.iter().try_for_each(|path| follower.watch(path))?;
        let subject = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
        Self::start(subject, follower, None)
    }

    pub(super) fn of_process(pid: u32) -> Result<Arc<Self>> {
        Self::start(format!("process {pid}"), Follower::new(KEPT_BYTES), Some(Process::attach(pid)?))
    }

    fn start(subject: String, follower: Follower, process: Option<Process>) -> Result<Arc<Self>> {
        let latest = Mutex::new(Latest { edition: None, revision: None, shown_bytes: 4 * SHOWN_BYTES[0] });
        let (editions, making_whole) = Default::default();
        let live = Arc::new(Self {
            subject,
            follower: Mutex::new(follower),
            process,
            editions,
            latest,
            making_whole,
        });
        // Also while no page is open, or a disk budget would delete parts that hold the open calls.
        let reader = Arc::clone(&live);
        std::thread::Builder::new().name("follower".to_owned()).spawn(move || {
            loop {
                let has_more = lock(&reader.follower).read();
                // The lock is not fair, and a page may be waiting for it.
                std::thread::sleep(if has_more { BETWEEN_READS / 200 } else { BETWEEN_READS });
            }
        })?;
        if live.process.is_some() {
            let asker = Arc::clone(&live);
            std::thread::Builder::new().name("status".to_owned()).spawn(move || {
                loop {
                    asker.refresh_process();
                    std::thread::sleep(BETWEEN_STATUSES);
                }
            })?;
        }
        Ok(live)
    }

    fn refresh_process(&self) {
        if let Some(path) = self.process.as_ref().and_then(Process::refresh) {
            lock(&self.follower).watch_only(&path);
        }
    }

    pub(super) fn edition(&self, id: u64) -> Option<Arc<Timeline>> {
        lock(&self.editions).get(id)
    }

    pub(super) fn news(&self, wish: Wish) -> News {
        let edition = match wish {
            Wish::Newest => self.newest(),
            Wish::Whole => self.whole().map(Some),
            Wish::Hold(id) => Ok(lock(&self.editions).hold(id)),
        };
        let (process, trouble) = self.process.as_ref().map(Process::state).unzip();
        let trouble = trouble.flatten();
        News {
            subject: self.subject.clone(),
            pulse: lock(&self.follower).revision().1,
            is_reachable: process.is_some() && trouble.is_none(),
            problem: edition.as_ref().err().map(|error| format!("{error:#}")).or(trouble),
            edition: edition.ok().flatten(),
            process,
            kept_bytes: KEPT_BYTES,
        }
    }

    /// Gives its number, unless it has nothing to show.
    fn publish(&self, tail: Tail, is_snapshot: bool) -> Result<Option<Edition>> {
        let (has_earlier, is_cut) = (tail.has_earlier, tail.is_cut);
        let trace = tail.into_trace()?;
        if trace.tally().events == 0 {
            return Ok(None);
        }
        let timeline = Timeline::new(trace, &|_, _| {})?;
        Ok(Some(lock(&self.editions).add(timeline, Edition { id: 0, has_earlier, is_cut, is_snapshot })))
    }

    /// In flight mode nothing is written, so the process is asked for the newest `most` bytes of its rings.
    fn snapshot(&self, most: usize) -> Result<Option<Tail>> {
        let Some((name, bytes)) =
            self.process.as_ref().map(|process| process.peek(most)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let mut tail = lock(&self.follower).tail_of_snapshot(name, bytes)?;
        tail.has_earlier = tail.bytes > most / 2;
        Ok(Some(tail))
    }

    fn newest(&self) -> Result<Option<Edition>> {
        let (mut latest, began) = (lock(&self.latest), Instant::now());
        let snapshot = self.snapshot(latest.shown_bytes)?;
        let is_snapshot = snapshot.is_some();
        let follower = lock(&self.follower);
        // Editions of all that is kept may have pushed it out.
        let is_current = latest.revision.replace(follower.revision()) == Some(follower.revision())
            && latest.edition.is_none_or(|edition| self.edition(edition.id).is_some());
        let tail = snapshot.or_else(|| (!is_current).then(|| follower.tail(latest.shown_bytes)));
        drop(follower);
        if let Some(tail) = tail {
            let bytes = tail.bytes;
            latest.edition = self.publish(tail, is_snapshot)?.or(latest.edition);
            let fitting = bytes as f64 * TIME_TO_INDEX.div_duration_f64(began.elapsed());
            // In small steps, so that the time in view does not jump with each hitch of this machine.
            latest.shown_bytes = ((3 * latest.shown_bytes).saturating_add(fitting as usize) / 4)
                .clamp(SHOWN_BYTES[0], SHOWN_BYTES[1]);
        }
        Ok(latest.edition)
    }

    fn whole(&self) -> Result<Edition> {
        let _only_one = lock(&self.making_whole);
        let snapshot = self.snapshot(KEPT_BYTES)?;
        let is_snapshot = snapshot.is_some();
        let mut tail = snapshot.unwrap_or_else(|| lock(&self.follower).tail(KEPT_BYTES));
        tail.has_earlier = false;
        let edition =
            self.publish(tail, is_snapshot)?.and_then(|edition| lock(&self.editions).hold(edition.id));
        edition.ok_or_else(|| anyhow::anyhow!("there are no calls to show"))
    }

    pub(super) fn act(&self, act: Act) -> Result<Status> {
        let Some(process) = &self.process else { bail!("only `flightline view --pid` can act") };
        process.act(act).inspect(|_| self.refresh_process())
    }
}
