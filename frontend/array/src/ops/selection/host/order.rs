//! Elements of any type as unsigned keys.

use bytemuck::Pod;
use fusewire_ir::{DType, Scalar};

/// An element's bits.
pub(super) trait Word: Pod + Send + Sync + Into<u64> + TryFrom<u64> {}

impl<W: Pod + Send + Sync + Into<u64> + TryFrom<u64>> Word for W {}

/// Turns the bits of a type's elements into unsigned keys that are in their order.
#[derive(Clone, Copy)]
pub(super) struct Order {
    /// The sign bit, or 0 if there is none.
    sign: u64,
    /// The bits of a float's magnitude, or 0 for an integer.
    magnitude: u64,
    infinity: u64,
}

impl Order {
    pub fn of(dtype: DType) -> Order {
        let sign = if dtype.is_unsigned() { 0 } else { 1 << (dtype.bits() - 1) };
        Order {
            sign,
            magnitude: if dtype.is_float() { sign - 1 } else { 0 },
            infinity: Scalar::highest(dtype).bits(),
        }
    }

    pub fn is_float(self) -> bool {
        self.magnitude != 0
    }

    /// The key of every NaN, if the type has any.
    pub fn nan(self) -> u64 {
        self.sign | self.magnitude
    }

    #[inline(always)]
    pub fn key(self, bits: u64) -> u64 {
        // The signs of real data are a coin toss, so this must not branch on them.
        let reversal = u64::from(bits & self.sign != 0).wrapping_neg() & self.magnitude;
        if bits & self.magnitude > self.infinity { self.nan() } else { bits ^ self.sign ^ reversal }
    }

    pub fn bits(self, key: u64) -> u64 {
        key ^ self.sign ^ if key & self.sign == 0 { self.magnitude } else { 0 }
    }
}
