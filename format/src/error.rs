use std::fmt;

/// Why bytes could not be decoded. Input that ended early is told apart from input that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecodeError {
    /// The input ends inside a header, record or payload.
    Incomplete,
    /// The header's type is neither basic nor FDR.
    UnknownMode(u16),
    /// The header's version is not one that XRay has defined for its type.
    UnknownVersion(u16),
    /// A function record's kind is above 3.
    UnknownCallKind(u8),
    /// A metadata record's kind is above 9.
    UnknownRecordKind(u8),
    /// An event claims a payload of zero or fewer bytes.
    BadPayloadSize(i32),
    /// A field of a Flightline event holds a value that it cannot have.
    BadField(&'static str),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete => write!(f, "the data ends inside a record"),
            Self::UnknownMode(mode) => write!(f, "trace type {mode} is neither basic (0) nor FDR (1)"),
            Self::UnknownVersion(version) => {
                write!(f, "version {version} is not supported (basic 1 to 3 and FDR 1 to 5 are)")
            }
            Self::UnknownCallKind(kind) => write!(f, "unknown function record kind {kind}"),
            Self::UnknownRecordKind(kind) => write!(f, "unknown metadata record kind {kind}"),
            Self::BadPayloadSize(size) => write!(f, "an event claims a payload of {size} bytes"),
            Self::BadField(field) => write!(f, "an event holds an invalid {field}"),
        }
    }
}

impl std::error::Error for DecodeError {}
