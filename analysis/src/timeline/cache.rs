//! Keeps a trace's index between runs. Whatever is wrong with the cache, the index is only built anew.
//!
//! A file is named by the paths of its traces. It holds a stamp, the scans, the timeline, and a checksum of those.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, BufWriter, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::{Crc, CrcWriter};

use super::Timeline;
use crate::trace::{Scans, Trace};
use crate::util::system::{FileId, create_private_folder};

/// A file that has not been used for this long is deleted.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const EXTENSION: &str = "index";

/// A folder of indexes.
pub struct Cache {
    /// It is made if need be, and used only if it is the user's alone.
    pub directory: PathBuf,
    /// Its files may take this much together. Those that were used longest ago go first.
    pub most_bytes: u64,
    /// Smaller traces are as quickly indexed as read from there.
    pub least_trace_bytes: u64,
}

/// The place of one trace's index.
pub struct CacheEntry<'a> {
    cache: &'a Cache,
    traces: &'a [PathBuf],
    path: PathBuf,
    stamp: u64,
}

/// A timeline that lacks only its trace.
pub struct StoredIndex(Timeline);

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Changes with any of these files, and with this program, whose types the cache holds.
fn stamp(traces: &[PathBuf]) -> Option<u64> {
    let state = |path: &Path| {
        let file = path.metadata().ok()?;
        // No write can keep this as it was.
        #[cfg(unix)]
        let changed = (file.ctime(), file.ctime_nsec());
        // There is no such time to be had, but both ends of a trace say which recording it is and how far that got.
        #[cfg(windows)]
        let changed = [0, file.len().saturating_sub(4096)].map(|offset| {
            let mut bytes = [0; 4096];
            crate::util::system::read_at(&File::open(path).ok()?, &mut bytes, offset).ok().map(|_| bytes)
        });
        Some((FileId::at(path)?, file.len(), file.modified().ok()?, changed))
    };
    let traces: Vec<_> = traces.iter().map(|path| state(path)).collect::<Option<_>>()?;
    Some(hash((env!("CARGO_PKG_VERSION"), state(&std::env::current_exe().ok()?)?, traces)))
}

impl Cache {
    /// The entry for these traces as they are now, unless they are small or no ordinary files.
    pub fn entry<'a>(&'a self, traces: &'a [PathBuf]) -> Option<CacheEntry<'a>> {
        let stamp = stamp(traces)?;
        let bytes: u64 = traces.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum();
        if bytes < self.least_trace_bytes {
            return None;
        }
        create_private_folder(&self.directory).ok()?;
        #[cfg(unix)]
        self.directory
            .metadata()
            .ok()
            .filter(|it| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o077 == 0)?;
        let paths: Vec<_> = traces.iter().map(|path| path.canonicalize().ok()).collect::<Option<_>>()?;
        Some(CacheEntry {
            cache: self,
            traces,
            path: self.directory.join(format!("{:016x}.{EXTENSION}", hash(paths))),
            stamp,
        })
    }

    /// It also finds what a run that was killed has left half written.
    fn make_room(&self) -> io::Result<()> {
        let paths = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.path());
        let ours = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        let mut files: Vec<_> = ours
            .filter_map(|path| {
                let file = path.symlink_metadata().ok()?;
                Some((file.modified().ok()?.elapsed().unwrap_or_default(), file.len(), path))
            })
            .collect();
        files.sort_unstable();
        let mut kept = 0;
        for (age, bytes, path) in files {
            if age > KEPT_FOR || kept + bytes > self.most_bytes {
                // Another run may have been quicker.
                let _ = fs::remove_file(path);
            } else {
                kept += bytes;
            }
        }
        Ok(())
    }
}

impl CacheEntry<'_> {
    /// What is stored for the traces, if it is whole and they have not changed.
    pub fn load(&self) -> Option<(Scans, StoredIndex)> {
        // Windows sets the time only of a file that is open for writing.
        let (mut file, mut stamp) = (File::options().read(true).write(true).open(&self.path).ok()?, [0; 8]);
        io::Read::read_exact(&mut file, &mut stamp).ok().filter(|()| stamp == self.stamp.to_le_bytes())?;
        file.metadata().ok().filter(|file| file.len() <= self.cache.most_bytes)?;
        let (mut bytes, mut crc) = (Vec::new(), Crc::new());
        io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        let (bytes, sum) = bytes.split_last_chunk()?;
        crc.update(bytes);
        let (scans, timeline) =
            (crc.sum().to_le_bytes() == *sum).then(|| postcard::from_bytes(bytes))?.ok()?;
        let _ = file.set_modified(SystemTime::now());
        Some((Scans::reusing(scans), StoredIndex(timeline)))
    }

    /// Keeps `timeline`, whose trace was opened with `scans`, unless its files have changed meanwhile.
    pub fn store(&self, scans: &Scans, timeline: &Timeline) -> io::Result<()> {
        if stamp(self.traces) != Some(self.stamp) {
            return Ok(());
        }
        let mut file =
            tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&self.cache.directory)?;
        file.write_all(&self.stamp.to_le_bytes())?;
        let out = BufWriter::with_capacity(1 << 16, CrcWriter::new(&mut file));
        let sum = postcard::to_io(&(&scans.bytes, timeline), out)
            .map_err(io::Error::other)?
            .into_inner()?
            .crc()
            .sum();
        file.write_all(&sum.to_le_bytes())?;
        file.persist(&self.path)?;
        self.cache.make_room()
    }
}

impl StoredIndex {
    /// The timeline of `trace`, which was opened with the `scans` that came with this. If those were not all of use,
    /// neither is this, and `trace` is given back.
    #[allow(clippy::result_large_err, reason = "it happens once")]
    pub fn with(self, trace: Trace, scans: &Scans) -> Result<Timeline, Trace> {
        if scans.are_all_reused { Ok(Timeline { trace, ..self.0 }) } else { Err(trace) }
    }
}
