//! Conditions on the data, and what is reported when one is false.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Value;

/// A condition without which evaluation fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Check {
    /// A `bool` of rank 0.
    pub holds: Value,
    /// What to report if it is false.
    pub failure: Failure,
}

/// What a failed check reports.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Failure {
    /// For people.
    pub message: Arc<str>,
    /// For programs.
    pub kind: FailureKind,
}

/// What a failed check was about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FailureKind {
    /// A value, such as an index.
    #[default]
    Value,
    /// A matrix that cannot be factorised.
    Matrix,
}

impl<Text: Into<Arc<str>>> From<Text> for Failure {
    fn from(message: Text) -> Failure {
        Failure { message: message.into(), kind: FailureKind::Value }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    holds: Value,
    message: Arc<str>,
    #[serde(default, skip_serializing_if = "is_usual")]
    kind: FailureKind,
}

fn is_usual(kind: &FailureKind) -> bool {
    *kind == FailureKind::Value
}

impl From<Stored> for Check {
    fn from(Stored { holds, message, kind }: Stored) -> Check {
        Check { holds, failure: Failure { message, kind } }
    }
}

impl From<Check> for Stored {
    fn from(Check { holds, failure: Failure { message, kind } }: Check) -> Stored {
        Stored { holds, message, kind }
    }
}
