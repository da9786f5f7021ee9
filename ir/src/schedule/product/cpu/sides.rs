//! How a task gets each side's operands. The left are scalars in the innermost loop, and the right are read in lanes.

use itertools::Itertools;

use crate::index::{Expr, Var, axes, flatten};
use crate::schedule::Scheduler;
use crate::schedule::common::nest::Nest;
use crate::schedule::map::transpose::is_across;
use crate::schedule::product::{COLUMNS, Contraction, ROWS};
use crate::stage::{Code, ScalarStep, Stage};

/// Where the innermost loop finds the left operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Left {
    /// In their own arrays.
    InPlace,
    /// In a scratch array that was filled with lanes along the terms.
    ByRows,
    /// In one that was filled with lanes along the rows, as a transposed matrix is.
    ByTerms,
}

fn indices(code: &Code) -> impl Iterator<Item = &Expr> {
    code.steps.iter().flat_map(ScalarStep::indices)
}

impl Contraction {
    /// Packing plain operands pays only if they are transposed, and serve a wide block.
    pub(super) fn left(&self, is_narrow: impl Fn() -> bool) -> Left {
        let code = &self.product.sides[ROWS];
        let is_plain = |step: &ScalarStep| match step {
            ScalarStep::Read(_, index) => index[0].as_affine(Var::Axis(self.terms as u32)).is_some(),
            other => !matches!(other, ScalarStep::Apply(..) | ScalarStep::Position(..)),
        };
        let is_turned = indices(code).any(|index| is_across(index, self.terms));
        let only_reads =
            code.steps.iter().all(|step| !matches!(step, ScalarStep::Apply(..) | ScalarStep::Position(..)));
        if is_turned {
            if only_reads && is_narrow() { Left::InPlace } else { Left::ByTerms }
        } else if code.steps.iter().all(is_plain) {
            Left::InPlace
        } else {
            Left::ByRows
        }
    }

    pub(super) fn reads_right_across(&self) -> bool {
        indices(&self.product.sides[COLUMNS]).any(|index| is_across(index, self.product.axes[COLUMNS]))
    }

    /// Computes one side's operands into matrices of their own, as a plain product would have them.
    pub(super) fn store_side(&mut self, scheduler: &mut Scheduler, side: usize) {
        let (code, own) = (&self.product.sides[side], self.product.axes[side]);
        let is_used = |&axis: &usize| {
            code.steps
                .iter()
                .flat_map(ScalarStep::indices)
                .any(|index| index.mentions(|var| var == Var::Axis(axis as u32)))
        };
        let batch = (0..self.product.axes[ROWS]).filter(|&axis| axis != self.terms).filter(is_used);
        let order =
            batch.chain(if side == ROWS { [own, self.terms] } else { [self.terms, own] }).collect_vec();
        let domain = order.iter().map(|&axis| self.nest.domain[axis].clone()).collect_vec();
        let like = self.nest.accumulated().next().expect("a reduction has a result");
        let arrays = self.product.types[side]
            .iter()
            .map(|&dtype| scheduler.temporary(like, Some(dtype), domain.clone()))
            .collect_vec();

        let offset = flatten(&order.iter().map(|&axis| Expr::axis(axis)).collect_vec(), &domain);
        let steps = arrays.iter().map(|&array| ScalarStep::Read(array, vec![offset.clone()])).collect();
        let reading = Code { steps, results: (0..arrays.len()).collect() };
        let mut renamed = vec![Expr::default(); self.nest.domain.len()];
        order.iter().zip(axes(order.len())).for_each(|(&old, new)| renamed[old] = new);
        let mut nest =
            Nest::storing(std::mem::replace(&mut self.product.sides[side], reading), &arrays, domain);
        nest.stages.iter_mut().flat_map(Stage::indices_mut).for_each(|index| *index = index.at(&renamed));
        scheduler.nest(nest);
    }
}
