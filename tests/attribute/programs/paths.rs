//! Paths, OS strings and options as arguments. Prints how often recording them allocated.

use std::alloc::{GlobalAlloc, Layout, System};
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use flightline::traced;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[traced(args(owned, either, shared, name, owned_name))]
fn kinds(owned: PathBuf, either: Cow<'_, Path>, shared: Arc<Path>, name: &OsStr, owned_name: OsString) {}

#[traced(args(absent, number, path))]
fn options(absent: Option<u8>, number: Option<&u8>, path: Option<Option<&Path>>) {
    flightline::annotate("absent", absent);
    flightline::annotate("path", path);
}

#[traced(args(path))]
fn open(path: &Path) {}

fn main() {
    kinds("/a".into(), Path::new("é/b").into(), Path::new("c").into(), "d".as_ref(), "e".into());
    let (fits, too_long) = ("x".repeat(1024), format!("x{}", "é".repeat(512)));

    let before = ALLOCATIONS.load(Relaxed);
    options(None, Some(&1), Some(Some(Path::new("f"))));
    for bytes in [&b"/caf\xe9/menu"[..], b"\xff", b"", fits.as_bytes(), too_long.as_bytes()] {
        open(Path::new(OsStr::from_bytes(bytes)));
    }
    println!("{}", ALLOCATIONS.load(Relaxed) - before);
}
