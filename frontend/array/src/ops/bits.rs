//! Bits, eight to a byte.

use super::Edge;
use crate::lazy::build;
use crate::{Array, Kind, Size};

/// Which bit of a byte comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BitOrder {
    HighestFirst,
    LowestFirst,
}

impl BitOrder {
    /// Each bit's place in its byte, along an axis that has some more after it.
    #[track_caller]
    fn places(self, later_axes: usize) -> Array<u8> {
        let rising = Array::<i32>::positions([vec![8], vec![1; later_axes]].concat(), 0);
        if self == BitOrder::LowestFirst {
            rising.cast()
        } else {
            (Array::<i32>::constant(7) - rising).cast()
        }
    }
}

/// Runs an operation that takes the array's extents, and an axis as its place among them.
#[track_caller]
fn along<T: Kind, U: Kind>(
    name: &'static str,
    array: &Array<T>,
    axis: isize,
    operation: impl FnOnce(Vec<Size>, usize) -> Array<U>,
) -> Array<U> {
    build(name, |b| {
        let source = b.operand(array)?;
        let axis = b.axis(axis, &source.ty.shape)?;
        b.operand(&operation(array.sizes()?, axis))
    })
}

impl Array<bool> {
    /// A byte for each eight elements along an axis, as NumPy's `packbits`. The last is filled with zeros.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let bytes = Array::from(vec![true, false, true]).pack_bits(0, BitOrder::HighestFirst);
    /// assert_eq!(bytes.to_vec()?, [0b1010_0000]);
    /// assert_eq!(bytes.unpack_bits(0, BitOrder::LowestFirst).to_vec()?[4..], [false, true, false, true]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn pack_bits(&self, axis: isize, order: BitOrder) -> Array<u8> {
        along("pack_bits", self, axis, |mut shape, axis| {
            let (rank, bytes) = (shape.len(), (&shape[axis] + 7) / 8);
            let mut filling = vec![Size::from(0); rank];
            filling[axis] = &bytes * 8 - &shape[axis];
            shape[axis] = bytes;
            shape.insert(axis + 1, 8.into());
            let bits = self.cast::<u8>().pad(vec![0; rank], filling, Edge::Constant(0)).reshape(shape);
            (bits << order.places(rank - 1 - axis)).sum(axis as isize + 1)
        })
    }
}

impl Array<u8> {
    /// Eight elements for each byte along an axis, as NumPy's `unpackbits`. It undoes [`Array::pack_bits`].
    #[track_caller]
    pub fn unpack_bits(&self, axis: isize, order: BitOrder) -> Array<bool> {
        along("unpack_bits", self, axis, |mut shape, axis| {
            let shifted = self.insert_axis(axis as isize + 1) >> order.places(shape.len() - 1 - axis);
            shape[axis] = &shape[axis] * 8;
            (shifted & Array::<u8>::constant(1)).cast::<bool>().reshape(shape)
        })
    }
}
