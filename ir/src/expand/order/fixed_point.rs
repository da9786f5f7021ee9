//! A scatter's float sum as sums of integers, whose order does not matter.
//!
//! A first scatter finds each bin's greatest exponent. Each term is then cut to a multiple of a unit that is 38 bits below
//! that for `f32`, and 76 for `f64`. The multiples are added exactly, in as many limbs as leave room for the carries.
//!
//! -∞ and NaN count as one exponent above +∞. The top limb of a bin with such a term counts its +∞ and NaN instead.

use crate::expand::product::{Scaled, exponent_field, layout};
use crate::graph::{Combiner, Node, Operation, Typed};
use crate::index::{Assumptions, Expr, IndexOp, Var};
use crate::{DType, Family, Op};

/// The bits that are kept of a bin's greatest `f32`. An `f64` has twice as many. Results depend on it.
const PRECISION: i64 = 38;

/// An integer of this many bits, and a carry, convert to `f64` exactly.
const EXACT_BITS: i64 = 52;

pub(super) fn sum<'a>(
    node: &Node,
    operands: &[Typed<'a>],
    family: Family,
    assumptions: &Assumptions,
) -> Typed<'a> {
    let (terms, b, bins) = (operands[0], operands[0].builder, node.shape());
    let indices = &operands[operands.len() - bins.len()..];
    let with_indices = |array| [&[array], indices].concat();
    let scatter =
        |op, values| b.shaped(Operation::Scatter(Combiner::Op(op)), &with_indices(values), bins.to_vec());

    let format = Format::of(node.dtype());
    let field = exponent_field(terms).max(1);
    // Less 1, an exponent fits in a narrow type, which saves traffic. A GPU's atomics would only widen it again.
    let narrow = if node.dtype() == DType::F32 { DType::U8 } else { DType::U16 };
    let key = field - terms.gt(f64::NEG_INFINITY).cast(DType::I32);
    let keys = scatter(Op::Max, key.cast(if family == Family::Cpu { narrow } else { DType::U32 }));
    let own_keys = b.shaped(Operation::Gather(IndexOp::Clamp), &with_indices(keys), terms.shape());
    let [greatest, own_greatest] = [keys, own_keys].map(|keys| keys.cast(DType::I32) + 1);

    let fits = assumptions.at_most(most_in_a_bin(terms, indices), (1 << (63 - PRECISION)) - 1);
    let width = if fits { PRECISION } else { PRECISION / 2 };
    let limbs = (0..format.precision).step_by(width as usize).map(|place| {
        let limb = match place + width < format.precision {
            true => format.lower_limb(terms, own_greatest - field, (place, width)),
            false => format.top_limb(terms, own_greatest, place),
        };
        (place, scatter(Op::Add, limb))
    });
    let sum = format.total(&limbs.collect::<Vec<_>>(), greatest);
    if let Operation::Scatter(Combiner::Custom { .. }) = node.operation { operands[1] + sum } else { sum }
}

/// A bound on the terms that meet. Those along an axis whose position is an index do not.
fn most_in_a_bin(terms: Typed, indices: &[Typed]) -> Expr {
    let shape = terms.shape();
    let is_apart = |axis: usize| {
        indices.iter().any(|index| {
            let own = (axis + index.shape().len()).checked_sub(shape.len());
            let position = own.map(|own| Operation::Position(Var::Axis(own as u32).into()));
            index.dtype().bytes() >= 4 && Some(index.operation()) == position
        })
    };
    (0..shape.len()).filter(|&axis| !is_apart(axis)).map(|axis| &shape[axis]).product()
}

struct Format {
    dtype: DType,
    fraction_bits: i64,
    bias: i64,
    /// The exponent field of infinities and NaN.
    infinite: i64,
    precision: i64,
}

impl Format {
    fn of(dtype: DType) -> Format {
        let ((fraction_bits, bias), words) = (layout(dtype), dtype.bytes() as i64 / 4);
        Format { dtype, fraction_bits, bias, infinite: 2 * bias + 1, precision: PRECISION * words }
    }

    fn significand<'a>(&self, x: Typed<'a>) -> Typed<'a> {
        let unit = 1 << self.fraction_bits;
        let fraction = x.bitcast(self.dtype.signed()) & (unit - 1);
        (fraction | unit).unless(exponent_field(x).eq(0), fraction)
    }

    /// So many bits of a finite term from a place up, with its sign. Its exponent is `below` its bin's greatest.
    fn lower_limb<'a>(&self, x: Typed<'a>, below: Typed<'a>, (place, width): (i64, i64)) -> Typed<'a> {
        let aligned = self.significand(x).cast(DType::U64) << (63 - self.fraction_bits);
        let least_shift = 64 - self.precision + place;
        let down = below + least_shift;
        let mut magnitude = aligned >> down.cast(DType::U64);
        if least_shift < 0 {
            // Whichever count is negative gives 0.
            magnitude = magnitude | (aligned << (-down).cast(DType::U64));
        }
        let magnitude = (magnitude & ((1 << width) - 1)).cast(DType::I64);
        magnitude.unless(x.bitcast(self.dtype.signed()).lt(0), -magnitude)
    }

    /// All of a term's bits from a place up. Only the last shift needs 64 bits, which halves most of the work for `f32`.
    fn top_limb<'a>(&self, x: Typed<'a>, greatest: Typed<'a>, place: i64) -> Typed<'a> {
        let (signed, most_up) = (self.dtype.signed(), self.precision - 1 - self.fraction_bits - place);
        let down = greatest - exponent_field(x).max(1) - most_up;
        let magnitude = self.significand(x) >> down.max(0).cast(signed);
        let finite = magnitude.unless(x.bitcast(signed).lt(0), -magnitude);
        let limb = finite.unless(greatest.ge(self.infinite), (!x.lt(f64::INFINITY)).cast(signed));
        if most_up > 0 {
            limb.cast(DType::I64) << (-down).max(0).cast(DType::I64)
        } else {
            limb.cast(DType::I64)
        }
    }

    /// Each bin's result, from the sum of each limb with its place.
    fn total<'a>(&self, limbs: &[(i64, Typed<'a>)], greatest: Typed<'a>) -> Typed<'a> {
        let exponent = greatest - (self.bias + self.precision - 1);
        let finite = Scaled { significand: nearest_double(limbs), exponent }.join().cast(self.dtype);
        let (_, count) = limbs[limbs.len() - 1];
        let not_positive = finite.like(f64::NEG_INFINITY).unless(count.ne(0), f64::NAN);
        finite
            .unless(greatest.eq(self.infinite), f64::INFINITY)
            .unless(greatest.gt(self.infinite), not_positive)
    }
}

/// The integer is parted into a high and a low half, each of which is exact, so only their sum is rounded.
fn nearest_double<'a>(limbs: &[(i64, Typed<'a>)]) -> Typed<'a> {
    if let [(_, only)] = limbs {
        return only.cast(DType::F64);
    }
    let zero = limbs[0].1.like(0);
    let (high, low) =
        limbs.iter().fold((zero, zero), |(high, low), &(place, sum)| match EXACT_BITS - place {
            room @ 1.. => (high + (sum >> room), low + ((sum & ((1 << room) - 1)) << place)),
            excess => (high + (sum << -excess), low),
        });
    let (high, low) = (high + (low >> EXACT_BITS), low & ((1 << EXACT_BITS) - 1));
    high.cast(DType::F64) * (1i64 << EXACT_BITS) + low.cast(DType::F64)
}
