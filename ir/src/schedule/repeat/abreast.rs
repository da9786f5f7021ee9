//! The short launches of a trip that do not depend on one another become one, whose groups are shared out among them.
//!
//! On a GPU such a launch costs more than its work, and leaves most of the device idle. So a trip is sorted into waves, each
//! launch into the earliest that follows all that it needs.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::crew::cooperates;
use crate::index::Expr;
use crate::kernel::{Builder, Inst, Kernel, Memory, Value};
use crate::lower::Lowering;
use crate::program::{BufferId, Launch, Program, Step, Take};
use crate::schedule::check_limits;
use crate::schedule::common::gpu::{self, ITEMS_PER_UNIT};
use crate::schedule::common::indexing::Indexer;
use crate::{Capabilities, DType, Family};

/// A launch is short if it would fill the device no more than this many times.
const MAX_FILLS: i64 = 4;

/// More would make a kernel that is slow to compile.
const MAX_ABREAST: usize = 8;

#[derive(Default)]
struct Wave {
    /// What comes before its short launches, in order.
    first: Vec<Step>,
    short: Vec<Launch>,
}

pub(super) fn launch_abreast(mut trip: Program, lowering: &Lowering) -> Program {
    if !lowering.fuse || lowering.capabilities.family != Family::Gpu {
        return trip;
    }
    let waves = waves(&trip, lowering);
    let (old, mut kernels) =
        (std::mem::take(&mut trip.kernels), IndexSet::<Kernel, FxBuildHasher>::default());
    trip.steps.clear();
    for Wave { first, short } in waves {
        for mut step in first {
            if let Step::Launch(launch) | Step::Take(Take { copy: launch, .. }) = &mut step {
                launch.kernel = kernels.insert_full(old[launch.kernel].clone()).0;
            }
            trip.steps.push(step);
        }
        for (kernel, launch) in bundles(&old, short, lowering.capabilities) {
            trip.steps.push(Step::Launch(Launch { kernel: kernels.insert_full(kernel).0, ..launch }));
        }
    }
    trip.kernels = kernels.into_iter().collect();
    trip.manage_buffers();
    trip
}

fn is_short(kernel: &Kernel, groups: &Expr, Lowering { capabilities, assumptions, .. }: &Lowering) -> bool {
    let most = i64::from(capabilities.compute_units) * ITEMS_PER_UNIT * MAX_FILLS;
    kernel.index_type == DType::I32
        && !kernel.barriers_order_buffers
        && !kernel.contains(|inst| matches!(inst, Inst::Poll { .. }))
        && assumptions.at_most(groups * i64::from(kernel.group_size), most)
}

fn waves(trip: &Program, lowering: &Lowering) -> Vec<Wave> {
    let mut waves: Vec<Wave> = Vec::new();
    // For each buffer, the first wave that may read it, and the first that may write it. No step goes before `floor`.
    let (mut readable, mut writable, mut floor) =
        (vec![0; trip.buffers.len()], vec![0; trip.buffers.len()], 0);
    for step in &trip.steps {
        let (wave, short) = match step {
            Step::Allocate(_) | Step::Release(_) => continue,
            Step::Take(take) => {
                let wave = writable[take.from].max(floor);
                (writable[take.from], writable[take.to], readable[take.to]) = (wave, wave, wave);
                (wave, None)
            }
            Step::Launch(launch) => {
                let kernel = &trip.kernels[launch.kernel];
                let bound =
                    launch.buffers.iter().copied().zip(kernel.buffers.iter().map(|binding| binding.writable));
                let earliest =
                    bound.clone().map(|(id, writes)| if writes { writable[id] } else { readable[id] });
                let is_short = is_short(kernel, &launch.groups, lowering);
                // Long launches keep their order, so that no more large arrays are held at once.
                let wave = earliest.fold(
                    if is_short { floor } else { floor.max(waves.len().saturating_sub(1)) },
                    usize::max,
                );
                for (id, writes) in bound {
                    writable[id] = writable[id].max(wave + 1);
                    readable[id] = if writes { wave + 1 } else { readable[id] };
                }
                (wave, is_short.then_some(launch))
            }
            Step::Repeat(_) | Step::Library(_) | Step::Require(..) => {
                floor = waves.len();
                (floor, None)
            }
        };
        waves.resize_with(waves.len().max(wave + 1), Wave::default);
        match short {
            Some(launch) => waves[wave].short.push(launch.clone()),
            None => waves[wave].first.push(step.clone()),
        }
    }
    waves
}

/// As few kernels as the device's limits allow, each with its launch.
fn bundles(kernels: &[Kernel], launches: Vec<Launch>, capabilities: &Capabilities) -> Vec<(Kernel, Launch)> {
    let mut bundles: Vec<(Vec<Launch>, (Kernel, Launch))> = Vec::new();
    for launch in launches {
        let grown =
            bundles.iter_mut().filter(|(members, _)| members.len() < MAX_ABREAST).find_map(|bundle| {
                let members = [&bundle.0[..], std::slice::from_ref(&launch)].concat();
                let joined = joined(kernels, &members)
                    .filter(|(kernel, _)| check_limits(kernel, capabilities).is_ok())?;
                *bundle = (members, joined);
                Some(())
            });
        if grown.is_none() {
            bundles.push((vec![launch.clone()], (kernels[launch.kernel].clone(), launch)));
        }
    }
    bundles.into_iter().map(|(_, joined)| joined).collect()
}

/// `None` if the launches need groups of different sizes.
fn joined(kernels: &[Kernel], launches: &[Launch]) -> Option<(Kernel, Launch)> {
    let own = || launches.iter().map(|launch| &kernels[launch.kernel]);
    let needed = own()
        .filter(|kernel| cooperates(kernel))
        .map(|kernel| kernel.group_size)
        .unique()
        .at_most_one()
        .ok()?;
    let size = needed.or(own().map(|kernel| kernel.group_size).max())?;
    let (mut builder, mut index) = (Builder::new(DType::I32, size), Indexer::default());
    let (b, size) = (&mut builder, i64::from(size));
    let (shared, [group, local]) = (overlaid_shared_arrays(b, &own().collect_vec()), gpu::ids(b));
    let (mut bound, mut groups) = (IndexMap::<BufferId, Memory>::new(), Expr::default());
    for ((launch, kernel), shared) in launches.iter().zip(own()).zip(shared) {
        let buffers = launch.buffers.iter().zip(&kernel.buffers);
        let buffers =
            buffers.map(|(&id, it)| *bound.entry(id).or_insert_with(|| b.buffer(it.dtype, it.writable)));
        let buffers = buffers.collect_vec();
        let scalars = launch.scalars.iter().zip(&kernel.scalars);
        let scalars =
            scalars.map(|(argument, &dtype)| index.argument(b, argument.clone(), dtype)).collect_vec();
        let (own_size, number) = (i64::from(kernel.group_size), &group - index.size(b, &groups));
        let item = &number * size + &local;
        let ids = if own_size == size {
            [number, local.clone()]
        } else {
            [item.div_floor(own_size), item.modulo(own_size)]
        };
        let count = index.size(b, &launch.groups);
        let is_own = index.inside(b, &ids[0], &count);
        b.when(is_own, |b| {
            let ids: [Value; 2] = ids.map(|id| index.value(b, &id));
            kernel.inline(b, [&buffers, &shared], &scalars, ids);
        });
        groups = groups + (&launch.groups * own_size).div_ceil(size);
    }
    let origins = launches.iter().flat_map(|launch| &launch.origins).unique().cloned().collect();
    let (buffers, scalars) = (bound.into_keys().collect(), index.into_arguments());
    Some((builder.finish(), Launch { kernel: 0, groups, buffers, scalars, origins }))
}

/// Each kernel's shared arrays. A group runs only one kernel, so they can all use the same.
fn overlaid_shared_arrays(b: &mut Builder, kernels: &[&Kernel]) -> Vec<Vec<Memory>> {
    let places = |kernel: &Kernel| {
        let earlier = |slot: usize| {
            kernel.shared[..slot].iter().filter(|it| it.dtype == kernel.shared[slot].dtype).count()
        };
        (0..kernel.shared.len()).map(|slot| (kernel.shared[slot].dtype, earlier(slot))).collect_vec()
    };
    let mut lengths = IndexMap::<(DType, usize), u32>::new();
    for (place, array) in kernels.iter().flat_map(|kernel| places(kernel).into_iter().zip(&kernel.shared)) {
        lengths.entry(place).and_modify(|len| *len = array.len.max(*len)).or_insert(array.len);
    }
    let memories: IndexMap<_, _> =
        lengths.into_iter().map(|(place, len)| (place, b.shared(place.0, len))).collect();
    kernels.iter().map(|kernel| places(kernel).iter().map(|place| memories[place]).collect()).collect()
}
