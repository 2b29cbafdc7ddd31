//! The process of `--pid`: how it stands, what the page asks of it, and the one that takes its place after a restart.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flightline_format::control::request;
use rustix::fs::OFlags;
use serde::Deserialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use super::{KEPT_BYTES, lock};
pub(crate) use crate::control::client::Status;
use crate::control::client::{Listener, Request};
use crate::control::{Mode, all_listeners, listeners_of, users_of};
use crate::record::signals::heeded;
use crate::terminal::note;

/// Looking for a successor asks every process that listens.
const BETWEEN_SEARCHES: Duration = Duration::from_millis(500);

/// What a button asks of the process that the page shows.
#[derive(Deserialize)]
pub(crate) struct Act {
    pid: u32,
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Start(Mode),
    Stop,
    Snapshot,
}

pub(super) struct Process(Mutex<State>);

/// Read while a folder for a snapshot exists. Ctrl-C waits for it, or would leave that behind.
static HAS_FOLDER: RwLock<()> = RwLock::new(());

fn end_only_between_snapshots() -> io::Result<()> {
    let mut signals = Signals::new(heeded([SIGHUP, SIGINT, SIGTERM]))?;
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        for signal in &mut signals {
            // The process may be stopped in the middle of a snapshot.
            let _no_folder = (0..100).find_map(|_| {
                HAS_FOLDER.try_write().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).ok()
            });
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

struct State {
    listener: Listener,
    status: Status,
    /// Why it has not answered the latest question.
    trouble: Option<String>,
    /// The stream that the follower has been told of, and how long that had run.
    followed: Option<(PathBuf, u64)>,
    /// Those that listened beside it, and so are no successors; and when they were last looked for.
    others: Vec<Listener>,
    searched_at: Instant,
}

/// Where we find what process `pid` calls `path`. It may have a root or a `/tmp` of its own.
fn as_seen_by(pid: u32, path: &Path) -> PathBuf {
    let through_root =
        PathBuf::from(format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    // The plain path outlives the process.
    if identity(&through_root).is_none_or(|its| identity(path) == Some(its)) {
        path.to_owned()
    } else {
        through_root
    }
}

impl Process {
    pub(super) fn attach(pid: u32) -> Result<Self> {
        let mut copies = listeners_of(pid)?;
        if copies.len() > 1 {
            note(format_args!(
                "process {pid} has {} copies of the runtime, of which only one is shown",
                copies.len()
            ));
        }
        let (listener, status) =
            copies.swap_remove(copies.iter().position(|(_, it)| it.mode != "off").unwrap_or(0));
        end_only_between_snapshots()?;
        let others = all_listeners()?.into_iter().map(|(listener, _)| listener).collect();
        Ok(Self(Mutex::new(State {
            listener,
            status,
            trouble: None,
            followed: None,
            others,
            searched_at: Instant::now(),
        })))
    }

    fn listener(&self) -> Listener {
        lock(&self.0).listener.clone()
    }

    pub(super) fn state(&self) -> (Status, Option<String>) {
        let state = lock(&self.0);
        (state.status.clone(), state.trouble.clone())
    }

    /// Asks how it stands, and gives the path of its stream if that is new.
    pub(super) fn refresh(&self) -> Option<PathBuf> {
        let listener = self.listener();
        let answer = match listener.ask(&Request::new(request::STATUS)) {
            Ok(status) => Ok((listener, status)),
            Err(error) if listener.is_there() => Err(error),
            Err(error) => self.successor().ok_or(error),
        };
        let mut state = lock(&self.0);
        state.trouble = answer.as_ref().err().map(|error| format!("{error:#}"));
        (state.listener, state.status) = answer.ok()?;
        let path = as_seen_by(
            state.status.pid,
            state.status.file.as_ref().filter(|_| state.status.mode == "stream")?,
        );
        if !path.is_file() && path.exists() {
            state.trouble =
                Some(format!("it writes to {}, which is no file that could be followed", path.display()));
        }
        // A later recording may have the same path.
        let age = state.status.age_ns.unwrap_or(0);
        let known = state.followed.replace((path.clone(), age));
        known.is_none_or(|(known, known_age)| known != path || known_age > age).then_some(path)
    }

    /// The same program of the same user, if it has begun to listen since we have.
    fn successor(&self) -> Option<(Listener, Status)> {
        let is_due = |state: &mut State| {
            (state.searched_at.elapsed() >= BETWEEN_SEARCHES).then(|| state.searched_at = Instant::now())
        };
        is_due(&mut lock(&self.0))?;
        let all = all_listeners().ok()?;
        let mut state = lock(&self.0);
        let is_successor = |(listener, status): &&(Listener, Status)| {
            (listener.user, &status.program) == (state.listener.user, &state.status.program)
                && !state.others.contains(listener)
        };
        let successor = all.iter().find(is_successor).cloned()?;
        state.others = all.into_iter().map(|(listener, _)| listener).collect();
        Some(successor)
    }

    pub(super) fn act(&self, Act { pid, action }: Act) -> Result<Status> {
        let listener = self.listener();
        ensure!(listener.pid == pid, "process {pid} has ended, and {} has taken its place", listener.pid);
        listener.ask(&match action {
            Action::Start(mode) => mode.start(),
            Action::Stop => Request::new(request::STOP),
            Action::Snapshot => Request::new(request::SNAPSHOT),
        })
    }

    /// In flight mode, a name for the newest `most` bytes of its rings, and those.
    pub(super) fn peek(&self, most: usize) -> Result<Option<(PathBuf, Vec<u8>)>> {
        let (listener, (status, trouble)) = (self.listener(), self.state());
        if status.mode != "flight" || trouble.is_some() {
            return Ok(None);
        }
        let _has_folder = HAS_FOLDER.read();
        // In memory if possible, since this happens several times a second.
        let (folder, its_path) = private_folder(listener.pid, "/dev/shm")
            .and_then(|it| {
                (room_in(it.0.path()) >= most).then_some(it).ok_or(io::ErrorKind::StorageFull.into())
            })
            .or_else(|_| private_folder(listener.pid, "/tmp"))
            .context("cannot make a folder in the process's /dev/shm or /tmp, for its snapshots")?;
        let request = Request::new(request::SNAPSHOT).with(request::PATH, its_path.join("rings"));
        let saved = listener.ask(&request.with(request::SIZE, most.min(room_in(folder.path())).to_string()));
        // It may have been stopped since it was last asked.
        if saved.is_err() && !listener.ask(&Request::new(request::STATUS)).is_ok_and(|it| it.mode == "flight")
        {
            return Ok(None);
        }
        saved?;
        let name = format!("the rings of {} (pid {})", status.program, status.pid);
        Ok(Some((name.into(), read_plain_file(&folder.path().join("rings"))?)))
    }
}

/// What a snapshot may take there. A full `/dev/shm` would be a `SIGBUS` for a program that shares memory through it.
fn room_in(folder: &Path) -> usize {
    rustix::fs::statvfs(folder).map_or(0, |it| (it.f_bavail.saturating_mul(it.f_frsize) / 4) as usize)
}

/// A folder in `parent` that only the process's user can enter, and its path as the process knows it.
fn private_folder(pid: u32, parent: &str) -> io::Result<(TempDir, PathBuf)> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("flightline-").permissions(fs::Permissions::from_mode(0o700));
    let folder = builder.tempdir_in(as_seen_by(pid, Path::new(parent)))?;
    // This changes something only if we are root.
    std::os::unix::fs::lchown(folder.path(), users_of(pid).map(|[_, effective, _]| effective), None)?;
    let its_path = Path::new(parent).join(folder.path().file_name().unwrap_or_default());
    Ok((folder, its_path))
}

/// The folder may be another user's, who could have put a link or a pipe in the file's place.
fn read_plain_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = rustix::fs::open(
        path,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    )?;
    let mut bytes = Vec::new();
    fs::File::from(file).take(2 * KEPT_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
