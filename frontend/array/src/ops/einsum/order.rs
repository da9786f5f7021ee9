//! Chooses the order in which the operands of `einsum` are multiplied, two at a time.

use itertools::Itertools;

use super::subscripts::Label;

/// With up to this many operands every order is weighed, which takes 3^n steps.
const MAX_SEARCHED: usize = 10;

/// So long that a step with fewer labels is always the cheaper, and so short that the cost of 128 labels is finite.
const UNKNOWN_EXTENT: f64 = 128.0;

/// A set of labels, with a bit for each.
pub type Labels = u128;

pub fn set_of(labels: &[Label]) -> Labels {
    labels.iter().fold(0, |set, &label| set | 1 << label)
}

pub struct Network {
    operands: Vec<Labels>,
    result: Labels,
    /// The extent for each label.
    pub extents: [f64; Labels::BITS as usize],
}

impl Network {
    /// One whose extents are all alike, so that the subscripts alone decide its order.
    pub fn new(operands: Vec<Labels>, result: Labels) -> Network {
        Network { operands, result, extents: [UNKNOWN_EXTENT; _] }
    }

    /// The pairs to multiply. Each product gets the next number after the operands and the earlier products.
    pub fn order(&self) -> Vec<[usize; 2]> {
        if self.operands.len() <= MAX_SEARCHED { self.cheapest_order() } else { self.greedy_order() }
    }

    fn elements(&self, mut labels: Labels) -> f64 {
        let mut elements = 1.0;
        while labels != 0 {
            elements *= self.extents[labels.trailing_zeros() as usize];
            labels &= labels - 1;
        }
        elements
    }

    /// Finds the fewest multiplications for each subset of the operands, from those for its smaller subsets.
    fn cheapest_order(&self) -> Vec<[usize; 2]> {
        let all: usize = (1 << self.operands.len()) - 1;
        let named = |subset: usize| {
            self.operands
                .iter()
                .enumerate()
                .fold(0, |set, (number, own)| set | (own * ((subset >> number) & 1) as Labels))
        };
        let kept = (0..=all).map(|subset| named(subset) & (named(all ^ subset) | self.result)).collect_vec();
        // For each subset, its cost and one of the two parts that it is made from.
        let mut best = vec![(0.0, 0); all + 1];
        for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
            let parts = std::iter::successors(Some(subset), |part| {
                Some((part - 1) & subset).filter(|&next| next > 0)
            });
            let cost = |part: usize| {
                best[part].0 + best[subset ^ part].0 + self.elements(kept[part] | kept[subset ^ part])
            };
            let costs = parts.filter(|&part| part < subset ^ part).map(|part| (cost(part), part));
            best[subset] = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("it has two operands");
        }
        let mut pairs = Vec::new();
        self.list_pairs(all, &best, &mut pairs);
        pairs
    }

    /// Gives the number of the subset's product.
    fn list_pairs(&self, subset: usize, best: &[(f64, usize)], pairs: &mut Vec<[usize; 2]>) -> usize {
        if subset.is_power_of_two() {
            return subset.trailing_zeros() as usize;
        }
        let pair = [best[subset].1, subset ^ best[subset].1].map(|part| self.list_pairs(part, best, pairs));
        pairs.push(pair);
        self.operands.len() + pairs.len() - 1
    }

    /// Always takes the pair with the fewest multiplications less the elements that it saves, among those that share a label if any do.
    fn greedy_order(&self) -> Vec<[usize; 2]> {
        let (mut left, mut pairs) = (self.operands.iter().copied().enumerate().collect_vec(), Vec::new());
        while left.len() > 1 {
            let product = |(a, b): (usize, usize)| {
                let others = left.iter().enumerate().filter(|&(place, _)| place != a && place != b);
                (left[a].1 | left[b].1) & others.fold(self.result, |set, (_, other)| set | other.1)
            };
            let rank = |(a, b): (usize, usize)| {
                let ([first, second], is_outer) = ([left[a].1, left[b].1], left[a].1 & left[b].1 == 0);
                let growth = self.elements(product((a, b))) - self.elements(first) - self.elements(second);
                (is_outer, growth + self.elements(first | second))
            };
            let ranked = (0..left.len()).tuple_combinations().map(|pair| (rank(pair), pair));
            let (_, (a, b)) = ranked
                .min_by(|(x, _), (y, _)| x.0.cmp(&y.0).then(x.1.total_cmp(&y.1)))
                .expect("two are left");
            let made = (self.operands.len() + pairs.len(), product((a, b)));
            pairs.push([left[a].0, left[b].0]);
            left[a] = made;
            left.remove(b);
        }
        pairs
    }
}
