//! The beginning and the end of the process, or of the library that holds the runtime.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::Ending;

use super::{control, launch, remote, signals};
use crate::Config;
use crate::config::values;
use crate::engine::entry::allocations;
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::AtomicBool;
use crate::engine::platform::{self, KeepErrno, fork};
use crate::engine::recording::SETTINGS;
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::settings::{OUTPUT_IN_USE, StartedBy};
use crate::engine::thread::{self, ThreadHandle};

/// First among this binary's constructors, but on macOS, so that recording is on before any of its code has run. No event then
/// has to start a recording from inside an allocator or a handler.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array.00000"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCB"))]
static ON_LOAD: extern "C" fn() = on_load;

/// Last among its destructors: after `atexit` handlers and the main thread's thread-locals, and on `dlclose`.
#[cfg(linux_features)]
#[used]
#[unsafe(link_section = ".fini_array.00000")]
static ON_UNLOAD: extern "C" fn() = on_unload;

/// The writer did not finish at the exit. Windows has several hooks for one exit. Relaxed: it guards no data.
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

pub(super) fn has_given_up() -> bool {
    HAS_GIVEN_UP.load(Relaxed)
}

extern "C" fn on_load() {
    let _errno = KeepErrno::new();
    #[cfg(not(linux_features))]
    platform::process::set_up(on_unload);
    signals::note_load();
    #[cfg(flightline_sleds)]
    {
        super::modules::on_load();
        // The executable's copy has all that this one could record.
        if cfg!(flightline_standalone) && super::modules::has_host() {
            return;
        }
    }
    let start = |config| {
        report_mistyped_variables();
        control::start_by(StartedBy::Environment, config)
    };
    let started = Config::requested().and_then(|config| config.map_or(Ok(()), start));
    if let Err(error) = started {
        say(format_args!("{error}; nothing is recorded, and the program goes on"));
    }
}

fn report_mistyped_variables() {
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if let Some(meant) = values::perhaps_meant_by(&name) {
            say(format_args!("{name} is not a setting, and is ignored: is it {meant}?"));
        }
    }
}

/// A lock protects only a file that is open. This also protects snapshots, and a trace that a child outlives.
/// It is only for the start that an executable's environment asks for.
pub(super) fn export_output_in_use(config: &Config) {
    if let Some(output) = config.output.as_ref().filter(|output| !output.to_string_lossy().contains("%p")) {
        // SAFETY: an executable's first constructor runs before the program can have started a thread of its
        // own, and the writer never looks at the environment.
        unsafe { platform::process::set_variable(OUTPUT_IN_USE, output.as_os_str()) };
    }
}

pub(super) extern "C" fn on_unload() {
    let _errno = KeepErrno::new();
    #[cfg(windows)]
    if platform::exit::has_ended_other_threads() {
        return;
    }
    #[cfg(flightline_sleds)]
    super::modules::on_unload();
    remote::close_at_unload();
    let Some(may_be_unloaded) = SETTINGS.read().map(|settings| settings.binary.may_be_unloaded()) else {
        return;
    };
    allocations::record_last_bytes_in_use();
    let is_due = MAILBOX.is_running() && !has_given_up();
    if is_due && MAILBOX.finish(Ending::Exit, 0, || false).is_err() && !HAS_GIVEN_UP.swap(true, Relaxed) {
        MAILBOX.stall().report();
    }
    signals::wait_for_fatal_signals();
    if !may_be_unloaded {
        return;
    }
    // The library's code is about to be unmapped, so nothing may be left that would run it.
    signals::detach();
    if fork::owns_statics() {
        launch::join_threads();
        thread::leave();
        ThreadHandle::take_new().for_each(drop);
    }
}
