//! Any bytes as a request of `flightline control`, with the settings in it.

#![no_main]

use std::ffi::{CString, OsStr};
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
    let entry = |name: &[u8], value| CString::new([name, b"=", value].concat()).unwrap();
    let settings: Vec<_> = settings.map(|(name, value)| (name, entry(name, value))).collect();
    // SAFETY: no other thread uses the environment, and each entry is out of it before it is freed. `set_var` would
    // keep a copy of every value for good.
    settings.iter().for_each(|(_, entry)| _ = unsafe { libc::putenv(entry.as_ptr().cast_mut()) });
    let _ = flightline::Config::from_env().map_err(|error| error.to_string());
    // SAFETY: as above.
    settings.iter().for_each(|(name, _)| unsafe { std::env::remove_var(OsStr::from_bytes(name)) });
});
