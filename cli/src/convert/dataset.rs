//! The folder of `-f parquet`, which other machines may be adding to at the same time.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use flightline_analysis::export::Dataset;
use tempfile::NamedTempFile;

const SET_GROUP_ID: u32 = 0o2000;
const PRIVATE: u32 = 0o700;

pub(super) struct Folder<'a> {
    path: &'a Path,
    /// Of the folders in it. Files get the same, but for executing.
    mode: u32,
}

impl<'a> Folder<'a> {
    /// All in it is private, unless it is a group's shared folder.
    pub(super) fn open(path: &'a Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(PRIVATE).create(path)?;
        let mode = path.metadata()?.permissions().mode();
        Ok(Self {
            path,
            mode: if mode & SET_GROUP_ID == 0 { PRIVATE } else { PRIVATE | mode & (SET_GROUP_ID | 0o070) },
        })
    }
}

impl Dataset for Folder<'_> {
    type File = NamedTempFile;

    fn create(&self, table: &str) -> io::Result<NamedTempFile> {
        let folder = self.path.join(table);
        match DirBuilder::new().mode(self.mode).create(&folder) {
            // The umask has taken the group's right to write.
            Ok(()) if self.mode != PRIVATE => {
                fs::set_permissions(&folder, Permissions::from_mode(self.mode))?
            }
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        // Its name begins with a dot, so that engines pass it over.
        tempfile::Builder::new().permissions(Permissions::from_mode(self.mode & 0o660)).tempfile_in(folder)
    }

    fn publish(&self, file: NamedTempFile, table: &str, name: &str) -> io::Result<()> {
        Ok(file.persist(self.path.join(table).join(name)).map(drop)?)
    }
}
