//! Scatters on a GPU, by atomics. Copies of a small result, in shared memory or in a buffer, keep those from colliding.

use itertools::Itertools;

use super::{UPDATES_PER_ELEMENT, fixed_point, sends_rows, total_cells};
use crate::error::{Error, Result};
use crate::float_sum::FloatSum;
use crate::index::Expr;
use crate::kernel::{Address, AtomicOp, Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, all};
use crate::schedule::common::nest::Nest;
use crate::schedule::{Scheduler, nth_run};
use crate::stage::ArrayId;
use crate::{Capabilities, DType, Op};

/// The most elements of a group's private copy. The small size leaves room for more groups at once.
const SHARED_SIZES: [i64; 2] = [256, 4096];

/// The most elements in all the copies in a buffer, which should stay in the cache.
const MAX_COPIED: i64 = 1 << 17;

/// The trips of a work-item's loop over updates.
const MIN_TRIPS: i64 = 4;
const MAX_TRIPS: i64 = 128;

/// With rows this long, few work-items of a warp meet in a bin. With so few rows, the groups' copies are far less than the
/// updates.
const MIN_PLAIN_SUM_ROW: i64 = 16;
const MAX_PLAIN_SUM_ROWS: i64 = 128;

/// Elements as the type that atomics work on.
struct Cells<'a> {
    nest: &'a Nest,
    dtype: DType,
    cell: DType,
    native: Option<AtomicOp>,
    /// Whether a cell in a shared array can be updated.
    may_be_shared: bool,
}

impl<'a> Cells<'a> {
    fn new(nest: &'a Nest, dtype: DType, capabilities: &Capabilities) -> Result<Cells<'a>> {
        let op = nest.combiners().next().expect("a scatter has one").lone_op;
        if capabilities.sums_atomically(op, dtype) {
            return Ok(Cells { nest, dtype, cell: dtype, native: Some(AtomicOp::Add), may_be_shared: false });
        }
        if dtype.bytes() > 4 {
            return Err(Error::Unsupported(
                "a scatter of 64-bit elements is limited to 2^31 updates on a GPU".into(),
            ));
        }
        // A narrow integer is widened, and wraps again when it is narrowed.
        let native = match op.filter(|_| !dtype.is_float()) {
            Some(Op::Add) => Some(AtomicOp::Add),
            Some(Op::Min) => Some(AtomicOp::Min),
            Some(Op::Max) => Some(AtomicOp::Max),
            Some(Op::And) => Some(AtomicOp::And),
            Some(Op::Or) => Some(AtomicOp::Or),
            Some(Op::Xor) => Some(AtomicOp::Xor),
            _ => None,
        };
        let cell = if dtype.is_signed() { DType::I32 } else { DType::U32 };
        let may_be_shared = native.is_some() || capabilities.shared_compare_exchange;
        Ok(Cells { nest, dtype, cell, native, may_be_shared })
    }

    fn convert(&self, b: &mut Builder, value: Value, to: DType) -> Value {
        if self.cell == self.dtype {
            return value;
        }
        b.apply(if self.dtype.is_float() { Op::Bitcast(to) } else { Op::Cast(to) }, &[value])
    }

    fn identity(&self, emitter: &mut Emitter, b: &mut Builder) -> Value {
        let identity = emitter.identities(b, self.nest)[0];
        self.convert(b, identity, self.cell)
    }

    fn update(&self, emitter: &mut Emitter, b: &mut Builder, at: Address, cell: Value) {
        if let Some(op) = self.native {
            b.atomic(op, at, cell);
            return;
        }
        let (value, zero, yes) = (self.convert(b, cell, self.dtype), b.int(self.cell, 0), b.constant(true));
        let (current, attempts) =
            (b.atomic(AtomicOp::Or, at, zero), (b.constant(0i32), b.constant(i32::MAX - 1), 1));
        b.repeat(attempts, &[current, yes], |b, _, state| {
            let &[expected, pending] = state else { unreachable!("there are two variables") };
            let old = self.convert(b, expected, self.dtype);
            let new = emitter.combine(b, self.nest, &[old], &[value])[0];
            let new = self.convert(b, new, self.cell);
            // Most updates of a minimum or a maximum change nothing.
            let changes = b.apply(Op::Ne, &[new, expected]);
            let is_due = b.apply(Op::And, &[pending, changes]);
            b.exit_unless(is_due);
            let found = b.atomic(AtomicOp::CompareExchange { expected }, at, new);
            vec![found, b.apply(Op::Ne, &[found, expected])]
        });
    }
}

struct Scatter {
    item: Item,
    /// The result's shape, and its number of elements.
    shape: Vec<Expr>,
    bins: Expr,
    /// The number of copies in the buffer.
    copies: Expr,
    /// See [`Copies::is_by_group`].
    is_by_group: bool,
}

/// The private copies of the result.
#[derive(Clone, Debug)]
struct Copies {
    in_buffer: Expr,
    /// The length of a group's own, if it has one.
    shared_len: Option<i64>,
    /// Whether each group hands its own in to one in the buffer that is its alone. It then takes only as many rows as it has
    /// work-items, so a float sum has no longer a chain than a reduction has, and needs no wide cells.
    is_by_group: bool,
}

impl Copies {
    fn choose(
        scheduler: &Scheduler,
        cells: &Cells,
        (item, shape): (&Item, &[Expr]),
        sum: Option<FloatSum>,
    ) -> Copies {
        let (assumptions, capabilities) = (scheduler.assumptions, scheduler.capabilities);
        let [runs, bins] = [&item.domain[..], shape].map(|extents| extents.iter().product::<Expr>());
        let worthwhile = runs.div_floor(&bins * UPDATES_PER_ELEMENT);
        let has_long_rows = || {
            item.run == 1
                && !item.nest.has_loop()
                && sends_rows(cells.nest, shape)
                && assumptions.at_most(scheduler.grain(MIN_PLAIN_SUM_ROW), &shape[shape.len() - 1])
                && assumptions.at_most(shape[..shape.len() - 1].iter().product::<Expr>(), MAX_PLAIN_SUM_ROWS)
        };
        let fits =
            |&len: &i64| len as usize * 4 <= capabilities.max_shared_bytes && assumptions.at_most(&bins, len);
        let shared_len = SHARED_SIZES
            .into_iter()
            .filter(|_| cells.may_be_shared && (sum.is_none() || has_long_rows()))
            .find(fits)
            .filter(|_| assumptions.at_most(1, &worthwhile));
        if sum.is_some() && shared_len.is_some() {
            return Copies {
                in_buffer: runs.div_ceil(span(scheduler, item, true)),
                shared_len,
                is_by_group: true,
            };
        }
        let wanted = worthwhile.at_most(Expr::from(scheduler.grain(MAX_COPIED)).div_floor(bins));
        // Groups can all add their own copies to one by single atomics, but not by exchanges that are tried again.
        let is_copied = (shared_len.is_none() || cells.native.is_none()) && !assumptions.at_most(&wanted, 1);
        Copies { in_buffer: if is_copied { wanted } else { 1.into() }, shared_len, is_by_group: false }
    }
}

/// The runs of updates that one group takes.
fn span(scheduler: &Scheduler, item: &Item, is_by_group: bool) -> Expr {
    if is_by_group {
        return &item.domain[item.domain.len() - 1] * gpu::group_size(scheduler.capabilities);
    }
    let to_fill = i64::from(scheduler.capabilities.compute_units) * gpu::ITEMS_PER_UNIT;
    let max_trips = if item.nest.has_loop() { MIN_TRIPS } else { MAX_TRIPS };
    let trips = item.domain.iter().product::<Expr>().div_ceil(to_fill);
    trips.at_least(MIN_TRIPS).at_most(max_trips) * gpu::group_size(scheduler.capabilities)
}

pub(super) fn schedule(
    scheduler: &mut Scheduler,
    nest: &Nest,
    result: ArrayId,
    sum: Option<FloatSum>,
) -> Result<()> {
    let ty = scheduler.arrays[result].ty.clone();
    // Neighbouring work-items then update neighbouring bins, which takes far fewer atomic accesses to memory.
    let takes_runs = !sends_rows(nest, &ty.shape) || nest.short_axis().is_some();
    let (cells, item) =
        (Cells::new(nest, ty.dtype, scheduler.capabilities)?, Item::new(scheduler, nest, takes_runs));
    let bins = ty.elements();
    let copies = Copies::choose(scheduler, &cells, (&item, &ty.shape), sum);
    let Copies { in_buffer: copies, shared_len, is_by_group } = scheduler.adopt("a scatter", copies);
    let is_copied = copies != 1;
    let elements = if is_copied { scheduler.temporary(result, None, vec![&copies * &bins]) } else { result };
    let scatter = Scatter { item, shape: ty.shape, bins, copies, is_by_group };
    match sum.filter(|_| !is_by_group) {
        Some(sum) => scatter.sum(scheduler, nest, sum, elements),
        None => scatter.combine(scheduler, &cells, shared_len, elements),
    }
    if is_copied {
        let Scatter { copies, bins, .. } = scatter;
        scheduler.nest(nest.over_arrays(&[elements], &[result], vec![copies, bins], vec![true, false]));
    }
    Ok(())
}

impl Scatter {
    /// The elements of all the copies in the buffer.
    fn len(&self) -> Expr {
        &self.copies * &self.bins
    }

    fn sum(&self, scheduler: &mut Scheduler, nest: &Nest, sum: FloatSum, elements: ArrayId) {
        let whole = vec![self.len() * sum.width()];
        let cells = scheduler.temporary(elements, Some(sum.cell()), whole.clone());
        scheduler.parallel(&whole, 1.into(), |emitter, b, at| {
            let zero = b.int(sum.cell(), 0);
            emitter.store(b, cells, &at[0], zero);
        });
        let mut pass = |update: &dyn Fn(&mut Builder, Address, Value)| {
            self.launch(scheduler, |emitter, b, share| {
                let copy = self.copy_of(emitter, b, &share.work_item());
                self.for_each_update(emitter, b, (share, Some(sum)), |emitter, b, bin, term| {
                    let at = emitter.exact_address(b, cells, &((&copy + bin) * sum.width()));
                    update(b, at, term);
                });
            });
        };
        if sum == FloatSum::FixedPoint {
            pass(&fixed_point::note_exponent);
        }
        pass(&|b, at, term| sum.add_atomically(b, at, term));
        total_cells(scheduler, nest, sum, (cells, elements), self.len());
    }

    /// `shared_len` is the length of a group's own copy, if it has one.
    fn combine(&self, scheduler: &mut Scheduler, cells: &Cells, shared_len: Option<i64>, elements: ArrayId) {
        if let Some(len) = shared_len.filter(|_| self.is_by_group) {
            return self.launch(scheduler, |emitter, b, share| {
                self.through_shared((emitter, b), share, (cells, len), |emitter, b, bin, cell| {
                    let subtotal = cells.convert(b, cell, cells.dtype);
                    emitter.store(b, elements, &bin, subtotal);
                });
            });
        }
        let whole = vec![self.len()];
        let totals = if cells.cell == cells.dtype {
            elements
        } else {
            scheduler.temporary(elements, Some(cells.cell), whole.clone())
        };
        scheduler.parallel(&whole, 1.into(), |emitter, b, at| {
            let identity = cells.identity(emitter, b);
            emitter.store(b, totals, &at[0], identity);
        });
        self.launch(scheduler, |emitter, b, share| match shared_len {
            Some(len) => self.through_shared((emitter, b), share, (cells, len), |emitter, b, bin, cell| {
                let identity = cells.identity(emitter, b);
                let changed = b.apply(Op::Ne, &[cell, identity]);
                b.when(changed, |b| {
                    let at = emitter.exact_address(b, totals, &bin);
                    cells.update(emitter, b, at, cell);
                });
            }),
            None => {
                let copy = self.copy_of(emitter, b, &share.work_item());
                self.for_each_update(emitter, b, (share, None), |emitter, b, bin, value| {
                    let at = emitter.exact_address(b, totals, &(&copy + bin));
                    let cell = cells.convert(b, value, cells.cell);
                    cells.update(emitter, b, at, cell);
                });
            }
        });
        if totals != elements {
            scheduler.parallel(&whole, 1.into(), |emitter, b, at| {
                let cell = emitter.load(b, totals, &at[0]);
                let value = cells.convert(b, cell, cells.dtype);
                emitter.store(b, elements, &at[0], value);
            });
        }
    }

    /// Updates a group's own copy, and then gives `hand_in` each of its cells, with its place in the buffer.
    fn through_shared(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        share: &Share,
        (cells, len): (&Cells, i64),
        hand_in: impl FnOnce(&mut Emitter, &mut Builder, Expr, Value),
    ) {
        let (identity, private) = (cells.identity(emitter, b), b.shared(cells.cell, len as u32));
        let (copy, bins) = (self.copy_of(emitter, b, &share.group), emitter.index.size(b, &self.bins));
        let own_bins =
            (emitter.index.value(b, &share.local), emitter.index.value(b, &bins), share.size as u32);
        b.for_each(own_bins, |b, bin| b.store(Address::new(private, bin), &[identity]));
        b.barrier();
        self.for_each_update(emitter, b, (share, None), |emitter, b, bin, value| {
            let at = Address::new(private, emitter.index.value(b, &bin));
            let cell = cells.convert(b, value, cells.cell);
            cells.update(emitter, b, at, cell);
        });
        b.barrier();
        b.for_each(own_bins, |b, bin| {
            let cell = b.load(Address::new(private, bin));
            hand_in(emitter, b, &copy + unknown(bin), cell);
        });
    }

    /// Where the copy of a group or a work-item starts.
    fn copy_of(&self, emitter: &mut Emitter, b: &mut Builder, owner: &Expr) -> Expr {
        let [bins, copies] = [&self.bins, &self.copies].map(|size| emitter.index.size(b, size));
        emitter.index.bind(b, &(owner.modulo(copies) * bins))
    }

    fn launch(&self, scheduler: &mut Scheduler, body: impl FnOnce(&mut Emitter, &mut Builder, &Share)) {
        let (count, size): (Expr, _) =
            (self.item.domain.iter().product(), gpu::group_size(scheduler.capabilities));
        let span = span(scheduler, &self.item, self.is_by_group);
        scheduler.launch(count.div_ceil(&span), size, |emitter, b| {
            let [group, local] = gpu::ids(b);
            let [span, count] = [&span, &count].map(|size| emitter.index.size(b, size));
            let runs = nth_run(&group, span, &count);
            body(emitter, b, &Share { group, local, size, runs });
        });
    }

    /// Gives `update` the bin and the value of each of a work-item's updates that is in range. The neighbours in a
    /// run that go to one bin of a sum in `f64` cells are added up first.
    fn for_each_update(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        (share, sum): (&Share, Option<FloatSum>),
        update: impl Fn(&mut Emitter, &mut Builder, Expr, Value),
    ) {
        let adds_first = sum.is_some_and(|sum| sum.cell() == DType::F64);
        let [first, stop] = &share.runs;
        let [first, stop] = [&(first + &share.local), stop].map(|limit| emitter.index.value(b, limit));
        b.for_each((first, stop, share.size as u32), |b, run| {
            let at = emitter.index.unflatten(b, &unknown(run), &self.item.domain);
            let values = self.item.emit(emitter, b, &at);
            let updates = values.chunks(1 + self.shape.len()).map(|values| {
                let (is_due, bin) = emitter.index.locate(b, &values[1..], &self.shape);
                let value = if adds_first { b.cast(values[0], DType::F64) } else { values[0] };
                Update { is_due, bin: emitter.index.value(b, &bin), value }
            });
            let mut updates = updates.collect_vec();
            for later in (1..updates.len()).filter(|_| adds_first) {
                [updates[later - 1], updates[later]] = added_up(b, [updates[later - 1], updates[later]]);
            }
            for Update { is_due, bin, value } in updates {
                b.when(is_due, |b| update(emitter, b, unknown(bin), value));
            }
        });
    }
}

/// Two terms of a sum, of which the later takes both values if they go to one bin.
fn added_up(b: &mut Builder, [earlier, later]: [Update; 2]) -> [Update; 2] {
    let is_same = b.apply(Op::Eq, &[earlier.bin, later.bin]);
    let go_together = all(b, vec![is_same, earlier.is_due, later.is_due]);
    let both = b.apply(Op::Add, &[earlier.value, later.value]);
    let is_due = b.apply(Op::Xor, &[earlier.is_due, go_together]);
    [Update { is_due, ..earlier }, Update { value: b.select(go_together, both, later.value), ..later }]
}

#[derive(Clone, Copy)]
struct Update {
    is_due: Value,
    bin: Value,
    value: Value,
}

/// The runs of updates at which a group's work-items take turns.
struct Share {
    group: Expr,
    local: Expr,
    size: i64,
    runs: [Expr; 2],
}

impl Share {
    fn work_item(&self) -> Expr {
        &self.group * self.size + &self.local
    }
}
