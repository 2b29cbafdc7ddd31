use std::path::PathBuf;
use std::{fmt, io};

/// The result of a call that controls recording.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call that controls recording failed. The program is never harmed by one.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that it cannot take.
    #[non_exhaustive]
    Setting {
        /// The setting's environment variable.
        variable: &'static str,
        /// The value that was given.
        value: String,
        /// What the setting accepts.
        accepted: &'static str,
    },
    /// A file could not be opened or written.
    #[non_exhaustive]
    Output {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The system refused the memory or the thread that recording needs.
    Resources(io::Error),
    /// A seccomp filter would kill the process for a system call that recording needs.
    #[non_exhaustive]
    Forbidden {
        /// The call's name.
        call: &'static str,
    },
    /// [`start`](crate::start) was called while recording.
    AlreadyRecording,
    /// The call needs a recording, and there is none.
    NotRecording,
    /// [`snapshot`](crate::snapshot) was called outside flight mode.
    NotFlightMode,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { variable, value, accepted } => {
                write!(f, "{variable}={value:?} is not valid: expected {accepted}")
            }
            Self::Output { path, source } => {
                // `Debug` escapes control characters, but would also double each separator of Windows.
                let path = format!("{path:?}");
                write!(
                    f,
                    "cannot write {}: {source}",
                    if cfg!(windows) { path.replace(r"\\", r"\") } else { path }
                )
            }
            Self::Resources(source) => {
                write!(f, "cannot get the memory or the thread to record with: {source}")
            }
            Self::Forbidden { call } => write!(f, "a seccomp filter forbids {call}, which recording needs"),
            Self::AlreadyRecording => write!(f, "already recording"),
            Self::NotRecording => write!(f, "not recording"),
            Self::NotFlightMode => write!(f, "a snapshot needs flight mode (FLIGHTLINE=flight)"),
        }
    }
}

// The causes are part of the messages, so `source` would only repeat them.
impl std::error::Error for Error {}
