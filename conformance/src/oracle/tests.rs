//! The oracle must allow whatever a device may give, and little more.

use fastrand::Rng;
use fusewire::Scalar;
use fusewire::ir::Maths;
use fusewire_reference::apply as exactly;
use smallvec::smallvec;

use super::*;
use crate::generate::Flavour;

fn loose() -> Rounding {
    let mut rounding = Rounding::default();
    (rounding.contracts, rounding.flushes_subnormals) = (true, true);
    (rounding.divide_half_ulps, rounding.sqrt_half_ulps) = (5, 4);
    rounding
}

fn at(rounding: Rounding, op: Op, operands: &[f32]) -> Interval {
    let operands: Vec<Interval> = operands.iter().map(|&operand| Scalar::from(operand).into()).collect();
    arithmetic::apply(rounding, op, &operands)
}

#[test]
fn an_interval_holds_the_result_for_any_operands_within_others() {
    let mut rng = Rng::with_seed(1);
    for op in Op::all().filter(|&op| op != Op::Select) {
        for &dtype in DType::PLAIN.iter().filter(|&&dtype| op.accepts(dtype)) {
            for _ in 0..if dtype.is_float() { 3000 } else { 300 } {
                let mut operand = || {
                    let flavour = Flavour::any(&mut rng, 1);
                    let mut draw = || flavour.element(&mut rng, dtype);
                    let (value, others) = (draw(), [draw(), draw()]);
                    let reach = 1i64 << rng.u8(..24);
                    let mut near = || {
                        Scalar::from_bits(dtype, value.bits().wrapping_add_signed(rng.i64(-reach..=reach)))
                    };
                    let options = [others, [near(), near()], [value; 2]];
                    let [a, b] = options[rng.usize(..3)];
                    (value, Interval::between(a, b).or(value.into()))
                };
                let (values, intervals): (Vec<_>, Vec<_>) = (0..op.arity()).map(|_| operand()).unzip();
                let rounding = if rng.bool() { loose() } else { Rounding::default() };
                let (result, allowed) = (exactly(op, &values), arithmetic::apply(rounding, op, &intervals));
                let shown: Vec<_> = intervals.iter().map(Interval::to_string).collect();
                assert!(
                    allowed.contains(result),
                    "{op} of {values:?} in {shown:?} is {result}, not {allowed}"
                );
            }
        }
    }
}

#[test]
fn ieee_arithmetic_and_special_values_are_exact() {
    let strict = Rounding::default();
    for op in [Op::Add, Op::Mul, Op::Div, Op::Rem, Op::FloorDiv] {
        assert!(at(strict, op, &[1e-40, 0.3]).is_single(), "{op}");
    }
    assert_eq!(at(strict, Op::Maths(Maths::Exp), &[0.0]).to_string(), "1.0");
    assert_eq!(at(strict, Op::Maths(Maths::Sin), &[-0.0]).to_string(), "-0.0");
    assert_eq!(at(strict, Op::Maths(Maths::Exp), &[0.5]).numbers(), 6);
}

#[test]
fn loose_rounding_allows_what_it_states() {
    let quotient = at(loose(), Op::Div, &[148.0, 37.0]);
    assert!(quotient.contains(3.999_999_8f32.into()) && !quotient.contains(4.000_002f32.into()));
    assert!(at(loose(), Op::Mul, &[1e-40, 2.0]).contains(0f32.into()));
    let (product, rounded) = (at(loose(), Op::Mul, &[1e20, 1e10]), 1e20f32 * 1e10);
    let difference =
        |rounding| arithmetic::apply(rounding, Op::Sub, &[product, Scalar::from(rounded).into()]);
    assert!(difference(loose()).contains(1e20f32.mul_add(1e10, -rounded).into()));
    assert_eq!(difference(Rounding::default()).to_string(), "0.0");
}

fn total(op: Op, terms: &[f32]) -> Interval {
    let mut total = Intervals { rounding: Rounding::default(), reproducible: false }
        .total(&Combiner::Op(op), &[DType::F32])
        .unwrap();
    terms.iter().for_each(|&term| total.push(smallvec![Scalar::from(term).into()]));
    total.get()[0]
}

#[test]
fn a_total_holds_every_order() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let flavour = if rng.bool() { Flavour::any(&mut rng, 9) } else { Flavour::Factors };
        let mut terms: Vec<f32> =
            (0..rng.usize(..9)).map(|_| flavour.element(&mut rng, DType::F32).to_float() as f32).collect();
        let [sum, built_in] = [Op::Add, Op::Mul].map(|op| total(op, &terms));
        let mut by_closure = totals::Product::new(DType::F32, Rounding::default(), false);
        terms.iter().for_each(|&term| by_closure.push(smallvec![Scalar::from(term).into()]));
        let product = by_closure.get()[0];
        rng.shuffle(&mut terms);
        let blocks = terms.chunks(rng.usize(1..5));
        let added: f32 = blocks.clone().map(|block| block.iter().sum::<f32>()).sum();
        let multiplied: f32 = blocks.map(|block| block.iter().product::<f32>()).product();
        assert!(sum.contains(added.into()), "{terms:?} add to {added}, not {sum}");
        assert!(product.contains(multiplied.into()), "{terms:?} multiply to {multiplied}, not {product}");
        // In an `f64` these few factors do not overflow on the way.
        let wide = terms.iter().map(|&term| f64::from(term)).product::<f64>() as f32;
        assert!(built_in.contains(wide.into()), "{terms:?} multiply to {wide}, not {built_in}");
    }
}

#[test]
fn a_sum_is_exact_if_no_order_rounds_and_never_allows_one_long_chain() {
    assert_eq!(total(Op::Add, &vec![3.0; 1_000_000]).to_string(), "3000000.0");
    let tenths = vec![0.1f32; 1_000_000];
    assert!(!total(Op::Add, &tenths).contains(tenths.iter().sum::<f32>().into()));
}
