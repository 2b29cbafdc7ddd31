//! The functions of clang's `xray_interface.h` and `xray_log_interface.h`, all of which have C linkage. Their results
//! follow `xray_interface.cpp`, `xray_log_interface.cpp` and the two modes in LLVM 22's `compiler-rt/lib/xray`.
//!
//! Each module uses only those before it: `ids`, `handlers`, `patching`, `recorder`, `built_in`, `modes`.

mod built_in;
mod handlers;
mod ids;
mod modes;
mod patching;
mod recorder;

use flightline::__private::sleds;
use flightline::__private::xray::LogMode;

/// Straight after the engine's constructor, and before any of the program's.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static ON_LOAD: extern "C" fn() = on_load;

/// Does what `XRAY_OPTIONS` asks for, beyond the recording that the engine has started for `patch_premain`.
extern "C" fn on_load() {
    if sleds::is_passive() {
        return;
    }
    let startup = *recorder::STARTUP;
    recorder::adopt_premain_recording();
    if startup.patch_premain {
        sleds::choose(None, None, true);
    }
    if let Some(mode) = startup.mode {
        modes::select_at_startup(mode);
    }
    // Clang's basic mode begins by itself, and its FDR mode waits for the program.
    if startup.mode == Some(LogMode::Basic) {
        recorder::begin(LogMode::Basic, "");
    }
}
