//! A recipe for users' kernels that have no races.
//!
//! Each statement declares the array that it writes. A work-item stores only to its own element, a shared array is
//! read only between barriers, and an element that several work-items update sees one commuting atomic.

use std::cell::RefCell;

use fusewire::{
    Array, Arrays, DType, DynArray, Edge, Element, Extent, Integer, Memory, Scalar, Size, WorkItem,
    parallel_for_each,
};

use super::loops::{elements, next_elements};
use super::values::with_type;
use super::{ANY, Flavour, Generator, Value};

/// Within what every device allows.
const MAX_SHARED_ARRAYS: usize = 4;
const MAX_OUTPUTS: usize = 3;

pub(super) fn kernel(g: &mut Generator) -> Option<DynArray> {
    let (source, _) = g.along(ANY);
    let outputs = match source.shape.len() {
        _ if source.len() > 70_000 >> (4 * g.depth) => return None,
        1 => of_rank::<1>(g, &source),
        2 => of_rank::<2>(g, &source),
        3 => of_rank::<3>(g, &source),
        _ => return None,
    };
    g.keep_all(outputs)
}

fn of_rank<const N: usize>(g: &mut Generator, source: &Value) -> Vec<DynArray> {
    let (tiled, mut room) = (!g.one_in(4), g.max_tile());
    let tile: [usize; N] = std::array::from_fn(|axis| {
        let side = g.pick(&[1, 2, 3, 4, 7, 8, 16, 16, 32, 33, 64, 256]).min(room);
        let side = if tiled { side.min(4 * source.shape[axis].max(1)) } else { 1 };
        room /= side;
        side
    });
    let origin = [(); N].map(|()| g.pick(&[0, 0, 0, 5, -3]));
    let sizes: [Size; N] = std::array::from_fn(|axis| source.size(axis as isize));
    let table = g.input_of(Flavour::Whole(0, 1000), DType::I32, &[37]).typed();
    parallel_for_each(Extent::new(sizes.clone()).with_origin(origin).tiled(tile), |item| {
        let global = item.global();
        let own = std::array::from_fn(|axis| &global[axis] - origin[axis]);
        let element = source.gather(&own, Edge::Constant(Scalar::zero(source.dtype)));
        let ids = [global, item.local(), item.tile_origin()].map(|id| id[g.below(N)].to_dyn());
        let arguments = [elements(&ids, &[DType::I32; 3]), vec![Value::element(&element, source.dtype)]];
        let mut writer =
            Writer { item, sizes, tile, own, table, counters: Vec::new(), shared: 0, outputs: Vec::new() };
        g.scalar_code(arguments.concat(), |g| {
            writer.block(g, true);
            writer.store(g);
        });
        writer.outputs
    })
}

struct Writer<'a, const N: usize> {
    item: &'a WorkItem<N>,
    sizes: [Size; N],
    tile: [usize; N],
    /// The work-item's element of an output.
    own: [Array<i32>; N],
    table: Array<i32>,
    /// Those of the loops that this is inside.
    counters: Vec<Array<i32>>,
    shared: usize,
    outputs: Vec<DynArray>,
}

fn operand(g: &mut Generator) -> Value {
    g.reuse(|_| true).expect("a kernel has its indices")
}

impl<const N: usize> Writer<'_, N> {
    /// A number under `limit` that no rounding puts in doubt. If `uniform`, a whole tile has the same.
    fn control(&self, g: &mut Generator, limit: usize, uniform: bool) -> Array<i32> {
        let ids = if uniform { self.item.tile() } else { g.pick(&[self.item.local(), self.item.global()]) };
        let terms = ids.iter().chain(if uniform { &[] } else { &self.counters[..] });
        let mixed = terms.fold(Array::constant(g.below(9) as i32), |sum, id| sum * g.pick(&[1, 3, -1]) + id);
        let mixed = if g.one_in(2) { self.table.gather(mixed, Edge::Wrap) } else { mixed };
        mixed.floor_mod(limit as i32)
    }

    /// An index that is sometimes just out of range.
    fn index(&self, g: &mut Generator, extent: usize) -> Array<i32> {
        if g.one_in(2) { self.control(g, extent, false) } else { self.control(g, extent + 2, false) - 1 }
    }

    /// Writes statements. Unless `together`, only some of a tile run them, so there may be no barrier.
    fn block(&mut self, g: &mut Generator, together: bool) {
        for _ in 0..=g.below(3) {
            let (may_share, may_nest) = (self.shared < MAX_SHARED_ARRAYS, g.depth < 3);
            let (may_output, unsigned) = (self.outputs.len() + 1 < MAX_OUTPUTS, g.one_in(2));
            match g.below(9) {
                0 | 1 if together && may_share => self.exchange(g),
                2 if together && may_share && unsigned => self.tile_atomic::<u32>(g),
                2 if together && may_share => self.tile_atomic::<i32>(g),
                3 if may_output && unsigned => self.output_atomic::<u32>(g),
                3 if may_output => self.output_atomic::<i32>(g),
                4 if may_share => self.own_atomics(g),
                5 if may_output => self.store(g),
                6 if may_nest => {
                    let uniform = together && g.one_in(2);
                    let condition = self.control(g, 3, uniform).ne(0);
                    let (item, parts) = (self.item, RefCell::new((&mut *self, &mut *g)));
                    item.when(condition, || {
                        let (this, g) = &mut *parts.borrow_mut();
                        g.inside(Vec::new(), |g| this.block(g, uniform));
                    });
                }
                7 if may_nest => self.repeat(g, together),
                _ => g.steps(2),
            }
        }
    }

    fn repeat(&mut self, g: &mut Generator, together: bool) {
        let uniform = together && !g.one_in(3);
        let trips = if g.one_in(3) { Array::constant(3) } else { self.control(g, 4, uniform) };
        let (initial, types): (Vec<_>, Vec<_>) =
            (0..g.below(3)).map(|_| operand(g)).map(|value| (value.array, value.dtype)).unzip();
        let (item, parts) = (self.item, RefCell::new((&mut *self, &mut *g)));
        let results = item.repeat(trips, initial, |trip, state| {
            let (this, g) = &mut *parts.borrow_mut();
            this.counters.push(trip.clone());
            let next = g.inside(elements(state, &types), |g| {
                this.block(g, uniform);
                next_elements(g, state, &types)
            });
            this.counters.pop();
            next
        });
        g.pool.extend(elements(&results, &types).into_iter().map(|result| (result, false)));
    }

    fn store(&mut self, g: &mut Generator) {
        let value = operand(g);
        with_type!(value.dtype, T => {
            let output = self.item.output::<T>(self.sizes.clone());
            output.store(&self.own, value.typed::<T>());
            output.flatten(&mut self.outputs);
        });
    }

    /// Passes values between work-items. Those that store nothing leave zeros.
    fn exchange(&mut self, g: &mut Generator) {
        let (item, value, from) = (self.item, operand(g), self.tile.map(|side| self.index(g, side)));
        let stores = g.pick(&[Array::constant(true), item.in_extent(), self.own[0].ne(2)]);
        self.shared += 1;
        let loaded = with_type!(value.dtype, T => {
            let shared = item.shared::<T>(self.tile);
            item.when(stores, || shared.store(item.local(), value.typed::<T>()));
            item.barrier();
            shared.load(from).to_dyn()
        });
        self.read_all(g, Value::element(&loaded, value.dtype));
    }

    /// Takes what was loaded. In a loop, the next trip must not write before everyone has read.
    fn read_all(&self, g: &mut Generator, loaded: Value) {
        if !self.counters.is_empty() {
            self.item.barrier();
        }
        g.pool.push((loaded, false));
    }

    fn update<T: Element + Integer>(&self, g: &mut Generator, memory: &Memory<T>, extent: usize) {
        let (index, value) = (self.index(g, extent), operand(g).cast(T::DTYPE).typed::<T>());
        match g.below(7) {
            0 => memory.atomic_min(index, value),
            1 => memory.atomic_max(index, value),
            2 => memory.atomic_or(index, value),
            3 => memory.atomic_xor(index, value),
            _ => memory.atomic_add(index, value),
        };
    }

    fn tile_atomic<T: Element + Integer>(&mut self, g: &mut Generator) {
        let extent = g.pick(&[1, 5, 300]);
        let shared = self.item.shared::<T>([extent]);
        self.shared += 1;
        self.update(g, &shared, extent);
        self.item.barrier();
        let loaded = shared.load(self.index(g, extent));
        self.read_all(g, Value::element(&loaded.to_dyn(), T::DTYPE));
    }

    fn output_atomic<T: Element + Integer>(&mut self, g: &mut Generator) {
        let extent = g.pick(&[1, 5, 300]);
        let output = self.item.output::<T>([extent]);
        self.update(g, &output, extent);
        output.flatten(&mut self.outputs);
    }

    /// Atomics on the work-item's own element, whose old values are therefore certain.
    fn own_atomics(&mut self, g: &mut Generator) {
        let (shared, own) = (self.item.shared::<i32>(self.tile), self.item.local());
        self.shared += 1;
        let mut seen = shared.atomic_exchange(&own, self.control(g, 3, false)).old;
        for _ in 0..=g.below(2) {
            let value = operand(g).cast(DType::I32).typed::<i32>();
            let update = match g.below(3) {
                0 => shared.atomic_and(&own, value),
                2 if g.capabilities.shared_compare_exchange => {
                    shared.atomic_compare_exchange(&own, self.control(g, 3, false), value)
                }
                _ => shared.atomic_add(&own, value),
            };
            seen = seen * 5 + update.old;
        }
        g.pool.push((Value::element(&(seen ^ shared.load(&own)).to_dyn(), DType::I32), false));
    }
}
