//! Scans, by reduce-then-scan, so that no group ever waits for another.
//!
//! A long axis is cut into spans. The totals of all spans but the last are computed and scanned, and then each span is
//! scanned on its own and combined with what came before it.
//!
//! Floats need care, since a running sum of probabilities must never fall, and must not change at a zero. So the
//! blocks nest as in Sklansky's network ("Conditional-sum addition logic", 1960). At every level, an element's prefix is
//! `carry + (its prefix within its own block)`, where the carry is the very value that the element before the block has
//! at that level. Carries are never added to one another first, and a span's total comes from the code that scans it.
//! Where every level has just two blocks, that is the [reproducible order](crate::tree).

mod carries;
mod cpu;
mod cpu_tree;
mod gpu;

use itertools::Itertools;

use self::carries::Carries;
pub(super) use self::gpu::scan_held_runs;
use crate::Op;
use crate::graph::Type;
use crate::index::{Expr, axes, flatten};
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::tree::{self, Counted};
use crate::schedule::{Scheduler, nth_run};
use crate::stage::{ArrayId, Combiner, MAX_SHORT_AXIS, ScalarStep, Sink, Stage};

/// The span that one lane or work-item scans alone.
const SERIAL_SPAN: i64 = 128;

/// A last axis up to this long is scanned by one lane.
const SHORT_CPU_ROW: i64 = 16;

/// A combiner of up to this many additions is cheap enough to apply once for each level of blocks.
const MAX_CHEAP_COST: u32 = 16;

/// How one span is scanned.
#[derive(Clone, Copy, Debug)]
enum Method {
    Serial,
    Lanes,
    Pyramid,
    Team(gpu::Teams),
}

/// The spans of a scan.
struct Spans<'a> {
    nest: &'a Nest,
    axis: usize,
    length: i64,
    /// Whether the grouping shows in the results, so that the blocks must nest as described above.
    rounds: bool,
}

/// What a launch over the spans computes.
#[derive(Clone, Copy)]
enum Pass<'a> {
    /// The total of each span but the last.
    Totals(&'a Carries),
    /// Each element's prefix, which goes on from the carries if they are given.
    Prefixes(Option<&'a Carries>),
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    let axis = nest.reduced.iter().position(|&scanned| scanned).expect("one axis is marked");
    let (method, length) = scheduler.adopt("a scan, and its span", Method::choose(scheduler, nest, axis));
    let spans = Spans { nest, axis, length, rounds: rounds(scheduler, nest) };
    if scheduler.assumptions.at_most(spans.extent(), length) {
        return method.launch(scheduler, &spans, Pass::Prefixes(None));
    }
    let carries = Carries::new(scheduler, &spans);
    if spans.rounds {
        method.launch(scheduler, &spans, Pass::Totals(&carries));
    } else {
        spans.reduce(scheduler, &carries);
    }
    carries.scan(scheduler, &spans);
    let reads = nest.stages.iter().flat_map(Stage::reads).map(|(array, _)| array).unique().count();
    if reads + 2 * nest.accumulated().count() <= scheduler.capabilities.max_buffers {
        method.launch(scheduler, &spans, Pass::Prefixes(Some(&carries)));
    } else {
        method.launch(scheduler, &spans, Pass::Prefixes(None));
        spans.add_carries(scheduler, &carries);
    }
}

/// Fills `sums` with the running sums of `counts` along its last axis. A single row of counts may be longer.
pub(super) fn running_sums(scheduler: &mut Scheduler, counts: ArrayId, sums: ArrayId) {
    let Type { dtype, shape } = scheduler.arrays[sums].ty.clone();
    let scanned = (1..=shape.len()).map(|axes| axes == shape.len()).collect_vec();
    let sum = Sink::Scan(Combiner::built_in(Op::Add, dtype), scanned.clone());
    schedule(scheduler, &Nest::reading(&[(sum, vec![(counts, sums)])], shape, scanned));
}

fn is_cheap(nest: &Nest) -> bool {
    let steps = nest.combiners().flat_map(|combiner| &combiner.combine.steps);
    let costs = steps.map(|step| match step {
        ScalarStep::Const(_) | ScalarStep::Operand(..) | ScalarStep::Host(..) => 0,
        ScalarStep::Apply(op, _) => op.cost(crate::DType::F32),
        _ => MAX_CHEAP_COST + 1,
    });
    costs.sum::<u32>() <= MAX_CHEAP_COST
}

fn rounds(scheduler: &Scheduler, nest: &Nest) -> bool {
    let has_floats = nest.accumulated().any(|array| scheduler.arrays[array].ty.dtype.is_float());
    let chooses = nest.combiners().any(|combiner| matches!(combiner.lone_op, Some(Op::Min | Op::Max)));
    nest.is_ordered() || (has_floats && !chooses && is_cheap(nest))
}

impl Method {
    /// Also gives the length of a span.
    fn choose(scheduler: &Scheduler, nest: &Nest, axis: usize) -> (Method, i64) {
        let short_row = scheduler.grain(if scheduler.on_cpu() { SHORT_CPU_ROW } else { MAX_SHORT_AXIS });
        if axis + 1 < nest.domain.len() || scheduler.assumptions.at_most(&nest.domain[axis], short_row) {
            // Each halving of an ordered span saves work on every element.
            let is_short = nest.is_ordered() && scheduler.assumptions.at_most(&nest.domain[axis], short_row);
            (Method::Serial, if is_short { short_row } else { scheduler.grain(SERIAL_SPAN) })
        } else if scheduler.on_cpu() && nest.is_ordered() {
            (Method::Pyramid, cpu_tree::span_length(scheduler, nest))
        } else if scheduler.on_cpu() {
            (Method::Lanes, cpu::span_length(scheduler, nest))
        } else {
            let teams = gpu::Teams::choose(scheduler, nest);
            (Method::Team(teams), teams.span_length())
        }
    }

    fn launch(&self, scheduler: &mut Scheduler, spans: &Spans, pass: Pass) {
        match self {
            Method::Serial => spans.launch_serially(scheduler, pass),
            Method::Lanes => cpu::launch(scheduler, spans, pass),
            Method::Pyramid => cpu_tree::launch(scheduler, spans, pass),
            Method::Team(teams) => gpu::launch(scheduler, *teams, spans, pass),
        }
    }
}

impl Spans<'_> {
    fn extent(&self) -> &Expr {
        &self.nest.domain[self.axis]
    }

    /// A position or a shape, with another entry for the scanned axis.
    fn along(&self, position: &[Expr], index: Expr) -> Vec<Expr> {
        let mut position = position.to_vec();
        position[self.axis] = index;
        position
    }

    /// The spans that a pass covers.
    fn shape(&self, pass: Pass) -> Vec<Expr> {
        match pass {
            Pass::Totals(carries) => carries.shape.clone(),
            Pass::Prefixes(_) => self.along(&self.nest.domain, self.extent().div_ceil(self.length)),
        }
    }

    /// The first index of the span at `at`, and the one past its last.
    fn range(&self, at: &[Expr]) -> [Expr; 2] {
        nth_run(&at[self.axis], self.length, self.extent())
    }

    fn work(&self) -> Expr {
        self.extent().at_most(self.length) * (self.nest.work() + 8)
    }

    /// The carries that the span at `at` goes on from, innermost first.
    fn carries(&self, emitter: &mut Emitter, b: &mut Builder, pass: Pass, at: &[Expr]) -> Vec<Vec<Value>> {
        let Pass::Prefixes(Some(carries)) = pass else { return Vec::new() };
        let levels = carries.load(emitter, b, self, at);
        self.merged(emitter, b, levels)
    }

    /// Makes one carry of several, if the grouping cannot show.
    fn merged(&self, emitter: &mut Emitter, b: &mut Builder, carries: Vec<Vec<Value>>) -> Vec<Vec<Value>> {
        match carries.split_first() {
            Some((innermost, outer)) if !self.rounds => vec![self.after(emitter, b, outer, innermost)],
            _ => carries,
        }
    }

    /// A prefix with each of the carries put before it in turn.
    fn after(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        carries: &[Vec<Value>],
        prefix: &[Value],
    ) -> Vec<Value> {
        carries.iter().fold(prefix.to_vec(), |prefix, carry| emitter.combine(b, self.nest, carry, &prefix))
    }

    /// The prefixes of a few elements, whose values stand one after another.
    fn prefixes(&self, emitter: &mut Emitter, b: &mut Builder, elements: &[Value]) -> Vec<Vec<Value>> {
        let prefixes = self.split(elements).into_iter().enumerate().map(|(position, element)| {
            let carries = self.carries_within(emitter, b, elements, position);
            self.after(emitter, b, &carries, &element)
        });
        prefixes.collect()
    }

    fn split(&self, elements: &[Value]) -> Vec<Vec<Value>> {
        elements.chunks(self.nest.accumulated().count()).map(<[Value]>::to_vec).collect()
    }

    /// What goes before one of a few elements, innermost first.
    fn carries_within(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        elements: &[Value],
        position: usize,
    ) -> Vec<Vec<Value>> {
        let elements = self.split(elements);
        if self.nest.is_ordered() {
            return tree::carries(emitter, b, self.nest, &elements, position);
        }
        let earlier = elements.into_iter().take(position);
        earlier.reduce(|total, element| emitter.combine(b, self.nest, &total, &element)).into_iter().collect()
    }

    /// What a loop over a block of elements carries at first. The first set of values is the latest prefix.
    fn loop_state(&self, emitter: &mut Emitter, b: &mut Builder, block: i64) -> Vec<Value> {
        let levels = if self.nest.is_ordered() { block.ilog2() as usize } else { 0 };
        emitter.identities(b, self.nest).repeat(1 + levels)
    }

    /// Takes the element with a number into such a loop's state. The `subtree` is all that was added to it at once.
    fn advance(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        state: &[Value],
        element: (Value, Vec<Value>),
    ) -> Counted {
        let (prefix, levels) = state.split_at(element.1.len());
        if self.nest.is_ordered() {
            return tree::count_in((emitter, b), self.nest, levels, element);
        }
        let total = emitter.combine(b, self.nest, prefix, &element.1);
        Counted { subtree: total.clone(), total, levels: Vec::new() }
    }

    /// The totals of the spans, by an ordinary reduction.
    fn reduce(&self, scheduler: &mut Scheduler, carries: &Carries) {
        let (axis, mut reduction) = (self.axis, self.nest.clone());
        reduction.domain.splice(axis..=axis, [carries.shape[axis].clone(), self.length.into()]);
        reduction.reduced.insert(axis, false);
        let mut position = axes(reduction.domain.len());
        position[axis] = Expr::axis(axis) * self.length + position.remove(axis + 1);
        reduction.map_indices(|index| index.at(&position));
        let combiner = self.nest.combiners().next().expect("a scan has one");
        let stage = &mut reduction.stages[0];
        stage.sink = Sink::Reduce(combiner.clone(), reduction.reduced.clone());
        stage.results.iter_mut().zip(&carries.arrays).for_each(|(result, &total)| result.1 = total);
        scheduler.nest(reduction);
    }

    /// For when the kernel that scans has no room to bind the carries.
    fn add_carries(&self, scheduler: &mut Scheduler, carries: &Carries) {
        let shape = self.along(&self.nest.domain, self.extent() - self.length);
        scheduler.parallel(&shape, 8.into(), |emitter, b, at| {
            let position = self.along(&at, &at[self.axis] + self.length);
            let span = self.along(&at, position[self.axis].div_floor(self.length));
            let levels = carries.load(emitter, b, self, &span);
            let offset = flatten(&position, &self.nest.domain);
            let places =
                self.nest.accumulated().map(|array| emitter.exact_address(b, array, &offset)).collect_vec();
            let prefix = places.iter().map(|&at| b.load(at)).collect_vec();
            let values = self.after(emitter, b, &levels, &prefix);
            places.into_iter().zip(values).for_each(|(at, value)| b.store(at, &[value]));
        });
    }

    fn launch_serially(&self, scheduler: &mut Scheduler, pass: Pass) {
        let mut shape = self.shape(pass);
        // The lanes must lie along an axis that is longer than one span.
        let lone_span = self.axis > 0 && self.axis + 1 == shape.len();
        shape.truncate(shape.len() - usize::from(lone_span));
        scheduler.parallel(&shape, self.work(), |emitter, b, mut at| {
            at.resize(self.nest.domain.len(), 0.into());
            let [start, end] = self.range(&at).map(|limit| emitter.index.value(b, &limit));
            let (carries, initial) =
                (self.carries(emitter, b, pass, &at), self.loop_state(emitter, b, self.length));
            let state = b.repeat((start, end, 1), &initial, |b, index, state| {
                let position = self.along(&at, unknown(index));
                let values = emitter.point(b, self.nest, &position);
                let Counted { total: prefix, levels, .. } =
                    self.advance((emitter, b), state, (index, values));
                if let Pass::Prefixes(_) = pass {
                    let values = self.after(emitter, b, &carries, &prefix);
                    store(
                        emitter,
                        b,
                        self.nest.accumulated(),
                        &flatten(&position, &self.nest.domain),
                        values,
                    );
                }
                [prefix, levels].concat()
            });
            if let Pass::Totals(carries) = pass {
                carries.store_total(emitter, b, &at, self.split(&state).remove(0));
            }
        });
    }
}

fn store(
    emitter: &mut Emitter,
    b: &mut Builder,
    arrays: impl IntoIterator<Item = ArrayId>,
    offset: &Expr,
    values: Vec<Value>,
) {
    arrays.into_iter().zip(values).for_each(|(array, value)| emitter.store(b, array, offset, value));
}
