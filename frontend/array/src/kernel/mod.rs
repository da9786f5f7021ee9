//! Users' own kernels, in the manner of C++ AMP.

mod memory;
mod recorder;

use std::rc::Rc;

use fusewire_ir::graph::tiled::{Statement, Variable};
pub use memory::{Atomic, Memory, Output, Shared};
use recorder::Recorder;

use crate::arrays::{from_nodes, nodes};
use crate::lazy::Build;
use crate::{Array, Arrays, DType, Dyn, Element, Operand, Size, Sizes};

/// The indices that a kernel runs at: a box of rank 1 to 3, which may have an origin and be cut into tiles.
#[derive(Clone, Debug)]
pub struct Extent<const N: usize> {
    sizes: [Size; N],
    origin: [Size; N],
    tile: [usize; N],
}

impl<const N: usize> Extent<N> {
    /// The indices from 0 up to `sizes`. Each is a tile of its own, and the target chooses how to launch them.
    pub fn new(sizes: [impl Into<Size>; N]) -> Extent<N> {
        Extent { sizes: sizes.map(Into::into), origin: [0; N].map(Size::from), tile: [1; N] }
    }

    /// The same box, starting at `origin`. Indices are `i32`, and wrap.
    #[must_use]
    pub fn with_origin(self, origin: [impl Into<Size>; N]) -> Extent<N> {
        Extent { origin: origin.map(Into::into), ..self }
    }

    /// The same box in tiles of at most 1024 work-items, which share arrays and meet at barriers. On a GPU a
    /// tile is one group of the launch. Tiles at the edge run whole: see [`WorkItem::in_extent`].
    #[must_use]
    pub fn tiled(self, tile: [usize; N]) -> Extent<N> {
        Extent { tile, ..self }
    }
}

impl<S: Into<Size>, const N: usize> From<[S; N]> for Extent<N> {
    fn from(sizes: [S; N]) -> Extent<N> {
        Extent::new(sizes)
    }
}

/// Runs a kernel at every index of an extent, and gives the outputs that it returns as ordinary arrays.
///
/// The closure is called once, to record what a work-item does. Its arithmetic is scalar code, as in
/// [`while_each`](crate::while_each), and it reads ordinary arrays with [`Array::at`] or [`Array::gather`].
/// Loads, stores and atomics may stand in [`WorkItem::when`] and [`WorkItem::repeat`], but in no other loop.
///
/// ```
/// # use fusewire::prelude::*;
/// let input = Array::from(vec![1, 2, 3, 4]);
/// let swapped = parallel_for_each(Extent::new([4]).tiled([2]), |item| {
///     let (output, pair) = (item.output::<i32>([4]), item.shared::<i32>([2]));
///     pair.store(item.local(), input.at(item.global()));
///     item.barrier();
///     output.store(item.global(), pair.load(1 - &item.local()[0]));
///     output
/// });
/// assert_eq!(swapped.to_vec()?, [2, 1, 4, 3]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn parallel_for_each<const N: usize, R: Arrays>(
    extent: impl Into<Extent<N>>,
    kernel: impl FnOnce(&WorkItem<N>) -> R,
) -> R::Owned {
    let extent: Extent<N> = extent.into();
    let recorder = Rc::new(Recorder::new(Build::new("parallel_for_each")));
    let [tile, local] = [(); 2].map(|()| [(); N].map(|()| recorder.register(DType::I32).1.typed()));
    let item = WorkItem { recorder, extent, tile, local };
    let outputs = kernel(&item);
    from_nodes(
        &outputs,
        nodes(&outputs)
            .and_then(|wanted| item.recorder.finish(&item.extent.sizes, &item.extent.tile, &wanted)),
    )
}

/// What a kernel knows of its place, and can do. Its methods record statements, which run in that order.
pub struct WorkItem<const N: usize> {
    recorder: Rc<Recorder>,
    extent: Extent<N>,
    tile: [Array<i32>; N],
    local: [Array<i32>; N],
}

impl<const N: usize> WorkItem<N> {
    /// The index in the extent, counted from 0 and not from the origin.
    fn offset(&self, axis: usize) -> Array<i32> {
        &self.tile[axis] * self.extent.tile[axis] as i32 + &self.local[axis]
    }

    fn past_origin(&self, offset: impl Fn(usize) -> Array<i32>) -> [Array<i32>; N] {
        std::array::from_fn(|axis| offset(axis) + self.extent.origin[axis].to_array())
    }

    /// The work-item's index in the extent.
    pub fn global(&self) -> [Array<i32>; N] {
        self.past_origin(|axis| self.offset(axis))
    }

    /// The work-item's index in its tile.
    pub fn local(&self) -> [Array<i32>; N] {
        self.local.clone()
    }

    /// The tile's index among the tiles.
    pub fn tile(&self) -> [Array<i32>; N] {
        self.tile.clone()
    }

    /// The global index of the tile's first work-item.
    pub fn tile_origin(&self) -> [Array<i32>; N] {
        self.past_origin(|axis| &self.tile[axis] * self.extent.tile[axis] as i32)
    }

    /// False for the work-items of an edge tile that lie outside the extent.
    pub fn in_extent(&self) -> Array<bool> {
        (0..N).fold(Array::constant(true), |inside, axis| {
            inside & self.offset(axis).lt(self.extent.sizes[axis].to_array())
        })
    }

    /// Declares a result of the kernel, which starts as zeros.
    #[track_caller]
    pub fn output<T: Element>(&self, shape: impl Into<Sizes>) -> Output<T> {
        Output::declare(&self.recorder, T::DTYPE, shape.into())
    }

    /// Declares an array that the work-items of each tile share, which starts as zeros.
    #[track_caller]
    pub fn shared<T: Element>(&self, shape: impl AsRef<[usize]>) -> Shared<T> {
        Shared::declare(&self.recorder, T::DTYPE, shape.as_ref())
    }

    /// [`WorkItem::output`] of a type that is chosen at run time.
    #[track_caller]
    pub fn output_of(&self, dtype: DType, shape: impl Into<Sizes>) -> Output<Dyn> {
        Output::declare(&self.recorder, dtype, shape.into())
    }

    /// [`WorkItem::shared`] of a type that is chosen at run time.
    #[track_caller]
    pub fn shared_of(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Shared<Dyn> {
        Shared::declare(&self.recorder, dtype, shape.as_ref())
    }

    /// A handle that records statements of the same kernel, for a binding that cannot borrow and has no static rank.
    #[doc(hidden)]
    pub fn without_place(&self) -> WorkItem<0> {
        WorkItem { recorder: self.recorder.clone(), extent: Extent::new([0; 0]), tile: [], local: [] }
    }

    /// Waits for the whole tile, and makes its writes to shared arrays visible.
    ///
    /// It may stand in [`WorkItem::when`] or [`WorkItem::repeat`] only if their control is the same for the whole
    /// tile: made of captured values, the tile's index, and the counters of such loops.
    #[track_caller]
    pub fn barrier(&self) {
        self.recorder.record("barrier", |_| Ok(Statement::Barrier));
    }

    /// Runs the statements that `body` records only where `condition` holds.
    ///
    /// The body cannot assign to Rust variables, which would not be conditional. Choose values with [`cond`](crate::cond).
    #[track_caller]
    pub fn when(&self, condition: impl Operand<bool>, body: impl Fn()) {
        let (block, ()) = self.recorder.nested(body);
        self.recorder.record("when", |formulas| {
            Ok(Statement::If { condition: formulas.add(&condition.into_array())?, block })
        });
    }

    /// Runs the statements that `body` records `trips` times. It gets the trip's number and the state, and gives
    /// the next state. The state may be `()`.
    #[track_caller]
    pub fn repeat<S: Arrays>(
        &self,
        trips: impl Operand<i32>,
        initial: S,
        body: impl Fn(&Array<i32>, &S::Owned) -> S::Owned,
    ) -> S::Owned {
        let (counter, trip) = self.recorder.register(DType::I32);
        let first = nodes(&initial);
        let (registers, current): (Vec<_>, Vec<_>) =
            first.iter().flatten().map(|node| self.recorder.register(node.ty.dtype)).unzip();
        let state = from_nodes(&initial, first.clone().and_then(|_| nodes(&current)));
        let (block, next) = self.recorder.nested(|| body(&trip.typed(), &state));
        self.recorder.record("repeat", |formulas| {
            let (first, next) = (first?, nodes(&next)?);
            formulas.build.same_state(&first, &next)?;
            let variables = itertools::izip!(registers, first, next).map(|(register, first, next)| {
                Ok(Variable { register, initial: formulas.add_node(first)?, next: formulas.add_node(next)? })
            });
            let variables = variables.collect::<crate::Result<_>>()?;
            Ok(Statement::For { counter, trips: formulas.add(&trips.into_array())?, variables, block })
        });
        state
    }
}
