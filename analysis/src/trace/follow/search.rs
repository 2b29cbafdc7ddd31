//! Finds the files to follow: later parts, and the streams of a program that has restarted or forked.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flightline_format::event::Origin;
use flightline_format::map;
use rustc_hash::FxHashMap;

use super::LONGEST_SILENCE;
use super::opening::{Opening, RecordingId};
use crate::trace::{Error, peek_header};
use crate::util::system::FileId;

/// A file of a stream. It is open, so that a disk budget cannot take it away.
pub(super) struct PartFile {
    pub(super) path: PathBuf,
    pub(super) file: File,
    pub(super) opening: Opening,
}

/// Where to look.
struct Place {
    directory: PathBuf,
    /// The file that was named, if one was, and the output that its name was made from.
    named: Option<(PathBuf, String)>,
    takes_later_recordings: bool,
}

/// A file that has been looked at.
struct Seen {
    /// Which file it is, with its size and its time.
    state: (Option<FileId>, u64, Option<SystemTime>),
    opening: Option<Opening>,
    is_taken: bool,
}

pub(super) struct Search {
    places: Vec<Place>,
    seen: FxHashMap<PathBuf, Seen>,
    is_first: bool,
    /// In nanoseconds since 1970.
    pub(super) began_ns: u64,
}

/// A part of a stream that is not taken yet.
struct Found {
    path: PathBuf,
    id: RecordingId,
    part: u32,
    /// Since it was last written.
    age: Duration,
}

impl Seen {
    fn now(path: &Path, file: &Metadata, before: Option<Self>) -> Self {
        let state = (FileId::at(path), file.len(), file.modified().ok());
        match before {
            Some(before) if before.state == state => before,
            before => {
                let opening = open(path).map(|part| part.opening);
                let taken = before.filter(|before| before.is_taken).and_then(|before| before.opening);
                let is_taken = taken
                    .zip(opening.as_ref())
                    .is_some_and(|(taken, opening)| taken.is_of_same_part(opening));
                Self { state, opening, is_taken }
            }
        }
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The name of the output from which the runtime has made the name of this file.
fn output_name(path: &Path, Opening { id: (pid, ..), part, .. }: &Opening) -> String {
    let (name, of_child) = (name_of(path), format!("p{pid}"));
    let mut pieces: Vec<_> = name.split('.').collect();
    if let Some(at) = pieces.iter().rposition(|piece| *part != 0 && piece.parse() == Ok(*part)) {
        pieces.remove(at);
    }
    pieces.retain(|piece| piece.split('-').next() != Some(&of_child));
    pieces.join(".").replace(&pid.to_string(), "%p")
}

/// The same for all files of one output, without opening them.
fn outline(name: &str) -> String {
    name.replace(|letter: char| letter.is_ascii_digit() || ".-%p".contains(letter), "")
}

/// Opening anything but a regular file could wait, or take what is meant for its reader.
fn open(path: &Path) -> Option<PartFile> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    Some(PartFile { path: path.to_owned(), opening: Opening::read(&file)?, file })
}

impl Place {
    fn of_file(path: &Path, takes_later_recordings: bool) -> Self {
        let directory = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let output = open(path).map_or_else(|| name_of(path), |part| output_name(path, &part.opening));
        let named = Some((directory.join(path.file_name().unwrap_or_default()), output));
        Self { directory: directory.to_owned(), named, takes_later_recordings }
    }

    /// The files whose names could be those of its streams.
    fn candidates(&self) -> impl Iterator<Item = (PathBuf, Metadata)> {
        let wanted = self.named.as_ref().map(|(_, output)| outline(output));
        let paths = fs::read_dir(&self.directory).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_wanted = move |name: &str| {
            wanted.as_ref().map_or_else(
                || !name.starts_with('.') && !name.ends_with(map::SUFFIX),
                |it| outline(name) == *it,
            )
        };
        paths
            .filter(move |path| is_wanted(&name_of(path)))
            .filter_map(|path| path.metadata().ok().map(|file| (path, file)))
    }

    /// The recordings to begin following. Beside a named file, those that began earlier than the search are other runs.
    fn choose(&self, found: &[Found], is_first: bool, began_ns: u64) -> Vec<RecordingId> {
        let is_wanted = |found: &&Found| match &self.named {
            Some((named, _)) => found.path == *named || self.takes_later_recordings && found.id.1 >= began_ns,
            None => found.age < LONGEST_SILENCE,
        };
        let mut chosen: Vec<_> = found.iter().filter(is_wanted).collect();
        // A disk budget may have deleted the named part. In a directory, the last run is better than nothing.
        if is_first && chosen.is_empty() && self.takes_later_recordings {
            chosen.extend(found.iter().min_by_key(|found| found.age));
        }
        chosen.into_iter().map(|found| found.id.clone()).collect()
    }

    fn holds(&self, path: &Path, opening: &Opening) -> bool {
        opening.origin == Origin::Stream
            && self
                .named
                .as_ref()
                .is_none_or(|(named, output)| path == named || output_name(path, opening) == *output)
    }
}

impl Search {
    pub(super) fn new() -> Self {
        let began_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { places: Vec::new(), seen: FxHashMap::default(), is_first: true, began_ns }
    }

    pub(super) fn watch(&mut self, path: &Path) -> Result<(), Error> {
        let refuse = |reason| Err(Error::NotFollowed { path: path.to_owned(), reason });
        match path.metadata() {
            Ok(file) if file.is_dir() => {
                self.places.push(Place {
                    directory: path.to_owned(),
                    named: None,
                    takes_later_recordings: true,
                });
                return Ok(());
            }
            Ok(file) if !file.is_file() => {
                return refuse("it is no ordinary file, and its program would wait for the viewer");
            }
            Ok(file) if file.len() > 0 => {
                peek_header(path)?;
                match open(path).map(|part| part.opening.origin) {
                    Some(Origin::Stream) => {}
                    Some(_) => return refuse("it is no stream, and so does not grow"),
                    None => return refuse("it is compressed or another runtime's, and so does not grow"),
                }
            }
            _ => {}
        }
        let place = Place::of_file(path, true);
        fs::read_dir(&place.directory)
            .map_err(|source| Error::Io { path: place.directory.clone(), source })?;
        self.places.push(place);
        Ok(())
    }

    pub(super) fn watch_only(&mut self, path: &Path) {
        self.places = vec![Place::of_file(path, false)];
    }

    /// The files that have not been given before, in order. They are of the recordings that `is_followed`, or that should be.
    pub(super) fn new_parts(&mut self, is_followed: impl Fn(&RecordingId) -> bool) -> Vec<PartFile> {
        let (mut earlier, is_first) = (std::mem::take(&mut self.seen), std::mem::take(&mut self.is_first));
        let (mut wanted, mut untaken) = (Vec::new(), Vec::new());
        for place in &self.places {
            let mut found = Vec::new();
            for (path, file) in place.candidates() {
                let before = self.seen.remove(&path).or_else(|| earlier.remove(&path));
                let seen = Seen::now(&path, &file, before);
                if let Some(opening) =
                    seen.opening.as_ref().filter(|it| !seen.is_taken && place.holds(&path, it))
                {
                    let age = file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
                    found.push(Found { path: path.clone(), id: opening.id.clone(), part: opening.part, age });
                }
                self.seen.insert(path, seen);
            }
            wanted.extend(place.choose(&found, is_first, self.began_ns));
            untaken.append(&mut found);
        }
        untaken.retain(|found| wanted.contains(&found.id) || is_followed(&found.id));
        untaken.sort_by_key(|found| (found.id.1, found.part));
        let take = |found: Found| {
            let seen = self.seen.get_mut(&found.path).filter(|seen| !seen.is_taken)?;
            let part = open(&found.path)
                .filter(|part| (&part.opening.id, part.opening.part) == (&found.id, found.part))?;
            seen.is_taken = true;
            Some(part)
        };
        untaken.into_iter().filter_map(take).collect()
    }
}
