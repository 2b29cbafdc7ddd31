//! The settings of a program that was written for clang's runtime, and begins its logs itself.

use std::ffi::{CStr, c_char};
use std::path::PathBuf;

use flightline_format::path;

use super::{BASIC_OPTIONS, FDR, FDR_OPTIONS, options};
use crate::config::environment;
use crate::engine::variable;
use crate::{Config, Mode, Result};

/// One of the two modes that clang's runtime has built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogMode {
    /// `xray-fdr`, which keeps the recent past in memory.
    Fdr,
    /// `xray-basic`, which writes everything.
    Basic,
}

/// What the environment asks for before `main`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Startup {
    /// `FLIGHTLINE` is set, so the program's calls neither start nor stop a recording.
    pub is_overruled: bool,
    /// All functions begin patched.
    pub patch_premain: bool,
    /// The mode that begins selected.
    pub mode: Option<LogMode>,
}

/// A variable that cannot be read counts as unset: recording reports it, when it is about to start.
pub fn startup() -> Startup {
    let options = options(&variable).unwrap_or_default();
    let is_fdr = options.fdr_log || options.mode == FDR;
    Startup {
        is_overruled: !matches!(environment::mode(&variable), Ok(None)),
        patch_premain: options.patch_premain,
        mode: is_fdr.then_some(LogMode::Fdr).or(options.is_basic().then_some(LogMode::Basic)),
    }
}

/// How to record one log.
#[derive(Debug)]
pub struct LogSettings {
    /// For `start`.
    pub config: Config,
    /// The program wants the log in memory, and no file.
    pub no_file_flush: bool,
}

/// The settings of the process's log of this `number`, from 1. The `FLIGHTLINE_*` variables win over the program's
/// `configuration`, and that wins over XRay's variables.
pub fn log_settings(mode: LogMode, configuration: &str, number: u32) -> Result<LogSettings> {
    let options = options(&variable)?;
    let named = Config::new().output(options.output());
    let (base, no_file_flush) = match mode {
        LogMode::Fdr => {
            let fdr = options.fdr.with_environment(&variable)?;
            let fdr = FDR_OPTIONS.parse(configuration, |text| fdr.with(text))?;
            (fdr.applied_to(named.mode(Mode::Flight)), fdr.no_file_flush)
        }
        LogMode::Basic => {
            let basic = options.basic.with_environment(&variable)?;
            (BASIC_OPTIONS.parse(configuration, |text| basic.with(text))?.applied_to(named), false)
        }
    };
    let mut config = environment::read_over(base, &variable)?;
    // The program does not expect us to take a signal.
    config.signal.get_or_insert_with(|| "none".to_owned());
    config.output = config.output.map(|output| numbered(output, number));
    Ok(LogSettings { config, no_file_flush })
}

/// `t.xray` for the first log, and then `t.r2.xray` and so on.
fn numbered(mut output: PathBuf, number: u32) -> PathBuf {
    let bytes = output.as_os_str().as_encoded_bytes();
    if number == 1 || !path::allows_siblings(bytes) {
        return output;
    }
    if bytes.ends_with(b"/") || output.is_dir() {
        output.push(path::DEFAULT);
    }
    let mut name = output.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".r{number}"));
    if let Some(extension) = output.extension() {
        name.push(".");
        name.push(extension);
    }
    output.with_file_name(name)
}

/// What the program's `__xray_default_options` gives, if it has one. `XRAY_OPTIONS` wins over it.
pub(super) fn default_options() -> &'static str {
    let address: usize;
    // SAFETY: it only reads the address of a weak symbol, which is null if the program does not define it.
    unsafe {
        std::arch::asm!(
            ".weak __xray_default_options",
            "mov {}, qword ptr [rip + __xray_default_options@GOTPCREL]",
            out(reg) address,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    // SAFETY: that is the function's type, and null is `None`.
    let function =
        unsafe { std::mem::transmute::<usize, Option<unsafe extern "C" fn() -> *const c_char>>(address) };
    // SAFETY: clang's runtime calls it in the same way, and as early.
    let text = function.map(|function| unsafe { function() }).filter(|text| !text.is_null());
    // SAFETY: clang's runtime also takes it for a C string that lasts.
    text.and_then(|text| unsafe { CStr::from_ptr(text) }.to_str().ok()).unwrap_or_default()
}
