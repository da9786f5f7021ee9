//! Arrays as sets. Elements are the same if they are equal, so each NaN is distinct, and -0 is +0.

use fusewire_ir::{DType, Scalar};

use super::{Edge, cond, repeat, sort_by_key};
use crate::lazy::build;
use crate::{Array, DynArray, Kind, Operand, Size};

/// What [`Array::unique`] gives. Only the fields that are used are computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique<T: Kind> {
    /// The distinct elements, in rising order. Their number depends on the data: see [`Array::to_size`].
    pub values: Array<T>,
    /// How often each occurs.
    pub counts: Array<i32>,
    /// All the elements, in order. [Force](crate::Target::force) it first, or it is computed twice.
    pub sorted: Array<T>,
}

/// What [`Array::unique_indexed`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UniqueIndexed<T: Kind> {
    /// As in [`Unique`].
    pub values: Array<T>,
    /// As in [`Unique`].
    pub counts: Array<i32>,
    /// The row-major position at which each of `values` first occurs.
    pub first_indices: Array<i32>,
    /// For each element of the array, its index among `values`.
    pub inverse: Array<i32>,
    /// The row-major positions that sort the array. [Force](crate::Target::force) it first, or it is computed twice.
    pub order: Array<i32>,
}

/// The runs of equal elements in a sorted array.
struct Runs {
    is_first: Array<bool>,
    starts: Array<i32>,
    lengths: Array<i32>,
}

impl Runs {
    #[track_caller]
    fn new<T: Kind>(sorted: &Array<T>) -> Runs {
        Runs::between(&sorted.ne(sorted.shift([-1], Edge::Clamp)))
    }

    /// `differs` is where an element is not the same as the one before it.
    #[track_caller]
    fn between(differs: &Array<bool>) -> Runs {
        let (total, positions) = (differs.size(0), Array::<i32>::positions([differs.size(0)], 0));
        let is_first = differs | positions.eq(Array::constant(0));
        let starts = positions.filter(&is_first);
        let count = starts.size(0);
        let is_last = Array::<i32>::positions([&count], 0).eq((&count - 1).to_array::<i32>());
        let ends = cond(is_last, total.to_array::<i32>(), starts.shift([1], Edge::Clamp));
        Runs { is_first, lengths: ends - &starts, starts }
    }

    /// `order` sorts the elements or the rows of `array` into these runs.
    #[track_caller]
    fn indexed<T: Kind>(self, array: &Array<T>, order: Array<i32>) -> UniqueIndexed<T> {
        let run_numbers = self.is_first.cast::<i32>().cumsum(0) - Array::constant(1);
        let inverse = run_numbers.scatter(&order, &run_numbers);
        let first_indices = order.gather(self.starts, Edge::Clamp);
        let values = array.take(0, &first_indices, Edge::Clamp);
        UniqueIndexed { values, counts: self.lengths, first_indices, inverse, order }
    }
}

impl<T: Kind> Array<T> {
    /// The number of elements.
    pub(super) fn elements(&self) -> Size {
        Size::new(self.node().map(|node| (node.ty.elements(), node.symbols.clone())))
    }

    #[track_caller]
    fn flattened(&self) -> Array<T> {
        if self.rank() == Ok(1) { self.clone() } else { self.reshape([self.elements()]) }
    }

    /// The distinct elements, and how often each occurs.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let unique = Array::from(vec![7, 3, 7]).unique();
    /// assert_eq!((unique.values.to_vec()?, unique.counts.to_vec()?), (vec![3, 7], vec![1, 2]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Unique<T> {
        let sorted = self.flattened().sort(0);
        let Runs { starts, lengths, .. } = Runs::new(&sorted);
        Unique { values: sorted.gather(starts, Edge::Clamp), counts: lengths, sorted }
    }

    /// As [`Array::unique`], with where the elements came from, which makes the sort slower.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let unique = Array::from(vec![7, 3, 7]).unique_indexed();
    /// assert_eq!((unique.first_indices.to_vec()?, unique.inverse.to_vec()?), (vec![1, 0], vec![1, 0, 1]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn unique_indexed(&self) -> UniqueIndexed<T> {
        let flat = self.flattened();
        let order = flat.argsort(0);
        let unique = Runs::new(&flat.gather(&order, Edge::Clamp)).indexed(&flat, order);
        UniqueIndexed { inverse: unique.inverse.reshape(self.sizes().unwrap_or_default()), ..unique }
    }

    /// As [`Array::unique_indexed`], for the rows of a matrix. They are in order by their first column, then by their second,
    /// and so on.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let unique = Array::from_vec(vec![1, 5, 1, 2, 1, 5], [3, 2])?.unique_rows();
    /// assert_eq!((unique.values.to_vec()?, unique.inverse.to_vec()?), (vec![1, 2, 1, 5], vec![1, 0, 1]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn unique_rows(&self) -> UniqueIndexed<T> {
        let rows: Array<T> = build("unique_rows", |b| {
            let source = b.operand(self)?;
            b.ensure(source.ty.shape.len() == 2, || format!("it takes a matrix, not {}", source.ty))
                .map(|()| source.clone())
        });
        let (columns, outside) =
            (rows.size(1), Edge::Constant(Scalar::zero(rows.dtype().unwrap_or(DType::U8))));
        let order =
            repeat(columns.to_array::<i32>(), Array::<i32>::positions([rows.size(0)], 0), |trip, order| {
                let column = (&columns - 1).to_array::<i32>() - trip;
                sort_by_key(&rows.to_dyn().gather((order, column), outside), order, 0)
            });
        let sorted = rows.take(0, &order, Edge::Clamp);
        Runs::between(&sorted.ne(sorted.shift([-1, 0], Edge::Clamp)).any(1)).indexed(&rows, order)
    }

    /// Where the element equals one of `known`, which may have any shape.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1, 2, 3]).isin(Array::from(vec![3, 1])).to_vec()?, [true, false, true]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn isin(&self, known: impl Operand<T>) -> Array<bool> {
        let known = known.into_array();
        let sought: DynArray = build("isin", |b| {
            let (sought, known) = (b.operand(self)?, b.operand(&known)?);
            let rule = || format!("the elements of {} cannot be among those of {}", sought.ty, known.ty);
            b.ensure(sought.ty.dtype == known.ty.dtype, rule).map(|()| sought.clone())
        });
        let (sought, table) = (ordered(sought), ordered(known.flattened().to_dyn()).sort(0));
        let place = table.lower_bound(&sought);
        // Unlike the other rules, a constant lets the table be empty.
        let nearest = table.gather(&place, Edge::Constant(Scalar::zero(table.dtype().unwrap_or(DType::U8))));
        sought.eq(nearest) & place.lt(table.size(0).to_array::<i32>())
    }

    /// For each axis, the indices of the elements that are not zero, in row-major order. Their number depends on the
    /// data. An array of rank 0, or one that carries an error, gives one array with an error.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let indices = Array::from_vec(vec![0, 5, 6, 0], [2, 2])?.nonzero();
    /// assert_eq!((indices[0].to_vec()?, indices[1].to_vec()?), (vec![0, 1], vec![1, 0]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn nonzero(&self) -> Vec<Array<i32>> {
        let source: Array<T> = build("nonzero", |b| {
            let source = b.operand(self)?;
            b.ensure(!source.ty.shape.is_empty(), || "it needs at least one axis".into())
                .map(|()| source.clone())
        });
        let mask = source.flattened().cast::<bool>();
        let (mut rest, mut indices) = (Array::<i32>::positions([mask.size(0)], 0).filter(&mask), Vec::new());
        for extent in source.sizes().unwrap_or_default().iter().skip(1).rev() {
            let extent = extent.to_array::<i32>();
            indices.push(&rest % &extent);
            rest = &rest / extent;
        }
        indices.push(rest);
        indices.reverse();
        indices
    }
}

/// Bools become numbers, which have an order.
fn ordered(array: DynArray) -> DynArray {
    if array.dtype() == Ok(DType::Bool) { array.cast_to(DType::U8) } else { array }
}
