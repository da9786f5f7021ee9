//! Every scalar operation on edge values, against `Op::evaluate`.

use std::fmt;

use fusewire_ir::kernel::{Address, Builder, Kernel, Value};
use fusewire_ir::legalise::split_mul_high;
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::{Backend, Quirks};
use itertools::{Itertools, iproduct};

use super::{Mismatches, backend, global_id, ints, noise, run, strided, types};
use crate::{LOOSE_FLOATS, Tested};

const GROUP: usize = 32;
const TERMS_PER_KERNEL: usize = 128;

#[derive(Clone)]
enum Term {
    Input(usize),
    Constant(Scalar),
    Apply(Op, Vec<Term>),
}

use Term::{Apply, Constant, Input};

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Input(slot) => write!(f, "x{slot}"),
            Constant(constant) => write!(f, "{constant}"),
            Apply(op, terms) => write!(f, "{op}({})", terms.iter().format(", ")),
        }
    }
}

impl Term {
    fn build(&self, b: &mut Builder, inputs: &[Value]) -> Value {
        match self {
            Input(slot) => inputs[*slot],
            Constant(constant) => b.constant(*constant),
            Apply(op, terms) => {
                let args = terms.iter().map(|term| term.build(b, inputs)).collect_vec();
                b.apply(*op, &args)
            }
        }
    }

    /// The results that the semantics allow, the exact one first.
    fn allowed(&self, inputs: &[Scalar]) -> Vec<Scalar> {
        match self {
            Input(slot) => vec![inputs[*slot]],
            Constant(constant) => vec![*constant],
            Apply(op, terms) => {
                let operands =
                    terms.iter().map(|term| or_flushed(term.allowed(inputs))).multi_cartesian_product();
                or_flushed(operands.flat_map(|operands| outcomes(*op, &operands)).collect())
            }
        }
    }
}

fn or_flushed(mut values: Vec<Scalar>) -> Vec<Scalar> {
    let subnormal = |x: &Scalar| match x.dtype() {
        DType::F32 => (x.to_float() as f32).is_subnormal(),
        _ => x.to_float().is_subnormal(),
    };
    if let Some(tiny) = values.iter().copied().find(subnormal).filter(|_| LOOSE_FLOATS) {
        values.extend([0.0, -0.0].map(|zero| Scalar::from_float(tiny.dtype(), zero)));
    }
    values
}

fn outcomes(op: Op, operands: &[Scalar]) -> Vec<Scalar> {
    let exact = op.evaluate(operands);
    let ordinary = exact.dtype().is_float() && exact.to_float().is_finite() && exact.is_true();
    let ulps: i64 = match op {
        Op::MulAdd if LOOSE_FLOATS => {
            return vec![exact, Op::Add.evaluate(&[Op::Mul.evaluate(&operands[..2]), operands[2]])];
        }
        // WGSL defines the square root by a division.
        Op::Div | Op::Sqrt if LOOSE_FLOATS && ordinary => 2,
        Op::Maths(function) if LOOSE_FLOATS && ordinary => function.allowed_ulps().into(),
        _ => 0,
    };
    let near = (1..=ulps)
        .flat_map(|k| [k, -k])
        .map(|k| Scalar::from_bits(exact.dtype(), exact.bits().wrapping_add_signed(k)));
    [exact].into_iter().chain(near.filter(|x| x.to_float().is_finite())).collect()
}

fn edges(dtype: DType) -> Vec<Scalar> {
    if !dtype.is_float() {
        let small =
            ints(dtype, [0, 1, -1, 2, 3, -7, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128, -129, 255, 256, 65_535]);
        // The last two round differently if they pass through `f64` on their way to `f32`.
        let large =
            ints(dtype, [(1 << 24) + 1, 1 << 32, (1 << 60) + (1 << 36) + 1, i64::MIN + (1 << 39) + 1]);
        // As a `u32`, this one rounds differently if its highest bit is added afterwards.
        let large = large.into_iter().chain(ints(dtype, [4_292_734_322]));
        let ends = [Scalar::lowest(dtype), Scalar::highest(dtype)];
        return small.into_iter().chain(large).chain(ends).chain(noise(dtype, 4)).unique().collect();
    }
    let powers = [31, 32, 63, 64].map(|exponent| 2f64.powi(exponent));
    let sizes =
        [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 37.0, 148.0, 255.5, 65_536.5, 8_388_609.0, 1e-30, 1e30, f64::INFINITY];
    let sizes =
        sizes.into_iter().chain(powers).chain([f64::NAN]).map(|size| Scalar::from_float(dtype, size).bits());
    let before = |x| Scalar::from_float(dtype, x).bits() - 1;
    let sizes = sizes.chain([1, before(0.5), before(powers[0]), before(f64::INFINITY)]);
    sizes
        .flat_map(|bits| [bits, bits ^ 1 << (dtype.bits() - 1)])
        .map(|bits| Scalar::from_bits(dtype, bits))
        .collect()
}

/// Each term's result takes two words, so that bits left above a narrow type's width would show.
fn kernel(dtype: DType, terms: &[Term]) -> Kernel {
    let mut b = Builder::new(DType::I32, GROUP as u32);
    let id = global_id(&mut b, GROUP as u32);
    let buffers = [(); 3].map(|()| b.buffer(dtype, false));
    let out = b.buffer(DType::U32, true);
    for (position, term) in terms.iter().enumerate() {
        // Each term reads a case of its own, since a compiler merges only operations that nothing else uses.
        let case = b.apply_int(Op::Add, id, position as i64);
        let inputs = buffers.map(|buffer| b.load(Address::new(buffer, case)));
        let mut result = term.build(&mut b, &inputs);
        let returns = b.type_of(result);
        if returns.is_float() {
            result = b.apply(Op::Bitcast(returns.unsigned()), &[result]);
        }
        let high = b.apply_int(
            if returns.bytes() == 8 { Op::Shr } else { Op::And },
            result,
            if returns.bytes() == 8 { 32 } else { 0 },
        );
        let words = [result, high].map(|word| b.cast(word, DType::U32));
        let at = strided(&mut b, out, id, 2 * terms.len(), 2 * position);
        b.store(at, &words);
    }
    b.finish()
}

fn matches(found: u64, wanted: Scalar) -> bool {
    match wanted.dtype() {
        dtype if wanted.to_float().is_nan() => Scalar::from_bits(dtype, found).to_float().is_nan(),
        dtype if dtype.bytes() < 4 => found == wanted.cast(DType::U32).bits(),
        _ => found == wanted.bits(),
    }
}

fn check(backend: &Tested, kernel: &Kernel, dtype: DType, terms: &[Term], mismatches: &mut Mismatches) {
    let values = edges(dtype);
    let pairs = iproduct!(values.iter().enumerate(), values.iter().enumerate());
    let cases = pairs.map(|((i, &x), (j, &y))| [x, y, values[(3 * i + 5 * j) % values.len()]]).collect_vec();
    let len = cases.len().next_multiple_of(GROUP);
    let [x, y, z] = [0, 1, 2]
        .map(|slot| cases.iter().cycle().take(len + terms.len()).map(|case| case[slot]).collect_vec());
    let out = vec![0xdead_u32.into(); len * terms.len() * 2];
    let words = match run(backend, kernel, len / GROUP, &[&x, &y, &z, &out], &[]) {
        Ok(words) => words,
        Err(error) => return mismatches.0.push(format!("{dtype}: {error}")),
    };
    for (position, term) in terms.iter().enumerate() {
        let wrong = cases.iter().cycle().skip(position).zip(words.chunks(2 * terms.len())).filter_map(
            |(case, words)| {
                let (found, allowed) =
                    (words[2 * position].bits() | words[2 * position + 1].bits() << 32, term.allowed(case));
                let shown = Scalar::from_bits(allowed[0].dtype(), found);
                let right = allowed.iter().any(|&wanted| matches(found, wanted));
                (!right).then(|| {
                    format!("({}) gives {shown} ({found:#x}), not {}", case.iter().format(", "), allowed[0])
                })
            },
        );
        let wrong = wrong.collect_vec();
        if !wrong.is_empty() {
            let examples = wrong.iter().step_by(wrong.len().div_ceil(4)).format("; ");
            mismatches.0.push(format!("{term} on {dtype}, {} times: {examples}", wrong.len()));
        }
    }
}

fn check_all(terms_for: impl Fn(&Tested, DType) -> Vec<Term>) {
    let Some(backend) = backend() else { return };
    let mut mismatches = Mismatches::default();
    for dtype in types(backend) {
        for terms in terms_for(backend, dtype).chunks(TERMS_PER_KERNEL) {
            check(backend, &kernel(dtype, terms), dtype, terms, &mut mismatches);
        }
    }
    mismatches.assert_none();
}

/// Whether the operation is a long routine, which is tested on its own.
fn is_routine(op: Op, dtype: DType) -> bool {
    dtype.is_float() && matches!(op, Op::Maths(_) | Op::Rem | Op::FloorDiv | Op::FloorMod)
}

fn on_inputs(op: Op) -> Term {
    let mut operands = (0..op.arity()).map(Input).collect_vec();
    if op == Op::Select {
        operands[0] = Apply(Op::Cast(DType::Bool), vec![Input(0)]);
    }
    Apply(op, operands)
}

#[test]
fn operations_match_the_host() {
    check_all(|backend, dtype| {
        let offered = |op: &Op| op.accepts(dtype) && types(backend).contains(&op.returns(dtype));
        Op::all().filter(offered).filter(|&op| !is_routine(op, dtype)).map(on_inputs).collect()
    });
}

#[test]
fn routines_match_the_host() {
    check_all(|_, dtype| Op::all().filter(|&op| is_routine(op, dtype)).map(on_inputs).collect());
}

#[test]
fn constants_keep_their_bits_and_their_meaning() {
    check_all(|_, dtype| {
        let (ops, constants): (&[Op], _) = if dtype.is_float() {
            let values = [0.0, -0.0, 1.5, -37.0, 3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
            let ops = &[Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max, Op::Eq, Op::Lt, Op::Le];
            (ops, values.map(|value| Scalar::from_float(dtype, value)).to_vec())
        } else {
            let ends = vec![Scalar::lowest(dtype), Scalar::highest(dtype)];
            (
                &[Op::Mul, Op::Div, Op::FloorMod, Op::Shl, Op::Shr, Op::Lt],
                [ints(dtype, [-1, 7]), ends].concat(),
            )
        };
        let both_ways = iproduct!(ops.iter().filter(|op| op.accepts(dtype)), constants, [0, 1]);
        let applied = both_ways.map(|(&op, constant, side)| {
            let mut operands = vec![Input(0)];
            operands.insert(side, Constant(constant));
            Apply(op, operands)
        });
        applied.chain(edges(dtype).into_iter().map(Constant)).collect()
    });
}

#[test]
fn compilers_do_not_cancel_or_regroup_floats() {
    check_all(|_, dtype| {
        if !dtype.is_float() {
            return Vec::new();
        }
        let of = |op, x: &Term, y: &Term| Apply(op, vec![x.clone(), y.clone()]);
        let [large, small] = [1e30, 1e-30].map(|value| Constant(Scalar::from_float(dtype, value)));
        let (x, y) = (&Input(0), &Input(1));
        vec![
            of(Op::Sub, x, x),
            of(Op::Div, x, x),
            of(Op::Ne, x, x),
            of(Op::Le, x, x),
            of(Op::Sub, &of(Op::Add, x, y), y),
            of(Op::Add, &of(Op::Sub, x, y), y),
            of(Op::Sub, &of(Op::Add, x, &large), &large),
            of(Op::Mul, &of(Op::Mul, x, &large), &small),
            of(Op::Mul, &Apply(Op::Cast(dtype), vec![of(Op::Lt, x, y)]), y),
            Apply(Op::Not, vec![of(Op::Lt, x, y)]),
            Apply(Op::Select, vec![of(Op::Lt, x, y), x.clone(), y.clone()]),
        ]
    });
}

#[test]
fn integers_wrap_before_the_next_operation_sees_them() {
    check_all(|backend, dtype| {
        if !dtype.is_integer() {
            return Vec::new();
        }
        let widest = if types(backend).contains(&DType::I64) { DType::I64 } else { DType::I32 };
        let cast = |to, term| Apply(Op::Cast(to), vec![term]);
        let overflowing = [Op::Neg, Op::Abs, Op::Add, Op::Sub, Op::Mul].map(on_inputs);
        let uses = overflowing.into_iter().flat_map(|term| {
            let with = |op, other| Apply(op, vec![term.clone(), other]);
            [
                with(Op::Lt, Constant(Scalar::zero(dtype))),
                with(Op::Le, Input(0)),
                with(Op::Shr, Constant(Scalar::from_int(dtype, 3))),
                Apply(Op::Min, vec![with(Op::Min, Input(1)), Input(2)]),
                Apply(Op::Max, vec![with(Op::Max, Input(1)), Input(2)]),
                cast(widest, term.clone()),
                cast(DType::F32, term.clone()),
                cast(DType::I16, term.clone()),
                cast(DType::I8, term.clone()),
            ]
        });
        uses.collect()
    });
}

#[test]
fn a_negation_keeps_its_sign_in_a_chain_of_extremes_however_it_is_written() {
    check_all(|_, dtype| {
        if !matches!(dtype, DType::I16 | DType::I32 | DType::U32) {
            return Vec::new();
        }
        let of = |op, x: &Term, y: &Term| Apply(op, vec![x.clone(), y.clone()]);
        let int = |value| Constant(Scalar::from_int(dtype, value));
        let (x, y, z) = (&Input(0), &Input(1), &Input(2));
        let negations = [
            of(Op::Sub, &int(0), x),
            of(Op::Mul, x, &int(-1)),
            of(Op::Div, x, &int(-1)),
            of(Op::Add, &on_inputs(Op::Not), &int(1)),
            of(Op::Sub, &int(5), &of(Op::Add, x, &int(5))),
            of(Op::Sub, y, &of(Op::Add, x, y)),
            of(Op::Sub, &of(Op::Sub, y, x), y),
            of(Op::Mul, x, &int(-2)),
            of(Op::Div, x, &int(-4)),
            of(Op::Sub, x, &of(Op::Mul, x, &int(2))),
            of(Op::Add, x, &of(Op::Mul, x, &int(-9))),
            of(Op::Shr, &of(Op::Shl, x, &int(31)), &int(31)),
        ];
        let lesser = |x: &Term, y: &Term| Apply(Op::Select, vec![of(Op::Lt, x, y), x.clone(), y.clone()]);
        let chains = negations.iter().flat_map(|negated| {
            [
                of(Op::Min, &of(Op::Min, negated, y), z),
                of(Op::Max, &of(Op::Max, y, z), negated),
                of(Op::Min, &of(Op::Max, negated, &int(0)), z),
                lesser(&lesser(negated, y), z),
            ]
        });
        chains.collect()
    });
}

#[test]
fn an_extreme_is_rightly_compared_with_its_own_bound() {
    check_all(|_, dtype| {
        if !matches!(dtype, DType::I8 | DType::I16 | DType::U16 | DType::I32) {
            return Vec::new();
        }
        let of = |op, x: &Term, y: &Term| Apply(op, vec![x.clone(), y.clone()]);
        let int = |value| Constant(Scalar::from_int(dtype, value));
        let tests =
            [int(2), Input(1)].into_iter().cartesian_product([Op::Min, Op::Max]).flat_map(|(bound, op)| {
                let extreme = of(op, &Input(0), &bound);
                [of(Op::Max, &extreme, &int(0)), extreme].map(|extreme| {
                    let is_bound = of(Op::Eq, &extreme, &bound);
                    Apply(Op::Select, vec![is_bound, Input(2), of(Op::Mul, &extreme, &int(7))])
                })
            });
        tests.collect()
    });
}

#[test]
fn products_round_before_they_are_added_unless_the_device_may_contract() {
    let unfused = Apply(Op::Add, vec![on_inputs(Op::Mul), Input(2)]);
    check_all(|_, dtype| match dtype {
        DType::F32 | DType::F64 if LOOSE_FLOATS => Vec::new(),
        DType::Bool => Vec::new(),
        _ => vec![unfused.clone()],
    });
}

#[test]
fn mul_high_needs_no_wide_integers() {
    let Some(backend) = backend() else { return };
    let (terms, mut mismatches) = ([on_inputs(Op::MulHigh)], Mismatches::default());
    check(backend, &split_mul_high(&kernel(DType::U32, &terms)), DType::U32, &terms, &mut mismatches);
    mismatches.assert_none();
}

#[test]
fn a_float_becomes_a_wide_integer_by_halves() {
    let Some(backend) = backend() else { return };
    let (terms, mut mismatches) =
        ([DType::I64, DType::U64].map(|to| on_inputs(Op::Cast(to))), Mismatches::default());
    let mut quirks = Quirks::default();
    quirks.mishandles_wide_casts = true;
    for float in [DType::F32, DType::F64] {
        if [float, DType::U64].iter().all(|dtype| backend.device().capabilities.types.contains(dtype)) {
            check(backend, &quirks.legalise(&kernel(float, &terms)), float, &terms, &mut mismatches);
        }
    }
    mismatches.assert_none();
}

#[test]
fn an_unsigned_integer_becomes_a_float_by_halves() {
    let Some(backend) = backend() else { return };
    let (terms, mut mismatches) = ([on_inputs(Op::Cast(DType::F32))], Mismatches::default());
    let mut quirks = Quirks::default();
    quirks.mishandles_unsigned_casts = true;
    check(backend, &quirks.legalise(&kernel(DType::U32, &terms)), DType::U32, &terms, &mut mismatches);
    mismatches.assert_none();
}
