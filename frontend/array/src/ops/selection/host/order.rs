//! Elements of any type as unsigned keys that are in their order.

use std::hint::select_unpredictable;

use bytemuck::Pod;
use fusewire_ir::{DType, Scalar};

const SIGN: u64 = 1 << 63;

/// An element's bits.
pub(super) trait Word: Pod + Send + Sync + Into<u64> + TryFrom<u64> {
    /// A key has its element's bits at the top, and this many below them.
    const SPARE_BITS: usize = 64 - 8 * size_of::<Self>();
}

impl<W: Pod + Send + Sync + Into<u64> + TryFrom<u64>> Word for W {}

#[derive(Clone, Copy)]
pub(super) struct Order {
    /// The bits to flip in an element whose top bit is clear, and in one where it is set.
    flips: [u64; 2],
    /// Taking this away wraps the NaNs that have a sign round to the top, beside the others.
    rotation: u64,
    /// The key of the greatest element that is not NaN.
    pub highest: u64,
}

impl Order {
    pub fn of(dtype: DType) -> Order {
        let at_top = |element: Scalar| element.bits() << (64 - dtype.bits());
        let sign = if dtype.is_unsigned() { 0 } else { SIGN };
        let flips = [sign, if dtype.is_float() { u64::MAX << (64 - dtype.bits()) } else { sign }];
        let rotation = at_top(Scalar::lowest(dtype)) ^ flips[1];
        Order { flips, rotation, highest: (at_top(Scalar::highest(dtype)) ^ sign) - rotation }
    }

    #[inline(always)]
    pub fn key<W: Word>(self, element: W) -> u64 {
        let bits = element.into() << W::SPARE_BITS;
        (bits ^ select_unpredictable(bits < SIGN, self.flips[0], self.flips[1])).wrapping_sub(self.rotation)
    }

    /// Undoes [`Order::key`], except that there is only one NaN.
    pub fn element<W: Word>(self, key: u64) -> W {
        let flipped = key.wrapping_add(self.rotation);
        let bits = if key > self.highest { !SIGN } else { flipped ^ self.flips[usize::from(flipped < SIGN)] };
        W::try_from(bits >> W::SPARE_BITS).unwrap_or_else(|_| unreachable!("the spare bits are gone"))
    }

    /// The least and the greatest key that is ranked with this one, as all NaNs are.
    pub fn equals(self, key: u64) -> [u64; 2] {
        if key > self.highest { [self.highest + 1, u64::MAX] } else { [key, key] }
    }
}
