//! A GPU's work-item computes all the components at one position, and its group stores them through shared memory.
//!
//! Stored directly, each component would write a few bytes of a different part of memory for each work-item.

use itertools::Itertools;

use crate::index::Expr;
use crate::kernel::Address;
use crate::schedule::Scheduler;
use crate::schedule::common::gpu::{WARP, group_size, ids};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN};
use crate::schedule::common::nest::Nest;
use crate::stage::{ArrayId, Placement};

/// With fewer stores at a position, the cache merges them well enough.
const MIN_STORES: i64 = 5;

/// A smaller map takes no longer than its launch.
const MIN_ELEMENTS: i64 = 1 << 18;

#[derive(Clone, Debug)]
pub(super) struct Stacks {
    components: i64,
    group_size: i64,
    stored: Vec<ArrayId>,
}

impl Stacks {
    pub fn choose(scheduler: &Scheduler, nest: &Nest) -> Option<Stacks> {
        let (components, capabilities) = (nest.short_axis()?, scheduler.capabilities);
        let stores = components >> components.trailing_zeros().min(RUN.ilog2());
        let stored = nest
            .results()
            .filter(|&array| scheduler.arrays[array].placement == Placement::Memory)
            .collect_vec();
        let types = stored.iter().map(|&array| scheduler.arrays[array].ty.dtype);
        let pays = stores >= MIN_STORES
            && types.clone().all(|dtype| dtype.bytes() >= 4)
            && scheduler
                .assumptions
                .at_most(scheduler.grain(MIN_ELEMENTS), nest.domain.iter().product::<Expr>());
        // Half of the memory leaves room for another group.
        let bytes = 2 * components as usize * types.map(|dtype| dtype.bytes()).sum::<usize>();
        let room = capabilities.max_shared_bytes.checked_div(bytes)? as i64;
        (pays && room >= WARP).then(|| Stacks {
            components,
            group_size: group_size(capabilities).min(1 << room.ilog2()),
            stored,
        })
    }

    pub fn schedule(self, scheduler: &mut Scheduler, nest: &Nest) {
        let Stacks { components, group_size, stored } = scheduler.adopt("a map of stacks", self);
        let item = Item::with_run(scheduler, nest, components);
        let positions: Expr = item.domain.iter().product();
        scheduler.launch(positions.div_ceil(group_size), group_size, |emitter, b| {
            let ([group, local], positions) = (ids(b), emitter.index.size(b, &positions));
            let (first, len) = (group * group_size, group_size * components);
            let scratch =
                stored.iter().map(|&array| (array, b.shared(emitter.dtype(array), len as u32))).collect_vec();
            let in_range = emitter.index.less(b, &(&first + &local), &positions);
            b.when(in_range, |b| {
                let at = emitter.index.unflatten(b, &(&first + &local), &item.domain);
                let own = emitter.index.value(b, &(&local * components));
                emitter.diverted =
                    scratch.iter().map(|&(array, memory)| (array, Address::new(memory, own))).collect();
                item.emit(emitter, b, &at);
                emitter.diverted.clear();
            });
            b.barrier();
            let count = ((positions - &first) * components).at_most(len);
            let [start, end] = [&local, &count].map(|limit| emitter.index.value(b, limit));
            b.for_each((start, end, group_size as u32), |b, slot| {
                for &(array, memory) in &scratch {
                    let element = b.load(Address::new(memory, slot));
                    emitter.store(b, array, &(&first * components + unknown(slot)), element);
                }
            });
        });
    }
}
