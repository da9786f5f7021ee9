//! The totals of a reproducible target, as docs/semantics.md defines them.

use fusewire_ir::{DType, Op, Scalar};
use smallvec::smallvec;

use crate::domain::{Domain, Total, Tuple};

/// The products in a chain of a matrix product.
const CHAIN: usize = 4096;

/// The first 2^k of some terms are totalled apart from the rest, where 2^k is the greatest power of two that leaves any.
pub(crate) struct Tree<T, F> {
    empty: T,
    combine: F,
    /// Each has twice or more the terms of the next.
    subtrees: Vec<(usize, T)>,
}

impl<T: Clone, F: FnMut(&T, &T) -> T> Tree<T, F> {
    pub fn new(empty: T, combine: F) -> Self {
        Tree { empty, combine, subtrees: Vec::new() }
    }

    fn add(&mut self, mut total: T) {
        let mut terms = 1;
        while let Some((_, earlier)) = self.subtrees.pop_if(|(own, _)| *own == terms) {
            (terms, total) = (2 * terms, (self.combine)(&earlier, &total));
        }
        self.subtrees.push((terms, total));
    }

    fn total(&mut self) -> T {
        let latest_first = self.subtrees.iter().rev().map(|(_, subtree)| subtree.clone());
        latest_first.reduce(|later, earlier| (self.combine)(&earlier, &later)).unwrap_or(self.empty.clone())
    }
}

impl<E: Copy, F: FnMut(&Tuple<E>, &Tuple<E>) -> Tuple<E>> Total<E> for Tree<Tuple<E>, F> {
    fn clear(&mut self) {
        self.subtrees.clear();
    }

    fn push(&mut self, elements: Tuple<E>) {
        self.add(elements);
    }

    fn get(&mut self) -> Tuple<E> {
        self.total()
    }
}

/// A scatter's bin, which takes its updates one after another.
pub(crate) struct InTurn<E, F> {
    pub identity: Tuple<E>,
    pub total: Tuple<E>,
    pub combine: F,
}

impl<E: Copy, F: FnMut(&Tuple<E>, &Tuple<E>) -> Tuple<E>> Total<E> for InTurn<E, F> {
    fn clear(&mut self) {
        self.total = self.identity.clone();
    }

    fn push(&mut self, elements: Tuple<E>) {
        self.total = (self.combine)(&self.total, &elements);
    }

    fn get(&mut self) -> Tuple<E> {
        self.total.clone()
    }
}

/// One element of a matrix product. It is given pairs of factors.
pub(crate) struct Chains<'a, D: Domain> {
    pub domain: &'a D,
    pub dtype: DType,
    pub factors: Vec<[D::Element; 2]>,
}

impl<D: Domain> Total<D::Element> for Chains<'_, D> {
    fn clear(&mut self) {
        self.factors.clear();
    }

    fn push(&mut self, elements: Tuple<D::Element>) {
        self.factors.push([elements[0], elements[1]]);
    }

    fn get(&mut self) -> Tuple<D::Element> {
        let domain = self.domain;
        let add = |a: &D::Element, b: &D::Element| domain.apply(Op::Add, &[*a, *b]);
        let mut tree = Tree::new(Scalar::zero(self.dtype).into(), add);
        for chain in self.factors.chunks(CHAIN) {
            let first = domain.apply(Op::Mul, &chain[0]);
            tree.add(chain[1..].iter().fold(first, |sum, &[a, b]| domain.apply(Op::MulAdd, &[a, b, sum])));
        }
        smallvec![tree.total()]
    }
}

/// A fraction from 1/2 to 1, or one that is 0 or not finite, and its power of two. `None` if a factor was in doubt.
type Scaled = Option<(f64, i64)>;

/// A product of floats. Each multiplication rounds to the type's precision, but only the result to its range.
pub(crate) fn product<'a, D: Domain>(domain: &'a D, dtype: DType) -> impl Total<D::Element> + 'a {
    let multiply = move |a: &Scaled, b: &Scaled| {
        let ((a, a_exponent), (b, b_exponent)) = a.zip(*b)?;
        let (fraction, carry) = libm::frexp(Scalar::from_float(dtype, a * b).to_float());
        Some((fraction, a_exponent + b_exponent + i64::from(carry)))
    };
    Product { domain, dtype, tree: Tree::new(Some((1.0, 0)), multiply) }
}

struct Product<'a, D, F> {
    domain: &'a D,
    dtype: DType,
    tree: Tree<Scaled, F>,
}

impl<D: Domain, F: FnMut(&Scaled, &Scaled) -> Scaled> Total<D::Element> for Product<'_, D, F> {
    fn clear(&mut self) {
        self.tree.subtrees.clear();
    }

    fn push(&mut self, elements: Tuple<D::Element>) {
        let factor = self.domain.only_value(elements[0]).map(|factor| libm::frexp(factor.to_float()));
        self.tree.add(factor.map(|(fraction, exponent)| (fraction, exponent.into())));
    }

    fn get(&mut self) -> Tuple<D::Element> {
        let value =
            |(fraction, exponent): (f64, i64)| libm::ldexp(fraction, exponent.clamp(-4096, 4096) as i32);
        smallvec![element(self.domain, self.dtype, self.tree.total().map(value))]
    }
}

fn element<D: Domain>(domain: &D, dtype: DType, value: Option<f64>) -> D::Element {
    value.map_or_else(|| domain.anything(dtype), |value| Scalar::from_float(dtype, value).into())
}

/// A scatter's bin that adds floats.
pub(crate) struct FixedPoint<'a, D: Domain> {
    pub domain: &'a D,
    pub dtype: DType,
    /// The user's own identity, which is added last.
    pub identity: Option<D::Element>,
    pub terms: Vec<Option<f64>>,
}

impl<D: Domain> Total<D::Element> for FixedPoint<'_, D> {
    fn clear(&mut self) {
        self.terms.clear();
    }

    fn push(&mut self, elements: Tuple<D::Element>) {
        self.terms.push(self.domain.only_value(elements[0]).map(Scalar::to_float));
    }

    fn get(&mut self) -> Tuple<D::Element> {
        let terms: Option<Vec<f64>> = self.terms.iter().copied().collect();
        let sum = element(self.domain, self.dtype, terms.map(|terms| fixed_point_sum(self.dtype, &terms)));
        smallvec![self.identity.map_or(sum, |identity| self.domain.apply(Op::Add, &[identity, sum]))]
    }
}

fn fixed_point_sum(dtype: DType, terms: &[f64]) -> f64 {
    if terms.iter().any(|term| !term.is_finite()) {
        return terms.iter().filter(|term| !term.is_finite()).sum();
    }
    let (kept_bits, least_normal) =
        if dtype == DType::F32 { (38, f32::MIN_POSITIVE.into()) } else { (76, f64::MIN_POSITIVE) };
    let greatest = terms.iter().fold(least_normal, |most, term| most.max(term.abs()));
    let unit = libm::frexp(greatest).1 - kept_bits;
    let units: i128 = terms.iter().map(|&term| libm::ldexp(term, -unit) as i128).sum();
    libm::ldexp(units as f64, unit)
}
