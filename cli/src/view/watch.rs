//! Notices when a trace changes under its index, which would then show one trace's calls at another's times.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flightline_analysis::system::{FileId, read_exact_at};
use flightline_format::Header;

/// How much is kept of each end of a file, to tell one that has only grown from one that was written anew.
const SAMPLE: u64 = 4096;

pub(super) struct Watch(Vec<Watched>);

struct Watched {
    path: PathBuf,
    id: Option<FileId>,
    size: u64,
    modified: Option<SystemTime>,
    ends: Vec<u8>,
}

impl Watch {
    /// Pipes are not watched, because they are copied; nor are files that cannot be read, which opening
    /// reports.
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        let watch = |path: &PathBuf| {
            let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            let (id, size, modified) = (FileId::at(path), metadata.len(), metadata.modified().ok());
            Some(Watched { path: path.clone(), id, size, modified, ends: read_ends(path, size).ok()? })
        };
        Self(paths.iter().filter_map(watch).collect())
    }

    /// Whether a file is still being written, which leaves the index valid. An error is the message for the user.
    pub(super) fn has_grown(&self) -> Result<bool, String> {
        self.0.iter().try_fold(false, |grown, file| Ok(grown | file.has_grown()?))
    }
}

impl Watched {
    fn has_grown(&self) -> Result<bool, String> {
        let path = self.path.display();
        #[expect(clippy::wildcard_enum_match_arm, reason = "the kinds of I/O error are open-ended")]
        let now = fs::metadata(&self.path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => format!("the file {path} was deleted or moved after it was opened"),
            _ => format!("the file {path} can no longer be read: {error}"),
        })?;
        let same_file = FileId::at(&self.path) == self.id;
        if same_file && now.len() == self.size && now.modified().ok() == self.modified {
            Ok(false)
        } else if same_file
            && now.len() > self.size
            && read_ends(&self.path, self.size).is_ok_and(|ends| ends == self.ends)
        {
            Ok(true)
        } else {
            Err(format!("the file {path} has changed since it was opened: run `flightline view` again"))
        }
    }
}

/// The first and the last of `size` bytes. The header is left out: a writer keeps refining its frequency.
fn read_ends(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let first = size.min(Header::SIZE as u64);
    let length = SAMPLE.min(size - first);
    let (file, mut ends) = (File::open(path)?, vec![0; 2 * length as usize]);
    let (head, tail) = ends.split_at_mut(length as usize);
    read_exact_at(&file, head, first)?;
    read_exact_at(&file, tail, size - length)?;
    Ok(ends)
}
