use std::cell::RefCell;
use std::ops::RangeInclusive;

use indexmap::IndexSet;

use super::{Atom, Expr, IndexOp, Var};

/// Answers questions about the sizes at hand, and keeps each answer as a guard on the plan.
///
/// The sizes themselves are hidden, so a plan cannot depend on one without saying so.
pub struct Assumptions {
    sizes: Vec<u64>,
    guards: RefCell<IndexSet<Expr, rustc_hash::FxBuildHasher>>,
    /// For each size, whether the guards leave it only one value.
    pinned: RefCell<Vec<bool>>,
}

impl Assumptions {
    /// Starts with nothing assumed.
    pub fn new(sizes: &[u64]) -> Assumptions {
        Assumptions {
            sizes: sizes.to_vec(),
            guards: RefCell::default(),
            pinned: vec![false; sizes.len()].into(),
        }
    }

    /// Whether `a <= b`.
    pub fn at_most(&self, a: impl Into<Expr>, b: impl Into<Expr>) -> bool {
        let slack = b.into() - a;
        let holds = slack.evaluate(&self.sizes) >= 0;
        let guard = if holds { slack } else { -slack - 1 };
        if !guard.is_natural() {
            self.guards.borrow_mut().insert(guard);
        }
        holds
    }

    /// Whether `a == b`.
    pub fn equal(&self, a: &Expr, b: &Expr) -> bool {
        a == b || self.at_most((a - b).at_least(b - a), 0)
    }

    /// The value of `size`, if it is in a range. The plan then serves no other value.
    pub(crate) fn pin(&self, size: &Expr, range: RangeInclusive<i64>) -> Option<i64> {
        if !(size.is_size() && self.at_most(size, *range.end()) && self.at_most(*range.start(), size)) {
            return None;
        }
        let value = size.evaluate(&self.sizes) as i64;
        if let Some(symbol) = (0..self.sizes.len()).find(|&symbol| *size == Expr::size(symbol)) {
            self.pinned.borrow_mut()[symbol] = true;
        }
        (self.at_most(size, value) && self.at_most(value, size)).then_some(value)
    }

    /// An expression with numbers in place of the sizes that have been pinned.
    pub(crate) fn with_pinned(&self, expr: &Expr) -> Expr {
        let pinned = self.pinned.borrow();
        if !pinned.contains(&true) {
            return expr.clone();
        }
        expr.rewrite(&mut |atom| match *atom {
            Atom::Var(Var::Size(symbol)) if pinned[symbol as usize] => {
                Some((self.sizes[symbol as usize] as i64).into())
            }
            _ => None,
        })
    }

    /// Whether `size` is a multiple of `factor`.
    pub fn divides(&self, factor: i64, size: &Expr) -> bool {
        self.at_most(size.modulo(factor), 0)
    }

    /// Whether `index` provably stays in `low..=high` over `domain`.
    pub fn within(&self, index: &Expr, domain: &[Expr], low: impl Into<Expr>, high: impl Into<Expr>) -> bool {
        index.bounds(domain).is_some_and(|(least, most)| self.at_most(low, least) && self.at_most(most, high))
    }

    /// Drops the edge rules and divisions that have no effect over `domain`.
    pub fn simplify(&self, index: &Expr, domain: &[Expr]) -> Expr {
        index.rewrite(&mut |atom| match atom {
            Atom::Call(IndexOp::Min | IndexOp::Max, ..) | Atom::Var(_) => None,
            Atom::Call(_, a, b) if a.is_size() || !b.is_size() || !self.within(a, domain, 0, b - 1) => None,
            Atom::Call(IndexOp::Div, ..) => Some(0.into()),
            Atom::Call(IndexOp::Mod, a, _) => Some(a.clone()),
            Atom::Call(edge, a, _) => edge.when_inside(a),
        })
    }

    /// Drops the minima and maxima whose choice is the same all over `domain`.
    pub(crate) fn without_idle_limits(&self, index: &Expr, domain: &[Expr]) -> Expr {
        index.rewrite(&mut |atom| {
            let Atom::Call(limit @ (IndexOp::Min | IndexOp::Max), a, b) = atom else { return None };
            let (least, most) = (a - b).bounds(domain).filter(|_| !(a.is_size() && b.is_size()))?;
            let [lesser, greater] =
                if self.at_most(most, 0) { [a, b] } else { self.at_most(0, least).then_some([b, a])? };
            Some(if *limit == IndexOp::Min { lesser } else { greater }.clone())
        })
    }

    /// Expressions that are not negative for any sizes that would have given the same answers.
    pub fn into_guards(self) -> Vec<Expr> {
        self.guards.into_inner().into_iter().collect()
    }
}
