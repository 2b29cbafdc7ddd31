//! The names of a recording's files.

use flightline_format::{map, path};

use super::context::Context;
use crate::engine::platform::process;
use crate::engine::platform::text::{Buffer, PathBuffer};

/// A file's path, and how much of it the user did not write.
#[derive(Clone)]
pub(super) struct TracePath {
    pub(super) full: PathBuffer,
    base_len: usize,
    /// It has the process's id in it.
    pub(super) has_pid: bool,
}

impl TracePath {
    pub(super) fn given(full: PathBuffer) -> Self {
        Self { full, base_len: 0, has_pid: false }
    }

    /// The output of the recording, with a `number` unless that is 0. Each `attempt` after the first gives another name,
    /// for when the one before belongs to another recording.
    pub(super) fn of(context: &Context, attempt: u32, number: u32) -> Self {
        let mut output = &context.settings.output;
        let names_pid = output.given.windows(2).any(|pair| pair == b"%p");
        let mut variant = attempt + u32::from(context.is_child && !names_pid);
        let has_pid = names_pid || variant != 0;
        if path::is_null_device(&output.given) {
            return Self::given(PathBuffer::of(&output.given));
        }
        if !path::allows_siblings(&output.given) && (variant != 0 || number != 0) {
            (output, variant) = (&context.settings.fallback_output, attempt);
        }
        let (mut expanded, pid) =
            (PathBuffer::new(), Buffer::<12>::formatted(format_args!("{}", context.pid)));
        path::expand(&output.given, process::program_name(), pid.bytes(), &mut expanded);
        let name_at = path::name_start(expanded.bytes());
        let dot = expanded.bytes().iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > name_at);
        let (stem, extension) = expanded.bytes().split_at(dot.unwrap_or(expanded.bytes().len()));
        let mut full = PathBuffer::of(&output.base);
        full.push(stem);
        match variant {
            0 => {}
            1 => write!(full, ".p{}", context.pid),
            _ => write!(full, ".p{}-{variant}", context.pid),
        }
        if number != 0 {
            write!(full, ".{number}");
        }
        full.push(extension);
        if expanded.overflowed() {
            full.push(expanded.bytes());
        }
        Self { full, base_len: output.base.len(), has_pid }
    }

    pub(super) fn is_null_device(&self) -> bool {
        path::is_null_device(self.full.bytes())
    }

    /// The path as the user would have written it.
    pub(super) fn shown(&self) -> PathBuffer {
        PathBuffer::of(self.full.bytes().get(self.base_len..).unwrap_or_default())
    }

    /// The path of the file's name map, unless the file is a device.
    pub(super) fn map(&self) -> Option<Self> {
        let mut map = path::allows_siblings(self.full.bytes()).then(|| self.clone())?;
        map.full.push(map::SUFFIX.as_bytes());
        Some(map)
    }
}
