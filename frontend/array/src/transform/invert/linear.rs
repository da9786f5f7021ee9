//! The adjoint of a view whose indices are linear in its position.
//!
//! Each index is an equation, which is solved for some axes of the view. One that has none left to solve for is a mask,
//! as for a diagonal. Axes that no equation settles are summed over, as for a broadcast or a sliding window.

use std::cmp::Reverse;

use fusewire_ir::Op;
use fusewire_ir::index::{Atom, Expr, IndexOp, Var};
use fusewire_runtime::Result;
use itertools::Itertools;

use super::read_inside;
use crate::DynArray;
use crate::transform::shapes::{mentions, typical};

/// Writes an index as some axes, each times a size, and a rest that mentions none of the axes that are `chosen`.
pub(super) fn parts(index: &Expr, chosen: impl Fn(usize) -> bool) -> Option<(Vec<(usize, Expr)>, Expr)> {
    let mut axes = Vec::new();
    index.for_each_atom(&mut |atom| {
        if let Atom::Var(Var::Axis(axis)) = atom {
            axes.push(*axis as usize);
        }
    });
    let (mut terms, mut rest) = (Vec::new(), index.clone());
    for axis in axes.into_iter().filter(|&axis| chosen(axis)).sorted().dedup() {
        let (factor, others) = rest.split_multiples(&Expr::axis(axis));
        (factor.is_size() && !mentions(&others, axis)).then_some(())?;
        terms.push((axis, factor));
        rest = others;
    }
    Some((terms, rest))
}

/// An axis of the view in one equation. If its factor was negative, it counts from its far end.
struct Unknown {
    axis: usize,
    factor: Expr,
    is_reversed: bool,
}

/// Its expressions are over the source's axes, and after those the view's own that are not yet solved for.
struct System<'a> {
    shape: &'a [Expr],
    first_unknown: usize,
    solution: Vec<Expr>,
    /// 1 where the equations hold.
    holds: Expr,
}

pub(super) fn adjoint(values: &DynArray, indices: &[Expr], source: &[Expr]) -> Result<DynArray> {
    let own = values.extents()?;
    let is_unread = |&axis: &usize| own[axis] != 1 && !indices.iter().any(|index| mentions(index, axis));
    let values = values.combined_in_place(Op::Add, &(0..own.len()).filter(is_unread).collect_vec());
    let (shape, rank) = (values.extents()?, source.len());
    let variable = |number: usize, extent: &Expr| if *extent == 1 { 0.into() } else { Expr::axis(number) };
    let solution = shape.iter().enumerate().map(|(axis, extent)| variable(rank + axis, extent)).collect_vec();
    let mut system = System { shape, first_unknown: rank, solution, holds: 1.into() };
    let unknowns = |&axis: &usize| (0..shape.len()).filter(|&own| mentions(&indices[axis], own)).count();
    for axis in (0..rank).sorted_by_key(unknowns) {
        system.solve(&indices[axis], variable(axis, &source[axis]));
    }

    // The summed axes come first, so that neighbouring lanes compute neighbouring results.
    let free =
        (0..shape.len()).filter(|&axis| system.solution[axis] == Expr::axis(rank + axis)).collect_vec();
    let mut renamed = (0..rank).map(|axis| Expr::axis(free.len() + axis)).collect_vec();
    renamed.extend(
        (0..shape.len()).map(|axis| Expr::axis(free.iter().position(|&own| own == axis).unwrap_or(0))),
    );
    let domain = free.iter().map(|&axis| &shape[axis]).chain(source).cloned().collect_vec();
    let solution = system.solution.iter().map(|index| index.at(&renamed)).collect_vec();
    let terms = read_inside(&values, &solution, &domain, system.holds.at(&renamed))?;
    Ok(terms.combined(Op::Add, &(0..free.len()).collect_vec()))
}

impl System<'_> {
    /// Takes on the equation `index = target`.
    fn solve(&mut self, index: &Expr, target: Expr) {
        let index = index.at(&self.solution);
        let (mut unknowns, mut target) =
            self.unknowns(&index, &target).unwrap_or((Vec::new(), target - &index));
        while let [coarsest, finer @ ..] = &unknowns[..] {
            let reach =
                finer.iter().fold(Expr::default(), |sum, it| sum + &it.factor * (&self.shape[it.axis] - 1));
            if finer.is_empty() || (&coarsest.factor - 1 - reach).is_natural() {
                self.settle(coarsest, target.div_floor(&coarsest.factor));
                target = target.modulo(&coarsest.factor);
                unknowns.remove(0);
                continue;
            }
            // Their steps overlap, so all but the longest are summed over.
            let longest =
                unknowns.iter().position_max_by_key(|it| typical(&self.shape[it.axis])).unwrap_or(0);
            let kept = unknowns.remove(longest);
            for other in std::mem::replace(&mut unknowns, vec![kept]) {
                target =
                    target - &other.factor * self.turned(&other, Expr::axis(self.first_unknown + other.axis));
            }
        }
        self.holds = &self.holds * target.call(IndexOp::Inside, 1);
    }

    /// Those of an equation from the largest factor, and what their sum must be. `None` if it is not linear in them.
    fn unknowns(&self, index: &Expr, target: &Expr) -> Option<(Vec<Unknown>, Expr)> {
        let (terms, rest) = parts(index, |axis| axis >= self.first_unknown)?;
        let (mut unknowns, mut target) = (Vec::new(), target - rest);
        for (number, factor) in terms {
            let (axis, is_reversed) = (number - self.first_unknown, !factor.is_natural());
            let factor = Some(if is_reversed { -factor } else { factor }).filter(Expr::is_natural)?;
            if is_reversed {
                target = target + &factor * (&self.shape[axis] - 1);
            }
            unknowns.push(Unknown { axis, factor, is_reversed });
        }
        unknowns.sort_by_key(|unknown| Reverse(typical(&unknown.factor)));
        Some((unknowns, target))
    }

    fn turned(&self, unknown: &Unknown, position: Expr) -> Expr {
        if unknown.is_reversed { &self.shape[unknown.axis] - 1 - position } else { position }
    }

    fn settle(&mut self, unknown: &Unknown, position: Expr) {
        let (variable, value) =
            (Var::Axis((self.first_unknown + unknown.axis) as u32), self.turned(unknown, position));
        for expr in self.solution.iter_mut().chain([&mut self.holds]) {
            *expr = expr.rewrite(&mut |atom| (*atom == Atom::Var(variable)).then(|| value.clone()));
        }
    }
}
