//! The directory that one killed process left, and the trace that can be made of it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use flightline_analysis::system::FileId;
use flightline_format::Header;
use flightline_ring::recover::{Process, Recovered, Recovery};
use flightline_ring::{Output, persisted};

use crate::files;
use crate::terminal::{note, warn};
use crate::units;

/// A process that was killed along with its parent may take this much longer to go.
const TIME_TO_DIE: Duration = Duration::from_millis(500);

/// The directory of one recording.
pub(crate) struct PersistedRecording {
    pub(crate) directory: PathBuf,
    pub(crate) process: Process,
    pub(crate) is_running: bool,
    rings: Vec<PathBuf>,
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

#[cfg(unix)]
fn is_locked(file: &File) -> bool {
    rustix::fs::flock(file, rustix::fs::FlockOperation::NonBlockingLockShared)
        == Err(rustix::io::Errno::WOULDBLOCK)
}

/// Rings come here only as copies from Linux.
#[cfg(windows)]
fn is_locked(_: &File) -> bool {
    false
}

fn ring_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut rings = files::entries(directory)?;
    rings.retain(|path| files::is_ring(path));
    rings.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(rings)
}

impl PersistedRecording {
    /// The recordings in `directory`, or the one that it is, oldest first.
    pub(crate) fn find_in(directory: &Path) -> Result<Vec<Result<Self>>> {
        let is_ours = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(persisted::DIRECTORY_PREFIX))
        };
        let has_files = |path: &PathBuf| {
            path.join(persisted::NAMES).is_file() || ring_files(path).is_ok_and(|it| !it.is_empty())
        };
        let directories =
            files::entries(directory)?.into_iter().filter(is_ours).chain([directory.to_owned()]);
        let deadline = Instant::now() + TIME_TO_DIE;
        let opened = directories.filter(has_files).map(|path| (Self::open(path.clone(), deadline), path));
        // One that has ended cleanly meanwhile has removed its directory.
        let mut found: Vec<_> =
            opened.filter(|(_, path)| has_files(path)).map(|(recording, _)| recording).collect();
        found.sort_by_key(|recording| recording.as_ref().map_or(0, |recording| recording.process.recording));
        Ok(found)
    }

    fn open(directory: PathBuf, deadline: Instant) -> Result<Self> {
        let (path, mut names, mut is_running) = (directory.join(persisted::NAMES), Vec::new(), false);
        if path.exists() {
            let mut file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            while is_locked(&file) && Instant::now() < deadline {
                sleep(Duration::from_millis(10));
            }
            is_running = is_locked(&file);
            file.read_to_end(&mut names).with_context(|| format!("cannot read {}", path.display()))?;
        }
        let own_name = directory.canonicalize().unwrap_or_default();
        let clock = fs::read_link(directory.join(persisted::CLOCK)).unwrap_or_default();
        let process = Process::read(
            names,
            &own_name.file_name().unwrap_or_default().to_string_lossy(),
            &clock.to_string_lossy(),
        );
        Ok(Self { rings: ring_files(&directory)?, directory, process, is_running })
    }

    /// Whether its process was killed before it had recorded anything.
    pub(crate) fn is_empty(&self) -> bool {
        !self.process.has_begun() && self.rings.is_empty()
    }

    /// Sleeps until its process has stopped recording.
    pub(crate) fn await_end(&self) {
        #[cfg(unix)]
        if let Ok(names) = File::open(self.directory.join(persisted::NAMES)) {
            let _ = rustix::fs::flock(names, rustix::fs::FlockOperation::LockShared);
        }
    }

    fn link(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.directory.join(name)).ok().map(|target| self.directory.join(target))
    }

    /// The file that is this recording's own: its stream's, or else the one that it has claimed under `record`.
    pub(crate) fn own_file(&self) -> Option<PathBuf> {
        let path = self.link(persisted::STREAM).or_else(|| self.link(persisted::OUTPUT))?;
        (path.is_file() || !path.exists()).then_some(path)
    }

    /// Writes the trace and its map, and says so. `path` may be the stream's own file.
    pub(crate) fn recover_to(&self, path: &Path) -> Result<()> {
        let directory = self.directory.display();
        if self.is_running {
            bail!("{directory} belongs to a process that is still running");
        } else if self.is_empty() {
            bail!("{directory} is damaged, or its process was killed before it recorded anything");
        }
        let write = || {
            let recovered = self.write(path)?;
            recovered.output.1.as_ref().map_err(|error| anyhow!("{error}"))?;
            files::write_map(path, &recovered.map).map(|()| recovered)
        };
        let recovered = write().with_context(|| format!("cannot recover to {}", path.display()))?;
        let Process { program, pid, .. } = &self.process;
        let program = if program.is_empty() { "a program" } else { program };
        note(format_args!(
            "recovered {} events of {program} (pid {pid}) to {}",
            recovered.totals.events,
            path.display()
        ));
        if recovered.unnamed != 0 {
            let functions = units::counted(recovered.unnamed as u64, "function");
            warn(format_args!(
                "the names in {directory} are damaged or cut, so the trace has ids for {functions}"
            ));
        }
        if recovered.is_partial {
            warn(
                "not all that the process did was persisted, so the trace lacks an unknown number of events",
            );
        }
        Ok(())
    }

    fn write(&self, path: &Path) -> Result<Recovered<Appending>> {
        let stream_path = self.link(persisted::STREAM);
        let stream = stream_path.as_ref().filter(|path| path.is_file()).map(File::open).transpose()?;
        let rings = self.rings.iter().flat_map(fs::read);
        let streamed = stream.as_ref().map(|file| self.process.streamed(file, rings)).unwrap_or_default();
        let lost_stream = stream_path.filter(|_| streamed.size == 0);
        let file = self.begin(path, self.process.header(&streamed), stream, streamed.size)?;
        let mut recovery = Recovery::new(&self.process, streamed, Appending(file, Ok(())));
        if let Some(lost) = lost_stream {
            warn(format_args!(
                "{} cannot be joined to this recording, so only what the rings hold is recovered",
                lost.display()
            ));
            recovery.mark_partial();
        }
        for ring in &self.rings {
            match fs::read(ring).map(|bytes| recovery.add_ring(bytes)) {
                Ok(Ok(())) => {}
                Ok(Err(problem)) => warn(format_args!("{}: {problem}", ring.display())),
                Err(error) => {
                    warn(format_args!("{}: {error}; that thread is missing", ring.display()));
                    recovery.mark_partial();
                }
            }
        }
        Ok(recovery.finish())
    }

    /// Opens `path` with the header and the first `kept` bytes of the `stream` in it.
    fn begin(&self, path: &Path, header: Header, stream: Option<File>, kept: u64) -> Result<File> {
        let is_output = |id: Option<FileId>| id.is_some() && id == FileId::at(path);
        let in_place = stream.as_ref().is_some_and(|stream| is_output(FileId::of(stream)));
        if files::entries(&self.directory)?.iter().any(|own| !own.is_symlink() && is_output(FileId::at(own)))
        {
            bail!("it is one of the files that are being read");
        }
        if in_place && kept == 0 && path.metadata()?.len() > Header::SIZE as u64 {
            bail!("it holds a trace that cannot be joined to these rings, and would be lost");
        }
        if File::open(path).ok().filter(|_| path.is_file()).is_some_and(|file| is_locked(&file)) {
            bail!("a running process is recording to it");
        }
        let mut file =
            if in_place { OpenOptions::new().write(true).open(path) } else { files::create(path) }?;
        file.write_all(&header.encode())?;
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
