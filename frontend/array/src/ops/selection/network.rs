//! Selection in short rows, as element-wise minima and maxima, which fuse with the work around them.
//!
//! The network is Batcher's merge exchange. It would sort the row, and what the wanted ranks do not need is never computed.

use fusewire_ir::DType;
use itertools::Itertools;

use super::{from_keys, keys};
use crate::{Array, DynArray, cond};

pub(super) const MAX_LEN: usize = 64;

pub(super) struct Network {
    /// The key at each rank, with the batch's shape.
    sorted: Vec<DynArray>,
    /// Where a NaN spreads.
    has_nan: Option<Array<bool>>,
    dtype: DType,
}

impl Network {
    /// `row` is the extents of the last axes of the values.
    pub fn new(values: &DynArray, row: &[usize], nan_spreads: bool) -> Network {
        let split = |parts: Vec<DynArray>, &extent: &usize| {
            parts.iter().flat_map(|part| (0..extent).map(|index| part.index_axis(-1, index))).collect()
        };
        let elements = row.iter().rev().fold(vec![values.clone()], split);
        let has_nan = elements.iter().filter(|_| nan_spreads).map(DynArray::is_nan).reduce(|a, b| a | b);
        let mut sorted = elements.iter().map(keys).collect_vec();
        for (low, high) in exchanges(sorted.len()) {
            (sorted[low], sorted[high]) =
                (sorted[low].minimum(&sorted[high]), sorted[low].maximum(&sorted[high]));
        }
        Network { sorted, has_nan, dtype: values.dtype().unwrap_or(DType::U8) }
    }

    pub fn at(&self, rank: usize) -> DynArray {
        self.element(&self.sorted[rank])
    }

    pub fn at_computed(&self, rank: &Array<i32>) -> DynArray {
        let choose = |key, (own, other): (i32, &DynArray)| cond(rank.eq(Array::constant(own)), other, key);
        self.element(&(1..).zip(&self.sorted[1..]).fold(self.sorted[0].clone(), choose))
    }

    fn element(&self, key: &DynArray) -> DynArray {
        let element = from_keys(key, self.dtype);
        match &self.has_nan {
            Some(has_nan) => cond(has_nan, element.constant_like(f64::NAN), &element),
            None => element,
        }
    }
}

/// The pairs of places to put in order, one pair after another.
fn exchanges(len: usize) -> Vec<(usize, usize)> {
    let (mut pairs, half) = (Vec::new(), len.next_power_of_two() / 2);
    let halvings = |from: usize| std::iter::successors(Some(from), |n| Some(n / 2)).take_while(|&n| n > 0);
    for bit in halvings(half) {
        let merges = halvings(half).take_while(|&span| span > bit).map(|span| (span - bit, bit));
        for (distance, wanted) in [(bit, 0)].into_iter().chain(merges) {
            pairs.extend(
                (0..len - distance).filter(|low| low & bit == wanted).map(|low| (low, low + distance)),
            );
        }
    }
    pairs
}
