//! Turns groups of stages into kernels and launches. There is one family of schedules for CPUs and one for GPUs.

mod cpu;
mod emit;
mod gpu;
mod indexing;
mod nest;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use self::emit::Emitter;
use self::nest::Nest;
use crate::error::{Error, Result};
use crate::graph::Type;
use crate::index::{Assumptions, Expr};
use crate::kernel::{Builder, Kernel, coalesce};
use crate::program::{Buffer, Launch, Program, Step};
use crate::stage::{Array, ArrayId, Placement, Stages};
use crate::{Capabilities, DType, Family};

/// The most reductions that one kernel has room for.
pub(crate) fn max_reductions(capabilities: &Capabilities) -> usize {
    let accumulators = match capabilities.family {
        Family::Cpu => cpu::COLUMNS,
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
}

pub(crate) fn schedule(
    stages: Stages,
    capabilities: &Capabilities,
    assumptions: Assumptions,
    index_type: DType,
) -> Result<Program> {
    let Stages { arrays, host, groups, outputs, checks, .. } = stages;
    let (kernels, steps) = Default::default();
    let mut scheduler =
        Scheduler { capabilities, assumptions: &assumptions, index_type, arrays, kernels, steps };
    for group in groups {
        // A long reduction leaves partial results, which are then reduced in the same way.
        let mut next = Some(Nest::new(group, &scheduler.arrays));
        while let Some(nest) = next {
            next = match capabilities.family {
                Family::Cpu => cpu::schedule(&mut scheduler, &nest),
                Family::Gpu => gpu::schedule(&mut scheduler, &nest),
            };
        }
    }
    let Scheduler { arrays, kernels, mut steps, .. } = scheduler;
    kernels.iter().try_for_each(|kernel| check_limits(kernel, capabilities))?;
    steps.extend(checks.into_iter().map(|(array, message)| Step::Require(array, message)));
    let buffers = arrays.iter().map(|array| Buffer {
        dtype: array.ty.dtype,
        len: array.ty.elements(),
        input: if let Placement::Input(slot) = array.placement { Some(slot) } else { None },
    });
    let (guards, kernels) = (assumptions.into_guards(), kernels.into_iter().collect());
    let mut program = Program { guards, kernels, buffers: buffers.collect(), host, steps, outputs };
    program.manage_buffers();
    Ok(program)
}

/// Fusion keeps within the limits, but it cannot split one loop's body.
fn check_limits(kernel: &Kernel, capabilities: &Capabilities) -> Result<()> {
    let limits = [
        ("arrays", kernel.buffers.len(), capabilities.max_buffers),
        ("scalars", kernel.scalars.len(), capabilities.max_scalars),
    ];
    match limits.into_iter().find(|(_, used, limit)| used > limit) {
        Some((what, used, limit)) => Err(Error::Unsupported(format!(
            "one kernel needs {used} {what}, and the device's limit is {limit}"
        ))),
        None => Ok(()),
    }
}

impl Scheduler<'_> {
    /// Builds a kernel and launches it.
    fn launch(&mut self, groups: Expr, group_size: i64, build: impl FnOnce(&mut Emitter, &mut Builder)) {
        let mut builder = Builder::new(self.index_type, group_size as u32);
        let mut emitter = Emitter::new(&self.arrays);
        build(&mut emitter, &mut builder);
        let mut kernel = builder.finish();
        coalesce(&mut kernel, if self.capabilities.family == Family::Cpu { &[4, 3, 2] } else { &[4, 2] });
        let (buffers, scalars) = emitter.into_arguments();
        let kernel = self.kernels.insert_full(kernel).0;
        self.steps.push(Step::Launch(Launch { kernel, groups, buffers, scalars }));
    }

    /// Plans to reduce each result in `parts` parts, unless there is only one.
    fn split(&mut self, nest: &Nest, parts: Expr, parts_first: bool) -> Split {
        if self.assumptions.at_most(&parts, 1) {
            return Split { parts: 1.into(), parts_first, partials: Vec::new() };
        }
        let len = nest.outputs() * &parts;
        let first = self.arrays.len();
        for (_, result) in nest.reductions() {
            let Array { ty: Type { dtype, .. }, node, .. } = self.arrays[result];
            self.arrays.push(Array {
                ty: Type { dtype, shape: vec![len.clone()] },
                placement: Placement::Memory,
                node,
            });
        }
        Split { parts, parts_first, partials: (first..self.arrays.len()).collect() }
    }
}

/// How a reduction is shared out.
struct Split {
    parts: Expr,
    /// Whether the partial results are laid out as `[part, result]` or as `[result, part]`.
    parts_first: bool,
    /// An array for each reduction; none if there is a single part.
    partials: Vec<ArrayId>,
}

impl Split {
    fn is_whole(&self) -> bool {
        self.partials.is_empty()
    }

    /// Puts something about the parts on the proper side of the same about the results.
    fn arrange<T>(&self, part: T, mut results: Vec<T>) -> Vec<T> {
        results.insert(if self.parts_first { 0 } else { results.len() }, part);
        results
    }
}
