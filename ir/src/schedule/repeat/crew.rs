//! The one group of work-items that makes a run of trips, and how it stands in for each launch of a trip.
//!
//! On a CPU it is one work-item, and a launch is one task. On a GPU it does a launch's groups in turn, and a barrier
//! does what the end of the launch did.

use itertools::Itertools;

use crate::kernel::{Builder, Inst, Kernel, Source, Value, walk};
use crate::{Capabilities, DType, Family, Op};

/// A GPU's launch takes about 3 µs on an H100, and a group's turn under 1 µs.
const MAX_GPU_GROUPS: i64 = 4;

/// State that is not computed in place is copied on each trip. This many bytes take about as long as a launch.
const MAX_COPIED_CPU_BYTES: i64 = 1 << 16;
const MAX_COPIED_GPU_BYTES: i64 = 1 << 13;

#[derive(Clone, Copy)]
pub(super) struct Crew {
    size: u32,
    on_gpu: bool,
}

/// Whether its work-items must run together.
pub(super) fn cooperates(kernel: &Kernel) -> bool {
    !kernel.shared.is_empty() || kernel.contains(Inst::is_collective)
}

fn meets_in_nested_loops(kernel: &Kernel) -> bool {
    let loops_around = |inst: &Inst, test: &dyn Fn(&Inst) -> bool| {
        let mut found = false;
        if let Inst::Loop(repeat) = inst {
            walk(&repeat.body, &mut |inner| found |= test(inner));
        }
        found
    };
    kernel.contains(|outer| loops_around(outer, &|inner| loops_around(inner, &Inst::is_collective)))
}

impl Crew {
    /// `None` if no one group can do all these kernels.
    pub fn new(kernels: &[Kernel], capabilities: &Capabilities) -> Option<Crew> {
        if capabilities.family == Family::Cpu {
            return Some(Crew { size: 1, on_gpu: false });
        }
        // PoCL miscompiles such a kernel inside two more loops. It is long, so a launch adds little.
        if kernels.iter().any(meets_in_nested_loops) {
            return None;
        }
        let needed = kernels.iter().filter(|kernel| cooperates(kernel)).map(|kernel| kernel.group_size);
        let size =
            needed.unique().at_most_one().ok()?.or(kernels.iter().map(|kernel| kernel.group_size).max())?;
        capabilities.barriers_order_buffers.then_some(Crew { size, on_gpu: true })
    }

    /// The most groups in a launch that it takes on.
    pub fn max_groups(self) -> i64 {
        if self.on_gpu { MAX_GPU_GROUPS } else { 1 }
    }

    pub fn max_copied_bytes(self) -> i64 {
        if self.on_gpu { MAX_COPIED_GPU_BYTES } else { MAX_COPIED_CPU_BYTES }
    }

    pub fn builder(self) -> Builder {
        let mut builder = Builder::new(DType::I32, self.size);
        if self.on_gpu {
            builder.let_barriers_order_buffers();
        }
        builder
    }

    /// Makes all that was written so far visible to the whole crew.
    pub fn meet(self, b: &mut Builder) {
        if self.on_gpu {
            b.barrier();
        }
    }

    /// Calls `work` with the group's and the work-item's number, for each work-item of a launch. `groups` gives how many
    /// groups that has.
    pub fn launch(
        self,
        b: &mut Builder,
        kernel: &Kernel,
        groups: impl FnOnce(&mut Builder) -> Value,
        work: impl Fn(&mut Builder, [Value; 2]),
    ) {
        let zero = b.int(DType::I32, 0);
        if !self.on_gpu {
            return work(b, [zero; 2]);
        }
        let (groups, own) = (groups(b), b.define(Source::LocalId));
        if kernel.group_size == self.size {
            b.repeat((zero, groups, 1), &[], |b, group, _| {
                work(b, [group, own]);
                if cooperates(kernel) {
                    b.barrier();
                }
                Vec::new()
            });
        } else {
            let size = b.int(DType::I32, kernel.group_size.into());
            let items = b.apply(Op::Mul, &[groups, size]);
            self.share_out(b, items, |b, item| {
                let ids = [Op::Div, Op::Rem].map(|op| b.apply(op, &[item, size]));
                work(b, ids);
            });
        }
        if !cooperates(kernel) {
            b.barrier();
        }
    }

    /// Calls `work` once for each index under `count`. An index always goes to the same work-item.
    pub fn share_out(self, b: &mut Builder, count: Value, work: impl Fn(&mut Builder, Value)) {
        let zero = b.int(DType::I32, 0);
        if self.on_gpu {
            let own = b.define(Source::LocalId);
            b.repeat((own, count, self.size), &[], |b, index, _| {
                work(b, index);
                Vec::new()
            });
        } else if b.as_constant(count).is_some_and(|count| count.to_int() == 1) {
            work(b, zero);
        } else {
            b.for_each_lane((zero, count), work);
        }
    }
}
