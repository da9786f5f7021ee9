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
use fusewire_runtime::{Error, ErrorKind, Result};

use crate::DynArray;
use crate::lazy::{Build, Node};
use crate::transform::{Batch, Change, Step};

/// Its name, and the meaning of its options, are part of the format of modules.
pub(crate) struct Routine {
    pub name: &'static str,
    /// It must refuse options and operands that make no sense, since a module may be damaged.
    pub define: fn(&Site, &[DynArray]) -> Result<Vec<DynArray>>,
    pub rules: Rules,
}

/// How a routine is differentiated and batched.
pub(crate) struct Rules {
    pub tangents: Tangents,
    /// A routine needs it if `tangents` calls the routine itself on a tangent.
    pub adjoint: Option<Adjoint>,
    /// `None` has it done one lane at a time.
    pub batch: fn(&Batch, &Callee) -> Option<Result<Vec<DynArray>>>,
}

/// Gets the operands' tangents, and which of the results' are wanted.
type Tangents = fn(&Step, &[Change], &[bool]) -> Result<Vec<Change>>;

/// The cotangent of the operand at a place, from that of the first result.
type Adjoint = fn(&Step, usize, &DynArray) -> Result<DynArray>;

/// What a definition is for.
pub(crate) struct Site<'a> {
    pub options: &'a [i64],
    /// The types that it must give. Their extents are numbers.
    pub results: &'a [Type],
    pub capabilities: &'a Capabilities,
}

impl Site<'_> {
    /// Whether large work that rounds should go to the host's libraries. Their bits depend on the processor.
    pub fn has_libraries(&self) -> bool {
        self.has_exact_libraries() && !self.capabilities.reproducible
    }

    /// The same for work whose results are the same however it is done.
    pub fn has_exact_libraries(&self) -> bool {
        cfg!(feature = "libraries") && self.capabilities.calls_libraries
    }
}

fn all() -> impl Iterator<Item = &'static Routine> {
    let families = [crate::fft::ROUTINES, crate::linalg::ROUTINES, crate::ops::SELECTIONS];
    families.into_iter().flatten().copied().chain([&crate::ops::GATE])
}

pub(crate) fn named(name: &str) -> Result<&'static Routine> {
    let unknown = || Error::new(ErrorKind::Invalid, format!("this release has no routine {name:?}"));
    all().find(|routine| routine.name == name).ok_or_else(unknown)
}

/// For the conformance suite, which must reach each.
#[doc(hidden)]
pub fn routine_names() -> Vec<&'static str> {
    all().map(|routine| routine.name).collect()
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
