use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fusewire_ir::graph::{Graph, Node, Operation};
use fusewire_ir::passes::Passes;
use fusewire_ir::{DType, Scalar};

use crate::{Binary, Data, Device, Error, ErrorKind, HostData, Result};

/// Turns graphs into results. A target is a handle to one of these.
pub trait Evaluator: Send + Sync {
    /// The device and its limits.
    fn device(&self) -> &Device;

    /// Whether the device has failed for good, so that its name should open a new evaluator. This does not wait.
    fn is_lost(&self) -> bool {
        false
    }

    /// Whether it gives the reproducible bits when the passes [ask for them](Passes::are_reproducible). If not, its
    /// name cannot take `+reproducible`.
    fn can_reproduce(&self) -> bool {
        false
    }

    /// The same elements, in the storage that this evaluator computes with. Its own is returned as it is.
    fn import(&self, data: &Data) -> Result<Data>;

    /// A copy of some elements, in the storage that this evaluator computes with.
    fn upload(&self, bytes: &[u8]) -> Result<Data> {
        self.import(&(Arc::new(HostData::copy_of(bytes)?) as Data))
    }

    /// Starts to compute a graph's outputs. The graph need not have been verified, and has only plain types.
    ///
    /// If the graph has checks, this waits for them, and fails with the message of the first that is false.
    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>>;

    /// As [`Evaluator::evaluate`], where an update may write over the first array. The caller sees to it that nothing
    /// reads that array meanwhile, or expects its old elements afterwards.
    #[doc(hidden)]
    fn evaluate_over(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.evaluate(graph, arguments, passes)
    }

    /// Whether a target may have it compute and store arrays that the program did not ask for.
    #[doc(hidden)]
    fn takes_extra_work(&self) -> bool {
        false
    }

    /// Evaluates a graph, and tells where the time went. By default there is one entry for all of it.
    fn profile(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Timing>> {
        let start = Instant::now();
        self.evaluate(graph, arguments, passes)?;
        self.finish()?;
        Ok(vec![Timing { kernel: "the whole graph".into(), launches: 1, time: start.elapsed() }])
    }

    /// Says how [`Evaluator::evaluate`] would do it.
    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation>;

    /// Compiles what [`Evaluator::evaluate`] would run, and gives the kernels that can be saved.
    fn precompile(&self, _graph: &Graph, _arguments: &Arguments, _passes: &Passes) -> Result<Vec<Binary>> {
        Ok(Vec::new())
    }

    /// Lets it load a binary in place of compiling the kernel with that key.
    fn offer(&self, _binary: &Binary) {}

    /// Forgets the plans and the code that it holds in memory, and frees the memory that no array uses.
    fn clear_caches(&self) {}

    /// Waits until everything that was started is computed.
    fn finish(&self) -> Result<()>;

    /// Counts of the work done so far.
    fn stats(&self) -> Stats;
}

/// What a graph is applied to.
#[derive(Clone, Default)]
pub struct Arguments {
    /// The elements of each `Input`.
    pub arrays: Vec<Data>,
    /// The value of each `Parameter`.
    pub scalars: Vec<Scalar>,
    /// The value of each size.
    pub sizes: Vec<u64>,
}

impl Arguments {
    /// Checks that they suit a verified graph, and gives the narrowest type that holds its indices.
    pub fn check(&self, graph: &Graph) -> Result<DType> {
        let index_type = graph.check_sizes(&self.sizes)?;
        self.check_leaves(graph.nodes().map(|(_, node)| node)).map(|()| index_type)
    }

    /// Checks that they give what the inputs and parameters among some nodes ask for, at sizes that are valid.
    pub(crate) fn check_leaves<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Result<()> {
        for node in nodes {
            let fits = match node.operation {
                Operation::Input(slot) => {
                    let bytes = node.types[0].elements().evaluate(&self.sizes) * node.dtype().bytes() as i128;
                    self.arrays.get(slot as usize).is_some_and(|data| data.size() as i128 == bytes)
                }
                Operation::Parameter(slot) => {
                    self.scalars.get(slot as usize).map(|x| x.dtype()) == Some(node.dtype())
                }
                _ => true,
            };
            if !fits {
                let message = format!(
                    "{} is missing, or is not {} at sizes {:?}",
                    node.operation, node.types[0], self.sizes
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        }
        Ok(())
    }
}

/// Counts of an evaluator's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Graphs that were optimised and scheduled.
    pub plans: u64,
    /// Kernels that were compiled.
    pub compiles: u64,
    /// Kernels that were loaded instead, from the disk cache or a module.
    pub loads: u64,
    /// Kernels that were launched.
    pub launches: u64,
    /// Buffers that the pool had to get from the device.
    pub allocations: u64,
    /// Bytes of all the arrays that were made, in new memory or reused. An update in place makes none.
    pub bytes_made: u64,
    /// Bytes of the device's memory that arrays hold now.
    pub bytes_live: u64,
    /// The most that `bytes_live` has been since the caches were cleared.
    pub bytes_peak: u64,
}

/// The time that one kernel took in an evaluation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// Its title in an [`Explanation`].
    pub kernel: String,
    /// How often it ran.
    pub launches: u64,
    /// The host's time from each launch until the device had finished it, summed.
    pub time: Duration,
}

/// How an evaluation is done, for people to read. Its text may change between releases.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// Each step's title and text, in order.
    pub sections: Vec<(String, String)>,
    /// The graph after the passes.
    pub graph: Graph,
}

impl Explanation {
    /// Starts with the graph as it was written.
    pub fn new(graph: &Graph, arguments: &Arguments) -> Explanation {
        let sizes = arguments.sizes.iter().enumerate().map(|(symbol, size)| format!("n{symbol} = {size}\n"));
        let text = sizes.chain([graph.to_string()]).collect();
        Explanation { sections: vec![("graph".into(), text)], graph: graph.clone() }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.sections.iter().try_for_each(|(title, text)| writeln!(f, "== {title} ==\n{}\n", text.trim_end()))
    }
}
