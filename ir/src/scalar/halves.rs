//! Rounds to a half on the host.

use std::cmp::Ordering;

use half::{bf16, f16};

use super::DType;

/// The bits of the half that is nearest to some number, given the nearest `f32` and how that compares with the number
/// in magnitude.
///
/// Rounding twice could make a tie of what is none. So an inexact `f32` is first moved to its odd neighbour.
pub(super) fn round(dtype: DType, nearest: f32, excess: Ordering) -> u64 {
    let odd = f32::from_bits((nearest.to_bits() - u32::from(excess.is_gt())) | u32::from(excess.is_ne()));
    u64::from(if dtype == DType::F16 { f16::from_f32(odd).to_bits() } else { bf16::from_f32(odd).to_bits() })
}
