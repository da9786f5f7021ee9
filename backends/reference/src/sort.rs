use crate::domain::{Domain, Store};
use crate::interpret::Interpreter;
use crate::tensor::{Shared, Tensor, elements};

impl<D: Domain> Interpreter<'_, D> {
    pub fn sort(&self, operands: &[Shared<D>], results: &mut [Tensor<D>]) {
        let keys = &operands[0];
        let len = keys.shape[keys.shape.len() - 1];
        for start in (0..elements(&keys.shape)).step_by(len.max(1)) {
            // With its offset to break ties, each key spans a stretch of one strict order.
            let span = |from| {
                let (least, most) = self.domain.span(keys.store.get(from));
                ((least, from), (most, from))
            };
            let mut row: Vec<_> = (start..start + len).map(span).collect();
            row.sort_unstable();
            // Keys whose stretches overlap may come in any order.
            let (mut reach, mut to) = ((i128::MIN, 0), start);
            let overlap = |earlier: &(_, _), later: &(_, _)| {
                reach = reach.max(earlier.1);
                later.0 < reach
            };
            for tangle in row.chunk_by(overlap) {
                for (operand, result) in operands.iter().zip(&mut *results) {
                    let members = tangle.iter().map(|&((_, from), _)| operand.store.get(from));
                    let any = members.reduce(|a, b| self.domain.either(a, b)).expect("a chunk has members");
                    (to..to + tangle.len()).for_each(|at| result.store.set(at, any));
                }
                to += tangle.len();
            }
        }
    }
}
