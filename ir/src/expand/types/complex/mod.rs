//! Complex arithmetic on pairs of reals. Nothing overflows or underflows on the way to a result that does not.

mod functions;
mod product;

use smallvec::smallvec;

pub(super) use self::product::ScaledComplex;
use super::forms::Parts;
use crate::DType;
use crate::graph::Typed;

#[derive(Clone, Copy)]
pub(super) struct Complex<'a> {
    pub re: Typed<'a>,
    pub im: Typed<'a>,
}

/// A float type's range and precision, as exponents of two.
#[derive(Clone, Copy)]
struct Format {
    max_exponent: i32,
    precision: i32,
}

fn format(x: Typed) -> Format {
    match x.dtype() {
        DType::F32 => Format { max_exponent: 127, precision: 24 },
        _ => Format { max_exponent: 1023, precision: 53 },
    }
}

fn two_to(exponent: i32) -> f64 {
    2f64.powi(exponent)
}

fn is_infinite(x: Typed) -> Typed {
    x.abs().eq(f64::INFINITY)
}

fn is_finite(x: Typed) -> Typed {
    x.abs().lt(f64::INFINITY)
}

fn copysign<'a>(magnitude: Typed<'a>, sign: Typed<'a>) -> Typed<'a> {
    let (dtype, sign_bit) = (magnitude.dtype(), i64::MIN >> (64 - magnitude.dtype().bits()));
    let [magnitude, sign] = [magnitude, sign].map(|x| x.bitcast(dtype.signed()));
    ((magnitude & !sign_bit) | (sign & sign_bit)).bitcast(dtype)
}

/// Where a number was too large or too small for some arithmetic, and so was scaled by a power of two.
#[derive(Clone, Copy)]
struct Scaling<'a> {
    is_huge: Typed<'a>,
    is_tiny: Typed<'a>,
    /// The exponents by which a huge and a tiny number were scaled.
    exponents: [i32; 2],
}

impl<'a> Scaling<'a> {
    /// A function of the exponent, in the type of `like`.
    fn of_exponent(self, like: Typed<'a>, function: impl Fn(i32) -> f64) -> Typed<'a> {
        let [huge, tiny] = self.exponents.map(&function);
        like.like(function(0)).unless(self.is_huge, huge).unless(self.is_tiny, tiny)
    }
}

impl<'a> Complex<'a> {
    pub fn of(parts: &[Typed<'a>]) -> Complex<'a> {
        Complex { re: parts[0], im: parts[1] }
    }

    pub fn parts(self) -> Parts<'a> {
        smallvec![self.re, self.im]
    }

    fn map(self, function: impl Fn(Typed<'a>) -> Typed<'a>) -> Complex<'a> {
        Complex { re: function(self.re), im: function(self.im) }
    }

    fn unless(self, condition: Typed<'a>, other: Complex<'a>) -> Complex<'a> {
        Complex { re: self.re.unless(condition, other.re), im: self.im.unless(condition, other.im) }
    }

    fn is_zero(self) -> Typed<'a> {
        self.re.eq(0.0) & self.im.eq(0.0)
    }

    fn larger_part(self) -> Typed<'a> {
        self.re.abs().max(self.im.abs())
    }

    /// Scaled by one of the `exponents` if its larger part is over `2^limit` or under `2^-limit`.
    fn scaled(self, limit: i32, exponents: [i32; 2]) -> (Complex<'a>, Scaling<'a>) {
        let larger = self.larger_part();
        let scaling =
            Scaling { is_huge: larger.gt(two_to(limit)), is_tiny: larger.lt(two_to(-limit)), exponents };
        let factor = scaling.of_exponent(larger, two_to);
        (self.map(|part| part * factor), scaling)
    }

    /// The magnitude of a scaled copy. An infinity wins over NaN.
    fn scaled_abs(self) -> (Typed<'a>, Scaling<'a>) {
        let max_exponent = format(self.re).max_exponent;
        let (Complex { re, im }, scaling) =
            self.scaled(max_exponent * 2 / 5, [-7, 7].map(|k| max_exponent * k / 10));
        (
            (re * re + im * im).sqrt().unless(is_infinite(self.re) | is_infinite(self.im), f64::INFINITY),
            scaling,
        )
    }

    pub fn abs(self) -> Typed<'a> {
        let (magnitude, scaling) = self.scaled_abs();
        magnitude * scaling.of_exponent(magnitude, |exponent| two_to(-exponent))
    }

    pub fn times(self, w: Complex<'a>) -> Complex<'a> {
        Complex { re: self.re * w.re - self.im * w.im, im: self.re * w.im + self.im * w.re }
    }

    /// Smith's method, with the scaling of Baudin and Smith's "A robust complex division in Scilab".
    pub fn over(self, divisor: Complex<'a>) -> Complex<'a> {
        let Format { max_exponent, precision } = format(self.re);
        let [(z, z_scaling), (w, w_scaling)] =
            [self, divisor].map(|number| number.scaled(max_exponent - precision, [-1, 2 * precision]));
        let is_steep = w.re.abs().lt(w.im.abs());
        let turned = |number: Complex<'a>| number.unless(is_steep, Complex { re: number.im, im: -number.re });
        let (z, w) = (turned(z), turned(w));
        // A zero divides each part as a real zero does.
        let ratio = (w.im / w.re).unless(w.is_zero(), 0.0);
        let scale = (w.re + w.im * ratio).unless(w.is_zero(), 0.0);
        let slanted = Complex { re: z.re + z.im * ratio, im: z.im - z.re * ratio };
        let back =
            w_scaling.of_exponent(scale, two_to) * z_scaling.of_exponent(scale, |exponent| two_to(-exponent));
        slanted.unless(w.is_zero(), z).map(|part| part / scale * back)
    }

    /// The root whose real part is not negative. The cut is the negative real axis, on the side of the zero's sign.
    pub fn sqrt(self) -> Complex<'a> {
        let Format { max_exponent, precision } = format(self.re);
        let (scaled, scaling) = self.scaled(max_exponent - precision, [-2, 2 * precision]);
        let larger = ((scaled.re.abs() + scaled.abs()) * 0.5).sqrt();
        let larger = larger * scaling.of_exponent(larger, |exponent| two_to(-exponent / 2));
        let smaller = (self.im / (larger * 2.0)).unless(self.is_zero(), self.im);
        Complex { re: larger, im: smaller }
            .unless(self.re.lt(0.0), Complex { re: smaller.abs(), im: copysign(larger, self.im) })
            .unless(is_infinite(self.im), Complex { re: self.im.abs(), im: self.im })
    }
}
