//! Operations whose best definition depends on the sizes and the device, such as a Fourier transform.
//!
//! A history, a module and IR text hold only a `Call`: a name and some integers. When the graph is about to run, the
//! routine's definition is traced on stand-ins of the real shapes, and takes the call's place.

mod expand;
#[cfg(feature = "libraries")]
mod host;

use std::sync::Arc;

pub(crate) use expand::{Expansion, clear_expansions};
use fusewire_ir::Capabilities;
use fusewire_ir::graph::{Callee, Operation, Type};
use fusewire_runtime::Result;

use crate::DynArray;
use crate::lazy::{Build, Node};

/// Its name, and the meaning of its options, are part of the format of modules.
pub(crate) struct Routine {
    pub name: &'static str,
    /// It must refuse options and operands that make no sense, since a module may be damaged.
    pub define: fn(&Site, &[DynArray]) -> Result<Vec<DynArray>>,
}

/// What a definition is for.
pub(crate) struct Site<'a> {
    pub options: &'a [i64],
    /// The types that it must give. Their extents are numbers.
    pub results: &'a [Type],
    pub capabilities: &'a Capabilities,
}

impl Site<'_> {
    /// Whether large work should go to the host's libraries.
    pub fn has_libraries(&self) -> bool {
        cfg!(feature = "libraries") && self.capabilities.calls_libraries
    }
}

fn named(name: &str) -> Option<&'static Routine> {
    let families = [crate::fft::ROUTINES, crate::linalg::ROUTINES, crate::ops::SELECTIONS];
    families.into_iter().flatten().copied().find(|routine| routine.name == name)
}

impl Build {
    pub(crate) fn call(
        &mut self,
        routine: &'static Routine,
        options: &[i64],
        operands: &[Arc<Node>],
        types: Vec<Type>,
    ) -> Result<Vec<Arc<Node>>> {
        let call = Operation::Call(Callee { name: routine.name.into(), options: options.to_vec() });
        let results = self.several(call, operands, types)?;
        results.into_iter().map(|result| self.trap_nan_of_call(result, operands)).collect()
    }
}
