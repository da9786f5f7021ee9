//! A scatter's updates by number, and the cells that add them up without atomics.

use crate::float_sum::FloatSum;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::nest::Nest;

pub fn empty_cell(emitter: &mut Emitter, b: &mut Builder, nest: &Nest, sum: Option<FloatSum>) -> Value {
    match sum {
        Some(sum) => b.int(sum.cell(), 0),
        None => emitter.identities(b, nest)[0],
    }
}

/// A bin's cells after an update.
pub fn updated(
    (emitter, b): (&mut Emitter, &mut Builder),
    nest: &Nest,
    sum: Option<FloatSum>,
    cells: &[Value],
    value: Value,
) -> Vec<Value> {
    match sum {
        Some(sum) => sum.add_held(b, cells, value),
        None => emitter.combine(b, nest, cells, &[value]),
    }
}

/// A scatter's updates, each of which is an element or a whole row.
pub struct Updates<'a> {
    pub nest: &'a Nest,
    /// The extents of the axes along which there are updates, and of the result's along which there are bins.
    shape: &'a [Expr],
    pub bins: &'a [Expr],
}

impl<'a> Updates<'a> {
    pub fn new(nest: &'a Nest, result: &'a [Expr], by_rows: bool) -> Updates<'a> {
        let [shape, bins] = [&nest.domain, result].map(|axes| &axes[..axes.len() - usize::from(by_rows)]);
        Updates { nest, shape, bins }
    }

    pub fn count(&self) -> Expr {
        self.shape.iter().product()
    }

    pub fn are_rows(&self) -> bool {
        self.shape.len() < self.nest.domain.len()
    }

    /// That of an update's element, or of one column of its row.
    pub fn position(&self, emitter: &mut Emitter, b: &mut Builder, update: &Expr, column: Expr) -> Vec<Expr> {
        let mut position = emitter.index.unflatten(b, update, self.shape);
        position.resize(self.nest.domain.len(), column);
        position
    }

    /// Whether an update is in range, the number of its bin, and its first value.
    pub fn destination(&self, emitter: &mut Emitter, b: &mut Builder, update: &Expr) -> [Value; 3] {
        let position = self.position(emitter, b, update, 0.into());
        let values = emitter.point(b, self.nest, &position);
        let (inside, bin) = emitter.index.locate(b, &values[1..=self.bins.len()], self.bins);
        [inside, emitter.index.value(b, &bin), values[0]]
    }
}
