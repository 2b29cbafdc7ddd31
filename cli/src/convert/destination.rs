//! Where an export goes, and what it must not overwrite.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use anyhow::{Context, Result, bail};
use flightline_analysis::STANDARD_INPUT;
use flightline_analysis::export::CtfFile;
use flightline_analysis::system::{FileId, create_private_folder};

use super::Format;
use crate::files::{self, create, is_standard_stream};
use crate::input::UsageError;

/// A file, a folder for CTF or Parquet, or `-`.
pub(super) struct Destination<'a> {
    pub(super) path: &'a Path,
    inputs: HashMap<FileId, &'a PathBuf>,
}

/// A standard stream as a file, which has no buffer for lines.
#[cfg(unix)]
fn as_file(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

#[cfg(windows)]
fn as_file(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}

fn id_of_input(path: &Path) -> Option<FileId> {
    if path == Path::new(STANDARD_INPUT) { FileId::of(&as_file(io::stdin()).ok()?) } else { FileId::at(path) }
}

impl<'a> Destination<'a> {
    pub(super) fn new(path: &'a Path, inputs: impl Iterator<Item = &'a PathBuf>) -> Self {
        let inputs = inputs.filter_map(|input| Some((id_of_input(input)?, input)));
        Self { path, inputs: inputs.collect() }
    }

    /// Refuses, before anything is read or written, what would lose data or make no sense.
    pub(super) fn check(&self, format: Format) -> Result<()> {
        if is_standard_stream(self.path) {
            if format == Format::Ctf {
                bail!(UsageError("a CTF trace is a folder: give -o its path"));
            } else if format == Format::Parquet {
                bail!(UsageError("Parquet's tables go into a folder: give -o its path"));
            } else if matches!(format, Format::Perfetto | Format::Pprof | Format::Xray)
                && io::stdout().is_terminal()
            {
                bail!(UsageError("this format is binary: give -o a file, or redirect the output"));
            }
            return self.refuse_input(self, as_file(io::stdout()).ok().and_then(|file| FileId::of(&file)));
        }
        let companions = match format {
            Format::Ctf => self.earlier_export()?,
            Format::Parquet if self.path.exists() && !self.path.is_dir() => {
                bail!("Parquet's tables go into a folder, and {self} is none")
            }
            Format::Parquet => Vec::new(),
            _ if self.path.is_dir() => bail!("{self} is a folder: give -o the name of a file"),
            Format::Xray => files::map_path(self.path).into_iter().collect(),
            Format::Chrome | Format::Perfetto | Format::Folded | Format::Svg | Format::Pprof => Vec::new(),
        };
        iter::once(self.path)
            .chain(companions.iter().map(PathBuf::as_path))
            .try_for_each(|path| self.refuse_input(path.display(), FileId::at(path)))
    }

    fn refuse_input(&self, name: impl fmt::Display, output: Option<FileId>) -> Result<()> {
        match output.and_then(|output| self.inputs.get(&output)) {
            Some(input) => {
                bail!("writing {name} would overwrite the input {}: choose another output", input.display())
            }
            None => Ok(()),
        }
    }

    pub(super) fn create(&self) -> Result<Box<dyn Write + Send>> {
        let file = match is_standard_stream(self.path) {
            // Windows' console would take a file's bytes for text in its code page.
            true if io::stdout().is_terminal() => return Ok(Box::new(io::stdout())),
            true => as_file(io::stdout()),
            false => create(self.path),
        };
        Ok(Box::new(file.context("cannot open it for writing")?))
    }

    /// The files of an export that is already in the folder. Any other file would be read as a stream.
    fn earlier_export(&self) -> Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries
                .with_context(|| format!("a CTF trace is a folder, and {self} cannot be used as one"))?,
        };
        let mut files = vec![self.path.join(CtfFile::Symbols.path())];
        for entry in entries {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let name = name.to_string_lossy();
            if CtfFile::named(&name).is_some() {
                files.push(path);
            } else if !name.starts_with('.') && !path.is_dir() {
                bail!(
                    "{self} holds other files, such as {name}, which readers would take for CTF: give -o a new folder"
                );
            }
        }
        Ok(files)
    }

    /// Streams of an earlier export would become part of this one, so they go.
    pub(super) fn prepare_folder(&self) -> Result<()> {
        let is_stream = |path: &&PathBuf| {
            matches!(
                path.file_name().and_then(|name| CtfFile::named(name.to_str()?)),
                Some(CtfFile::Stream(_))
            )
        };
        self.earlier_export()?
            .iter()
            .filter(is_stream)
            .try_for_each(fs::remove_file)
            .context("cannot replace its streams")
    }

    pub(super) fn create_in_folder(&self, file: CtfFile) -> io::Result<File> {
        let path = self.path.join(file.path());
        create_private_folder(path.parent().unwrap_or(self.path))?;
        create(&path)
    }
}

impl fmt::Display for Destination<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_standard_stream(self.path) {
            f.write_str("standard output")
        } else {
            self.path.display().fmt(f)
        }
    }
}
