//! Work that a graph names and does not spell out.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A routine such as a Fourier transform. What it is made of depends on the sizes and the device, so it keeps its name
/// until [those are known](crate::expand_calls).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callee {
    /// Which routine.
    pub name: Arc<str>,
    /// Whatever else it needs to be told, such as axes.
    pub options: Vec<i64>,
}

/// Why a library failed.
pub type LibraryError = Box<dyn std::error::Error + Send + Sync>;

type Work = dyn Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<(), LibraryError> + Send + Sync;

/// Code that the host runs on whole arrays. It is equal only to its own clones.
#[derive(Clone)]
pub struct Library {
    /// For explanations.
    pub name: &'static str,
    /// It gets the operands' bytes, and must write each byte of the results before it reads it.
    pub work: Arc<Work>,
}

impl PartialEq for Library {
    fn eq(&self, other: &Library) -> bool {
        Arc::ptr_eq(&self.work, &other.work)
    }
}

impl Eq for Library {}

/// Ranks compare hashes, so an address cannot be part of one.
impl Hash for Library {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A derivative that a user has given. Its code belongs to the front end, and a module keeps only its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    /// For errors.
    pub name: Arc<str>,
    /// `None` once it has been saved or printed.
    #[serde(skip)]
    pub code: Option<Arc<dyn Any + Send + Sync>>,
}

impl PartialEq for Rule {
    fn eq(&self, other: &Rule) -> bool {
        let address = |rule: &Rule| rule.code.as_ref().map(|code| Arc::as_ptr(code).addr());
        self.name == other.name && address(self) == address(other)
    }
}

impl Eq for Rule {}

impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
