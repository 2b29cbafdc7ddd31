//! The folder of `-f parquet`, which other machines may be adding to at the same time.

use std::io;
use std::path::Path;

use flightline_analysis::export::Dataset;
use flightline_analysis::system::create_private_folder;
use tempfile::NamedTempFile;

pub(super) struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub(super) fn open(path: &'a Path) -> io::Result<Self> {
        create_private_folder(path).map(|()| Self(path))
    }
}

impl Dataset for Folder<'_> {
    type File = NamedTempFile;

    /// It is private, unless this is a group's shared folder. Its name begins with a dot, so that engines pass it over.
    #[cfg(unix)]
    fn create(&self, table: &str) -> io::Result<NamedTempFile> {
        use std::fs::{self, DirBuilder, Permissions};
        use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
        const SET_GROUP_ID: u32 = 0o2000;
        const PRIVATE: u32 = 0o700;

        let (folder, shared) = (self.0.join(table), self.0.metadata()?.permissions().mode());
        let mode =
            if shared & SET_GROUP_ID == 0 { PRIVATE } else { PRIVATE | shared & (SET_GROUP_ID | 0o070) };
        match DirBuilder::new().mode(mode).create(&folder) {
            // The umask has taken the group's right to write.
            Ok(()) if mode != PRIVATE => fs::set_permissions(&folder, Permissions::from_mode(mode))?,
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        tempfile::Builder::new().permissions(Permissions::from_mode(mode & 0o660)).tempfile_in(folder)
    }

    /// It gets the rights of this folder.
    #[cfg(windows)]
    fn create(&self, table: &str) -> io::Result<NamedTempFile> {
        let folder = self.0.join(table);
        create_private_folder(&folder).and_then(|()| NamedTempFile::new_in(folder))
    }

    fn publish(&self, file: NamedTempFile, table: &str, name: &str) -> io::Result<()> {
        Ok(file.persist(self.0.join(table).join(name)).map(drop)?)
    }
}
