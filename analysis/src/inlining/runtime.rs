//! Tells Flightline's own functions from the program's.
//!
//! They go by where they were written. A name proves nothing: a user's crate may be called `flightline` too, and a
//! user may implement a trait for one of its types.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

/// The runtime's folder from which every build with tracing has code.
const ENGINE: &str = "src/engine";
/// The crate that only a build with tracing has functions of.
const RING: &str = "flightline_ring";

/// The sources of the runtime in one binary. With feature `off` there are none.
#[derive(Default)]
pub(super) struct Runtime {
    folders: Vec<PathBuf>,
    /// How the paths of its items start, as `flightline::engine::`.
    prefixes: FxHashSet<String>,
}

impl Runtime {
    /// `files` are all those that the binary has code from, and `paths` those of its functions.
    pub(super) fn find<'a>(files: &[PathBuf], mut paths: impl Iterator<Item = &'a str>) -> Self {
        let mut runtime = Self::default();
        if !paths.any(|path| path.trim_start_matches('<').split("::").next() == Some(RING)) {
            return runtime;
        }
        let mut candidates: Vec<_> = files.iter().filter_map(|file| crates_around(file)).collect();
        candidates.sort_unstable();
        candidates.dedup();
        // A user's crate may look alike, but has no ring beside it. Nor has the runtime, if it lacks debug information.
        let has_ring = |[_, (_, ring), _]: &Crates| files.iter().any(|file| file.starts_with(ring));
        if candidates.iter().any(has_ring) {
            candidates.retain(has_ring);
        }
        for (name, folder) in candidates.into_iter().flatten() {
            let modules =
                files.iter().filter_map(|file| file.strip_prefix(&folder).ok()?.iter().next()?.to_str());
            runtime
                .prefixes
                .extend(modules.map(|module| format!("{name}::{}::", module.trim_end_matches(".rs"))));
            runtime.folders.push(folder);
        }
        runtime
    }

    pub(super) fn is_present(&self) -> bool {
        !self.folders.is_empty()
    }

    /// Whether the function called `name`, and written in `file` if that is known, is the runtime's.
    pub(super) fn owns(&self, name: &str, file: Option<&Path>) -> bool {
        let has_item = |path: &str| self.prefixes.iter().any(|prefix| path.starts_with(prefix));
        match (dropped_type(name), file) {
            // A generic type, such as a traced future, holds the user's values.
            (Some(dropped), _) => has_item(dropped) && !dropped.contains('<'),
            (None, Some(file)) => self.folders.iter().any(|folder| file.starts_with(folder)),
            (None, None) => has_item(name.trim_start_matches('<')),
        }
    }
}

/// The name and the source folder of the runtime, its ring and its format.
type Crates = [(&'static str, PathBuf); 3];

/// Where the crates are, if `file` is one of the engine's. They stand side by side: as `runtime` and `ring` in a
/// checkout, and as `flightline-0.1.0` and `flightline-ring-0.1.0` from a registry.
fn crates_around(file: &Path) -> Option<Crates> {
    let package = file.ancestors().find(|folder| folder.ends_with(ENGINE))?.parent()?.parent()?;
    let version = match package.file_name()?.to_str()? {
        "runtime" => None,
        name => Some(name.strip_prefix("flightline")?),
    };
    let sibling = |part: &str| {
        let name = version.map_or(part.to_owned(), |version| format!("flightline-{part}{version}"));
        package.with_file_name(name).join("src")
    };
    Some([
        ("flightline", package.join("src")),
        (RING, sibling("ring")),
        ("flightline_format", sibling("format")),
    ])
}

/// `T`, if the function is the compiler's `drop_in_place<T>`, which has the standard library's file.
fn dropped_type(name: &str) -> Option<&str> {
    let arguments = name.trim_start_matches("core::ptr::").strip_prefix("drop_in_place")?;
    arguments.trim_start_matches(':').strip_prefix('<')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(files: &[PathBuf]) -> Runtime {
        Runtime::find(files, ["<flightline_ring::track::Track>::write"].into_iter())
    }

    #[test]
    fn the_runtime_is_found_in_a_checkout_a_registry_and_a_vendor_folder() {
        for [runtime, ring] in [
            ["/git/runtime", "/git/ring"],
            ["/registry/flightline-0.1.0", "/registry/flightline-ring-0.1.0"],
            ["vendor/flightline", "vendor/flightline-ring"],
        ] {
            let files = [Path::new(runtime).join("src/engine/hot.rs"), Path::new(ring).join("src/track.rs")];
            let found = find(&files);
            assert!(files.iter().all(|file| found.owns("f", Some(file))), "{runtime}");
            assert!(found.owns("<flightline_ring::track::Track>::write", None));
            assert!(found.owns("core::ptr::drop_in_place::<flightline::engine::Call>", None));
        }
    }

    #[test]
    fn nothing_of_the_users_is_taken_for_the_runtime() {
        let own = Path::new("/games/flightline/src/engine/hot.rs");
        assert!(!Runtime::find(&[own.into()], ["flightline::engine::start"].into_iter()).is_present());
        let runtime =
            find(&["/git/runtime/src/engine/hot.rs".into(), "/git/ring/src/track.rs".into(), own.into()]);
        for name in [
            "flightline::engine::start",
            "<flightline::engine::Call as game::Show>::show",
            "drop_in_place<flightline::Wing>",
            "core::ptr::drop_in_place<flightline::engine::Future<game::Wing>>",
        ] {
            assert!(!runtime.owns(name, Some(own)), "{name}");
        }
        assert!(!runtime.owns("flightline::wing::lift", None));
    }
}
