//! The directory that one killed process left, and the trace that can be made of it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use flightline_format::block::{self, PROCESS_TID};
use flightline_format::event::Ending;
use flightline_format::{Event, Header, Record, Value, map};
use flightline_ring::{Output, Totals, TraceBuilder, persisted};
use rustix::fs::FlockOperation;
use rustix::io::Errno;

use super::streamed::Streamed;
use crate::files::{self, identity};
use crate::terminal::{note, warn};

/// The runtime writes no larger event, so one that is larger is damage.
const MAX_EVENT_SIZE: usize = 4 << 10;

pub(crate) struct Recording {
    directory: PathBuf,
    /// The file of the process's events.
    names: Vec<u8>,
    pub(crate) pid: u32,
    pub(crate) program: String,
    id: u64,
    origin: u64,
    header: Header,
}

/// A file that keeps its first error.
struct Appending(File, io::Result<()>);

impl Output for Appending {
    type Buffer = Vec<u8>;

    fn write_blocks(&mut self, blocks: &[u8]) {
        if self.1.is_ok() {
            self.1 = self.0.write_all(blocks);
        }
    }
}

/// The events in `bytes`, up to one that a kill or a full disk has cut.
fn events(mut bytes: &[u8]) -> impl Iterator<Item = Event<'_>> {
    let next = move || {
        let (record, size) =
            Record::decode(bytes, Header::FDR_VERSION).ok().filter(|it| it.1 <= MAX_EVENT_SIZE)?;
        let Record::Typed { event_type, payload, .. } = record else { return None };
        bytes = &bytes[size..];
        Event::decode(event_type, payload).ok()
    };
    std::iter::from_fn(next).flatten()
}

fn is_locked(file: &File) -> bool {
    rustix::fs::flock(file, FlockOperation::NonBlockingLockShared) == Err(Errno::WOULDBLOCK)
}

/// A process that was killed along with its parent may take a moment longer to go.
fn stays_locked(file: &File) -> bool {
    for _ in (0..50).take_while(|_| is_locked(file)) {
        sleep(Duration::from_millis(10));
    }
    is_locked(file)
}

fn listing(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.with_context(|| format!("cannot read {}", directory.display()))
}

impl Recording {
    /// The recordings in `directory`, or the one that it is, oldest first.
    pub(crate) fn find_in(directory: &Path) -> Result<Vec<Result<Self>>> {
        let is_ours = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(persisted::DIRECTORY_PREFIX))
        };
        let directories = listing(directory)?.into_iter().filter(is_ours).chain([directory.to_owned()]);
        let mut found: Vec<_> =
            directories.filter(|path| path.join(persisted::NAMES).is_file()).map(Self::open).collect();
        found.sort_by_key(|recording| recording.as_ref().map_or(0, |recording| recording.id));
        Ok(found)
    }

    fn open(directory: PathBuf) -> Result<Self> {
        let (path, mut names) = (directory.join(persisted::NAMES), Vec::new());
        let mut file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if stays_locked(&file) {
            bail!("{} belongs to a process that is still running", directory.display());
        }
        file.read_to_end(&mut names).with_context(|| format!("cannot read {}", path.display()))?;
        let unusable = || {
            anyhow!("{} is damaged, or its process was killed before it recorded anything", path.display())
        };
        let number = |wanted: &str| {
            let value = |event| match event {
                Event::Property { key, value: Value::Unsigned(number) } if key.as_str() == wanted => {
                    Some(number)
                }
                _ => None,
            };
            events(&names).filter_map(value).last().ok_or_else(unusable)
        };
        let process = |event| match event {
            Event::Process { recording, program, .. } => Some((recording, program.as_str().to_owned())),
            _ => None,
        };
        let (id, program) = events(&names).find_map(process).ok_or_else(unusable)?;
        let (pid, origin) = (number(persisted::PID)? as u32, number(persisted::ORIGIN)?);
        let invariant = number(persisted::INVARIANT)? != 0;
        let header = Header::flightline(
            number(persisted::FREQUENCY)?.max(1),
            invariant,
            invariant,
            block::MAX_SIZE as u64,
        );
        Ok(Self { directory, names, pid, program, id, origin, header })
    }

    /// The file that the process was streaming to, if it was.
    pub(crate) fn stream_path(&self) -> Option<PathBuf> {
        fs::read_link(self.directory.join(persisted::STREAM)).ok().map(|target| self.directory.join(target))
    }

    /// Writes the trace and its map, and says so. `path` may be the stream's own file.
    pub(crate) fn write_and_tell(&self, path: &Path) -> Result<()> {
        let totals = self.write(path).with_context(|| format!("cannot recover to {}", path.display()))?;
        let Self { program, pid, .. } = self;
        note(format_args!(
            "recovered {} events of {program} (pid {pid}) to {}",
            totals.events,
            path.display()
        ));
        Ok(())
    }

    fn write(&self, path: &Path) -> Result<Totals> {
        let stream = self.stream_path().filter(|path| path.is_file()).map(File::open).transpose()?;
        let streamed = stream.as_ref().map(|file| Streamed::read(file, self.id)).unwrap_or_default();
        if let Some(lost) = self.stream_path().filter(|_| streamed.size == 0) {
            warn(format_args!(
                "{} no longer holds this recording, so only what the rings hold is recovered",
                lost.display()
            ));
        }
        let file = Appending(self.begin(path, stream, streamed.size)?, Ok(()));
        let mut blocks = TraceBuilder::new(vec![0; block::MAX_SIZE], file, self.pid, self.origin);
        blocks.resume(streamed.totals, streamed.threads.get(&PROCESS_TID).map_or(0, |it| it.resume.blocks));

        let mut names = Vec::new();
        for event in events(&self.names) {
            match event {
                Event::Function { id: id @ 1..=map::MAX_ID, name, .. } => {
                    names.resize(names.len().max(id as usize), map::UNUSED);
                    names[id as usize - 1] = name.as_str();
                }
                Event::Site { .. } => {}
                Event::Process { .. } | Event::Clock { .. } | Event::Setting { .. } | Event::Muted { .. }
                    if streamed.size == 0 => {}
                _ => continue,
            }
            blocks.process_event(&event);
        }
        let mut rings = listing(&self.directory)?;
        rings.retain(|path| path.extension().is_some_and(|extension| extension == persisted::RING_EXTENSION));
        rings.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        let mut latest = self.origin;
        for ring in rings {
            match super::ring::write(&ring, &streamed, self.origin, &mut blocks) {
                Ok(ticks) => latest = latest.max(ticks),
                Err(error) => {
                    warn(format_args!("{}: {error:#}; the rest of that thread is missing", ring.display()))
                }
            }
        }
        if blocks.finish(Ending::Recovery, 0, latest, names.len() as u32 + 1) {
            names.push(map::NO_CALLS);
        }
        blocks.output.1?;
        let mut bytes = Vec::new();
        map::encode(names.len() as u32, |id| names[id as usize - 1], &mut bytes);
        files::write_map(path, &bytes)?;
        Ok(blocks.totals)
    }

    /// Opens `path` with the header and the first `kept` bytes of the `stream` in it.
    fn begin(&self, path: &Path, stream: Option<File>, kept: u64) -> Result<File> {
        let is_output = |metadata| identity(metadata).is_some_and(|it| identity(path.metadata()) == Some(it));
        let in_place = stream.as_ref().is_some_and(|stream| is_output(stream.metadata()));
        if listing(&self.directory)?.iter().any(|own| is_output(own.symlink_metadata())) {
            bail!("it is one of the files that are being read");
        }
        if File::open(path).ok().filter(|_| path.is_file()).is_some_and(|file| is_locked(&file)) {
            bail!("a running process is recording to it");
        }
        let mut file =
            if in_place { OpenOptions::new().write(true).open(path) } else { files::create(path) }?;
        file.write_all(&self.header.encode())?;
        let kept = kept.max(Header::SIZE as u64);
        if in_place {
            file.set_len(kept)?;
            file.seek(SeekFrom::End(0))?;
        } else if let Some(mut stream) = stream {
            stream.seek(SeekFrom::Start(Header::SIZE as u64))?;
            io::copy(&mut stream.take(kept - Header::SIZE as u64), &mut file)?;
        }
        Ok(file)
    }
}
