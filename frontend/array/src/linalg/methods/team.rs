//! Runs one algorithm on each of many small matrices.
//!
//! The algorithm is written once, as loops over a [`Matrix`] that a [`Team`] of work-items shares out. Its
//! [`Layout`] decides what that becomes:
//!
//! | Layout | A matrix is | Its loops are |
//! |---|---|---|
//! | Fused | An array over the batch for each element | Unrolled into element-wise operations |
//! | A CPU's kernel | One lane of a shared array | Run by one work-item, so that a vector holds many matrices |
//! | A GPU's kernel | Part of a shared array | Shared out among several work-items, with a barrier after each |

use std::cell::RefCell;
use std::ops::{Add, Range, Sub};
use std::rc::Rc;

use fusewire_ir::DType;
use itertools::Itertools;

use super::layout::Layout;
use crate::arrays::{from_nodes, nodes};
use crate::{
    Array, Arrays, Complex, DynArray, Edge, Element, Extent, WorkItem, cond, parallel_for_each, stack,
};

/// The most elements of a matrix that a member reads or writes without a loop.
const MAX_UNROLLED: usize = 16;

/// A row or a column. In fused code all but a pivot's are known.
#[derive(Clone)]
pub enum Index {
    Known(i32),
    Computed(Array<i32>),
}

impl Index {
    pub fn array(&self) -> Array<i32> {
        match self {
            Index::Known(number) => Array::constant(*number),
            Index::Computed(array) => array.clone(),
        }
    }

    pub fn is(&self, other: &Index) -> Array<bool> {
        self.array().eq(other.array())
    }

    pub fn is_after(&self, other: &Index) -> Array<bool> {
        self.array().gt(other.array())
    }

    fn known(&self) -> usize {
        match self {
            Index::Known(number) => *number as usize,
            Index::Computed(_) => unreachable!("fused code has constant indices"),
        }
    }
}

impl From<usize> for Index {
    fn from(number: usize) -> Index {
        Index::Known(number as i32)
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Index {
        index.clone()
    }
}

macro_rules! index_operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<I: Into<Index>> $trait<I> for &Index {
            type Output = Index;
            fn $method(self, other: I) -> Index {
                match (self, other.into()) {
                    (Index::Known(left), Index::Known(right)) => Index::Known(left.$method(right)),
                    (left, right) => Index::Computed(left.array().$method(right.array())),
                }
            }
        }
    )+};
}
index_operators!(Add add, Sub sub);

pub fn span(start: impl Into<Index>, end: impl Into<Index>) -> Range<Index> {
    start.into()..end.into()
}

/// The work-items that have one matrix of the batch.
pub struct Team<'a> {
    /// `None` in fused code.
    item: Option<&'a WorkItem<2>>,
    layout: Layout,
    /// Which matrix of the batch this team has.
    pub number: Array<i32>,
    /// Inside [`Team::while_any`], whether this team has work left.
    is_active: RefCell<Option<Array<bool>>>,
}

/// Records `algorithm`, and gives the arrays that it makes with [`Team::result`].
pub fn run<R: Arrays<Owned = R>>(layout: Layout, algorithm: impl FnOnce(&Team) -> R) -> R {
    if layout.is_fused {
        let number = Array::positions([layout.count], 0);
        return algorithm(&Team { item: None, layout, number, is_active: RefCell::default() });
    }
    parallel_for_each(Extent::new([layout.size, layout.count]).tiled([layout.size, layout.lanes]), |item| {
        let number = &item.tile()[1] * layout.lanes as i32 + &item.local()[1];
        algorithm(&Team { item: Some(item), layout, number, is_active: RefCell::default() })
    })
}

/// The members that share one row in [`Team::each_row`].
pub struct Row<'a> {
    team: &'a Team<'a>,
    member: Index,
    members: usize,
}

impl Row<'_> {
    pub fn each(&self, columns: Range<Index>, body: impl Fn(&Index)) {
        self.team.share(columns, &self.member, self.members, &body);
    }
}

impl Team<'_> {
    /// This member's indices in a range that `members`, a power of two, take in turn.
    fn share(&self, range: Range<Index>, member: &Index, members: usize, body: &dyn Fn(&Index)) {
        let Some(item) = self.item else {
            return (range.start.known()..range.end.known()).for_each(|index| body(&index.into()));
        };
        let first = &range.start + member;
        if matches!(range.end, Index::Known(end) if end as usize <= members) {
            return item.when(range.end.is_after(&first), || body(&first));
        }
        let trips = match members {
            1 => (&range.end - &first).array(),
            _ => (&(&range.end + (members - 1)) - &first).array() >> members.ilog2() as i32,
        };
        item.repeat(trips, (), |trip, ()| body(&(&first + Index::Computed(trip * members as i32))));
    }

    /// Every member runs `body` at each index, in order.
    pub fn steps(&self, range: Range<Index>, body: impl Fn(&Index)) {
        self.share(range, &0.into(), 1, &body);
    }

    /// Every member folds a range for itself.
    pub fn fold<S: Arrays<Owned = S>>(
        &self,
        range: Range<Index>,
        initial: S,
        body: impl Fn(&Index, &S) -> S,
    ) -> S {
        let Some(item) = self.item else {
            let indices = range.start.known()..range.end.known();
            return indices.fold(initial, |state, index| body(&index.into(), &state));
        };
        item.repeat((&range.end - &range.start).array(), initial, |trip, state| {
            body(&(&range.start + Index::Computed(trip.clone())), state)
        })
    }

    /// Shares out rows of at most `width` columns, and then waits. Several members may have one row, so `body` writes
    /// only within [`Row::each`].
    pub fn each_row(&self, rows: Range<Index>, width: usize, body: impl Fn(&Index, &Row)) {
        let across = self.layout.size.min(width.next_power_of_two());
        let down = self.layout.size / across;
        let part = |members: usize, of: &dyn Fn(Array<i32>) -> Array<i32>| match self.item {
            Some(item) if members > 1 => Index::Computed(of(item.local()[0].clone())),
            _ => 0.into(),
        };
        let row = Row { team: self, member: part(across, &|own| own & (across as i32 - 1)), members: across };
        let first = part(down, &|own| own >> across.ilog2() as i32);
        let work = || self.share(rows.clone(), &first, down, &|index| body(index, &row));
        match self.item.zip(self.is_active.borrow().as_ref()) {
            Some((item, is_active)) => item.when(is_active, work),
            None => work(),
        }
        self.wait();
    }

    /// Shares out a range, and then waits.
    pub fn each(&self, range: Range<Index>, body: impl Fn(&Index)) {
        self.each_row(range, 1, |index, _| body(index));
    }

    /// Where each member has few elements the loop is unrolled. The compiler can then see that every element is
    /// written, and a GPU has all the reads under way at once.
    fn each_element(&self, [rows, columns]: [usize; 2], body: impl Fn(&Index, &Index)) {
        let (elements, size) = (rows * columns, self.layout.size);
        let Some(item) = self.item.filter(|_| elements <= MAX_UNROLLED * size) else {
            return self
                .each_row(span(0, rows), columns, |i, row| row.each(span(0, columns), |j| body(i, j)));
        };
        for first in (0..elements).step_by(size) {
            let own = &item.local()[0] + first as i32;
            let visit =
                || body(&Index::Computed(&own / columns as i32), &Index::Computed(&own % columns as i32));
            if first + size <= elements { visit() } else { item.when(own.lt(elements as i32), visit) }
        }
        self.wait();
    }

    /// Lets all members finish reading what some are about to write.
    pub fn wait(&self) {
        self.item.iter().filter(|_| self.layout.size > 1).for_each(|item| item.barrier());
    }

    /// Whether a column of integers has one that is not zero.
    pub fn any(&self, flags: &Matrix) -> Array<bool> {
        self.fold(span(0, flags.rows), Array::constant(false), |row, any| {
            any | flags.get(row, 0).cast::<bool>()
        })
    }

    /// Runs `body` while any of the flags is set, at most `max_trips` times. It is not for fused code.
    pub fn while_any(&self, flags: &Matrix, max_trips: usize, body: impl Fn()) {
        let item = self.item.expect("an iteration has a kernel");
        self.steps(span(0, max_trips), |_| {
            let is_active = self.any(flags);
            if self.layout.size == 1 {
                return item.when(is_active, &body);
            }
            // A barrier cannot be skipped, so a team that has finished still meets each one.
            self.wait();
            self.is_active.replace(Some(is_active));
            body();
            self.is_active.take();
        });
    }

    /// An element of this team's matrix in a batch.
    pub fn read(&self, batch: &DynArray, row: &Index, column: &Index) -> DynArray {
        batch.gather((&self.number, row.array(), column.array()), Edge::Clamp)
    }

    /// A working matrix, with what it starts as.
    pub fn matrix(
        &self,
        dtype: DType,
        shape: [usize; 2],
        element: impl Fn(&Index, &Index) -> DynArray,
    ) -> Matrix<'_> {
        let [rows, columns] = shape;
        let store = match self.item {
            Some(item) => {
                Store::Shared(Cells::shared(item, dtype, [rows * Layout::pitch(columns), self.layout.lanes]))
            }
            None => Store::Arrays(vec![super::constant(dtype, 0.0); rows * columns].into()),
        };
        let matrix = Matrix { team: self, rows, columns, store };
        self.each_element(shape, |i, j| matrix.set(i, j, element(i, j)));
        matrix
    }

    /// A result, with the batch as its first axis.
    pub fn result(
        &self,
        dtype: DType,
        shape: [usize; 2],
        element: impl Fn(&Index, &Index) -> DynArray,
    ) -> DynArray {
        let ([rows, columns], count) = (shape, self.layout.count);
        let Some(item) = self.item else {
            let one = |k: usize| element(&(k / columns).into(), &(k % columns).into()).broadcast_to([count]);
            let elements = (0..rows * columns).map(one).collect_vec();
            return stack(elements.chunks(columns).map(|row| stack(row, 1)), 1);
        };
        let (write, result) = Cells::output(item, dtype, [count, rows, columns]);
        self.each_element(shape, |i, j| write(&[self.number.clone(), i.array(), j.array()], &element(i, j)));
        result
    }

    /// A result with one value for each matrix.
    pub fn flag(&self, holds: &Array<bool>) -> DynArray {
        self.result(DType::I32, [1, 1], |_, _| holds.cast_to(DType::I32))
    }
}

/// A matrix that a team works on.
pub struct Matrix<'a> {
    team: &'a Team<'a>,
    pub rows: usize,
    pub columns: usize,
    store: Store,
}

enum Store {
    Arrays(RefCell<Vec<DynArray>>),
    Shared(Cells),
}

impl Matrix<'_> {
    fn place(&self, row: &Index, column: &Index) -> [Array<i32>; 2] {
        let [_, lane] = self.team.item.expect("a shared array has a kernel").local();
        let pitch = Layout::pitch(self.columns) as i32;
        let start = match row {
            Index::Known(row) => Index::Known(row * pitch),
            Index::Computed(row) => Index::Computed(row * pitch),
        };
        [(&start + column).array(), lane]
    }

    pub fn get(&self, row: impl Into<Index>, column: impl Into<Index>) -> DynArray {
        let (row, column) = (row.into(), column.into());
        match &self.store {
            Store::Arrays(elements) => elements.borrow()[row.known() * self.columns + column.known()].clone(),
            Store::Shared(cells) => (cells.load)(&self.place(&row, &column)),
        }
    }

    pub fn set(&self, row: impl Into<Index>, column: impl Into<Index>, value: DynArray) {
        let (row, column) = (row.into(), column.into());
        match &self.store {
            Store::Arrays(elements) => {
                elements.borrow_mut()[row.known() * self.columns + column.known()] = value
            }
            Store::Shared(cells) => (cells.store)(&self.place(&row, &column), &value),
        }
    }

    /// Exchanges a column's elements in a row and in one that is not above it, which the data may have chosen.
    pub fn swap(&self, upper: &Index, lower: &Array<i32>, column: &Index) {
        if let Store::Shared(_) = self.store {
            let lower = Index::Computed(lower.clone());
            let (first, second) = (self.get(upper, column), self.get(&lower, column));
            self.set(upper, column, second);
            return self.set(lower, column, first);
        }
        let first = self.get(upper, column);
        for row in upper.known() + 1..self.rows {
            let (is_chosen, own) = (lower.eq(row as i32), self.get(row, column));
            self.set(upper, column, cond(&is_chosen, &own, self.get(upper, column)));
            self.set(row, column, cond(is_chosen, &first, own));
        }
    }
}

type Read = Box<dyn Fn(&[Array<i32>]) -> DynArray>;
type Write = Box<dyn Fn(&[Array<i32>], &DynArray)>;

/// A kernel's array whose element type is known only at run time.
pub struct Cells {
    pub load: Read,
    pub store: Write,
}

macro_rules! with_element {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::F32 => $function::<f32, N> $arguments,
            DType::F64 => $function::<f64, N> $arguments,
            DType::C64 => $function::<Complex<f32>, N> $arguments,
            DType::C128 => $function::<Complex<f64>, N> $arguments,
            _ => $function::<i32, N> $arguments,
        }
    };
}

impl Cells {
    pub fn shared<const N: usize>(item: &WorkItem<N>, dtype: DType, shape: impl AsRef<[usize]>) -> Cells {
        fn typed<T: Element, const N: usize>(item: &WorkItem<N>, shape: &[usize]) -> Cells {
            let reader = Rc::new(item.shared::<T>(shape));
            let writer = reader.clone();
            Cells {
                load: Box::new(move |at| reader.load(at).to_dyn()),
                store: Box::new(move |at, value| writer.store(at, value.typed::<T>())),
            }
        }
        with_element!(dtype, typed(item, shape.as_ref()))
    }

    /// How to write an output, and what the kernel returns for it.
    pub fn output<const N: usize>(
        item: &WorkItem<N>,
        dtype: DType,
        shape: impl AsRef<[usize]>,
    ) -> (Write, DynArray) {
        fn typed<T: Element, const N: usize>(item: &WorkItem<N>, shape: &[usize]) -> (Write, DynArray) {
            let output = item.output::<T>(shape);
            let stand_in = from_nodes(&output, nodes(&output)).to_dyn();
            (Box::new(move |at, value| output.store(at, value.typed::<T>())), stand_in)
        }
        with_element!(dtype, typed(item, shape.as_ref()))
    }
}
