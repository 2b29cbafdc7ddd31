//! Only Linux takes `flightline control`.

use crate::engine::platform::stderr::say;
use crate::{Config, Mode};

/// A recording says so itself, with all else that the system lacks.
pub(super) fn take_settings(config: &Config) {
    if config.control && config.mode == Mode::Off {
        say(format_args!("this system does not have FLIGHTLINE_CONTROL"));
    }
}

pub(super) fn is_due() -> bool {
    false
}

pub(super) fn listen_if_due() {}
pub(super) fn close_at_unload() {}
