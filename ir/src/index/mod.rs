//! The integer algebra of sizes and indices.
//!
//! An [`Expr`] is a polynomial in normal form over atoms, so expressions that are equal as polynomials
//! compare equal. What is not polynomial (division, minimum, an edge rule) is an atom.

mod assume;
mod bounds;
mod print;

use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

pub use assume::Assumptions;
pub(crate) use bounds::gcd;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// An unknown in an expression. None is ever negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Var {
    /// A size that is given when the graph runs.
    Size(u32),
    /// The position along an axis of the array being computed.
    Axis(u32),
    /// A number that the surrounding code computes. It does not occur in graphs.
    Value(u32),
}

/// A function of two integers that a polynomial cannot express.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum IndexOp {
    /// `a / b` rounded down, for `b > 0`; otherwise 0.
    Div,
    /// The remainder of `Div`.
    Mod,
    /// The lesser.
    Min,
    /// The greater.
    Max,
    /// Index `a` brought into `0..b` by taking the nearest end.
    Clamp,
    /// As `Mod`, where `a` is expected to be in `0..b` most of the time.
    Wrap,
    /// Index `a` reflected into `0..b`: -1 gives 0, and -2 gives 1.
    Mirror,
    /// 1 if `a` is in `0..b`, and otherwise 0.
    Inside,
}

impl IndexOp {
    /// Applies the function.
    pub fn evaluate(self, a: i128, b: i128) -> i128 {
        match self {
            IndexOp::Min => a.min(b),
            IndexOp::Max => a.max(b),
            _ if b <= 0 => 0,
            IndexOp::Div => a.div_euclid(b),
            IndexOp::Mod | IndexOp::Wrap => a.rem_euclid(b),
            IndexOp::Clamp => a.clamp(0, b - 1),
            IndexOp::Mirror if a.div_euclid(b) % 2 == 0 => a.rem_euclid(b),
            IndexOp::Mirror => b - 1 - a.rem_euclid(b),
            IndexOp::Inside => (0..b).contains(&a).into(),
        }
    }

    /// What an edge rule gives for an index that is in range; `None` for other functions.
    pub(crate) fn when_inside(self, index: &Expr) -> Option<Expr> {
        match self {
            IndexOp::Clamp | IndexOp::Wrap | IndexOp::Mirror => Some(index.clone()),
            IndexOp::Inside => Some(1.into()),
            _ => None,
        }
    }
}

/// A factor of a term.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Atom {
    Var(Var),
    Call(IndexOp, Expr, Expr),
}

/// A product of atoms and a coefficient.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    factors: SmallVec<[Atom; 2]>,
    coefficient: i64,
}

impl Term {
    /// The atoms, sorted; there is at least one.
    pub fn factors(&self) -> &[Atom] {
        &self.factors
    }

    /// The coefficient, which is not zero.
    pub fn coefficient(&self) -> i64 {
        self.coefficient
    }

    fn divided_by(&self, divisor: &Term) -> Option<Term> {
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|own| own == factor)?);
        }
        (divisor.coefficient > 0 && self.coefficient % divisor.coefficient == 0)
            .then(|| Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

/// An integer expression.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    constant: i64,
    terms: Option<Arc<[Term]>>,
}

impl Expr {
    /// The size numbered `symbol`.
    pub fn size(symbol: usize) -> Expr {
        Var::Size(symbol as u32).into()
    }

    /// The position along `axis`.
    pub fn axis(axis: usize) -> Expr {
        Var::Axis(axis as u32).into()
    }

    /// The value, if it depends on nothing.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    /// The term without atoms.
    pub fn constant_term(&self) -> i64 {
        self.constant
    }

    /// The terms with atoms.
    pub fn terms(&self) -> &[Term] {
        self.terms.as_deref().unwrap_or_default()
    }

    fn all_terms(&self) -> impl Iterator<Item = Term> + Clone {
        let constant = Term { factors: SmallVec::new(), coefficient: self.constant };
        self.terms().iter().cloned().chain((self.constant != 0).then_some(constant))
    }

    fn from_terms(terms: impl IntoIterator<Item = Term>) -> Expr {
        let mut terms: Vec<Term> = terms.into_iter().collect();
        terms.sort();
        terms.dedup_by(|later, earlier| {
            let alike = later.factors == earlier.factors;
            if alike {
                earlier.coefficient = earlier.coefficient.wrapping_add(later.coefficient);
            }
            alike
        });
        let constant =
            terms.first().filter(|term| term.factors.is_empty()).map_or(0, |term| term.coefficient);
        terms.retain(|term| term.coefficient != 0 && !term.factors.is_empty());
        Expr { constant, terms: (!terms.is_empty()).then(|| terms.into()) }
    }

    /// The product with a number, which leaves the terms in their order.
    fn scaled(&self, factor: i64) -> Expr {
        let scale = |term: &Term| Term { coefficient: term.coefficient.wrapping_mul(factor), ..term.clone() };
        if self.terms().iter().any(|term| term.coefficient.wrapping_mul(factor) == 0) {
            return Expr::from_terms(self.all_terms().map(|term| scale(&term)));
        }
        let terms = self.terms.as_ref().map(|terms| terms.iter().map(scale).collect());
        Expr { constant: self.constant.wrapping_mul(factor), terms }
    }

    /// The sum of some products, each of a coefficient and atoms in any order.
    pub(crate) fn from_products(products: impl Iterator<Item = (i64, Vec<Atom>)>) -> Expr {
        Expr::from_terms(products.map(|(coefficient, mut factors)| {
            factors.sort();
            Term { factors: factors.into(), coefficient }
        }))
    }

    /// `function(self, other)`, simplified as far as needs no knowledge of the unknowns.
    pub fn call(&self, function: IndexOp, other: impl Into<Expr>) -> Expr {
        let other: Expr = other.into();
        if let (Some(a), Some(b)) = (self.as_constant(), other.as_constant()) {
            return (function.evaluate(a.into(), b.into()) as i64).into();
        }
        match function {
            IndexOp::Min | IndexOp::Max => match (self - &other).as_constant() {
                Some(excess) if (excess <= 0) == (function == IndexOp::Min) => self.clone(),
                Some(_) => other,
                None => Atom::Call(function, self.clone(), other).into(),
            },
            IndexOp::Div | IndexOp::Mod => {
                let (quotient, rest) = self.split_multiples(&other);
                let rest = match (rest.as_constant(), other.as_constant()) {
                    (Some(0), _) => rest,
                    (Some(_), Some(_)) => rest.call(function, other),
                    _ => Atom::Call(function, rest, other).into(),
                };
                if function == IndexOp::Div { quotient + rest } else { rest }
            }
            IndexOp::Clamp | IndexOp::Wrap | IndexOp::Mirror if other == 1 => 0.into(),
            IndexOp::Inside if other == 0 => 0.into(),
            _ => Atom::Call(function, self.clone(), other).into(),
        }
    }

    /// Writes `self` as `quotient * divisor + rest`, moving whole terms only.
    pub fn split_multiples(&self, divisor: &Expr) -> (Expr, Expr) {
        if *divisor == 1 {
            return (self.clone(), 0.into());
        }
        let Ok(divisor) = itertools::Itertools::exactly_one(divisor.all_terms()) else {
            return (0.into(), self.clone());
        };
        let quotient = self.all_terms().filter_map(|term| term.divided_by(&divisor));
        let rest = self.all_terms().filter(|term| term.divided_by(&divisor).is_none());
        (Expr::from_terms(quotient), Expr::from_terms(rest))
    }

    /// `self / divisor`, rounded down.
    pub fn div_floor(&self, divisor: impl Into<Expr>) -> Expr {
        self.call(IndexOp::Div, divisor)
    }

    /// `self / divisor`, rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Expr>) -> Expr {
        let divisor: Expr = divisor.into();
        (self + &divisor - 1).div_floor(divisor)
    }

    /// The remainder of [`Expr::div_floor`].
    pub fn modulo(&self, divisor: impl Into<Expr>) -> Expr {
        self.call(IndexOp::Mod, divisor)
    }

    /// The lesser of the two.
    pub fn at_most(&self, limit: impl Into<Expr>) -> Expr {
        self.call(IndexOp::Min, limit)
    }

    /// The greater of the two.
    pub fn at_least(&self, limit: impl Into<Expr>) -> Expr {
        self.call(IndexOp::Max, limit)
    }

    /// Rebuilds from the leaves up. `replace` sees each atom after its operands have been rebuilt.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Atom) -> Option<Expr>) -> Expr {
        if self.terms.is_none() {
            return self.clone();
        }
        let mut rebuild = |atom: &Atom| match atom {
            Atom::Var(var) => replace(atom).unwrap_or_else(|| (*var).into()),
            Atom::Call(function, a, b) => {
                let (a, b) = (a.rewrite(replace), b.rewrite(replace));
                replace(&Atom::Call(*function, a.clone(), b.clone())).unwrap_or_else(|| a.call(*function, b))
            }
        };
        self.terms().iter().fold(self.constant.into(), |sum: Expr, term| {
            sum + term.factors.iter().map(&mut rebuild).product::<Expr>() * term.coefficient
        })
    }

    /// Puts `positions[k]` in place of axis `k`.
    pub fn at(&self, positions: &[Expr]) -> Expr {
        self.rewrite(&mut |atom| match atom {
            Atom::Var(Var::Axis(axis)) => Some(positions[*axis as usize].clone()),
            _ => None,
        })
    }

    /// Calls `visit` on every atom, at any depth.
    pub fn for_each_atom(&self, visit: &mut impl FnMut(&Atom)) {
        for atom in self.terms().iter().flat_map(Term::factors) {
            visit(atom);
            if let Atom::Call(_, a, b) = atom {
                a.for_each_atom(visit);
                b.for_each_atom(visit);
            }
        }
    }

    /// Whether some unknown passes `test`.
    pub fn mentions(&self, test: impl Fn(Var) -> bool) -> bool {
        let mut found = false;
        self.for_each_atom(&mut |atom| found |= matches!(atom, Atom::Var(var) if test(*var)));
        found
    }

    /// Whether the sizes alone determine it.
    pub fn is_size(&self) -> bool {
        !self.mentions(|var| !matches!(var, Var::Size(_)))
    }

    /// The number of atoms, at any depth.
    pub fn complexity(&self) -> usize {
        let mut atoms = 0;
        self.for_each_atom(&mut |_| atoms += 1);
        atoms
    }

    /// A rewrite that repeats an operand asks this first, or nested ones would grow exponentially.
    pub(crate) fn is_cheap_to_repeat(&self) -> bool {
        self.complexity() <= 24
    }

    /// The value, which saturates rather than overflows.
    pub fn evaluate_with(&self, value_of: &impl Fn(Var) -> i128) -> i128 {
        self.terms().iter().fold(self.constant.into(), |sum: i128, term| {
            let values = term.factors.iter().map(|atom| match atom {
                Atom::Var(var) => value_of(*var),
                Atom::Call(function, a, b) => {
                    function.evaluate(a.evaluate_with(value_of), b.evaluate_with(value_of))
                }
            });
            sum.saturating_add(values.fold(term.coefficient.into(), i128::saturating_mul))
        })
    }

    /// The value of an expression for which [`Expr::is_size`] holds.
    pub fn evaluate(&self, sizes: &[u64]) -> i128 {
        self.evaluate_with(&|var| match var {
            Var::Size(symbol) => sizes[symbol as usize].into(),
            other => panic!("{other:?} is not a size"),
        })
    }
}

/// The row-major offset of `indices` in an array of `shape`.
pub fn flatten(indices: &[Expr], shape: &[Expr]) -> Expr {
    let offset = indices.iter().zip(shape).fold(Expr::default(), |sum, (index, extent)| sum * extent + index);
    // A reshape splits an offset with divisions, which cancel here once remainders are written out.
    let cancelled = offset.rewrite(&mut |atom| match atom {
        Atom::Call(IndexOp::Mod, a, b) if !a.is_size() && a.is_cheap_to_repeat() => {
            Some(a - a.div_floor(b) * b)
        }
        _ => None,
    });
    if cancelled.complexity() < offset.complexity() { cancelled } else { offset }
}

/// Whether a view of `shape` reads each element at its own row-major offset in a source of `source_shape`.
pub fn keeps_offsets(indices: &[Expr], shape: &[Expr], source_shape: &[Expr]) -> bool {
    let index = |(axis, extent): (usize, &Expr)| if *extent == 1 { 0.into() } else { Expr::axis(axis) };
    let here: Vec<Expr> = shape.iter().enumerate().map(index).collect();
    flatten(indices, source_shape).at(&here) == flatten(&here, shape)
}

/// The indices of the element at the row-major `offset` in an array of `shape`.
pub fn unflatten(offset: &Expr, shape: &[Expr]) -> Vec<Expr> {
    let mut rest = offset.clone();
    let mut indices = vec![Expr::default(); shape.len()];
    for (axis, extent) in shape.iter().enumerate().rev() {
        indices[axis] = if axis == 0 { rest.clone() } else { rest.modulo(extent) };
        rest = rest.div_floor(extent);
    }
    indices
}

/// The position of an element along each of `rank` axes.
pub fn axes(rank: usize) -> Vec<Expr> {
    (0..rank).map(Expr::axis).collect()
}

impl From<i64> for Expr {
    fn from(constant: i64) -> Expr {
        Expr { constant, terms: None }
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        expr.clone()
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Expr {
        Atom::Var(var).into()
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Expr {
        let term = Term { factors: smallvec::smallvec![atom], coefficient: 1 };
        Expr { constant: 0, terms: Some(Arc::new([term])) }
    }
}

impl PartialEq<i64> for Expr {
    fn eq(&self, constant: &i64) -> bool {
        self.as_constant() == Some(*constant)
    }
}

fn add(a: &Expr, b: &Expr) -> Expr {
    match (&a.terms, &b.terms) {
        (terms, None) | (None, terms) => {
            Expr { constant: a.constant.wrapping_add(b.constant), terms: terms.clone() }
        }
        (Some(left), Some(right)) => {
            let constant = a.constant.wrapping_add(b.constant);
            Expr { constant, ..Expr::from_terms([&left[..], &right[..]].concat()) }
        }
    }
}

fn subtract(a: &Expr, b: &Expr) -> Expr {
    add(a, &multiply(b, &(-1).into()))
}

fn multiply(a: &Expr, b: &Expr) -> Expr {
    match (a.as_constant(), b.as_constant()) {
        (Some(a), Some(b)) => a.wrapping_mul(b).into(),
        (Some(1), _) => b.clone(),
        (_, Some(1)) => a.clone(),
        (Some(factor), _) => b.scaled(factor),
        (_, Some(factor)) => a.scaled(factor),
        _ => Expr::from_terms(itertools::iproduct!(a.all_terms(), b.all_terms()).map(|(mut left, right)| {
            left.factors.extend(right.factors);
            left.factors.sort();
            left.coefficient = left.coefficient.wrapping_mul(right.coefficient);
            left
        })),
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident),+) => {$(
        impl<T: Into<Expr>> $trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                $function(&self, &other.into())
            }
        }
        impl<T: Into<Expr>> $trait<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                $function(self, &other.into())
            }
        }
    )+};
}
operators!(Add add add, Sub sub subtract, Mul mul multiply);

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self * -1
    }
}

impl<T: Into<Expr>> std::iter::Product<T> for Expr {
    fn product<I: Iterator<Item = T>>(factors: I) -> Expr {
        factors.fold(1.into(), |product: Expr, factor| product * factor)
    }
}
