//! Targets: where arrays are computed.

mod assign;
mod auto;
mod built_in;
mod memory;
mod mode;
#[cfg(feature = "mpi")]
mod mpi;
mod pending;
mod policy;
mod registry;
#[cfg(feature = "wgpu")]
mod shared_wgpu;
mod untracked;

use std::fmt;
use std::sync::Arc;

pub use auto::AutoChoice;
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
use crate::lazy::{Bindings, Fixed, History, Node, Recipe, Source, home};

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

    /// Whether its device has failed for good, as after a reset. Its arrays then give errors, and
    /// [`Target::named`] opens a new target in its place.
    pub fn is_lost(&self) -> bool {
        self.evaluator.is_lost()
    }

    /// Computes an array, or a tuple or list of them together.
    ///
    /// The results have no history, and stay on the device until they are read. A GPU may still be computing
    /// them when this returns. Dear work that it has done before, and that they build on, is stored with them.
    pub fn eval<A: Arrays>(&self, arrays: A) -> Result<A::Owned> {
        let wanted = nodes(&arrays)?;
        wanted.iter().try_for_each(|node| node.refuse_if_differentiated())?;
        Ok(from_nodes(&arrays, Ok(self.eval_and_store(&wanted)?)))
    }

    fn eval_nodes(&self, wanted: &[Arc<Node>]) -> Result<Vec<Arc<Node>>> {
        let (fixed, bindings) = Fixed::of_histories(wanted, self)?;
        self.run(&fixed, &bindings)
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
        let lazy = nodes(&lazy)?;
        for (lazy, computed) in lazy.iter().zip(self.eval_nodes(&lazy)?) {
            lazy.set_history(History::leaf(Recipe::Source(
                computed.source().expect("a result has no history"),
            )));
        }
        Ok(())
    }

    /// Shows the graph before and after each pass, the refused fusions, the kernels and the generated code.
    pub fn explain(&self, arrays: impl Arrays) -> Result<Explanation> {
        let (fixed, bindings) = Fixed::of_histories(&nodes(&arrays)?, self)?;
        self.explain_fixed(&fixed, &bindings)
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
        let (fixed, bindings) = Fixed::of_histories(&nodes(&arrays)?, self)?;
        let (graph, arguments) = fixed.plain(&bindings, &self.evaluator)?;
        self.evaluator.profile(&graph, &arguments, &self.passes)
    }

    /// Waits until everything that was started here is computed.
    pub fn finish(&self) -> Result<()> {
        self.evaluator.finish()
    }

    /// Forgets the plans and the code that are held in memory, and frees the memory that was kept for later arrays.
    /// The disk cache stays.
    pub fn clear_caches(&self) {
        crate::routine::clear_expansions();
        self.evaluator.clear_caches();
    }

    /// Counts of the work done so far.
    pub fn stats(&self) -> Stats {
        self.evaluator.stats()
    }

    /// The target that some array in a history lives on, if one does.
    pub(crate) fn home_of(node: &Arc<Node>) -> Result<Option<Target>> {
        Ok(home(node)?.map(Target::sharing))
    }

    pub(crate) fn run(&self, fixed: &Fixed, bindings: &Bindings) -> Result<Vec<Arc<Node>>> {
        let (graph, arguments) = fixed.plain(bindings, &self.evaluator)?;
        let outputs = self.evaluator.evaluate(&graph, &arguments, &self.passes)?;
        fixed.counts.iter().for_each(|(symbol, value)| symbol.settle(*value));
        let sources =
            outputs.into_iter().map(|data| Recipe::Source(Source::computed_by(&self.evaluator, data)));
        Ok(sources.zip(&fixed.results).map(|(source, ty)| Node::leaf(source, ty.clone())).collect())
    }

    pub(crate) fn precompile(&self, fixed: &Fixed, bindings: &Bindings) -> Result<Vec<Binary>> {
        let (graph, arguments) = fixed.plain(bindings, &self.evaluator)?;
        self.evaluator.precompile(&graph, &arguments, &self.passes)
    }

    pub(crate) fn explain_fixed(&self, fixed: &Fixed, bindings: &Bindings) -> Result<Explanation> {
        let (graph, arguments) = fixed.plain_with_origins(bindings, &self.evaluator)?;
        let mut explanation = self.evaluator.explain(&graph, &arguments, &self.passes)?;
        if fixed.needs_expansion() {
            let place = explanation.sections.iter().position(|(title, _)| title == "graph").unwrap_or(0);
            explanation
                .sections
                .insert(place, ("graph with its calls and types".into(), fixed.graph.to_string()));
        }
        Ok(explanation)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Target({}: {})", self.device().name, self.device().description)
    }
}
