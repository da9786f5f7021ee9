//! Reductions, scans and scatters.

use fusewire_ir::Op;
use fusewire_ir::graph::Combiner;
use smallvec::{SmallVec, smallvec};

use crate::domain::{Domain, Store, Total, Tuple};
use crate::interpret::{Interpreter, put};
use crate::reproducible::{self, Chains, FixedPoint, InTurn, Tree};
use crate::scalar_code::{Item, ScalarCode};
use crate::tensor::{Shared, Tensor, elements, for_each_choice, for_each_position, offset};

type Combine<'a, E> = Box<dyn FnMut(&[E], &[E]) -> Tuple<E> + 'a>;

/// Combines pairwise, as a binary counter carries, so that rounding errors grow only with the logarithm.
struct Pairwise<E, F> {
    combine: F,
    count: usize,
    /// One for each bit that is set in the count, earliest first.
    subtotals: Vec<Tuple<E>>,
    /// The identity, and then its combination with each run of subtotals from the first, as far as is known.
    prefixes: Vec<Tuple<E>>,
    /// Whether the grouping shows in a result.
    rounds: bool,
}

impl<E: Copy, F: FnMut(&[E], &[E]) -> Tuple<E>> Pairwise<E, F> {
    fn new(identity: Tuple<E>, rounds: bool, combine: F) -> Self {
        Pairwise { combine, count: 0, subtotals: Vec::new(), prefixes: vec![identity], rounds }
    }
}

impl<E: Copy, F: FnMut(&[E], &[E]) -> Tuple<E>> Total<E> for Pairwise<E, F> {
    fn clear(&mut self) {
        self.count = 0;
        self.subtotals.clear();
        self.prefixes.truncate(1);
    }

    fn push(&mut self, elements: Tuple<E>) {
        let kept = self.subtotals.len() - self.count.trailing_ones() as usize;
        let carries = self.subtotals.drain(kept..).rev();
        let subtotal = carries.fold(elements, |later, earlier| (self.combine)(&earlier, &later));
        self.subtotals.push(subtotal);
        self.prefixes.truncate(kept + 1);
        self.count += 1;
    }

    fn get(&mut self) -> Tuple<E> {
        // From the latest back, as carries will group them. So a running sum does not move when only zeros carry.
        if self.rounds {
            let subtotals = self.prefixes[..1].iter().chain(&self.subtotals).rev().cloned();
            let total = subtotals.reduce(|later, earlier| (self.combine)(&earlier, &later));
            return total.expect("the identity is there");
        }
        for known in self.prefixes.len() - 1..self.subtotals.len() {
            let prefix = (self.combine)(&self.prefixes[known], &self.subtotals[known]);
            self.prefixes.push(prefix);
        }
        self.prefixes[self.subtotals.len()].clone()
    }
}

fn tuple_at<D: Domain>(arrays: &[Shared<D>], offset: usize) -> Tuple<D::Element> {
    arrays.iter().map(|array| array.store.get(offset)).collect()
}

impl<D: Domain> Interpreter<'_, D> {
    /// An empty total of the first `count` operands, for a bin of a scatter or for anything else.
    fn total<'a>(
        &'a self,
        combiner: &'a Combiner,
        (operands, count): (&'a [Shared<D>], usize),
        is_bin: bool,
    ) -> Box<dyn Total<D::Element> + 'a> {
        let (domain, types): (_, Vec<_>) =
            (self.domain, operands[..count].iter().map(|array| array.dtype).collect());
        let (dtype, is_custom) = (types[0], matches!(combiner, Combiner::Custom { .. }));
        if *combiner == Combiner::Products {
            return Box::new(Chains { domain, dtype, factors: Vec::new() });
        }
        let (identity, mut combine) = self.monoid(combiner, operands, count);
        if !(domain.is_reproducible() && combiner.rounds(dtype)) {
            let rounds = types.iter().any(|dtype| dtype.is_float());
            return domain
                .total(combiner, &types)
                .unwrap_or_else(|| Box::new(Pairwise::new(identity, rounds, combine)));
        }
        let combine = move |earlier: &Tuple<D::Element>, later: &Tuple<D::Element>| combine(earlier, later);
        match combiner.lone_op() {
            Some(Op::Add) if is_bin => Box::new(FixedPoint {
                domain,
                dtype,
                identity: is_custom.then(|| identity[0]),
                terms: Vec::new(),
            }),
            _ if is_bin => Box::new(InTurn { total: identity.clone(), identity, combine }),
            Some(Op::Mul) if !is_custom => Box::new(reproducible::product(domain, dtype)),
            _ => Box::new(Tree::new(identity, combine)),
        }
    }

    fn monoid<'a>(
        &'a self,
        combiner: &'a Combiner,
        operands: &'a [Shared<D>],
        count: usize,
    ) -> (Tuple<D::Element>, Combine<'a, D::Element>) {
        let Combiner::Custom { body, .. } = combiner else {
            let op = combiner.lone_op().expect("it is built in");
            let identity = smallvec![op.identity(operands[0].dtype).expect("verified").into()];
            return (identity, Box::new(move |a, b| smallvec![self.domain.apply(op, &[a[0], b[0]])]));
        };
        let identity = tuple_at(&operands[count..2 * count], 0);
        let mut code = ScalarCode::new(self.domain, body, self.sizes);
        let mut inputs = code.inputs(identity.repeat(2), &operands[2 * count..]);
        let combine = move |earlier: &[D::Element], later: &[D::Element]| {
            for (input, &element) in inputs.iter_mut().zip(earlier.iter().chain(later)) {
                *input = Item::Element(element);
            }
            code.run(&inputs).into_iter().collect()
        };
        (identity, Box::new(combine))
    }

    pub fn reduce(
        &self,
        combiner: &Combiner,
        axes: &[usize],
        operands: &[Shared<D>],
        results: &mut [Tensor<D>],
    ) {
        let (arrays, shape) = (&operands[..combiner.arrays(results.len())], &operands[0].shape);
        let mut total = self.total(combiner, (operands, results.len()), false);
        let extents: Vec<usize> = axes.iter().map(|&axis| shape[axis]).collect();
        for_each_position(&results[0].shape.clone(), |result, kept| {
            let mut position = kept.to_vec();
            axes.iter().for_each(|&axis| position.insert(axis, 0));
            total.clear();
            for_each_position(&extents, |_, folded| {
                axes.iter().zip(folded).for_each(|(&axis, &index)| position[axis] = index);
                total.push(tuple_at(arrays, offset(shape, position.iter().copied())));
            });
            put(results, result, total.get());
        });
    }

    pub fn scan(&self, combiner: &Combiner, axis: usize, operands: &[Shared<D>], results: &mut [Tensor<D>]) {
        let (arrays, shape) = (&operands[..results.len()], &operands[0].shape);
        let mut total = self.total(combiner, (operands, results.len()), false);
        let (mut firsts, stride) = (shape.clone(), elements(&shape[axis + 1..]));
        firsts[axis] = shape[axis].min(1);
        for_each_position(&firsts, |_, first| {
            total.clear();
            for at in (offset(shape, first.iter().copied())..).step_by(stride).take(shape[axis]) {
                total.push(tuple_at(arrays, at));
                put(results, at, total.get());
            }
        });
    }

    pub fn scatter(&self, combiner: &Combiner, operands: &[Shared<D>], result: &mut Tensor<D>) {
        let (domain, updates) = (self.domain, &operands[0]);
        let (combined, indices) = operands.split_at(operands.len() - result.shape.len());
        let mut total = self.total(combiner, (combined, 1), true);
        let identity = total.get()[0];
        let (mut sent, mut followed) = (Vec::new(), true);
        for_each_position(&updates.shape, |from, position| {
            let mut spans: SmallVec<[_; 4]> =
                indices.iter().map(|index| domain.span(index.broadcast(position))).collect();
            let certain = spans.iter().all(|(least, most)| least == most);
            for (span, &extent) in spans.iter_mut().zip(&result.shape) {
                *span = (span.0.max(0), span.1.min(extent as i128 - 1));
            }
            let choices = for_each_choice(&spans, |to| {
                let update = updates.store.get(from);
                let update = if certain { update } else { domain.either(update, identity) };
                sent.push((offset(&result.shape, to.map(|index| index as usize)), update));
            });
            followed &= choices.is_some();
        });
        if !followed {
            return result.forget(domain);
        }
        (0..elements(&result.shape)).for_each(|at| result.store.set(at, identity));
        sent.sort_by_key(|&(to, _)| to);
        for together in sent.chunk_by(|a, b| a.0 == b.0) {
            total.clear();
            together.iter().for_each(|&(_, update)| total.push(smallvec![update]));
            result.store.set(together[0].0, total.get()[0]);
        }
    }
}
