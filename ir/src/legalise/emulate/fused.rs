//! Fused multiply-adds of `f32`, on a device that flushes subnormals in those alone.
//!
//! Call a number *coarse* if it is a multiple of the least normal one, 2^-126. No such number is subnormal, and their sums
//! are coarse too. So a chain of multiply-adds needs only tests of its factors and of its first addend.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{Builder, Value};
use crate::maths::term::{Term, build_several};
use crate::{DType, Op};

/// These are exponents of two. A float has 23 bits below its first, so from here up it is coarse.
const LEAST_NORMAL: i32 = -126;
const LEAST_COARSE: i32 = LEAST_NORMAL + 23;

/// The same for the sum of two factors' exponents.
const LEAST_COARSE_PRODUCT: i32 = LEAST_COARSE + 23;

/// A product that cancels so great an addend is coarse itself, and any other leaves the sum large.
const LARGE_ADDEND: i32 = -70;

/// What a stretch of code has tested, or knows if those tests hold.
#[derive(Default)]
pub(super) struct Bounds {
    /// Each of these values is zero, or at least 2 to this power.
    least: FxHashMap<Value, i32>,
    coarse: FxHashSet<Value>,
}

impl Bounds {
    /// The device's own result. Whatever that relies on is added to `is_right`.
    pub fn mul_add(&mut self, b: &mut Builder, args: &[Value], is_right: &mut Value) -> Value {
        let known = [0, 1, 2].map(|place| {
            let constant = b.as_constant(args[place]).map(|it| it.to_float()).filter(|it| it.is_normal());
            constant.map(libm::ilogb)
        });
        let beside = |other: i32| (LEAST_COARSE_PRODUCT - other).max(LEAST_NORMAL);
        let needs = match known {
            [_, _, Some(LARGE_ADDEND..)] => [LEAST_NORMAL; 3],
            [_, Some(right), _] => [beside(right), LEAST_NORMAL, LEAST_COARSE],
            [Some(left), None, _] => [LEAST_NORMAL, beside(left), LEAST_COARSE],
            [None, None, _] => [LEAST_COARSE_PRODUCT / 2, LEAST_COARSE_PRODUCT / 2, LEAST_COARSE],
        };
        let tested = if self.coarse.contains(&args[2]) { &args[..2] } else { args };
        for (&value, least) in tested.iter().zip(needs) {
            if self.least.get(&value).is_none_or(|&known| known < least) {
                self.least.insert(value, least);
                let holds = build_several(b, &[value], |x| vec![is_zero_or_at_least(x[0], least)])[0];
                *is_right = b.apply(Op::And, &[*is_right, holds]);
            }
        }
        let result = b.apply(Op::MulAdd, args);
        self.least.entry(result).or_insert(LEAST_NORMAL);
        self.coarse.insert(result);
        result
    }
}

/// The shift drops the sign, and zero wraps round to the top.
fn is_zero_or_at_least(x: Term, exponent: i32) -> Term {
    let least = (x.bias() + i64::from(exponent)) * x.exponent_unit();
    ((x.bits().unsigned() << 1) - 1).ge(2 * least - 1)
}

/// The product is exact in `f64`. An inexact sum is made odd, so that rounding it again rounds as if once.
pub(super) fn through_doubles<'a>(x: &[Term<'a>]) -> Term<'a> {
    let (product, addend) = (x[0].cast(DType::F64) * x[1].cast(DType::F64), x[2].cast(DType::F64));
    let sum = product + addend;
    let from_addend = sum - product;
    let lost = (product - (sum - from_addend)) + (addend - from_addend);
    let bits = sum.bits();
    let truncated = bits.unless((lost.bits() ^ bits).lt(0), bits - 1);
    sum.unless(lost.abs().gt(0.0), (truncated | 1).float()).cast(DType::F32)
}
