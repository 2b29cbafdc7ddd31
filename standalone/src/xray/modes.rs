//! The modes of logging, built in or the program's own, and the calls that go to the one that is selected.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use flightline::__private::xray::LogMode;

use super::built_in::{self, FLUSHED, NOT_FLUSHING, UNINITIALIZED};
use super::handlers::{self, FunctionHandler};

// `XRayLogRegisterStatus`.
const REGISTRATION_OK: u32 = 0;
const DUPLICATE_MODE: u32 = 1;
const MODE_NOT_FOUND: u32 = 2;
const INCOMPLETE_IMPL: u32 = 3;

/// `XRayLogImpl`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Logger {
    init: Option<unsafe extern "C" fn(usize, usize, *const c_char, usize) -> u32>,
    finalize: Option<extern "C" fn() -> u32>,
    handler: Option<FunctionHandler>,
    flush: Option<extern "C" fn() -> u32>,
}

impl Logger {
    const NONE: Self = Self { init: None, finalize: None, handler: None, flush: None };

    fn is_complete(self) -> bool {
        self.init.is_some() && self.finalize.is_some() && self.handler.is_some() && self.flush.is_some()
    }
}

/// `XRayBuffer`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Buffer {
    data: *const u8,
    size: usize,
}

type BufferIterator = extern "C" fn(Buffer) -> Buffer;

type NamedLogger = (&'static CStr, Logger);

// The engine records their sleds itself, so they need no handler.
const FDR: NamedLogger = (
    c"xray-fdr",
    Logger {
        init: Some(built_in::init_fdr),
        finalize: Some(built_in::finalize_fdr),
        handler: None,
        flush: Some(built_in::flush_fdr),
    },
);
const BASIC: NamedLogger = (
    c"xray-basic",
    Logger {
        init: Some(built_in::init_basic),
        finalize: Some(built_in::finalize_basic),
        handler: None,
        flush: Some(built_in::flush_stream),
    },
);

/// The program's functions are called without its lock, so that they may call these in turn.
struct Modes {
    registered: Vec<NamedLogger>,
    selected: Option<&'static CStr>,
    logger: Logger,
    iterator: Option<BufferIterator>,
}

static MODES: Mutex<Modes> =
    Mutex::new(Modes { registered: Vec::new(), selected: None, logger: Logger::NONE, iterator: None });

fn modes() -> MutexGuard<'static, Modes> {
    MODES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Modes {
    fn find(&self, name: &CStr) -> Option<NamedLogger> {
        [FDR, BASIC].iter().chain(&self.registered).find(|(known, _)| *known == name).copied()
    }

    fn install(&mut self, logger: Logger) {
        self.logger = logger;
        handlers::__xray_set_handler(logger.handler);
    }

    fn select(&mut self, (name, logger): NamedLogger) {
        self.selected = Some(name);
        self.install(logger);
    }

    fn uninstall(&mut self) {
        self.install(Logger::NONE);
        handlers::__xray_remove_handler_arg1();
    }
}

/// A library's constructor has run earlier, and any choice that it has made stands.
pub(super) fn select_at_startup(mode: LogMode) {
    let mut modes = modes();
    if modes.logger.init.is_none() {
        let (name, logger) = if mode == LogMode::Fdr { FDR } else { BASIC };
        (modes.selected, modes.logger) = (Some(name), logger);
    }
}

/// # Safety
///
/// `name` must be null, or a C string for `'a`.
unsafe fn name_at<'a>(name: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for it.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xray_log_register_mode(name: *const c_char, logger: Logger) -> u32 {
    // SAFETY: the header asks for a C string.
    let Some(name) = unsafe { name_at(name) }.filter(|_| logger.is_complete()) else {
        return INCOMPLETE_IMPL;
    };
    let mut modes = modes();
    if modes.find(name).is_some() {
        return DUPLICATE_MODE;
    }
    // A mode is never taken back, and the program may keep its name.
    modes.registered.push((Box::leak(name.into()), logger));
    REGISTRATION_OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xray_log_select_mode(name: *const c_char) -> u32 {
    let mut modes = modes();
    // SAFETY: the header asks for a C string.
    let Some(mode) = unsafe { name_at(name) }.and_then(|name| modes.find(name)) else {
        return MODE_NOT_FOUND;
    };
    modes.select(mode);
    REGISTRATION_OK
}

#[unsafe(no_mangle)]
extern "C" fn __xray_log_get_current_mode() -> *const c_char {
    modes().selected.map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_set_log_impl(logger: Logger) {
    let mut modes = modes();
    if logger.is_complete() {
        modes.install(logger);
    } else {
        modes.selected = None;
        modes.uninstall();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __xray_remove_log_impl() {
    modes().uninstall();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xray_log_init(
    buffer_size: usize,
    max_buffers: usize,
    arguments: *const c_char,
    size: usize,
) -> u32 {
    let init = modes().logger.init;
    // SAFETY: the program gives its mode the arguments that the mode takes.
    init.map_or(UNINITIALIZED, |init| unsafe { init(buffer_size, max_buffers, arguments, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xray_log_init_mode(name: *const c_char, configuration: *const c_char) -> u32 {
    // SAFETY: the header asks for two C strings, and a size of 0 stands for one.
    unsafe { __xray_log_init_mode_bin(name, configuration, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __xray_log_init_mode_bin(
    name: *const c_char,
    configuration: *const c_char,
    size: usize,
) -> u32 {
    // SAFETY: the header asks for a C string.
    let is_selected = unsafe { name_at(name) }.is_some_and(|name| modes().selected == Some(name));
    if !is_selected || configuration.is_null() {
        return UNINITIALIZED;
    }
    // SAFETY: the header asks for `size` bytes.
    unsafe { __xray_log_init(0, 0, configuration, size) }
}

#[unsafe(no_mangle)]
extern "C" fn __xray_log_finalize() -> u32 {
    let finalize = modes().logger.finalize;
    finalize.map_or(UNINITIALIZED, |finalize| finalize())
}

#[unsafe(no_mangle)]
extern "C" fn __xray_log_flushLog() -> u32 {
    let flush = modes().logger.flush;
    flush.map_or(NOT_FLUSHING, |flush| flush())
}

#[unsafe(no_mangle)]
extern "C" fn __xray_log_set_buffer_iterator(iterator: Option<BufferIterator>) {
    modes().iterator = iterator;
}

#[unsafe(no_mangle)]
extern "C" fn __xray_log_remove_buffer_iterator() {
    modes().iterator = None;
}

#[unsafe(no_mangle)]
extern "C" fn __xray_log_process_buffers(processor: Option<extern "C" fn(*const c_char, Buffer)>) -> u32 {
    let Modes { selected, logger, iterator, .. } = *modes();
    let Some(processor) = processor.filter(|_| logger.init.is_some()) else { return NOT_FLUSHING };
    let process = |buffer| processor(selected.map_or(ptr::null(), CStr::as_ptr), buffer);
    match iterator {
        // Only a built-in mode has no handler.
        _ if logger.handler.is_none() && selected == Some(FDR.0) => {
            built_in::process_fdr_buffers(|bytes| process(Buffer { data: bytes.as_ptr(), size: bytes.len() }))
        }
        Some(next) => {
            let mut buffer = next(Buffer { data: ptr::null(), size: 0 });
            while !buffer.data.is_null() {
                process(buffer);
                buffer = next(buffer);
            }
            FLUSHED
        }
        None => FLUSHED,
    }
}
