//! Code that kernels call, so that its text stands once in a program.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{Inst, Kernel, walk};

/// A pure function from some `u32`s to two. Its name tells it from all others, and is an identifier in any language.
pub struct Function {
    pub(crate) name: &'static str,
    pub(crate) code: fn() -> Kernel,
}

impl Function {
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

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Kernel {
    /// The function of each [call](Inst::Call), in order.
    pub fn calls(&self) -> Vec<&'static Function> {
        let mut called = Vec::new();
        walk(&self.body, &mut |inst| {
            if let Inst::Call { function, .. } = inst {
                called.push(*function);
            }
        });
        called
    }
}
