//! Moves elements to their side of some ranks. Once the elements at those are known, that is a sort by a key of one byte.

use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_runtime::{Error, ErrorKind, Result};

use super::routine::MANY_RANKS;
use super::{Rows, is_comparable, keys};
use crate::arrays::nodes;
use crate::lazy::build;
use crate::routine::{Routine, Site};
use crate::{Array, DynArray, Number, sort_by_key};

/// Its operands are values, which it partitions along their last axis, and a vector of ranks, which it clamps. Its option is
/// whether it gives the indices that the elements came from.
pub(super) static PARTITION: Routine =
    Routine { name: "partition", define, rules: super::derivative::PARTITION };

/// So few elements are sorted. The Python package does the same at once, with the same result.
const FEW_ELEMENTS: usize = 1 << 10;

fn define(site: &Site, operands: &[DynArray]) -> Result<Vec<DynArray>> {
    let invalid = || {
        let rule = format!("no partition has the options {:?} and takes {operands:?}", site.options);
        Error::new(ErrorKind::Invalid, rule)
    };
    let ([values, ranks], &[gives_indices @ 0..=1]) = (operands, site.options) else { return Err(invalid()) };
    let (shape, elements) = (values.shape()?, values.elements().get()? as usize);
    let (Some(&len), &[count], true) = (shape.last(), &ranks.shape()?[..], is_comparable(values.dtype()?))
    else {
        return Err(invalid());
    };
    let arranged = |keys: &DynArray| match gives_indices {
        0 => vec![sort_by_key(keys, values, -1)],
        _ => vec![keys.argsort(-1).to_dyn()],
    };
    if elements <= FEW_ELEMENTS || !(1..=MANY_RANKS).contains(&count) {
        return Ok(arranged(values));
    }
    let ranks = ranks.typed::<i32>().clamp(0, i32::try_from(len - 1).map_err(|_| invalid())?);
    #[cfg(feature = "libraries")]
    if site.has_exact_libraries() {
        use super::host::{Goal, step};
        let (rows, goal) = (elements / len, if gives_indices == 0 { Goal::Partition } else { Goal::Indices });
        let moved = step(site, &values.reshape([rows, len]), &ranks.broadcast_to([rows, count]), goal)?;
        return Ok(vec![moved.reshape(shape)]);
    }
    let rows = Rows::new("partition", values, (-1).into());
    let ([pivots], own) = (rows.select(&[rows.column(&ranks)], false), keys(values));
    let passed = (0..count).map(|place| {
        let pivot = keys(&pivots.index_axis(0, place)).insert_axis(-1);
        own.ge(&pivot).cast::<u8>() + own.gt(&pivot).cast::<u8>()
    });
    Ok(arranged(&passed.reduce(|a, b| a + b).expect("there is a rank").to_dyn()))
}

impl Rows {
    /// For rows that were the one axis `axis`, which the result has in its old place.
    #[track_caller]
    pub(super) fn partitioned(&self, ranks: &Array<i32>, axis: isize, gives_indices: bool) -> DynArray {
        let moved: DynArray = build(self.name, |b| {
            let operands = nodes(&(&self.values, ranks.reshape([ranks.elements()])))?;
            let Type { dtype, shape } = operands[0].ty.clone();
            let result = Type { dtype: if gives_indices { DType::I32 } else { dtype }, shape };
            Ok(b.call(&PARTITION, &[gives_indices.into()], &operands, vec![result])?.remove(0))
        });
        self.in_old_place(&moved, axis)
    }
}

impl<T: Number> Array<T> {
    /// The elements along an axis, moved so that each of `ranks` has the one that a sort would put there. None before it
    /// is greater, and none after it is less. Their order is the same on every target.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (a, rank) = (Array::from(vec![50, 20, 40, 10, 30]), Array::scalar(2));
    /// assert_eq!(a.partition(&rank, 0).to_vec()?[2], 30);
    /// assert_eq!(a.argpartition(&rank, 0).to_vec()?[2], 4);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn partition(&self, ranks: &Array<i32>, axis: isize) -> Array<T> {
        let rows = Rows::new("partition", self, axis.into());
        rows.checking(ranks, &rows.partitioned(ranks, axis, false)).cast_like(self)
    }

    /// The index along an axis that each element of [`Array::partition`] came from.
    #[track_caller]
    pub fn argpartition(&self, ranks: &Array<i32>, axis: isize) -> Array<i32> {
        let rows = Rows::new("argpartition", self, axis.into());
        rows.checking(ranks, &rows.partitioned(ranks, axis, true)).typed()
    }
}
