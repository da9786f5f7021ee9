//! Interval analysis, with bounds that are themselves expressions over the sizes.

use super::{Atom, Expr, IndexOp, Var};

/// The least and the greatest value.
type Interval = (Expr, Expr);

impl Expr {
    /// Bounds the expression over all positions in a domain that is not empty.
    pub fn bounds(&self, domain: &[Expr]) -> Option<Interval> {
        let constant = Expr::from(self.constant);
        self.terms().iter().try_fold((constant.clone(), constant), |(low, high), term| {
            let mut factors = term.factors.iter().map(|atom| atom_bounds(atom, domain));
            let first = factors.next()??;
            let (least, most) =
                factors.try_fold(first, |product, factor| Some(multiply(product, factor?)))?;
            let (least, most) = (least * term.coefficient, most * term.coefficient);
            Some(if term.coefficient > 0 { (low + least, high + most) } else { (low + most, high + least) })
        })
    }

    /// True if the form of the expression shows that it is never negative.
    pub fn is_natural(&self) -> bool {
        let natural_atom = |atom: &Atom| match atom {
            Atom::Call(IndexOp::Div, a, _) => a.is_natural(),
            Atom::Call(IndexOp::Min, a, b) => a.is_natural() && b.is_natural(),
            Atom::Call(IndexOp::Max, a, b) => a.is_natural() || b.is_natural(),
            _ => true,
        };
        self.constant >= 0
            && self.terms().iter().all(|term| term.coefficient > 0 && term.factors.iter().all(natural_atom))
    }

    /// The greatest common divisor of the coefficients, which divides every value. It is 0 for zero.
    pub(crate) fn common_factor(&self) -> u64 {
        self.all_terms().fold(0, |divisor, term| gcd(divisor, term.coefficient.unsigned_abs()))
    }

    /// Writes the expression as `slope * var + rest`, if it has that form with a constant slope.
    pub(crate) fn as_affine(&self, var: Var) -> Option<(i64, Expr)> {
        let (slope, rest) = self.split_multiples(&var.into());
        Some((slope.as_constant()?, rest)).filter(|(_, rest)| !rest.mentions(|other| other == var))
    }
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn multiply((a_low, a_high): Interval, (b_low, b_high): Interval) -> Interval {
    if a_low.is_natural() && b_low.is_natural() {
        return (a_low * b_low, a_high * b_high);
    }
    let corners = [&a_low * &b_low, &a_low * &b_high, &a_high * &b_low, &a_high * &b_high];
    let extreme = |function| corners[1..].iter().fold(corners[0].clone(), |a, b| a.call(function, b));
    (extreme(IndexOp::Min), extreme(IndexOp::Max))
}

fn atom_bounds(atom: &Atom, domain: &[Expr]) -> Option<Interval> {
    let itself = Expr::from(atom.clone());
    if itself.is_size() {
        return Some((itself.clone(), itself));
    }
    match atom {
        Atom::Var(Var::Axis(axis)) => Some((0.into(), domain.get(*axis as usize)? - 1)),
        Atom::Var(_) => None,
        Atom::Call(IndexOp::Inside, ..) => Some((0.into(), 1.into())),
        Atom::Call(function @ (IndexOp::Min | IndexOp::Max), a, b) => {
            let (a, b) = (a.bounds(domain)?, b.bounds(domain)?);
            Some((a.0.call(*function, b.0), a.1.call(*function, b.1)))
        }
        Atom::Call(_, _, limit) if !limit.is_size() => None,
        Atom::Call(IndexOp::Div, a, divisor) => {
            let (low, high) = a.bounds(domain)?;
            Some((low.div_floor(divisor), high.div_floor(divisor)))
        }
        Atom::Call(_, _, extent) => Some((0.into(), extent - 1)),
    }
}
