//! A CPU's loop over lanes along one row of a nest.

use itertools::Itertools;

use crate::Op;
use crate::index::{Expr, Var};
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::{Interior, Nest};

/// A border up to this wide is not worth vector code.
const THIN_BORDER: i64 = 16;

/// A nest's loop over lanes along one axis, with the interior split from the borders.
pub struct Sweep {
    pub nest: Nest,
    interior: Option<Interior>,
    pub axis: usize,
    /// The extent of the last axis, if that is unrolled.
    unrolled: Option<i64>,
    /// Whether only a few lanes at each end of a row are outside the interior.
    thin_border: bool,
    /// The consecutive rows that each lane computes.
    pub rows: i64,
}

impl Sweep {
    pub fn new(scheduler: &Scheduler, nest: &Nest, axis: usize, unrolled: Option<i64>) -> Sweep {
        let along =
            |index: &Expr| index.as_affine(Var::Axis(axis as u32)).is_some_and(|(slope, _)| slope != 0);
        let cheapen = |nest: Nest| nest.with_cheap_edges(scheduler.assumptions);
        let interior = nest
            .interior(along)
            .map(|Interior { nest, conditions }| Interior { nest: cheapen(nest), conditions });
        let near = |(index, extent): &(Expr, Expr)| {
            scheduler.assumptions.within(index, &nest.domain, -THIN_BORDER, extent + THIN_BORDER)
        };
        let thin_border = interior.iter().flat_map(|interior| &interior.conditions).all(near);
        Sweep { nest: cheapen(nest.clone()), interior, axis, unrolled, thin_border, rows: 1 }
    }

    /// The sweep of a nest that reduces nothing.
    pub fn storing(scheduler: &Scheduler, nest: &Nest) -> Sweep {
        let unrolled = nest.short_axis();
        Sweep::new(scheduler, nest, nest.domain.len() - 1 - usize::from(unrolled.is_some()), unrolled)
    }

    /// The number of points that one lane computes.
    pub fn copies(&self) -> i64 {
        self.unrolled.unwrap_or(1) * self.rows
    }

    pub fn extent(&self) -> &Expr {
        &self.nest.domain[self.axis]
    }

    /// The extents of the other axes that are reduced, or of those that are not, but for one that is unrolled.
    pub fn others(&self, reduced: bool) -> Vec<Expr> {
        let walked = self.nest.reduced.len() - usize::from(self.unrolled.is_some());
        let axes = self.nest.reduced[..walked]
            .iter()
            .positions(|&is| is == reduced)
            .filter(|&axis| axis != self.axis);
        axes.map(|axis| self.nest.domain[axis].clone()).collect()
    }

    /// The full position, from the lane's and those along [`Sweep::others`].
    pub fn position(&self, kept: &[Expr], folded: &[Expr], lane: Expr) -> Vec<Expr> {
        let reduced = self.nest.reduced[self.axis];
        let place = self.nest.reduced[..self.axis].iter().filter(|&&is| is == reduced).count();
        let mut parts = [kept.to_vec(), folded.to_vec()];
        parts[usize::from(reduced)].insert(place, lane);
        self.nest.position(&parts[0], &parts[1])
    }

    /// The points that one lane computes.
    pub fn points(&self, row: &[Expr], lane: &Expr) -> Vec<Vec<Expr>> {
        let points = (0..self.rows).cartesian_product(0..self.unrolled.unwrap_or(1)).map(|(down, last)| {
            let mut position = row.to_vec();
            position[self.axis] = lane.clone();
            if down > 0 {
                position[self.axis - 1] = &row[self.axis - 1] + down;
            }
            if self.unrolled.is_some() {
                position[row.len() - 1] = last.into();
            }
            position
        });
        points.collect()
    }

    /// The part of `start..end` in which the interior's conditions hold.
    fn interior_range(&self, interior: &Interior, row: &[Expr], [start, end]: &[Expr; 2]) -> [Expr; 2] {
        let (mut firsts, mut stops) = (Vec::new(), Vec::new());
        for (position, (index, extent)) in
            self.points(row, &0.into()).iter().cartesian_product(&interior.conditions)
        {
            let (slope, rest) = index.as_affine(Var::Axis(self.axis as u32)).expect("eligible");
            let rest = rest.at(position);
            let rest = if slope > 0 { rest } else { extent - 1 - rest };
            stops.push((extent - &rest).div_ceil(slope.abs()));
            firsts.push((-rest).div_ceil(slope.abs()));
        }
        // Sorting puts limits that differ by a constant side by side, where they simplify.
        let tightest = |limits: Vec<Expr>, tighter: fn(&Expr, Expr) -> Expr| {
            let sorted = limits.into_iter().sorted_by(|a, b| a.terms().cmp(b.terms()));
            let distinct =
                sorted.coalesce(|a, b| if a.terms() == b.terms() { Ok(tighter(&a, b)) } else { Err((a, b)) });
            distinct.reduce(|a, b| tighter(&a, b)).expect("there is a condition")
        };
        let first = start.at_least(tightest(firsts, Expr::at_least)).at_most(end);
        [first, end.at_most(tightest(stops, Expr::at_most))]
    }

    /// Runs the lanes in `range` of the row through `row`, and gives the totals of their reductions.
    pub fn fold(&self, code: (&mut Emitter, &mut Builder), row: &[Expr], range: [Expr; 2]) -> Vec<Value> {
        self.run(code, row, range, |_, _, _, values| values)
    }

    /// Runs the lanes in `range` of the row through `row`. `sink` takes each lane's values for the reductions,
    /// and gives those that the loop is to fold.
    pub fn run(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        row: &[Expr],
        range: [Expr; 2],
        sink: impl Fn(&mut Emitter, &mut Builder, Value, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let [start, end] = range.each_ref().map(|limit| emitter.index.value(b, limit));
        let inner = self.interior.as_ref().map(|interior| {
            let limits = self.interior_range(interior, row, &[unknown(start), unknown(end)]);
            (&interior.nest, limits.map(|limit| emitter.index.value(b, &limit)))
        });
        let lanes = |emitter: &mut Emitter, b: &mut Builder, nest: &Nest, range, rare| {
            b.lanes(range, rare, |b, lane| {
                let values = emitter.points(b, nest, &self.points(row, &unknown(lane)));
                let ops = nest.combiners().filter_map(|combiner| combiner.op).collect_vec();
                ops.into_iter().cycle().zip(sink(emitter, b, lane, values)).collect()
            })
        };
        let Some((interior, [first, stop])) = inner else {
            return lanes(emitter, b, &self.nest, (start, end), false);
        };
        let stop = b.apply(Op::Max, &[first, stop]);
        let totals = lanes(emitter, b, interior, (first, stop), false);
        // Both borders share one copy of the code.
        let sides = (b.constant(0i32), b.constant(2i32), 1);
        b.repeat(sides, &totals, |b, side, totals| {
            let left = b.apply_int(Op::Eq, side, 0);
            let border = (b.select(left, start, stop), b.select(left, first, end));
            let values = lanes(emitter, b, &self.nest, border, self.thin_border);
            emitter.combine(b, &self.nest, totals, &values)
        })
    }
}
