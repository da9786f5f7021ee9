use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use fusewire_ir::graph::{Failure, FailureKind, LibraryError};

use crate::Device;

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
    /// A stand-in, which has no elements, was read or was used outside its traced closure.
    StandIn,
    /// A matrix is singular or not positive definite, or its factorisation did not converge.
    LinearAlgebra,
}

impl ErrorKind {
    /// Whether the data failed a check, so that other data might pass.
    pub fn is_failed_check(self) -> bool {
        matches!(self, ErrorKind::Check | ErrorKind::LinearAlgebra)
    }
}

/// An error with a message that names its cause. It prints as `operation: message (at place)`.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Fields>);

#[derive(Clone, PartialEq, Eq)]
struct Fields {
    kind: ErrorKind,
    message: String,
    operation: Option<&'static str>,
    place: Option<&'static Location<'static>>,
}

/// The result of anything in Fusewire that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Makes an error.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error(Arc::new(Fields { kind, message: message.to_string(), operation: None, place: None }))
    }

    /// The error of a target that is [lost](crate::Backend::is_lost).
    pub fn lost(target: &str, why: impl fmt::Display) -> Error {
        let message =
            format!("`{target}` failed: {why}. Its arrays are lost; to go on, open it again by name");
        Error::new(ErrorKind::Device, message)
    }

    /// The error of a launch in which llvmpipe cut a loop short.
    #[doc(hidden)]
    pub fn cut_loop(Device { name, description, .. }: &Device) -> Error {
        let message = format!(
            "`{name}`, which is {description}, cut a loop short: it allows one element's loops 65,535 trips in all. \
             Lower the bound on the trips, or use another target"
        );
        Error::new(ErrorKind::Unsupported, message)
    }

    /// What went wrong, in broad terms.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the operation and the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The operation that refused its operands, if it did so as it was called.
    pub fn operation(&self) -> Option<&'static str> {
        self.0.operation
    }

    /// Where that operation was called.
    pub fn place(&self) -> Option<&'static Location<'static>> {
        self.0.place
    }

    /// The same error, from an operation of this name.
    #[must_use]
    pub fn with_operation(mut self, operation: &'static str) -> Error {
        Arc::make_mut(&mut self.0).operation = Some(operation);
        self
    }

    /// The same error, from another place or from none.
    #[must_use]
    pub fn with_place(mut self, place: Option<&'static Location<'static>>) -> Error {
        Arc::make_mut(&mut self.0).place = place;
        self
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(operation) = self.operation() {
            write!(f, "{operation}: ")?;
        }
        f.write_str(self.message())?;
        self.place().map_or(Ok(()), |place| write!(f, " (at {place})"))
    }
}

/// This is what `fn main() -> Result<()>` prints, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl From<fusewire_ir::Error> for Error {
    fn from(error: fusewire_ir::Error) -> Error {
        let unsupported = matches!(error, fusewire_ir::Error::Unsupported(_));
        Error::new(if unsupported { ErrorKind::Unsupported } else { ErrorKind::Invalid }, error)
    }
}

impl From<&Failure> for Error {
    fn from(failure: &Failure) -> Error {
        let is_matrix = failure.kind == FailureKind::Matrix;
        Error::new(if is_matrix { ErrorKind::LinearAlgebra } else { ErrorKind::Check }, &failure.message)
    }
}

impl From<LibraryError> for Error {
    fn from(error: LibraryError) -> Error {
        error.downcast().map_or_else(|other| Error::new(ErrorKind::Internal, other), |own| *own)
    }
}
