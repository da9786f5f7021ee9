//! Exact remainders and floored quotients of floats.
//!
//! A float division only estimates each quotient. The remainder comes from the significands in wrapping
//! integer arithmetic, which is exact because the true remainder is small, however large the products are.

use super::term::{Term, iterate};

/// The significand of a normal float's bits, as an integer.
fn significand(bits: Term) -> Term {
    let unit = bits.exponent_unit();
    (bits & (unit - 1)) | unit
}

/// The same as a float, without a conversion.
fn whole_significand(bits: Term) -> Term {
    let unit = bits.exponent_unit();
    ((bits & (unit - 1)) | ((bits.bias() + bits.fraction_bits()) * unit)).float()
}

/// The bits of a finite magnitude made normal, and its biased exponent, which is under 1 for a subnormal.
fn unpack(x: Term) -> [Term; 2] {
    let [bits, exponent] = x.normalised();
    [bits, (bits >> x.fraction_bits()) + exponent]
}

/// The most bits of a quotient that an inexact division gives to within a half.
fn stride(x: Term) -> i64 {
    x.fraction_bits() - 4
}

/// `numerator * 2^shift` modulo the significand of `divisor`. `ratio` is about `numerator` over that
/// significand, and is under 2.
fn shifted_remainder<'a>(
    numerator: Term<'a>,
    ratio: Term<'a>,
    shift: Term<'a>,
    divisor: Term<'a>,
) -> Term<'a> {
    // Vector units multiply more readily than they shift each lane by its own count.
    let power = ((shift + shift.bias()) << shift.fraction_bits()).float();
    let quotient = (ratio * power).nearest_integer();
    let remainder = numerator * power.nearest_integer() - quotient * significand(divisor);
    remainder.unless(remainder.has_sign(), remainder + significand(divisor))
}

/// C's `fmod`.
pub(super) fn rem<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let [is_quick, quick] = quick_remainder(a, b);
    let long = || [long_remainder(a, b, a.bits().constant(0), a)];
    is_quick.or_rarely([quick], long)[0].times_sign_of(a)
}

/// `a`, `b` and their remainder times one power of two, and its reciprocal.
///
/// The power lifts a tiny divisor clear of the subnormals. A device that flushes those would otherwise find a
/// remainder by its bits, and then lose it in a sum.
fn lifted_remainder<'a>(a: Term<'a>, b: Term<'a>) -> [Term<'a>; 4] {
    let [is_quick, quick] = quick_remainder(a, b);
    is_quick.or_rarely([a, b, quick.times_sign_of(a), a.constant(1.0)], || {
        let (is_tiny, lift) = (is_tiny(b), a.fraction_bits() + 1);
        let lifted = |x: Term<'a>| {
            let subnormal = x.magnitude_bits().converted() * 2f64.powi(2 - x.bias() as i32);
            let is_subnormal = x.magnitude_bits().lt(x.exponent_unit());
            let scaled = (x * (1i64 << lift) as f64).unless(is_subnormal, subnormal.times_sign_of(x));
            x.unless(is_tiny, scaled.pinned())
        };
        let (lifted_a, exponent) = (lifted(a), a.bits().constant(0).unless(is_tiny, lift));
        let remainder = long_remainder(a, b, exponent, lifted_a).times_sign_of(a);
        [lifted_a, lifted(b), remainder, a.constant(1.0).unless(is_tiny, 1.0 / (1i64 << lift) as f64)]
    })
}

/// Whether adding a subnormal may change it.
fn is_tiny(x: Term) -> Term {
    x.magnitude_bits().lt((x.fraction_bits() + 4) * x.exponent_unit())
}

/// Whether one step gives the magnitude of the remainder, and what that step gives.
fn quick_remainder<'a>(a: Term<'a>, b: Term<'a>) -> [Term<'a>; 2] {
    let places = a.fraction_bits();
    let (a_bits, b_bits) = (a.magnitude_bits(), b.magnitude_bits());
    let (a_exponent, b_exponent) = (a_bits >> places, b_bits >> places);
    let gap = a_exponent - b_exponent;
    let ratio = whole_significand(a_bits) / whole_significand(b_bits);
    let remainder = shifted_remainder(significand(a_bits), ratio, gap, b_bits);
    let last_place = ((b_exponent - places) << places).float();
    let quick = (remainder.converted() * last_place).unless(a_bits.lt(b_bits), a_bits.float());
    let moderate = !is_tiny(b) & b_exponent.le(2 * a.bias() - stride(a));
    [moderate & gap.le(stride(a)), quick]
}

/// The magnitude of any remainder times `2^lift`, in at most 15 trips for `f32` and 44 for `f64`.
fn long_remainder<'a>(a: Term<'a>, b: Term<'a>, lift: Term<'a>, lifted_a: Term<'a>) -> Term<'a> {
    let ([a_bits, a_exponent], [b_bits, b_exponent]) = (unpack(a), unpack(b));
    let infinity = a.constant(f64::INFINITY).bits();
    let invalid = !a.within(f64::INFINITY) | b.magnitude_bits().eq(0) | b.magnitude_bits().gt(infinity);
    let smaller = a.magnitude_bits().lt(b.magnitude_bits());
    let gap = (a_exponent - b_exponent).unless(invalid | smaller, 0);
    let first = significand(a_bits);
    let first = first.unless(first.ge(significand(b_bits)), first - significand(b_bits));
    let trips = (2 * a.bias() + a.fraction_bits()) / stride(a) + 1;
    let [remainder, _] = iterate(
        trips as i32,
        [first, gap],
        |[_, gap]| gap.gt(0),
        |[remainder, gap]| {
            let shift = gap.min(stride(a));
            let ratio = remainder.converted() / whole_significand(b_bits);
            [shifted_remainder(remainder, ratio, shift, b_bits), gap - shift]
        },
    );
    let fraction = (remainder.converted() / a.exponent_unit() as f64).pinned();
    let magnitude = fraction.scaled((b_exponent + lift - a.bias()).small_converted());
    magnitude.unless(smaller, lifted_a.magnitude_bits().float()).unless(invalid, f64::NAN)
}

/// Whether truncating the quotient rounded it up.
fn rounded_up<'a>(remainder: Term<'a>, b: Term<'a>) -> Term<'a> {
    remainder.magnitude_bits().ne(0) & (remainder.bits() ^ b.bits()).has_sign()
}

pub(super) fn floor_mod<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let [_, b, remainder, lowering] = lifted_remainder(a, b);
    (remainder.unless(rounded_up(remainder, b), remainder + b).pinned() * lowering).with_sign_of(b)
}

pub(super) fn floor_div<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let [a, b, remainder, _] = lifted_remainder(a, b);
    let multiple = (a - remainder).pinned();
    let estimate = multiple / b;
    let borrow = a.constant(0.0).unless(rounded_up(remainder, b), 1.0);
    // A small quotient survives any error of division. A large one, or a huge divisor, needs IEEE's rounding.
    let reliable = estimate.within((1i64 << stride(a)) as f64) & b.within(a.by_width(1e37, 1e307));
    let [floored] = reliable.or_rarely([estimate.round() - borrow], || {
        let ordinary = multiple.magnitude_bits().ne(0) & multiple.within(f64::INFINITY);
        let near = estimate.unless(ordinary, rounded_quotient(multiple, b)) - borrow;
        let floor = near.floor();
        [floor.unless((near - floor).gt(0.5), floor + 1.0).unless(b.magnitude_bits().eq(0), a / b)]
    });
    floored.with_sign_of(a.times_sign_of(b))
}

/// The correctly rounded `a / b`, for finite operands other than zero whose quotient is not tiny.
fn rounded_quotient<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let ([a_bits, a_exponent], [b_bits, b_exponent]) = (unpack(a), unpack(b));
    let unit = a.exponent_unit();
    let divisor = significand(b_bits);
    // Doubling the lesser dividend puts the quotient between 1 and 2.
    let doubled = significand(a_bits).lt(divisor);
    let dividend = significand(a_bits).unless(doubled, significand(a_bits) << 1);
    let exponent = a_exponent - b_exponent - doubled.cast(divisor.dtype());
    let residual = |quotient: Term<'a>| (dividend << a.fraction_bits()) - quotient * divisor;

    let ratio = dividend.converted() / whole_significand(b_bits);
    let rough = (ratio * unit as f64).cast(divisor.dtype());
    let close = rough + (residual(rough).converted() / whole_significand(b_bits)).nearest_integer();
    // A quotient of floats is never a tie.
    let twice = residual(close) << 1;
    let nearest = close.unless(twice.gt(divisor), close + 1).unless(twice.lt(-divisor), close - 1);
    let bits = ((exponent + (a.bias() - 1)) << a.fraction_bits()) + nearest;
    bits.float().unless(exponent.gt(a.bias()), f64::INFINITY).times_sign_of(a.times_sign_of(b))
}

/// The remainder of a first guess is exact, and one correction rounds rightly: see Brisebarre, Muller and Raina,
/// "Accelerating correctly rounded floating-point division when the divisor is known in advance", 2004.
pub(super) fn by_reciprocal<'a>(dividend: Term<'a>, divisor: Term<'a>) -> Term<'a> {
    // A zero keeps its sign below only if the divisor is positive.
    let (x, size) = (dividend.unless(divisor.lt(0.0), -dividend), divisor.abs());
    let reciprocal = 1.0 / size;
    let guess = x * reciprocal;
    let quotient = (-guess.mul_add(size, -x)).mul_add(reciprocal, guess);
    // Within these limits nothing overflows or is subnormal.
    let [tiny, small, large, huge] = [-60, -30, 30, 90].map(|exponent| 2f64.powi(exponent));
    let is_moderate = (size.gt(small) & size.lt(large)) & x.abs().lt(huge) & (x.abs().gt(tiny) | x.eq(0.0));
    is_moderate.or_rarely([quotient], || [dividend / divisor])[0]
}
