//! Turns groups of stages into kernels and launches. There is one family of schedules for CPUs and one for GPUs.
//!
//! A schedule is a small value. It is chosen from the sizes and the capabilities before any code is emitted, and
//! explanations print it.

mod chain;
mod common;
mod map;
mod pack;
mod product;
mod reduce;
mod repeat;
mod scan;
mod scatter;
mod sort;
mod update;
mod user_kernel;

use std::fmt;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use self::chain::{rows, tiles};
use self::common::emit::Emitter;
use self::common::nest::Nest;
use self::common::{cpu, gpu, index_width};
use self::map::transpose;
use crate::error::{Error, Result};
use crate::graph::{CHAIN_TERMS, Origin, Type};
use crate::index::{Assumptions, Expr};
use crate::kernel::{AtomicOp, Builder, Inst, Kernel, Memory, coalesce};
use crate::lower::Lowering;
use crate::program::{Buffer, Launch, LibraryCall, Program, Reading, Step};
use crate::stage::{
    Array, ArrayId, Blocking, Chain, Group, Placement, Room, Sink, Stages, Standalone, Verdict,
};
use crate::{Capabilities, DType, Family};

/// What these schedules can hold, for fusion to keep within.
pub(crate) const ROOM: Room = Room { max_reductions, max_row: rows::max_row, reread_rows: rows::reread_rows };

fn max_reductions(capabilities: &Capabilities) -> usize {
    let accumulators = match capabilities.family {
        Family::Cpu => capabilities.grain(cpu::COLUMNS),
        Family::Gpu => gpu::group_size(capabilities),
    };
    capabilities.max_shared_bytes / (accumulators as usize * size_of::<u64>())
}

/// Collects the kernels and launches of a program.
struct Scheduler<'a> {
    capabilities: &'a Capabilities,
    assumptions: &'a Assumptions,
    index_type: DType,
    arrays: Vec<Array>,
    kernels: IndexSet<Kernel, FxBuildHasher>,
    steps: Vec<Step>,
    /// Those of the chain that is being scheduled.
    origins: Vec<Origin>,
    choices: Vec<Choice>,
}

/// A schedule, and how many launches, loops and calls come before its own.
struct Choice {
    step: usize,
    work: &'static str,
    schedule: Box<dyn fmt::Debug>,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "from step {}, {}: {:?}", self.step, self.work, self.schedule)
    }
}

/// The program has no guards yet. `place` ends the title under which the schedules are observed.
pub(crate) fn schedule(stages: Stages, lowering: &mut Lowering, place: &str) -> Result<Program> {
    let Stages { arrays, host, chains, outputs, checks, origins, .. } = stages;
    let mut scheduler = Scheduler::new(arrays, lowering);
    for chain in chains {
        let stages = chain.groups.iter().flat_map(|group| group.stages.iter().chain(&group.epilogue));
        let results = stages.flat_map(|stage| &stage.results);
        scheduler.origins =
            results.filter_map(|(_, array)| origins.get(array)).flatten().unique().cloned().collect();
        index_width::schedule(&mut scheduler, chain, lowering)?;
    }
    let Scheduler { arrays, kernels, mut steps, choices, .. } = scheduler;
    (lowering.observe)(&format!("schedules{place}"), &choices.iter().format(""));
    kernels.iter().try_for_each(|kernel| check_limits(kernel, lowering.capabilities))?;
    steps.extend(checks.into_iter().map(|(verdict, failure)| match verdict {
        Verdict::Host(slot) => Step::Require(Reading::Host(slot), failure),
        Verdict::Array(array) => Step::Require(Reading::Buffer(array), failure),
    }));
    let buffers = arrays.iter().map(|array| Buffer {
        dtype: array.ty.dtype,
        len: array.ty.elements(),
        input: if let Placement::Input(slot) = array.placement { Some(slot) } else { None },
    });
    let kernels = kernels.into_iter().collect();
    let mut program =
        Program { guards: Vec::new(), kernels, buffers: buffers.collect(), host, steps, outputs };
    program.manage_buffers();
    Ok(program)
}

/// Fusion keeps within the limits, but it cannot split a loop's body or a user's kernel.
fn check_limits(kernel: &Kernel, capabilities: &Capabilities) -> Result<()> {
    if !capabilities.shared_compare_exchange && kernel.contains(compares_and_exchanges_shared) {
        let message = "the device's driver cannot compare and exchange an element of a shared array";
        return Err(Error::Unsupported(message.into()));
    }
    let shared =
        kernel.shared.iter().map(|array| array.len as usize * capabilities.shared_bytes(array.dtype)).sum();
    let limits = [
        ("arrays", kernel.buffers.len(), capabilities.max_buffers),
        ("scalars", kernel.scalars.len(), capabilities.max_scalars),
        ("bytes of shared memory", shared, capabilities.max_shared_bytes),
        ("work-items in a tile", kernel.group_size as usize, capabilities.max_group_size as usize),
    ];
    match limits.into_iter().find(|(_, used, limit)| used > limit) {
        Some((what, used, limit)) => Err(Error::Unsupported(format!(
            "one kernel needs {used} {what}, and the device's limit is {limit}"
        ))),
        None => Ok(()),
    }
}

fn compares_and_exchanges_shared(inst: &Inst) -> bool {
    matches!(inst, Inst::Atomic { op: AtomicOp::CompareExchange { .. }, at, .. } if matches!(at.memory, Memory::Shared(_)))
}

impl<'a> Scheduler<'a> {
    fn new(arrays: Vec<Array>, lowering: &Lowering<'a>) -> Scheduler<'a> {
        let Lowering { capabilities, assumptions, index_type, .. } = *lowering;
        Scheduler {
            capabilities,
            assumptions,
            index_type,
            arrays,
            kernels: IndexSet::default(),
            steps: Vec::new(),
            origins: Vec::new(),
            choices: Vec::new(),
        }
    }

    fn chain(&mut self, mut chain: Chain, lowering: &mut Lowering) -> Result<()> {
        match &chain.blocking {
            Blocking::Whole => return self.group(chain.groups.remove(0), lowering),
            Blocking::Rows => rows::schedule(self, chain.groups),
            Blocking::Tiles(tiling) => tiles::schedule(self, chain.groups, tiling),
        }
        Ok(())
    }

    fn group(&mut self, group: Group, lowering: &mut Lowering) -> Result<()> {
        let stage = &group.stages[0];
        match &stage.sink {
            Sink::Standalone(Standalone::Repeat(body)) => {
                self.steps.push(repeat::schedule(stage, body, lowering)?)
            }
            Sink::Standalone(Standalone::Library(library)) => self.steps.push(Step::Library(LibraryCall {
                library: library.clone(),
                operands: stage.reads().map(|(array, _)| array).collect(),
                results: stage.results.iter().map(|&(_, array)| array).collect(),
                origins: self.origins.clone(),
            })),
            Sink::Standalone(Standalone::Pack) => pack::schedule(self, stage),
            Sink::Standalone(Standalone::Sort) => sort::schedule(self, stage),
            Sink::Standalone(Standalone::Kernel(kernel)) => user_kernel::schedule(self, stage, kernel),
            Sink::Scan(..) => scan::schedule(self, &Nest::new(group, &self.arrays)),
            Sink::Scatter(..) => scatter::schedule(self, &Nest::new(group, &self.arrays))?,
            Sink::Update(overwrite) => {
                let overwrite = overwrite.clone();
                update::schedule(self, &Nest::new(group, &self.arrays), &overwrite);
            }
            Sink::Store | Sink::Reduce(..) => self.nest(Nest::new(group, &self.arrays)),
        }
        Ok(())
    }

    /// Schedules element-wise work and reductions. A long reduction leaves partial results, which are then
    /// reduced in the same way.
    fn nest(&mut self, nest: Nest) {
        let mut next = Some(nest);
        while let Some(nest) = next {
            next = if let Some(product) = product::ProductSchedule::new(self, &nest) {
                product.schedule(self)
            } else if let Some(transposition) = transpose::Transposition::new(self, &nest) {
                return self.adopt("a transpose", transposition).schedule(self, nest);
            } else {
                let nest = transpose::reduce_in_order(self, nest).with_pinned_sizes(self.assumptions);
                if !nest.reduced.contains(&true) {
                    return map::schedule(self, &map::reshapes::with_axes_parted(self, nest));
                }
                reduce::schedule(self, &nest)
            };
        }
    }

    /// Notes a schedule for explanations, and gives it back.
    fn adopt<S: fmt::Debug + Clone + 'static>(&mut self, work: &'static str, schedule: S) -> S {
        self.choices.push(Choice { step: self.steps.len(), work, schedule: Box::new(schedule.clone()) });
        schedule
    }

    fn grain(&self, usual: i64) -> i64 {
        self.capabilities.grain(usual)
    }

    fn on_cpu(&self) -> bool {
        self.capabilities.family == Family::Cpu
    }

    /// Builds a kernel and launches it.
    fn launch(&mut self, groups: Expr, group_size: i64, build: impl FnOnce(&mut Emitter, &mut Builder)) {
        let mut builder = Builder::new(self.index_type, group_size as u32);
        let mut emitter = Emitter::new(&self.arrays, self.capabilities);
        build(&mut emitter, &mut builder);
        let mut kernel = builder.finish();
        coalesce(&mut kernel, if self.on_cpu() { &[4, 3, 2] } else { &[4, 2] });
        let (buffers, scalars) = emitter.into_arguments();
        let kernel = self.kernels.insert_full(kernel).0;
        self.steps.push(Step::Launch(Launch {
            kernel,
            groups,
            buffers,
            scalars,
            origins: self.origins.clone(),
        }));
    }

    /// Launches a kernel that runs `body`, which takes about `work` additions, at every index of a shape that
    /// has at least one axis and one element.
    fn parallel(
        &mut self,
        shape: &[Expr],
        work: Expr,
        body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
    ) {
        if self.on_cpu() { cpu::parallel(self, shape, work, body) } else { gpu::parallel(self, shape, body) }
    }

    /// A new array in memory, which explanations attribute to the same node as `like`.
    fn temporary(&mut self, like: ArrayId, dtype: Option<DType>, shape: Vec<Expr>) -> ArrayId {
        let Array { ty, node, .. } = &self.arrays[like];
        self.arrays.push(Array {
            ty: Type { dtype: dtype.unwrap_or(ty.dtype), shape },
            placement: Placement::Memory,
            node: *node,
        });
        self.arrays.len() - 1
    }

    /// The bytes in one set of a nest's accumulators.
    fn accumulated_bytes(&self, nest: &Nest) -> i64 {
        nest.accumulated().map(|array| self.arrays[array].ty.dtype.bytes() as i64).sum()
    }

    /// A new array for each that a nest accumulates.
    fn temporaries(&mut self, nest: &Nest, shape: &[Expr]) -> Vec<ArrayId> {
        nest.accumulated().map(|array| self.temporary(array, None, shape.to_vec())).collect()
    }

    /// Plans to reduce each result in `parts` parts, unless there is only one.
    fn split(&mut self, nest: &Nest, parts: Expr, parts_first: bool) -> Split {
        if self.assumptions.at_most(&parts, 1) {
            return Split { parts_first, ..Split::whole() };
        }
        Split { partials: self.temporaries(nest, &[nest.outputs() * &parts]), parts, parts_first }
    }

    /// The longest chain of additions for one accumulator. With many results, as in a matrix product, splitting
    /// gains no parallelism and its partial results are large, so the chains may be longer.
    fn max_chain(&self, nest: &Nest, usual: i64) -> i64 {
        if nest.is_chained() {
            return CHAIN_TERMS;
        }
        let few = nest.has_loop() || self.assumptions.at_most(nest.outputs(), self.grain(1 << 16));
        self.grain(if few { usual } else { 4096 })
    }
}

/// How a reduction is shared out.
struct Split {
    parts: Expr,
    /// Whether the partial results are laid out as `[part, result]` or as `[result, part]`.
    parts_first: bool,
    /// An array for each that is accumulated; none if there is a single part.
    partials: Vec<ArrayId>,
}

impl Split {
    fn whole() -> Split {
        Split { parts: 1.into(), parts_first: true, partials: Vec::new() }
    }

    fn is_whole(&self) -> bool {
        self.partials.is_empty()
    }

    /// Puts something about the parts on the proper side of the same about the results.
    fn arrange<T>(&self, part: T, mut results: Vec<T>) -> Vec<T> {
        results.insert(if self.parts_first { 0 } else { results.len() }, part);
        results
    }
}

/// Run number `run` of those of `length` that cover `0..extent`.
fn nth_run(run: &Expr, length: impl Into<Expr>, extent: &Expr) -> [Expr; 2] {
    let length: Expr = length.into();
    [run * &length, ((run + 1) * length).at_most(extent)]
}
