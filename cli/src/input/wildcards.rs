//! Windows' shells leave `*` and `?` in a file's name to the program.

use std::path::{Path, PathBuf};

use flightline_format::glob_matches;

use crate::files::entries;

/// The files that `argument` matches in any letter case, or else the argument itself.
pub(super) fn expand(argument: &Path) -> Vec<PathBuf> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (pattern, mut matches) = (name_of(argument), Vec::new());
    if pattern.contains(['*', '?']) {
        let found = entries(&argument.with_file_name(".")).unwrap_or_default().into_iter();
        matches.extend(
            found
                .filter(|path| glob_matches(&pattern, &name_of(path)))
                .filter_map(|path| Some(argument.with_file_name(path.file_name()?))),
        );
    }
    if matches.is_empty() { vec![argument.to_owned()] } else { matches }
}
