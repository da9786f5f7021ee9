//! Moves elements to their side of some ranks. Once the elements at those are known, that is a sort by a key of one byte.

use super::{Rows, comparable, keys};
use crate::{Array, DynArray, Edge, Kind, Number, Size, sort_by_key};

/// With more ranks, a whole sort is less work.
const MANY_RANKS: i64 = 16;

/// What [`Array::smallest`] and [`Array::largest`] give. Only the fields that are used are computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranked<T: Kind> {
    /// The elements, from the most extreme.
    pub values: Array<T>,
    /// The index along the axis that each came from. Of equal elements, the earlier comes first.
    pub indices: Array<i32>,
}

/// Keys that put the elements between each two of the ranks together, and those that equal one in its place.
#[track_caller]
fn sides(name: &'static str, array: &DynArray, ranks: &Array<i32>, axis: isize) -> DynArray {
    let rows = Rows::new(name, array, axis.into());
    let (own, pivots) = (keys(&comparable(array)), keys(&rows.at(ranks)));
    match ranks.elements().known() {
        Some(count @ 1..=MANY_RANKS) => {
            let passed = (0..count).map(|place| {
                let pivot = pivots.index_axis(0, place).insert_axis(axis);
                own.ge(&pivot).cast::<u8>() + own.gt(&pivot).cast::<u8>()
            });
            passed.reduce(|a, b| a + b).expect("there is a rank").to_dyn()
        }
        _ => rows.checking(ranks, &own),
    }
}

impl<T: Number> Array<T> {
    /// The elements along an axis, moved so that each of `ranks` has the one that a sort would put there. None before it
    /// is greater, and none after it is less. Their order is the same on every target.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (a, rank) = (Array::from(vec![50, 20, 40, 10, 30]), Array::scalar(2));
    /// assert_eq!(a.partition(&rank, 0).to_vec()?, [20, 10, 30, 50, 40]);
    /// assert_eq!(a.argpartition(&rank, 0).to_vec()?, [1, 3, 4, 0, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn partition(&self, ranks: &Array<i32>, axis: isize) -> Array<T> {
        sort_by_key(&sides("partition", &self.to_dyn(), ranks, axis), self, axis)
    }

    /// The index along an axis that each element of [`Array::partition`] came from.
    #[track_caller]
    pub fn argpartition(&self, ranks: &Array<i32>, axis: isize) -> Array<i32> {
        sides("argpartition", &self.to_dyn(), ranks, axis).argsort(axis)
    }

    /// The first `count` elements of a sort along an axis. Only those are sorted.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![50, 20, 40, 10, 30]);
    /// assert_eq!(a.smallest(2, 0).values.to_vec()?, [10, 20]);
    /// assert_eq!(a.largest(2, 0).indices.to_vec()?, [0, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn smallest(&self, count: impl Into<Size>, axis: isize) -> Ranked<T> {
        self.first_by("smallest", &keys(&comparable(&self.to_dyn())), count.into(), axis)
    }

    /// As [`Array::smallest`], from the greatest, which is NaN.
    #[track_caller]
    pub fn largest(&self, count: impl Into<Size>, axis: isize) -> Ranked<T> {
        self.first_by("largest", &!keys(&comparable(&self.to_dyn())), count.into(), axis)
    }

    #[track_caller]
    fn first_by(&self, name: &'static str, keys: &DynArray, count: Size, axis: isize) -> Ranked<T> {
        let rows = Rows::new(name, keys, axis.into());
        let [last] = rows.select(&[rows.column(&(&count - 1).to_array::<i32>())], false);
        let last = last.index_axis(0, 0).insert_axis(axis);
        let sides = keys.ge(&last).cast::<u8>() + keys.gt(&last).cast::<u8>();
        let chosen = sides.argsort(axis).section(axis, 0, count, 1);
        let indices = sort_by_key(&keys.take_along(axis, &chosen, Edge::Clamp), &chosen, axis);
        Ranked { values: self.take_along(axis, &indices, Edge::Clamp), indices }
    }
}
