//! What is known of a kernel's integers before it runs.
//!
//! A tile has few work-items, so whatever depends only on their indices is simply computed for each of them. An `i32`
//! may also add a constant multiple of each of the tile's indices. That covers most addresses, however they are written.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::UserKernel;
use crate::graph::tiled::{Formula, Statements};
use crate::index::{Assumptions, Atom, Expr, Var};
use crate::stage::{ArrayId, Code, ScalarStep};
use crate::{DType, Op, Scalar};

/// This keeps the arithmetic on bounds far from overflow.
const MAX_SLOPE: i64 = 1 << 24;

/// What an integer gains from one tile to the next, along each axis.
pub(super) type Slopes = [i64; 3];

/// A value, which wraps as its type does.
pub(super) struct Known {
    pub slopes: Slopes,
    /// In the first tile: one for each work-item, or one for all.
    values: Vec<Scalar>,
}

impl Known {
    fn flat(mut values: Vec<Scalar>) -> Known {
        values.truncate(if values.iter().all_equal() { 1 } else { values.len() });
        Known { slopes: [0; 3], values }
    }

    pub fn is_flat(&self) -> bool {
        self.slopes == [0; 3]
    }

    fn scalar(&self, item: usize) -> Scalar {
        self.values[item % self.values.len()]
    }

    /// A work-item's value in the first tile. One that is too large to be an index saturates.
    pub fn of(&self, item: usize) -> i64 {
        self.scalar(item).to_int().clamp(-1 << 60, 1 << 60) as i64
    }

    pub fn as_constant(&self) -> Option<i64> {
        (self.is_flat() && self.values.len() == 1).then(|| self.of(0))
    }

    fn apply(op: Op, args: &[&Known]) -> Option<Known> {
        let slope = |axis: usize| match (op, args) {
            _ if args.iter().all(|arg| arg.is_flat()) => Some(0),
            (Op::Add, [a, b]) => Some(a.slopes[axis] + b.slopes[axis]),
            (Op::Sub, [a, b]) => Some(a.slopes[axis] - b.slopes[axis]),
            (Op::Mul, [a, b]) if a.is_flat() => Some(a.as_constant()? * b.slopes[axis]),
            (Op::Mul, [a, b]) => Some(b.as_constant()? * a.slopes[axis]),
            _ => None,
        };
        let slopes = [slope(0)?, slope(1)?, slope(2)?];
        let is_whole = !op.returns(args[args.len() - 1].values[0].dtype()).is_float();
        if !is_whole || slopes.iter().any(|slope| slope.abs() > MAX_SLOPE) {
            return None;
        }
        let value = |item| {
            op.evaluate(&args.iter().map(|arg| arg.scalar(item)).collect::<smallvec::SmallVec<[_; 3]>>())
        };
        let items = args.iter().map(|arg| arg.values.len()).max()?;
        Some(Known { slopes, ..Known::flat((0..items).map(value).collect()) })
    }
}

/// Formulas repeat the steps that they have in common, so each distinct computation gets a number.
type Number = usize;

pub(crate) struct Facts<'a> {
    pub(super) kernel: &'a UserKernel,
    pub(super) assumptions: &'a Assumptions,
    pub(super) tiles: Vec<Expr>,
    /// For each step of each formula.
    numbers: Vec<Vec<Number>>,
    known: Vec<Option<Known>>,
}

impl<'a> Facts<'a> {
    pub fn new(kernel: &'a UserKernel, assumptions: &'a Assumptions) -> Facts<'a> {
        let mut facts =
            Facts { kernel, assumptions, tiles: kernel.tiles(), numbers: Vec::new(), known: Vec::new() };
        let mut seen: FxHashMap<ScalarStep, Number> = FxHashMap::default();
        for code in &kernel.formulas {
            let mut numbers = Vec::with_capacity(code.steps.len());
            for step in &code.steps {
                let (step, fresh) = (renumbered(step, &numbers), facts.known.len());
                let number = step.clone().map_or(fresh, |step| *seen.entry(step).or_insert(fresh));
                if number == fresh {
                    let known = step.and_then(|step| facts.evaluate(&step));
                    facts.known.push(known);
                }
                numbers.push(number);
            }
            facts.numbers.push(numbers);
        }
        facts
    }

    fn evaluate(&self, step: &ScalarStep) -> Option<Known> {
        match step {
            ScalarStep::Const(constant) if !constant.dtype().is_float() => Some(Known::flat(vec![*constant])),
            ScalarStep::Operand(register, _) => index_register(&self.kernel.statements, *register),
            ScalarStep::Apply(op, args) => Known::apply(
                *op,
                &args.iter().map(|&arg| self.known[arg].as_ref()).collect::<Option<Vec<_>>>()?,
            ),
            _ => None,
        }
    }

    fn number(&self, formula: Formula) -> Number {
        self.numbers[formula][self.kernel.formulas[formula].results[0]]
    }

    pub(super) fn known(&self, formula: Formula) -> Option<&Known> {
        self.known[self.number(formula)].as_ref()
    }

    /// Whether two formulas give the same value wherever both can be used.
    pub(super) fn are_same(&self, a: Formula, b: Formula) -> bool {
        self.number(a) == self.number(b)
    }

    pub fn constant(&self, formula: Formula) -> Option<i64> {
        self.known(formula)?.as_constant()
    }

    /// Whether a formula is in `0..extent` for every work-item of every tile.
    pub fn is_within(&self, formula: Formula, extent: &Expr) -> bool {
        self.known(formula).is_some_and(|known| self.stays_within(known, extent))
    }

    fn stays_within(&self, known: &Known, extent: &Expr) -> bool {
        let first = (0..known.values.len()).map(|item| known.of(item)).minmax().into_option();
        let (least, most) = first.expect("a tile has a work-item");
        let (mut least, mut most) = (Expr::from(least), Expr::from(most));
        for (&slope, tiles) in known.slopes.iter().zip(&self.tiles) {
            (least, most) = (least + (tiles - 1) * slope.min(0), most + (tiles - 1) * slope.max(0));
        }
        // The last test shows that nothing has wrapped.
        self.assumptions.at_most(0, least)
            && self.assumptions.at_most(&most + 1, extent)
            && (known.is_flat() || self.assumptions.at_most(most, i64::from(i32::MAX)))
    }

    /// The distinct reads of an array that one work-item's formulas hold.
    pub(super) fn reads_of(&self, array: ArrayId) -> usize {
        let steps =
            self.kernel.formulas.iter().flat_map(|code| &code.steps).zip(self.numbers.iter().flatten());
        let reads = steps.filter(|(step, _)| matches!(step, ScalarStep::Read(own, _) if *own == array));
        reads.map(|(_, number)| number).unique().count()
    }

    /// The formulas without the edge rules that never apply.
    pub fn unchecked_formulas(&self, index_type: DType) -> Vec<Code> {
        let mut verdicts: FxHashMap<Number, bool> = FxHashMap::default();
        let mut formulas = self.kernel.formulas.clone();
        for (Code { steps, .. }, numbers) in formulas.iter_mut().zip(&self.numbers) {
            let mut constants: FxHashMap<usize, i64> = FxHashMap::default();
            for (id, step) in steps.iter_mut().enumerate() {
                match step {
                    ScalarStep::Index(index, _, extent) => {
                        let Some(known) = &self.known[numbers[*index]] else { continue };
                        if *verdicts.entry(numbers[id]).or_insert_with(|| self.stays_within(known, extent)) {
                            constants.extend(known.as_constant().map(|constant| (id, constant)));
                            *step = ScalarStep::Apply(Op::Cast(index_type), [*index][..].into());
                        }
                    }
                    // Reads that differ by a constant can be joined into one.
                    ScalarStep::Read(_, indices) => {
                        *indices =
                            with_steps(indices, |step| constants.get(&step).map(|&constant| constant.into()));
                    }
                    _ => {}
                }
            }
        }
        formulas
    }
}

/// The tile's or the work-item's index along an axis, if the register holds one.
fn index_register(statements: &Statements, register: usize) -> Option<Known> {
    let (sides, rank) = (&statements.tile, statements.tile.len());
    if register < rank {
        let slopes = std::array::from_fn(|axis| i64::from(axis == register));
        return Some(Known { slopes, values: vec![0i32.into()] });
    }
    let (side, later) = sides.get(register - rank..)?.split_first()?;
    let stride: u32 = later.iter().product();
    Some(Known::flat(
        (0..sides.iter().product()).map(|item: u32| ((item / stride % side) as i32).into()).collect(),
    ))
}

/// A step with its operands named by their numbers. `None` for a part of a loop, which is like no other.
fn renumbered(step: &ScalarStep, numbers: &[Number]) -> Option<ScalarStep> {
    Some(match step {
        ScalarStep::Const(_) | ScalarStep::Host(..) | ScalarStep::Operand(..) | ScalarStep::Position(..) => {
            step.clone()
        }
        ScalarStep::Apply(op, args) => ScalarStep::Apply(*op, args.iter().map(|&arg| numbers[arg]).collect()),
        ScalarStep::Branch(condition) => ScalarStep::Branch(numbers[*condition]),
        ScalarStep::Index(index, edge, extent) => ScalarStep::Index(numbers[*index], *edge, extent.clone()),
        ScalarStep::Read(array, indices) => ScalarStep::Read(
            *array,
            with_steps(indices, |step| Some(Var::Value(numbers[step] as u32).into())),
        ),
        _ => return None,
    })
}

/// Indices with something else in place of the steps that they name.
fn with_steps(indices: &[Expr], replace: impl Fn(usize) -> Option<Expr>) -> Vec<Expr> {
    let mut atom =
        |atom: &Atom| if let Atom::Var(Var::Value(step)) = atom { replace(*step as usize) } else { None };
    indices.iter().map(|index| index.rewrite(&mut atom)).collect()
}
