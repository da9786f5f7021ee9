//! Targets: where arrays are computed.

mod assign;
mod built_in;
mod memory;
#[cfg(feature = "mpi")]
mod mpi;
mod pending;
mod policy;
mod registry;
#[cfg(feature = "wgpu")]
mod shared_wgpu;

use std::fmt;
use std::sync::Arc;

pub use built_in::*;
use fusewire_ir::passes::Passes;
use fusewire_runtime::{Binary, Device, Evaluator, Explanation, Result, Stats, Timing};
pub use memory::Buffer;
#[cfg(feature = "mpi")]
pub use mpi::{MpiJob, Traffic};
pub use pending::Pending;
#[cfg(feature = "wgpu")]
pub use shared_wgpu::{SharedWgpuTarget, WgpuBuffer};

use crate::Arrays;
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Bindings, Fixed, History, Node, Program, Recipe, Source};

/// A handle to an evaluator. Clones share its device and its caches, and any thread may use it.
#[derive(Clone)]
pub struct Target {
    evaluator: Arc<dyn Evaluator>,
    passes: Passes,
}

impl Target {
    /// A target for an evaluator of your own, or for a back end in a [`Pipeline`](crate::runtime::Pipeline).
    pub fn new(evaluator: impl Evaluator + 'static) -> Target {
        Target::sharing(Arc::new(evaluator))
    }

    pub(crate) fn sharing(evaluator: Arc<dyn Evaluator>) -> Target {
        Target { evaluator, passes: Passes::default() }
    }

    /// The same target with other optimiser passes.
    ///
    /// ```
    /// # use fusewire::{Passes, Target};
    /// let unfused = Target::named("cpu")?.with_passes(Passes::default().without("fuse")?);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[must_use]
    pub fn with_passes(&self, passes: Passes) -> Target {
        Target { evaluator: self.evaluator.clone(), passes }
    }

    /// Its optimiser passes.
    pub fn passes(&self) -> &Passes {
        &self.passes
    }

    /// The evaluator, for those who build graphs themselves.
    pub fn evaluator(&self) -> &Arc<dyn Evaluator> {
        &self.evaluator
    }

    /// The device and its limits.
    pub fn device(&self) -> &Device {
        self.evaluator.device()
    }

    /// Computes an array, or a tuple or list of them together, and leaves the argument as it is.
    ///
    /// The results have no history, and stay on the device until they are read. A GPU may still be computing
    /// them when this returns.
    pub fn eval<A: Arrays>(&self, arrays: A) -> Result<A::Owned> {
        let (program, bindings) = Program::fix(&nodes(&arrays)?, self)?;
        Ok(from_nodes(&arrays, Ok(self.run(&program, &bindings)?)))
    }

    /// Computes arrays and puts the results in place of their histories, so that their clones, and the arrays
    /// that were made from them, do not compute them again.
    pub fn force(&self, arrays: impl Arrays) -> Result<()> {
        let mut lazy = Vec::new();
        arrays.flatten(&mut lazy);
        lazy.retain(|array| !array.node().is_ok_and(|node| node.source().is_some()));
        if lazy.is_empty() || (lazy.len() == 1 && self.write_in_place(lazy[0].node()?)?) {
            return Ok(());
        }
        for (lazy, computed) in nodes(&lazy)?.iter().zip(nodes(&self.eval(&lazy)?)?) {
            lazy.set_history(History::leaf(Recipe::Source(
                computed.source().expect("a result has no history"),
            )));
        }
        Ok(())
    }

    /// Shows the graph before and after each pass, the refused fusions, the kernels and the generated code.
    pub fn explain(&self, arrays: impl Arrays) -> Result<Explanation> {
        let (program, bindings) = Program::fix(&nodes(&arrays)?, self)?;
        self.explain_program(&program, &bindings)
    }

    /// Evaluates arrays, waiting for each kernel in turn, and tells how long each ran. Compiling is not counted.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// for timing in Target::named("cpu")?.profile(Array::<i32>::positions([1000], 0).sum(..))? {
    ///     println!("{}: {} launches in {:?}", timing.kernel, timing.launches, timing.time);
    /// }
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn profile(&self, arrays: impl Arrays) -> Result<Vec<Timing>> {
        let (program, bindings) = Program::fix(&nodes(&arrays)?, self)?;
        self.evaluator.profile(&program.graph, &program.arguments(&bindings, &self.evaluator)?, &self.passes)
    }

    /// Waits until everything that was started here is computed.
    pub fn finish(&self) -> Result<()> {
        self.evaluator.finish()
    }

    /// Forgets the plans and the code that are held in memory, and frees the memory that was kept for later arrays.
    /// The disk cache stays.
    pub fn clear_caches(&self) {
        self.evaluator.clear_caches();
    }

    /// Counts of the work done so far.
    pub fn stats(&self) -> Stats {
        self.evaluator.stats()
    }

    /// The target that some array in a history lives on, if one does.
    pub(crate) fn home_of(node: &Arc<Node>) -> Result<Option<Target>> {
        Ok(Program::home(node)?.map(Target::sharing))
    }

    pub(crate) fn run(&self, program: &Fixed, bindings: &Bindings) -> Result<Vec<Arc<Node>>> {
        let outputs = self.evaluator.evaluate(
            &program.graph,
            &program.arguments(bindings, &self.evaluator)?,
            &self.passes,
        )?;
        program.counts.iter().for_each(|(symbol, value)| symbol.settle(*value));
        let sources =
            outputs.into_iter().map(|data| Recipe::Source(Source::computed_by(&self.evaluator, data)));
        Ok(sources.zip(&program.results).map(|(source, ty)| Node::leaf(source, ty.clone())).collect())
    }

    pub(crate) fn precompile(&self, program: &Fixed, bindings: &Bindings) -> Result<Vec<Binary>> {
        self.evaluator.precompile(
            &program.graph,
            &program.arguments(bindings, &self.evaluator)?,
            &self.passes,
        )
    }

    pub(crate) fn explain_program(&self, program: &Fixed, bindings: &Bindings) -> Result<Explanation> {
        self.evaluator.explain(&program.graph, &program.arguments(bindings, &self.evaluator)?, &self.passes)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Target({}: {})", self.device().name, self.device().description)
    }
}
