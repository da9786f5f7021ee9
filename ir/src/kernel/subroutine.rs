//! Code that kernels call, so that its text stands once in a program.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{Inst, Kernel, walk};

/// A pure function from some `u32`s to two. Its name tells it from all others, and is an identifier in any language.
pub struct Subroutine {
    pub(crate) name: &'static str,
    pub(crate) code: fn() -> Kernel,
}

impl Subroutine {
    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its code. The scalars are its parameters, and the last instruction stores its results. That is its only access to
    /// memory. It calls nothing, has only 32-bit types and `bool`, and nothing that
    /// [`expand_arithmetic`](crate::legalise::expand_arithmetic) would expand.
    pub fn code(&self) -> Kernel {
        (self.code)()
    }
}

impl PartialEq for Subroutine {
    fn eq(&self, other: &Subroutine) -> bool {
        self.name == other.name
    }
}

impl Eq for Subroutine {}

impl Hash for Subroutine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Subroutine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Kernel {
    /// The function of each [call](Inst::Call), in order.
    pub fn calls(&self) -> Vec<&'static Subroutine> {
        let mut called = Vec::new();
        walk(&self.body, &mut |inst| {
            if let Inst::Call { function, .. } = inst {
                called.push(*function);
            }
        });
        called
    }
}
