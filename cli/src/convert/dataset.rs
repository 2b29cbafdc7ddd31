//! The folder of `-f parquet`, which other machines may be adding to at the same time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use flightline_analysis::export::Dataset;
use flightline_analysis::system::create_private_folder;
use tempfile::NamedTempFile;

use crate::units;

pub(super) struct Folder<'a> {
    path: &'a Path,
    /// The tables that have got files, and the names of those. A recording's files have one name.
    published: RefCell<[BTreeSet<String>; 2]>,
}

impl<'a> Folder<'a> {
    pub(super) fn open(path: &'a Path) -> io::Result<Self> {
        create_private_folder(path).map(|()| Self { path, published: RefCell::default() })
    }

    /// What was written, since the files' names do not tell.
    pub(super) fn into_summary(self) -> String {
        let [tables, names] = self.published.into_inner();
        let (recordings, tables) = (units::counted(names.len() as u64, "recording"), Vec::from_iter(tables));
        format!("Wrote {recordings} to the tables in {}: {}", self.path.display(), tables.join(", "))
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

        let (folder, shared) = (self.path.join(table), self.path.metadata()?.permissions().mode());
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
        let folder = self.path.join(table);
        create_private_folder(&folder).and_then(|()| NamedTempFile::new_in(folder))
    }

    fn publish(&self, file: NamedTempFile, table: &str, name: &str) -> io::Result<()> {
        file.persist(self.path.join(table).join(name))?;
        let [tables, names] = &mut *self.published.borrow_mut();
        tables.insert(table.to_owned());
        names.insert(name.to_owned());
        Ok(())
    }
}
