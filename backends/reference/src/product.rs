//! Products of floats, with an exponent that cannot overflow.

use fusewire_ir::{DType, Scalar};
use smallvec::smallvec;

use crate::domain::{Total, Tuple};

/// An `f64` with a wider exponent.
#[derive(Clone, Copy)]
pub struct WideFloat {
    fraction: f64,
    exponent: i64,
}

impl WideFloat {
    /// The product of no factors.
    pub const ONE: WideFloat = WideFloat { fraction: 1.0, exponent: 0 };

    /// The product, rounded to the precision of an `f64`.
    #[must_use]
    pub fn times(self, factor: f64) -> WideFloat {
        let (factor, own) = libm::frexp(factor);
        let (fraction, carry) = libm::frexp(self.fraction * factor);
        WideFloat { fraction, exponent: self.exponent + i64::from(own + carry) }
    }

    /// The nearest `f64`.
    pub fn get(self) -> f64 {
        libm::ldexp(self.fraction, self.exponent.clamp(-4096, 4096) as i32)
    }
}

pub(crate) struct Product(pub DType, pub WideFloat);

impl Total<Scalar> for Product {
    fn clear(&mut self) {
        self.1 = WideFloat::ONE;
    }

    fn push(&mut self, elements: Tuple<Scalar>) {
        self.1 = self.1.times(elements[0].to_float());
    }

    fn get(&mut self) -> Tuple<Scalar> {
        smallvec![Scalar::from_float(self.0, self.1.get())]
    }
}
