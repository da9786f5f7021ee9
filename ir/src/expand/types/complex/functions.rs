//! The elementary functions of a complex number, with the cuts and special values of C99's annex G.
//!
//! The inverse functions and `tanh` are those of Kahan's "Branch cuts for complex elementary functions".

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use super::{Complex, copysign, format, is_finite, is_infinite, two_to};
use crate::graph::Typed;
use crate::{Maths, Op};

impl<'a> Complex<'a> {
    /// Only `Pow` uses the exponent.
    pub(in super::super) fn function(self, function: Maths, exponent: Complex<'a>) -> Complex<'a> {
        let times_i = || Complex { re: -self.im, im: self.re };
        let over_i = |w: Complex<'a>| Complex { re: w.im, im: -w.re };
        match function {
            Maths::Exp => self.exp(),
            Maths::Exp2 => Complex { im: self.im * LN_2, ..self }.power_of(Maths::Exp2),
            Maths::Expm1 => self.expm1(),
            Maths::Log => self.log(),
            Maths::Log2 => self.log().map(|part| part * LOG2_E),
            Maths::Log10 => self.log().map(|part| part * LOG10_E),
            Maths::Log1p => self.log1p(),
            Maths::Pow => self.pow(exponent),
            Maths::Sinh => self.sinh(),
            Maths::Cosh => self.cosh(),
            Maths::Tanh => self.tanh(),
            Maths::Sin => over_i(times_i().sinh()),
            Maths::Cos => times_i().cosh(),
            Maths::Tan => over_i(times_i().tanh()),
            Maths::Asin => self.asin(),
            Maths::Acos => self.acos(),
            Maths::Atanh => self.atanh(),
            Maths::Asinh => self.swapped().asin().swapped(),
            Maths::Atan => self.swapped().atanh().swapped(),
            Maths::Acosh => {
                let angle = self.acos();
                Complex { re: angle.im.abs(), im: copysign(angle.re, self.im) }
            }
            Maths::Erf | Maths::Atan2 => unreachable!("{function:?} takes no complex operand"),
        }
    }

    fn swapped(self) -> Complex<'a> {
        Complex { re: self.im, im: self.re }
    }

    /// Past this, `1 + |z|²` is `|z|²`.
    fn is_large(self) -> Typed<'a> {
        let limit = two_to(format(self.re).precision);
        self.re.abs().gt(limit) | self.im.abs().gt(limit)
    }

    /// Past this, a power of `e` or of 2 may overflow where its product with a sine does not.
    fn overflow_risk(self) -> f64 {
        f64::from(format(self.re).max_exponent) / 2.0
    }

    fn exp(self) -> Complex<'a> {
        self.power_of(Maths::Exp)
    }

    /// The real exponential of the real part, turned by the imaginary part.
    fn power_of(self, exponential: Maths) -> Complex<'a> {
        let Complex { re, im } = self;
        let is_halved = re.gt(self.overflow_risk());
        let first = re.unless(is_halved, re * 0.5).apply(Op::Maths(exponential));
        let second = re.like(1.0).unless(is_halved, first);
        let turned = Complex { re: im.cos(), im: im.sin() }.map(|part| part * first * second);
        let has_no_angle = is_infinite(re) & !is_finite(im);
        let vanishes = re.eq(f64::NEG_INFINITY) & has_no_angle;
        Complex {
            re: turned.re.unless(has_no_angle, first),
            im: turned.im.unless(im.eq(0.0), im).unless(vanishes, 0.0),
        }
    }

    fn expm1(self) -> Complex<'a> {
        let (power, half_sine) = (self.exp(), (self.im * 0.5).sin());
        let near = self.re.expm1() * self.im.cos() - half_sine * half_sine * 2.0;
        Complex {
            re: (power.re - 1.0).unless(self.re.abs().lt(1.0), near.unless(self.is_zero(), 0.0)),
            ..power
        }
    }

    fn log_abs(self) -> Typed<'a> {
        let (magnitude, scaling) = self.scaled_abs();
        magnitude.log() - scaling.of_exponent(magnitude, |exponent| f64::from(exponent) * LN_2)
    }

    fn log(self) -> Complex<'a> {
        let (larger, smaller) = (self.larger_part(), self.re.abs().min(self.im.abs()));
        let near_one = ((larger - 1.0) * (larger + 1.0) + smaller * smaller).log1p() * 0.5;
        Complex {
            re: self.log_abs().unless(larger.gt(0.7) & larger.lt(1.5), near_one),
            im: self.im.atan2(self.re),
        }
    }

    fn log1p(self) -> Complex<'a> {
        let Complex { re, im } = self;
        let far = Complex { re: re + 1.0, im }.log();
        Complex {
            re: far.re.unless(self.larger_part().lt(0.25), (re * (re + 2.0) + im * im).log1p() * 0.5),
            ..far
        }
    }

    fn pow(self, exponent: Complex<'a>) -> Complex<'a> {
        let real = |number: f64| Complex { re: self.re.like(number), im: self.re.like(0.0) };
        exponent
            .times(self.log())
            .exp()
            .unless(self.is_zero(), self.map(|part| part.like(f64::NAN)))
            .unless(self.is_zero() & exponent.re.gt(0.0), real(0.0))
            .unless(exponent.is_zero(), real(1.0))
    }

    /// `sinh` and `cosh` of the real part, each over the factor that comes third.
    fn hyperbolic(self) -> [Typed<'a>; 3] {
        let (is_far, root) = (self.re.abs().gt(self.overflow_risk()), (self.re.abs() * 0.5).exp());
        let sinh = self.re.sinh().unless(is_far, copysign(root * 0.5, self.re));
        [sinh, self.re.cosh().unless(is_far, root * 0.5), root.like(1.0).unless(is_far, root)]
    }

    fn sinh(self) -> Complex<'a> {
        let (Complex { re, im }, [sinh, cosh, rest]) = (self, self.hyperbolic());
        Complex {
            re: (im.cos() * sinh * rest).unless(!is_finite(im) & (re.eq(0.0) | is_infinite(re)), re),
            im: (im.sin() * cosh * rest).unless(im.eq(0.0), im),
        }
    }

    fn cosh(self) -> Complex<'a> {
        let (Complex { re, im }, [sinh, cosh, rest]) = (self, self.hyperbolic());
        Complex {
            re: (im.cos() * cosh * rest).unless(!is_finite(im) & is_infinite(re), f64::INFINITY),
            im: (im.sin() * sinh * rest)
                .unless(im.eq(0.0), copysign(re.like(1.0), re) * im)
                .unless(re.eq(0.0) & !is_finite(im), re),
        }
    }

    fn tanh(self) -> Complex<'a> {
        let Complex { re, im } = self;
        let (tan, sinh) = (im.tan(), re.sinh());
        let secant_squared = tan * tan + 1.0;
        let divisor = secant_squared * sinh * sinh + 1.0;
        let near =
            Complex { re: secant_squared * (sinh * sinh + 1.0).sqrt() * sinh / divisor, im: tan / divisor };
        let far = Complex {
            re: copysign(re.like(1.0), re),
            im: (tan / secant_squared * 4.0 * (re.abs() * -2.0).exp())
                .unless(is_infinite(re), copysign(re.like(0.0), im)),
        };
        let is_far = re.abs().gt(f64::from(format(re).precision) * 0.4) & (is_finite(im) | is_infinite(re));
        let result = near.unless(is_far, far);
        Complex { re: result.re.unless(re.eq(0.0), re), im: result.im.unless(im.eq(0.0), im) }
    }

    /// The roots of `1 - z` and of `1 + z`, and the imaginary part of `asin(z)`.
    fn inverse_sine_parts(self) -> (Complex<'a>, Complex<'a>, Typed<'a>) {
        let Complex { re, im } = self;
        let (below, above) = (Complex { re: -re + 1.0, im: -im }.sqrt(), Complex { re: re + 1.0, im }.sqrt());
        let near = (below.re * above.im - below.im * above.re).asinh();
        (below, above, near.unless(self.is_large(), copysign(self.log_abs() + LN_2, im)))
    }

    fn asin(self) -> Complex<'a> {
        let (below, above, im) = self.inverse_sine_parts();
        let cosine = (below.re * above.re - below.im * above.im).unless(self.is_large(), self.im.abs());
        Complex { re: self.re.atan2(cosine).unless(self.re.eq(0.0), self.re), im }
    }

    fn acos(self) -> Complex<'a> {
        let ((below, above, im), is_large) = (self.inverse_sine_parts(), self.is_large());
        let angle = below.re.unless(is_large, self.im.abs()).atan2(above.re.unless(is_large, self.re));
        Complex { re: (angle * 2.0).unless(is_large, angle).unless(self.re.eq(0.0), FRAC_PI_2), im: -im }
    }

    fn atanh(self) -> Complex<'a> {
        let (x, y) = (self.re.abs(), self.im);
        let gap = -x + 1.0;
        let is_by_pole = gap.eq(0.0) & y.abs().lt(two_to(-format(x).precision));
        let near = Complex {
            re: ((x * 4.0 / (gap * gap + y * y)).log1p() * 0.25)
                .unless(is_by_pole, (-y.abs().log() + LN_2) * 0.5),
            im: (y * 2.0).atan2(gap * (x + 1.0) - y * y) * 0.5,
        };
        let half_abs = self.map(|part| part * 0.5).abs();
        let far = Complex {
            re: (x * 0.25 / half_abs / half_abs).unless(is_infinite(half_abs), 0.0),
            im: copysign(y.like(FRAC_PI_2), y).unless(y.ne(y), y).unless(half_abs.ne(half_abs), half_abs),
        };
        let result = near.unless(self.is_large(), far);
        Complex { re: copysign(result.re, self.re).unless(x.eq(0.0), self.re), ..result }
    }
}
