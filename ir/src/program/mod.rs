//! The host program: what to allocate, launch and release, and in what order.

mod print;
mod verify;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::graph::{Failure, Library, Origin};
use crate::index::Expr;
use crate::kernel::Kernel;
use crate::{DType, Op, Scalar};

/// A position in [`Program::buffers`].
pub type BufferId = usize;

/// A graph, ready to run at any sizes that pass its guards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    /// Expressions over the sizes. The program is valid only where none is negative.
    pub guards: Vec<Expr>,
    /// The distinct kernels that its own steps launch.
    pub kernels: Vec<Kernel>,
    /// Every buffer that a step may name.
    pub buffers: Vec<Buffer>,
    /// The scalars that the host computes first. Each may use earlier ones.
    pub host: Vec<HostStep>,
    /// What to do, in order.
    pub steps: Vec<Step>,
    /// The buffer of each of the graph's outputs.
    pub outputs: Vec<BufferId>,
}

/// A run of elements in the device's memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The element type.
    pub dtype: DType,
    /// The number of elements.
    pub len: Expr,
    /// The array argument that it is, if it is one.
    pub input: Option<u32>,
}

/// How the host computes a scalar.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum HostStep {
    Const(Scalar),
    Parameter(u32, DType),
    Size(Expr, DType),
    Apply(Op, SmallVec<[usize; 3]>),
}

/// Where a kernel's scalar comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// An expression over the sizes, wrapped into an integer type.
    Size(Expr, DType),
    /// An entry of [`Program::host`].
    Host(usize),
}

/// One run of a kernel.
#[derive(Clone, Debug)]
pub struct Launch {
    /// An entry of [`Program::kernels`].
    pub kernel: usize,
    /// The number of groups, which is positive.
    pub groups: Expr,
    /// A buffer for each of the kernel's bindings.
    pub buffers: Vec<BufferId>,
    /// A value for each of its scalars.
    pub scalars: Vec<Argument>,
    /// The lines of the program whose work it does.
    pub origins: Vec<Origin>,
}

/// Work that the host does on whole arrays.
#[derive(Clone, Debug)]
pub struct LibraryCall {
    /// The code.
    pub library: Library,
    /// What it reads.
    pub operands: Vec<BufferId>,
    /// What it writes. These buffers need no `Allocate`.
    pub results: Vec<BufferId>,
    /// The lines of the program whose work it does.
    pub origins: Vec<Origin>,
}

/// A scalar that the host needs in order to go on.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    /// An entry of [`Program::host`].
    Host(usize),
    /// A buffer of one element, for which the host waits.
    Buffer(BufferId),
}

/// A loop over whole arrays.
#[derive(Clone, Debug)]
pub struct Repeat {
    /// The most trips.
    pub bound: Reading,
    /// Whether to make the first trip.
    pub go: Reading,
    /// One trip. Its parameters are the trip's number and then `scalars`, and its inputs are `inputs`. Its outputs
    /// are the next state, and then, unless every trip is made, whether to make another.
    pub body: Program,
    /// Whether the body makes a run of trips. Its last parameter is then the number of the trip before which it stops.
    pub in_runs: bool,
    /// Entries of [`Program::host`].
    pub scalars: Vec<usize>,
    /// The initial state, and then whatever else the body reads.
    pub inputs: Vec<BufferId>,
    /// The final state. These buffers need no `Allocate`.
    pub results: Vec<BufferId>,
    /// The inputs that no later step uses. The loop takes them over, and they get no `Release`.
    pub last_uses: Vec<BufferId>,
}

/// Gives a buffer, which needs no `Allocate`, the elements of another.
#[derive(Clone, Debug)]
pub struct Take {
    /// The buffer that has them.
    pub from: BufferId,
    /// The buffer that gets them.
    pub to: BufferId,
    /// What copies them, unless this is the last use of `from` and nothing else holds its memory.
    pub copy: Launch,
    /// Whether no later step uses `from`, which then gets no `Release`.
    pub is_last_use: bool,
}

/// One thing that the host does.
#[derive(Clone, Debug)]
pub enum Step {
    /// Takes memory for a buffer.
    Allocate(BufferId),
    /// Runs a kernel.
    Launch(Launch),
    /// Runs another program again and again.
    Repeat(Box<Repeat>),
    /// Runs a library's code.
    Library(LibraryCall),
    /// Hands an array on to be updated.
    Take(Take),
    /// Reads one `bool`, and fails if it is false.
    Require(Reading, Failure),
    /// Gives a buffer's memory back for reuse.
    Release(BufferId),
}

impl Step {
    /// The buffers that it names.
    pub fn buffers(&self) -> Vec<BufferId> {
        match self {
            Step::Launch(launch) => launch.buffers.clone(),
            Step::Repeat(repeat) => {
                let read = [repeat.bound, repeat.go].into_iter().filter_map(|reading| match reading {
                    Reading::Buffer(buffer) => Some(buffer),
                    Reading::Host(_) => None,
                });
                read.chain(repeat.inputs.iter().chain(&repeat.results).copied()).unique().collect()
            }
            Step::Library(call) => call.operands.iter().chain(&call.results).copied().unique().collect(),
            Step::Take(take) => vec![take.from, take.to],
            Step::Require(Reading::Host(_), _) => Vec::new(),
            Step::Allocate(buffer) | Step::Require(Reading::Buffer(buffer), _) | Step::Release(buffer) => {
                vec![*buffer]
            }
        }
    }
}

impl Program {
    /// Whether the program is valid at these sizes.
    pub fn accepts(&self, sizes: &[u64]) -> bool {
        self.guards.iter().all(|guard| guard.evaluate(sizes) >= 0)
    }

    /// The body of each of its own loops, in order.
    pub fn loops(&self) -> impl Iterator<Item = &Program> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Repeat(repeat) = step { Some(&repeat.body) } else { None })
    }

    /// Replaces each kernel, those of its loops too.
    pub(crate) fn map_kernels(&mut self, change: &impl Fn(&Kernel) -> Kernel) {
        self.kernels.iter_mut().for_each(|kernel| *kernel = change(kernel));
        for step in &mut self.steps {
            if let Step::Repeat(repeat) = step {
                repeat.body.map_kernels(change);
            }
        }
    }

    /// What it requires, each with what to report if that is false.
    pub(crate) fn checks(&self) -> impl Iterator<Item = (Reading, &Failure)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Require(holds, failure) => Some((*holds, failure)),
            _ => None,
        })
    }

    /// Computes [`Program::host`].
    pub fn host_scalars(&self, parameters: &[Scalar], sizes: &[u64]) -> Vec<Scalar> {
        let mut values: Vec<Scalar> = Vec::with_capacity(self.host.len());
        for step in &self.host {
            values.push(match step {
                HostStep::Const(constant) => *constant,
                HostStep::Parameter(slot, _) => parameters[*slot as usize],
                HostStep::Size(size, dtype) => Scalar::from_int(*dtype, size.evaluate(sizes)),
                HostStep::Apply(op, args) => {
                    op.evaluate(&args.iter().map(|&arg| values[arg]).collect::<SmallVec<[_; 3]>>())
                }
            });
        }
        values
    }

    /// Allocates each buffer just before its first use, and releases it just after its last.
    pub(crate) fn manage_buffers(&mut self) {
        let work = std::mem::take(&mut self.steps);
        let mut last_use = vec![0; self.buffers.len()];
        for (position, step) in work.iter().enumerate() {
            step.buffers().iter().for_each(|&buffer| last_use[buffer] = position);
        }
        self.outputs.iter().for_each(|&output| last_use[output] = usize::MAX);
        let mut held: Vec<bool> = self.buffers.iter().map(|buffer| buffer.input.is_some()).collect();
        for step in &work {
            match step {
                Step::Repeat(repeat) => repeat.results.iter().for_each(|&result| held[result] = true),
                Step::Library(call) => call.results.iter().for_each(|&result| held[result] = true),
                Step::Take(take) => held[take.to] = true,
                _ => {}
            }
        }
        let mut allocate = |steps: &mut Vec<Step>, buffers: &[BufferId]| {
            steps.extend(
                buffers
                    .iter()
                    .filter(|&&id| !std::mem::replace(&mut held[id], true))
                    .map(|&id| Step::Allocate(id)),
            );
        };
        for (position, mut step) in work.into_iter().enumerate() {
            let mut done = step.buffers();
            allocate(&mut self.steps, &done);
            done.retain(|&id| last_use[id] == position);
            match &mut step {
                Step::Repeat(repeat) => {
                    repeat.last_uses = done.extract_if(.., |id| repeat.inputs.contains(id)).collect()
                }
                Step::Take(take) => take.is_last_use = done.extract_if(.., |id| *id == take.from).count() > 0,
                _ => {}
            }
            self.steps.push(step);
            self.steps.extend(done.into_iter().map(Step::Release));
        }
        // No kernel touches an empty output.
        allocate(&mut self.steps, &self.outputs);
    }
}

impl Argument {
    /// Its value, given [`Program::host_scalars`] and the sizes.
    pub fn evaluate(&self, host: &[Scalar], sizes: &[u64]) -> Scalar {
        match self {
            Argument::Size(size, dtype) => Scalar::from_int(*dtype, size.evaluate(sizes)),
            Argument::Host(slot) => host[*slot],
        }
    }
}
