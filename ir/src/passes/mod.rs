//! The optimiser's named passes, and the list that says which of them run.

mod contract;
mod cse;
mod dce;
mod fold;
mod ranges;
mod simplify;

use std::fmt;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;

pub(crate) use self::fold::fold_constants;
pub(crate) use self::ranges::Ranges;
pub(crate) use self::simplify::unrolled_elements;
use crate::error::{Error, Result, ensure};
use crate::graph::Graph;

/// A change to a graph that keeps its results. [`Graph::rebuild`] is the usual way to write one.
///
/// A pass is also run on the body of each loop. What it returns is verified.
pub trait Pass: Send + Sync {
    /// The name that switches it off, and that explanations show.
    fn name(&self) -> &str;

    /// Gives the changed graph.
    fn run(&self, graph: &Graph) -> Graph;
}

struct BuiltIn(&'static str, fn(&Graph) -> Graph);

impl Pass for BuiltIn {
    fn name(&self) -> &str {
        self.0
    }

    fn run(&self, graph: &Graph) -> Graph {
        self.1(graph)
    }
}

/// Fusion turns a graph into stages, so it is last, and is not a [`Pass`].
const FUSE: &str = "fuse";

const CONTRACT: &str = "contract";

/// Each pass uncovers work for the others, so the list runs again while it changes the graph.
const MAX_ROUNDS: usize = 3;

/// The passes to run. The default is `fold`, `simplify`, `cse`, `dce` and `fuse`.
#[derive(Clone)]
pub struct Passes {
    rewrites: Vec<Arc<dyn Pass>>,
    fuse: bool,
    reproducible: bool,
    keeps_subnormals: bool,
}

impl Default for Passes {
    fn default() -> Passes {
        static BUILT_IN: LazyLock<Passes> = LazyLock::new(|| {
            let passes = [
                BuiltIn("fold", fold::fold_constants),
                BuiltIn("simplify", simplify::simplify),
                BuiltIn("cse", cse::share_repeated_nodes),
                BuiltIn("dce", dce::drop_dead_code),
            ];
            let rewrites = passes.into_iter().map(|pass| Arc::new(pass) as _).collect();
            Passes { rewrites, fuse: true, reproducible: false, keeps_subnormals: false }
        });
        BUILT_IN.clone()
    }
}

impl Passes {
    /// The default, and `contract`, which fuses a float multiplication with the addition or subtraction that takes it.
    /// Each such result is at least as close to the true value, but targets and folding may differ in it.
    pub fn fast() -> Passes {
        Passes::default().contracting()
    }

    /// These passes, and `contract`.
    #[doc(hidden)]
    #[must_use]
    pub fn contracting(mut self) -> Passes {
        static PASS: LazyLock<Arc<dyn Pass>> =
            LazyLock::new(|| Arc::new(BuiltIn(CONTRACT, contract::contract)));
        if !self.names().contains(CONTRACT) {
            self.rewrites.push(PASS.clone());
        }
        self
    }

    /// These passes as a reproducible target hands them on. What `contract` finds depends on where a history was cut.
    #[doc(hidden)]
    #[must_use]
    pub fn reproducible(mut self) -> Passes {
        self.rewrites.retain(|pass| pass.name() != CONTRACT);
        Passes { reproducible: true, ..self.keeping_subnormals() }
    }

    /// These passes, for kernels that [ask to keep subnormals](crate::kernel::Kernel::keeps_subnormals).
    #[doc(hidden)]
    #[must_use]
    pub fn keeping_subnormals(self) -> Passes {
        Passes { keeps_subnormals: true, ..self }
    }

    pub(crate) fn keeps_subnormals(&self) -> bool {
        self.keeps_subnormals
    }

    /// Whether an evaluator that gets these must give the bits that every reproducible target gives.
    pub fn are_reproducible(&self) -> bool {
        self.reproducible
    }

    /// No pass at all.
    pub fn none() -> Passes {
        Passes { rewrites: Vec::new(), fuse: false, reproducible: false, keeps_subnormals: false }
    }

    /// The names of the passes, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rewrites.iter().map(|pass| pass.name()).chain(self.fuse.then_some(FUSE))
    }

    /// Switches a pass off.
    pub fn without(mut self, name: &str) -> Result<Passes> {
        ensure!(
            self.names().contains(name),
            "there is no pass `{name}`; there are: {}",
            self.names().format(", ")
        );
        self.rewrites.retain(|pass| pass.name() != name);
        self.fuse &= name != FUSE;
        Ok(self)
    }

    /// Adds a pass after the others, and before fusion.
    #[must_use]
    pub fn with(mut self, pass: impl Pass + 'static) -> Passes {
        self.rewrites.push(Arc::new(pass));
        self
    }

    pub(crate) fn fuses(&self) -> bool {
        self.fuse
    }

    /// Runs the passes on a verified graph. `observe` sees each one's name, and the graph if it changed.
    pub fn run(&self, graph: &Graph, mut observe: impl FnMut(&str, Option<&Graph>)) -> Result<Graph> {
        let mut current = graph.clone();
        let mut quiet = 0;
        for (step, pass) in self.rewrites.iter().cycle().take(self.rewrites.len() * MAX_ROUNDS).enumerate() {
            let next = run_throughout(pass.as_ref(), &current);
            if next == current {
                quiet += 1;
                if step < self.rewrites.len() {
                    observe(pass.name(), None);
                }
            } else {
                verify_change(&current, &next)
                    .map_err(|error| error.within(format_args!("pass `{}`", pass.name())))?;
                observe(pass.name(), Some(&next));
                (current, quiet) = (next, 0);
            }
            if quiet == self.rewrites.len() {
                break;
            }
        }
        Ok(current)
    }
}

/// Cleans up after a rewrite that leaves constants and repeated nodes behind.
pub(crate) fn tidy(graph: &Graph) -> Graph {
    let round = |graph: &Graph| {
        dce::without_dead_nodes(&cse::share_repeated_nodes(&simplify::simplify(&fold_constants(graph))))
    };
    round(&round(graph))
}

fn run_throughout(pass: &dyn Pass, graph: &Graph) -> Graph {
    let mut result = pass.run(graph);
    result.map_bodies(|body| run_throughout(pass, body));
    result
}

fn verify_change(before: &Graph, after: &Graph) -> Result<()> {
    after.verify()?;
    let types =
        |graph: &Graph| graph.outputs.iter().map(|&output| graph.type_of(output).clone()).collect_vec();
    if types(before) == types(after) {
        Ok(())
    } else {
        Err(Error::Invalid("it changed the outputs' types".into()))
    }
}

/// Two lists are equal if they hold the very same passes.
impl PartialEq for Passes {
    fn eq(&self, other: &Passes) -> bool {
        (self.fuse, self.reproducible, self.keeps_subnormals)
            == (other.fuse, other.reproducible, other.keeps_subnormals)
            && self.rewrites.len() == other.rewrites.len()
            && self.rewrites.iter().zip(&other.rewrites).all(|(a, b)| Arc::ptr_eq(a, b))
    }
}

impl fmt::Debug for Passes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
