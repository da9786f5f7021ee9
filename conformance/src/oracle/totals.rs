//! Bounds on float sums and products that hold for every blocked order of the operations.

use fusewire::ir::Rounding;
use fusewire::{DType, Scalar};
use fusewire_reference::{Total, Tuple, WideFloat};
use smallvec::smallvec;

use super::interval::{Format, Interval};

/// The most values that a target may add one after another, at each level of its blocking.
const MAX_CHAIN: u64 = 4096;

/// The value of the lowest bit that is set in a finite float other than zero.
fn lowest_bit(value: f64) -> f64 {
    let significand = value.to_bits() | 1 << 52;
    Format::of(DType::F64).ulp(value) * (1u64 << significand.trailing_zeros()) as f64
}

/// A sum of `f64` with the part that rounding lost.
#[derive(Clone, Copy, Default)]
struct Compensated(f64, f64);

impl Compensated {
    fn add(&mut self, value: f64) {
        let sum = self.0 + value;
        let (larger, smaller) = if self.0.abs() >= value.abs() { (self.0, value) } else { (value, self.0) };
        *self = Compensated(sum, self.1 + ((larger - sum) + smaller));
    }

    fn get(self) -> f64 {
        self.0 + self.1
    }
}

/// What is known of the terms of one sign.
#[derive(Clone, Copy, Default)]
struct Side {
    /// The sum of the ends that lie towards this sign.
    end: Compensated,
    /// The most that the finite terms of this sign add up to.
    magnitude: f64,
    may_be_infinite: bool,
    is_infinite: bool,
}

pub(super) struct Sum {
    dtype: DType,
    rounding: Rounding,
    /// Those that are not zero.
    terms: u64,
    /// Negative, then positive.
    sides: [Side; 2],
    may_be_nan: bool,
    is_nan: bool,
    /// A power of two that every term is a multiple of, or zero.
    quantum: f64,
}

impl Sum {
    pub fn new(dtype: DType, rounding: Rounding) -> Sum {
        let sides = Default::default();
        Sum { dtype, rounding, terms: 0, sides, may_be_nan: false, is_nan: false, quantum: f64::MAX }
    }

    fn error(&self) -> f64 {
        let (format, magnitude) = (Format::of(self.dtype), self.sides[0].magnitude + self.sides[1].magnitude);
        let flushes = self.rounding.flushes_subnormals && self.quantum < format.least_normal;
        let flushed = if flushes { 2.0 * self.terms as f64 * format.least_normal } else { 0.0 };
        if self.terms <= 1 || magnitude * format.roundoff() < self.quantum {
            return flushed;
        }
        let levels = u64::from(self.terms.ilog(MAX_CHAIN)) + 1;
        // One more covers this file's own rounding.
        let depth = (self.terms - 1).min(levels * MAX_CHAIN) + 1;
        magnitude * (depth as f64 * format.roundoff()).exp_m1() + flushed
    }
}

impl Total<Interval> for Sum {
    fn clear(&mut self) {
        *self = Sum::new(self.dtype, self.rounding);
    }

    fn push(&mut self, elements: Tuple<Interval>) {
        // A matrix product may use fused multiply-add on any target.
        let term = elements[0].before_rounding();
        self.may_be_nan |= term.nan;
        let Some([low, high]) = term.float_ends() else { return self.is_nan = true };
        let greatest = Format::of(self.dtype).greatest;
        for (side, (far, near)) in self.sides.iter_mut().zip([(-low, -high), (high, low)]) {
            side.may_be_infinite |= far == f64::INFINITY;
            side.is_infinite |= near == f64::INFINITY;
            side.end.add(far.clamp(-greatest, greatest));
            side.magnitude += far.clamp(0.0, greatest);
        }
        if low != 0.0 || high != 0.0 {
            self.terms += 1;
            self.quantum = if low == high { self.quantum.min(lowest_bit(low)) } else { 0.0 };
        }
    }

    fn get(&mut self) -> Tuple<Interval> {
        let (error, format) = (self.error(), Format::of(self.dtype));
        let slack = 1.0 + (self.terms as f64 * format.roundoff()).exp_m1();
        let [falls, rises] =
            self.sides.map(|side| side.may_be_infinite || side.magnitude * slack > format.greatest);
        // The sign of a zero sum is unspecified.
        let end = |side: Side, unbounded: bool| match side.end.get() + error {
            end if unbounded || end.is_nan() => f64::INFINITY,
            end => end + 0.0,
        };
        let (low, high) = match self.sides.map(|side| side.is_infinite) {
            _ if self.is_nan => (f64::NAN, f64::NAN),
            [true, true] => (f64::NAN, f64::NAN),
            [true, false] => (f64::NEG_INFINITY, f64::NEG_INFINITY),
            [false, true] => (f64::INFINITY, f64::INFINITY),
            [false, false] => (-end(self.sides[0], falls), end(self.sides[1], rises)),
        };
        let mut sum = Interval::floats(self.dtype, low, high);
        sum.nan |= self.may_be_nan || (falls && rises);
        // A sum of one term may be compiled to that term.
        sum.unrounded = self.terms == 1 && self.quantum == 0.0;
        smallvec![sum]
    }
}

pub(super) struct Product {
    dtype: DType,
    rounding: Rounding,
    /// Whether it is the built-in product, in which no partial result may leave the range.
    is_scaled: bool,
    factors: u64,
    /// The least and the greatest magnitude.
    ends: [WideFloat; 2],
    /// The same for the product of any of the factors that are not zero.
    partial: [f64; 2],
    /// The product of the odd parts of the significands.
    odd_part: f64,
    /// Unless it is in doubt.
    negative: Option<bool>,
    may_be_zero: bool,
    may_be_infinite: bool,
    may_be_nan: bool,
    is_nan: bool,
}

impl Product {
    pub fn new(dtype: DType, rounding: Rounding, is_scaled: bool) -> Product {
        Product {
            dtype,
            rounding,
            is_scaled,
            factors: 0,
            ends: [WideFloat::ONE; 2],
            partial: [1.0; 2],
            odd_part: 1.0,
            negative: Some(false),
            may_be_zero: false,
            may_be_infinite: false,
            may_be_nan: false,
            is_nan: false,
        }
    }

    /// The least and the greatest magnitude after rounding, unless nothing bounds it.
    fn magnitudes(&self, grows: f64) -> Option<(f64, f64)> {
        let format = Format::of(self.dtype);
        let (least, most) = (self.ends[0].times(1.0 / grows).get(), self.ends[1].times(grows).get());
        if self.is_scaled {
            let is_flushed = self.rounding.flushes_subnormals && least < format.least_normal;
            let is_bounded = !(self.may_be_zero && self.may_be_infinite);
            return is_bounded.then_some((if is_flushed { 0.0 } else { least }, most));
        }
        if self.partial[1] * grows >= format.greatest {
            return None;
        }
        Some(match self.partial[0] / grows <= format.least_normal {
            // What underflow does to a partial product, the other factors then magnify.
            true => (0.0, most + self.factors as f64 * format.least_normal * self.partial[1] * grows),
            false => (least, most),
        })
    }
}

impl Total<Interval> for Product {
    fn clear(&mut self) {
        *self = Product::new(self.dtype, self.rounding, self.is_scaled);
    }

    fn push(&mut self, elements: Tuple<Interval>) {
        self.may_be_nan |= elements[0].nan;
        let Some([low, high]) = elements[0].float_ends() else { return self.is_nan = true };
        let one_sign = low.is_sign_negative() == high.is_sign_negative();
        let (least, most) = (if one_sign { low.abs().min(high.abs()) } else { 0.0 }, high.max(-low).abs());
        let is_flushed = self.rounding.flushes_subnormals && least < Format::of(self.dtype).least_normal;
        self.factors += 1;
        self.ends = [self.ends[0].times(if is_flushed { 0.0 } else { least }), self.ends[1].times(most)];
        self.may_be_zero |= is_flushed || least == 0.0;
        self.may_be_infinite |= most == f64::INFINITY;
        self.negative = self.negative.filter(|_| one_sign).map(|so_far| so_far ^ low.is_sign_negative());
        if most != 0.0 {
            self.partial = [self.partial[0] * least.min(1.0), self.partial[1] * most.max(1.0)];
            self.odd_part *=
                if low == high && most.is_finite() { most / lowest_bit(most) } else { f64::INFINITY };
        }
    }

    fn get(&mut self) -> Tuple<Interval> {
        let format = Format::of(self.dtype);
        // Each factor is rounded once on the target, and once here.
        let drift = match self.odd_part * format.roundoff() < 1.0 {
            true => 0.0,
            false => (self.factors as f64 * (format.roundoff() + f64::EPSILON)).exp_m1(),
        };
        if self.is_nan {
            return smallvec![Scalar::from_float(self.dtype, f64::NAN).into()];
        }
        let Some((least, most)) = self.magnitudes(1.0 + drift) else {
            return smallvec![Interval::anything(self.dtype)];
        };
        let mut product = match self.negative {
            Some(false) => Interval::floats(self.dtype, least, most),
            Some(true) => Interval::floats(self.dtype, -most, -least),
            None => Interval::floats(self.dtype, -most, most),
        };
        // A fused sum may also take the last scaling unrounded, which matters outside the normal range.
        let is_extreme = most >= format.greatest || (least < format.least_normal && !self.may_be_zero);
        (product.nan, product.unrounded) =
            (self.may_be_nan, drift > 0.0 || (is_extreme && !self.may_be_infinite));
        smallvec![product]
    }
}

/// For a combiner that rounds in some way of its own, so that nothing bounds what another order gives.
pub(super) struct Unbounded(pub Vec<DType>);

impl Total<Interval> for Unbounded {
    fn clear(&mut self) {}

    fn push(&mut self, _: Tuple<Interval>) {}

    fn get(&mut self) -> Tuple<Interval> {
        self.0.iter().map(|&dtype| Interval::anything(dtype)).collect()
    }
}
