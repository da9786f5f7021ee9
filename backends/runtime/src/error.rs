use std::sync::Arc;

/// What went wrong, in broad terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An operation was given shapes, types or arguments that it cannot take.
    Invalid,
    /// A check on the data failed during evaluation, such as an index out of range.
    Check,
    /// The target is unknown, or its driver or device is absent.
    Unavailable,
    /// The work needs a type or a size that the device lacks.
    Unsupported,
    /// An allocation could not be met. The target still works.
    OutOfMemory,
    /// The device or its driver failed.
    Device,
    /// A file could not be read or written, or is not what it should be.
    File,
    /// The evaluation was [stopped](crate::interruptible). The target still works.
    Interrupted,
    /// A fault in Fusewire itself.
    Internal,
}

/// An error with a message that names its cause.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// The result of anything in Fusewire that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Makes an error.
    pub fn new(kind: ErrorKind, message: impl std::fmt::Display) -> Error {
        Error { kind, message: message.to_string().into() }
    }

    /// What went wrong, in broad terms.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// This is what `fn main() -> Result<()>` prints, so it is the message too.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)
    }
}

impl From<fusewire_ir::Error> for Error {
    fn from(error: fusewire_ir::Error) -> Error {
        let unsupported = matches!(error, fusewire_ir::Error::Unsupported(_));
        Error::new(if unsupported { ErrorKind::Unsupported } else { ErrorKind::Invalid }, error)
    }
}
