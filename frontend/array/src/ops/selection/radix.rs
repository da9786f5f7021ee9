//! Selection in long rows, a digit at a time from the most significant. It moves no element.
//!
//! Each pass counts the next digit of the keys that start as the wanted one is known to. The counts tell its next digit,
//! and its rank among the keys that share that too.

use fusewire_ir::{DType, Scalar};
use fusewire_runtime::Result;

use crate::{Array, DynArray, cond, repeat};

pub(super) const FEW_BINS: usize = 1 << 8;
const MANY_BINS: usize = 1 << 11;

/// A GPU keeps this many counts in shared memory.
const SHARED_BINS: usize = 1 << 12;

/// The integer keys and the ranks have a row each for each row of the result.
pub(super) fn select(keys: &DynArray, ranks: &Array<i32>) -> Result<DynArray> {
    let (dtype, shape) = (keys.dtype()?, ranks.shape()?);
    let wide = if dtype.bits() == 64 { DType::U64 } else { DType::U32 };
    let bins = if shape[0] * shape[1] * MANY_BINS <= SHARED_BINS { MANY_BINS } else { FEW_BINS };
    let passes = dtype.bits().div_ceil(bins.ilog2()) as i32;
    let [least, width, outside] = [
        Scalar::from_bits(wide, Scalar::lowest(dtype).bits()),
        Scalar::from_int(wide, bins.ilog2().into()),
        Scalar::from_int(wide, bins as i128),
    ]
    .map(DynArray::constant);
    let unsigned = (keys.cast_to(dtype.unsigned()).cast_to(wide) ^ &least).insert_axis(1);
    let [row, search] = [0, 1].map(|axis| Array::<i32>::positions([shape[0], shape[1], 1], axis));

    let start = (DynArray::full(&shape, Scalar::zero(wide)), ranks);
    let (found, _) = repeat(Array::constant(passes), start, |pass, (known, ranks)| {
        let (shift, known) = ((passes - 1 - pass).cast_to(wide) * &width, known << &width);
        // A key that starts otherwise is outside the bins, and is dropped.
        let digits = ((&unsigned >> shift) - known.insert_axis(2)).minimum(&outside).cast::<i32>();
        let counts = Array::full([shape[0], shape[1], bins], 0).scatter_add((&row, &search, digits), 1);
        let is_before = counts.cumsum(2).le(ranks.insert_axis(2));
        (known + is_before.cast::<i32>().sum(2).cast_to(wide), ranks - cond(&is_before, &counts, 0).sum(2))
    });
    Ok((found ^ least).cast_to(dtype))
}
