//! What the agent does for each request.

use std::error::Error;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

use flightline_format::control::{Message, request};

use super::DEFAULTS;
use super::desk::Letter;
use super::reply::{self, Done};
use crate::config::values;
use crate::engine::lifecycle::control;
use crate::engine::platform::process;
use crate::engine::platform::text::{Escaped, PathBuffer};
use crate::engine::policy::filter;
use crate::engine::recording::SETTINGS;
use crate::engine::recording::mailbox::SnapshotRequest;
use crate::engine::recording::settings::StartedBy;
use crate::engine::registry::catalog::FUNCTIONS;
use crate::engine::thread;
use crate::{Config, Mode, Summary};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Carries out the request in `letter`, and puts the reply there.
pub(super) fn carry_out(letter: &mut Letter) {
    thread::leave_out();
    match letter.message().map(act) {
        Some(Ok(done)) => reply::describe(letter, &done),
        Some(Err(error)) => reply::refuse(letter, error),
        None => letter.clear(),
    }
}

fn act(message: Message<'_>) -> Outcome<Done> {
    let action = message.get(request::ACTION).unwrap_or_default();
    match str::from_utf8(action).unwrap_or_default() {
        request::START => start(message).map(|()| Done::Started),
        request::FILTER => set_filter(message).map(|()| Done::Other),
        request::STOP => Ok(saved(crate::stop()?)),
        request::SNAPSHOT => {
            let to = |path| SnapshotRequest::To(PathBuffer::of(path), message.number(request::SIZE));
            Ok(saved(control::take_snapshot(
                message.get(request::PATH).map_or(SnapshotRequest::Numbered, to),
            )?))
        }
        _ => Err(unknown(action)),
    }
}

fn unknown(word: &[u8]) -> Box<dyn Error> {
    format!("the program has Flightline {}, which does not know {}", env!("CARGO_PKG_VERSION"), Escaped(word))
        .into()
}

fn defaults() -> Config {
    DEFAULTS.read().map_or_else(Config::new, |config| config.clone())
}

fn start(message: Message<'_>) -> Outcome<()> {
    let is_known = |name: &[u8]| {
        let mut settings = values::ALL.iter().chain([&values::MODE]);
        name == request::ACTION.as_bytes() || settings.any(|setting| setting.variable.to_bytes() == name)
    };
    if let Some((name, _)) = message.fields().find(|(name, _)| !is_known(name)) {
        return Err(unknown(name));
    }
    let lookup = |name: &CStr| Some(OsStr::from_bytes(message.get(name.to_str().ok()?)?).to_owned());
    let mut config = defaults().with_variables(&lookup)?;
    if config.mode == Mode::Off {
        config.mode = Mode::Stream;
    }
    if config.mode != Mode::Flight && lookup(values::TRIGGER.variable).is_some() {
        return Err("a trigger needs flight mode: add --mode flight".into());
    }
    let started_by = StartedBy::Control { names_output: lookup(values::OUTPUT.variable).is_some() };
    Ok(crate::control::start_with(|| control::start_by(started_by, config))?)
}

/// The filter also holds for each later start that is given none.
fn set_filter(message: Message<'_>) -> Outcome<()> {
    let filter = String::from_utf8_lossy(message.get(values::FILTER.name()).unwrap_or_default());
    control::set_filter(&filter)?;
    // So that the reply can tell at once of a glob that fits no function which is known.
    FUNCTIONS.definitions().for_each(|function| _ = filter::records(function.name()));
    DEFAULTS.replace(Some(Config {
        filter: Some(filter.trim().to_owned()).filter(|it| !it.is_empty()),
        ..defaults()
    }));
    Ok(())
}

fn saved(mut file: Summary) -> Done {
    // The client is in another directory.
    if let Some(settings) = SETTINGS.read() {
        file.path = process::path_from(&settings.output.base).join(&file.path);
    }
    Done::Saved(file)
}
