//! Getting a turn before `ExitProcess`.
//!
//! That ends every other thread wherever it is, the writer in the middle of a block too, and only then runs any hook.
//! Rust's `process::exit` calls it at once. So each binary's import of it is pointed at a function of ours, which
//! then calls what was there. Only that word of data is changed, and no code.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE};
use windows_sys::Win32::System::Diagnostics::Debug::{IMAGE_DIRECTORY_ENTRY_IMPORT, IMAGE_NT_HEADERS64};
use windows_sys::Win32::System::Memory::{
    MEMORY_BASIC_INFORMATION, PAGE_EXECUTE_READ, PAGE_EXECUTE_READWRITE, PAGE_EXECUTE_WRITECOPY,
    PAGE_READWRITE, VirtualProtect, VirtualQuery,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::SystemServices::{
    IMAGE_DOS_HEADER, IMAGE_IMPORT_DESCRIPTOR, IMAGE_ORDINAL_FLAG64,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::process;

type ExitProcess = extern "system" fn(u32) -> !;

/// What is done before the process ends, while its other threads still run.
pub(crate) trait Handler {
    fn exiting();
}

/// Imports lead to one of a few system DLLs, or to another copy of this runtime.
const MOST_TARGETS: usize = 8;
/// What each of our functions calls, or 0. SeqCst: it is set before any import leads to that function.
static TARGETS: [AtomicUsize; MOST_TARGETS] = [const { AtomicUsize::new(0) }; MOST_TARGETS];

extern "system" fn exit_through<H: Handler, const TARGET: usize>(code: u32) -> ! {
    H::exiting();
    // SAFETY: it is what an import of `ExitProcess` has held.
    (unsafe { std::mem::transmute::<usize, ExitProcess>(TARGETS[TARGET].load(SeqCst)) })(code)
}

/// The word through which `module` calls `ExitProcess`, if it does.
///
/// # Safety
///
/// `module` is loaded, and stays so while the result is used.
unsafe fn import_in<'a>(module: HMODULE) -> Option<&'a AtomicUsize> {
    // SAFETY: the loader has checked these headers and tables, and has bound the imports by them. Each list ends with zeros.
    unsafe {
        let at = |offset: usize| module.byte_add(offset);
        let headers =
            &*at((*module.cast::<IMAGE_DOS_HEADER>()).e_lfanew as usize).cast::<IMAGE_NT_HEADERS64>();
        const IS_64_BIT: u16 = 0x20b;
        let (magic, table) = (
            headers.OptionalHeader.Magic,
            headers.OptionalHeader.DataDirectory[usize::from(IMAGE_DIRECTORY_ENTRY_IMPORT)],
        );
        let first =
            at(Some(table.VirtualAddress as usize).filter(|&offset| offset != 0 && magic == IS_64_BIT)?);
        let libraries =
            (0..).map(|index| first.cast::<IMAGE_IMPORT_DESCRIPTOR>().add(index).read_unaligned());
        let mut libraries = libraries
            .take_while(|it| it.Name != 0 && it.FirstThunk != 0)
            .filter(|it| it.Anonymous.OriginalFirstThunk != 0);
        libraries.find_map(|library| {
            let names = (0..).map(|index| {
                at(library.Anonymous.OriginalFirstThunk as usize).cast::<u64>().add(index).read_unaligned()
            });
            // A name comes after a hint of two bytes.
            let is_wanted = |name: u64| {
                name & IMAGE_ORDINAL_FLAG64 == 0
                    && CStr::from_ptr(at(name as usize + 2).cast()) == c"ExitProcess"
            };
            let word = at(library.FirstThunk as usize)
                .cast::<usize>()
                .add(names.take_while(|&name| name != 0).position(is_wanted)?);
            word.is_aligned().then(|| AtomicUsize::from_ptr(word))
        })
    }
}

/// Runs `change` while the page of `word` can be written, if the system allows that. Code may share the page.
fn with_writable(word: &AtomicUsize, change: impl FnOnce()) {
    let (mut page, mut before) = (MEMORY_BASIC_INFORMATION::default(), 0);
    // SAFETY: the pointers are to the word, a struct of the size given and an integer. The page keeps every right that it had.
    unsafe {
        VirtualQuery(word.as_ptr().cast(), &mut page, size_of_val(&page));
        let is_code =
            page.Protect & (PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY) != 0;
        let rights = if is_code { PAGE_EXECUTE_READWRITE } else { PAGE_READWRITE };
        if VirtualProtect(word.as_ptr().cast(), size_of_val(word), rights, &mut before) != 0 {
            change();
            VirtualProtect(word.as_ptr().cast(), size_of_val(word), before, &mut before);
        }
    }
}

fn redirect<H: Handler>(import: &AtomicUsize) {
    let ours: [ExitProcess; MOST_TARGETS] = [
        exit_through::<H, 0>,
        exit_through::<H, 1>,
        exit_through::<H, 2>,
        exit_through::<H, 3>,
        exit_through::<H, 4>,
        exit_through::<H, 5>,
        exit_through::<H, 6>,
        exit_through::<H, 7>,
    ];
    let target = import.load(SeqCst);
    let leads_to_target = |slot: &AtomicUsize| {
        slot.compare_exchange(0, target, SeqCst, SeqCst).err().is_none_or(|it| it == target)
    };
    if ours.iter().all(|&function| function as usize != target)
        && let Some(index) = TARGETS.iter().position(leads_to_target)
    {
        with_writable(import, || import.store(ours[index] as usize, SeqCst));
    }
}

/// Has `H` told when any binary that is loaded now calls `ExitProcess`. This one must stay loaded.
pub(crate) fn install<H: Handler>() {
    let (mut modules, mut bytes) = ([ptr::null_mut(); 1024], 0);
    // SAFETY: the pointer and the size are the array's.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr(),
            size_of_val(&modules) as u32,
            &mut bytes,
        )
    };
    for &listed in modules.iter().take(bytes as usize / size_of::<HMODULE>()) {
        // Another thread may have unloaded it since.
        let module = process::module_at(listed.cast(), 0);
        if !module.is_null() {
            // SAFETY: that call keeps it loaded until it is freed here.
            unsafe {
                import_in(module).inspect(|import| redirect::<H>(import));
                FreeLibrary(module);
            }
        }
    }
}

/// Whether the system has ended all other threads.
pub(crate) fn has_ended_other_threads() -> bool {
    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}
