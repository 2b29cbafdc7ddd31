//! Any bytes as a request of `flightline control`, with the settings in it.

#![no_main]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use flightline_format::control::{MAGIC, Message, put, request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(message) = Message::decode(bytes) else { return };
    let mut again = MAGIC.to_vec();
    message.fields().for_each(|(name, value)| put(&mut again, &String::from_utf8_lossy(name), value));
    assert!(again == bytes || str::from_utf8(bytes).is_err());
    let _ = message.number(request::SIZE);

    // One parser reads a request's settings and the environment's.
    let settings = message.fields().filter(|(name, _)| name.starts_with(b"FLIGHTLINE"));
    let settings: Vec<_> = settings.map(|(name, value)| [name, value].map(OsStr::from_bytes)).collect();
    // SAFETY: no other thread uses the environment.
    settings.iter().for_each(|[name, value]| unsafe { std::env::set_var(name, value) });
    let _ = flightline::Config::from_env().map_err(|error| error.to_string());
    // SAFETY: as above.
    settings.iter().for_each(|[name, _]| unsafe { std::env::remove_var(name) });
});
