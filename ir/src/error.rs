/// Why a piece of IR was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It breaks a rule of its level.
    #[error("{0}")]
    Invalid(String),
    /// It is well formed, but needs something that the device lacks.
    #[error("{0}")]
    Unsupported(String),
}

/// The result of checking or lowering IR.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

impl Error {
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Error {
        match self {
            Error::Invalid(message) => Error::Invalid(format!("{place}: {message}")),
            unsupported => unsupported,
        }
    }
}
