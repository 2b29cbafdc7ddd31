//! Finds the libraries that a program is linked with, and the order in which clang's runtime numbers them.

use std::env;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::init_order;
use super::linkage::Linkage;

/// More than real programs have. It bounds the work of ordering them.
const MAX_LIBRARIES: usize = 1000;

/// The C and C++ runtimes. They have no sleds, so a trace can be read on a machine that lacks them.
const SYSTEM_LIBRARIES: [&str; 11] = [
    "ld-linux",
    "libc.so",
    "libm.so",
    "libdl.so",
    "librt.so",
    "libpthread.so",
    "libgcc_s.so",
    "libstdc++.so",
    "libc++.so",
    "libc++abi.so",
    "libunwind.so",
];

/// A program or a library, and where it is.
#[derive(Clone, Debug)]
pub(super) struct Binary {
    pub(super) path: PathBuf,
    pub(super) linkage: Linkage,
}

impl Binary {
    /// Whether this is the library that a `DT_NEEDED` entry names.
    fn answers_to(&self, needed: &str) -> bool {
        self.linkage.soname.as_deref() == Some(needed)
            || self.path.file_name() == Path::new(needed).file_name()
    }

    /// The folders of one of its search paths.
    fn folders(&self, search_path: &Option<String>) -> Vec<PathBuf> {
        let origin = self.path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let origin = origin.to_string_lossy();
        let folders = search_path.iter().flat_map(|list| list.split(':'));
        folders.map(|it| it.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin).into()).collect()
    }
}

/// The linked libraries that register with clang's runtime.
#[derive(Debug, Default)]
pub(super) struct Linked {
    /// The first is object 1.
    pub(super) libraries: Vec<Binary>,
    /// Why the order or the list may be wrong.
    pub(super) doubt: Option<String>,
    /// A library whose constructor could have loaded another, and so moved later ones to higher numbers.
    pub(super) early_dlopen: Option<PathBuf>,
}

/// A library in `given` is taken before any that a search would find.
pub(super) fn find(program: &Binary, given: &[Binary]) -> Linked {
    let mut loader = Loader { given, ..Loader::default() };
    // `$ORIGIN` is the folder of the program itself, not of a link to it.
    let path = program.path.canonicalize().unwrap_or_else(|_| program.path.clone());
    loader.load_needs_of(&Binary { path, ..program.clone() }, &[]);
    let mut needs = Vec::new();
    while let Some((library, inherited)) = loader.loaded.get(needs.len()).cloned() {
        needs.push(loader.load_needs_of(&library, &inherited));
    }
    let library = |&index: &usize| &loader.loaded[index].0;
    let registering = |order: &[usize]| -> Vec<usize> {
        order.iter().copied().filter(|index| library(index).linkage.registers).collect()
    };
    let order = init_order::depth_first(&needs);
    let numbered = registering(&order);
    let is_glibc = program.linkage.interpreter.as_ref().is_some_and(|path| path.contains("ld-linux"));
    let is_settled = numbered.len() < 2
        || is_glibc && init_order::by_moving(&needs).is_some_and(|older| registering(&older) == numbered);
    let unsettled = "the order of the program's libraries depends on the version of the dynamic loader";
    let mut before_last = order.iter().rev().skip_while(|&index| Some(index) != numbered.last()).skip(1);
    let early_dlopen = before_last.find(|index| library(index).linkage.calls_dlopen);
    Linked {
        libraries: numbered.iter().map(library).cloned().collect(),
        early_dlopen: early_dlopen.map(|index| library(index).path.clone()),
        doubt: loader.doubt.clone().or_else(|| (!is_settled).then(|| unsettled.to_owned())),
    }
}

/// Goes through the libraries as the dynamic loader does, but runs nothing.
#[derive(Default)]
struct Loader<'a> {
    given: &'a [Binary],
    /// Each with the `DT_RPATH` folders of those that led to it.
    loaded: Vec<(Binary, Vec<PathBuf>)>,
    by_name: FxHashMap<String, Option<usize>>,
    by_real_path: FxHashMap<PathBuf, usize>,
    doubt: Option<String>,
}

impl Loader<'_> {
    /// Gives the indexes of the libraries that `binary` names.
    fn load_needs_of(&mut self, binary: &Binary, inherited: &[PathBuf]) -> Vec<usize> {
        let Linkage { rpath, runpath, needed, .. } = &binary.linkage;
        // `DT_RUNPATH` turns a file's `DT_RPATH` off, and unlike it is not handed down.
        let own = if runpath.is_some() { Vec::new() } else { binary.folders(rpath) };
        let handed_down = [&own, inherited].concat();
        let mut folders = if runpath.is_some() { Vec::new() } else { handed_down.clone() };
        folders.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        folders.extend(binary.folders(runpath));
        folders.extend(system_folders());
        let load = |name: &String| {
            if let Some(&known) = self.by_name.get(name) {
                return known;
            } else if self.by_name.len() == MAX_LIBRARIES {
                self.doubt = Some(format!("the program is linked with more than {MAX_LIBRARIES} libraries"));
                return None;
            }
            let index = self.search(name, binary, &folders).map(|found| self.add(found, &handed_down));
            if index.is_none() && !SYSTEM_LIBRARIES.iter().any(|system| name.starts_with(system)) {
                let path = binary.path.display();
                self.doubt.get_or_insert(format!(
                    "{path} needs {name}, which was not found and may change the numbers; pass it with -m"
                ));
            }
            self.by_name.insert(name.clone(), index);
            index
        };
        needed.iter().filter_map(load).collect()
    }

    fn search(&self, name: &str, needer: &Binary, folders: &[PathBuf]) -> Option<Binary> {
        let read = |path: PathBuf| {
            let linkage = Linkage::read(&path).filter(|it| it.architecture == needer.linkage.architecture)?;
            Some(Binary { path, linkage })
        };
        match self.given.iter().find(|library| library.answers_to(name)) {
            Some(given) => Some(given.clone()),
            None if name.contains('/') => read(name.into()),
            None => folders.iter().find_map(|folder| read(folder.join(name))),
        }
    }

    /// A file is loaded once, under however many names.
    fn add(&mut self, library: Binary, inherited: &[PathBuf]) -> usize {
        let real = library.path.canonicalize().unwrap_or_else(|_| library.path.clone());
        *self.by_real_path.entry(real).or_insert_with(|| {
            self.loaded.push((library, inherited.to_vec()));
            self.loaded.len() - 1
        })
    }
}

fn system_folders() -> impl Iterator<Item = PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    ["/usr/local", "/usr", "/"]
        .into_iter()
        .flat_map(move |root| [&multiarch, "lib64", "lib"].map(|folder| Path::new(root).join(folder)))
}
