//! Reverse mode: each value's cotangent is summed from those of its users.
//!
//! An operation that is linear, or element-wise, has its adjoint here. Any other has only its rule for tangents. That is
//! linear in them, so this same sweep over its code gives its adjoint (Radul and others, "You Only Linearize Once").

use fusewire_ir::Op;
use fusewire_ir::graph::{Combiner, Operation, Value};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

use super::code::{Code, Step, Table, Traced, Values};
use super::cotangent::{Limits, Region, Sum, Term, follows};
use super::flow::{Flow, Need};
use super::loops::{self, Tape};
use super::rules::{self, dropped, elementwise, indexed, scans};
use super::{Change, coverage, custom, forward, idioms, invert};
use crate::DynArray;
use crate::lazy::ambient;

/// Code that has been run forwards, with what it takes to go back.
pub(super) struct Reverse {
    pub code: Code,
    pub values: Values,
    inputs: Vec<DynArray>,
    flow: Flow,
    tapes: FxHashMap<Value, Tape>,
}

impl Reverse {
    pub fn new(code: &Code, inputs: &[DynArray], varying: &[bool], outputs: &[Need]) -> Result<Reverse> {
        let code = idioms::prepared(code);
        let (graph, flow, mut tapes) =
            (&code.graph, Flow::new(&code, varying, outputs), FxHashMap::default());
        let values = code.sweep(inputs, (&code.outputs_and_conditions(), &[]), |first, operands| {
            let Operation::Repeat(body) = &graph.node(first).operation else {
                return code.copy(first, &operands);
            };
            if !flow.of_node(first).is_some() {
                return code.copy(first, &operands);
            }
            let (results, tape) = Tape::record(body, &operands, &flow.of_loop(graph, first))?;
            tapes.insert(first, tape);
            Ok(results)
        })?;
        Ok(Reverse { code, values, inputs: inputs.to_vec(), flow, tapes })
    }

    /// Without the checks.
    pub fn outputs(&self) -> Vec<DynArray> {
        self.values.of(&self.code.graph.outputs)
    }

    /// The inputs' cotangents, given the outputs'. Each starts from what `sums` has for it, if anything.
    pub fn pull(&self, cotangents: &[Change], sums: &[Change]) -> Result<Vec<Change>> {
        let (graph, mut terms) = (&self.code.graph, Table::<Sum>::new(&self.code.graph));
        let start =
            |slot: usize| Sum(sums.get(slot).into_iter().flatten().cloned().map(Term::from).collect());
        let mut inputs = (0..self.inputs.len()).map(start).collect_vec();
        for (&output, cotangent) in
            izip!(&graph.outputs, cotangents).filter(|(it, _)| self.flow.values[**it].is_some())
        {
            terms[output].0.extend(cotangent.clone().map(Term::from));
        }
        let mut bypassed = FxHashMap::default();
        for (first, node) in graph.nodes().rev() {
            let own = (0..node.types.len()).map(|output| std::mem::take(&mut terms[first.sibling(output)]));
            let mut own = own.collect_vec();
            if own.iter().all(|sum| sum.0.is_empty()) {
                continue;
            }
            if let Some(slot) = self.code.slot(node) {
                inputs[slot].0.append(&mut own[0].0);
                continue;
            }
            let accumulation = idioms::accumulation(graph, first);
            let through = || self.through(first, own, accumulation.is_some());
            let mut found = ambient::with_origin(graph.origin(first), through)?;
            bypassed.extend(accumulation);
            if let Some(read) = bypassed.get(&first).and_then(|&place| found.get_mut(place)) {
                read.0.clear();
            }
            izip!(graph.operands(first), found).for_each(|(operand, sum)| terms[operand].0.extend(sum.0));
        }
        izip!(inputs, &self.inputs).map(|(sum, input)| sum.total(input.ty()?)).collect()
    }

    /// The terms for a node's operands, from those of its results.
    fn through(&self, first: Value, mut sums: Vec<Sum>, accumulates: bool) -> Result<Vec<Sum>> {
        let (graph, need) = (&self.code.graph, self.flow.of_node(first));
        let step = Step {
            operation: graph.node(first).operation.clone(),
            operands: self.values.of(&graph.operands(first)),
            results: self.values.results(first).iter().flatten().cloned().collect(),
        };
        let wanted = self.flow.passes_through(graph, first);
        coverage::note("reverse", &step.operation);
        let found = match &step.operation {
            Operation::View(indices) => vec![invert::pull(indices, &step, sums.remove(0))?],
            Operation::Map(Op::Select) if let Some(limits) = Limits::of_select(graph, first) => {
                split(&step, sums.remove(0), limits, &wanted)?
            }
            _ => {
                let totals = izip!(sums, &step.results).map(|(sum, result)| sum.total(result.ty()?));
                let cotangents: Vec<Change> = totals.try_collect()?;
                match self.tapes.get(&first) {
                    Some(tape) => as_sums(tape.pull(&cotangents)?),
                    None if accumulates => as_sums(indexed::accumulation(&step, &cotangents[0])?),
                    None => rule(&step, &cotangents, &wanted, need)?,
                }
            }
        };
        let kept = izip!(found, wanted).map(|(sum, is_wanted)| if is_wanted { sum } else { Sum::default() });
        kept.map(|sum| sum.is_sound().map(|()| sum)).collect()
    }
}

fn as_sums(changes: Vec<Change>) -> Vec<Sum> {
    changes.into_iter().map(|change| Sum(change.map(Term::from).into_iter().collect())).collect()
}

/// The terms of any operation but a view or a loop over arrays. Those of operands that are not wanted may be left out.
fn rule(step: &Step, cotangents: &[Change], wanted: &[bool], need: Need) -> Result<Vec<Sum>> {
    if let (Operation::Map(op), [Some(cotangent)]) = (&step.operation, cotangents) {
        return elementwise::cotangents(*op, step, cotangent, (wanted, need)).map(as_sums);
    }
    if !wanted.contains(&true) {
        return Ok(Vec::new());
    }
    let is_while = matches!(step.operation, Operation::While(_));
    if is_while && let Some(found) = loops::pull_by_elements(step, cotangents, (wanted, need)) {
        return found.map(as_sums);
    }
    let equivalent = if is_while { Some(loops::over_arrays as _) } else { rules::equivalent(step) };
    let is_sum = step.operation.combiner().and_then(Combiner::lone_op) == Some(Op::Add);
    let found = match (&step.operation, cotangents) {
        _ if let Some(equivalent) = equivalent => {
            pull_traced(&rules::traced(step, equivalent)?, (&step.operands, wanted), cotangents, need)?
        }
        (Operation::Slice, [Some(own)]) => return indexed::slice(step, own),
        (Operation::Gather(edge), [Some(own)]) => return indexed::gather(*edge, step, own),
        (Operation::Update { steps }, [Some(own)]) => indexed::update(steps, step, own)?,
        (Operation::Put, [Some(own)]) => indexed::put(step, own)?,
        (Operation::Scatter(_), [Some(own)]) if is_sum => vec![Some(indexed::fetched(step, own)?)],
        (Operation::Reduce { axes, .. }, [Some(own)]) if is_sum => {
            vec![Some(own.with_rank(step.results[0].rank()?).with_new_axes(axes.iter().copied()))]
        }
        (&Operation::Scan { axis, .. }, [Some(own)]) if is_sum => {
            let axis = axis as isize;
            vec![Some(own.spread_like(&step.results[0]).reverse(axis).cumsum(axis).reverse(axis))]
        }
        (Operation::Scan { combiner, axis }, _) => {
            scans::cotangents(step, (combiner, *axis), cotangents, wanted)?
        }
        (Operation::Rule(rule), _) => custom::cotangents(rule, step, cotangents, (wanted, need))?,
        (Operation::Call(callee), [Some(own), ..])
            if let Some(adjoint) = crate::routine::named(&callee.name)?.rules.adjoint =>
        {
            let own = own.spread_like(&step.results[0]);
            let each = |(place, &is_wanted): (usize, &bool)| {
                is_wanted.then(|| adjoint(step, place, &own)).transpose()
            };
            wanted.iter().enumerate().map(each).try_collect()?
        }
        _ => {
            let is_used = cotangents.iter().map(Option::is_some).collect_vec();
            let tangents = |tangents: &[Change]| forward::rule(step, tangents, &is_used);
            Linear::trace(&step.operands, wanted, &step.results, tangents)?.transposed(cotangents, need)?
        }
    };
    if need.may_be_dropped() { dropped::without_nans(step, cotangents, found) } else { Ok(found) }
        .map(as_sums)
}

/// Gives each side of a select by position the cotangent in its own region.
fn split(step: &Step, sum: Sum, limits: Limits, wanted: &[bool]) -> Result<Vec<Sum>> {
    let (ty, condition) = (step.results[0].ty()?, step.operands[0].typed::<bool>());
    let (values, regions) = match &sum.0[..] {
        [Term::Whole(values, regions)] => (values.clone(), regions.clone()),
        _ => (sum.total(ty)?.expect("it has a term"), Vec::new()),
    };
    let side = |place: usize, mask, limits: Option<Vec<_>>| {
        let own = step.operands[place].extents()?;
        let term = match limits {
            _ if !wanted[place] => return Ok(Sum::default()),
            Some(limits) if own == ty.shape => {
                let mut regions = regions.clone();
                regions.retain(|region| !region.follows_from(&limits, own));
                let is_news = !limits.iter().all(|limit| follows(limit, &[], own));
                regions.extend(is_news.then_some(Region { mask, limits }));
                Term::Whole(values.clone(), regions)
            }
            _ => super::cotangent::masked(&values, &regions).only_where(&mask).summed(&ty.shape, own)?.into(),
        };
        Ok(Sum(vec![term]))
    };
    [
        Ok(Sum::default()),
        side(1, condition.clone(), Some(limits.if_true)),
        side(2, !condition, limits.if_false),
    ]
    .into_iter()
    .collect()
}

/// The cotangents of those of a closure's arguments that are wanted.
fn pull_traced(
    traced: &Traced,
    (arguments, wanted): (&[DynArray], &[bool]),
    cotangents: &[Change],
    need: Need,
) -> Result<Vec<Change>> {
    let needs = cotangents.iter().map(|own| if own.is_some() { need } else { Need::Nothing }).collect_vec();
    let reverse = Reverse::new(
        &traced.code,
        &traced.inputs(arguments),
        &traced.padded(wanted.iter().copied()),
        &needs,
    )?;
    let mut found = reverse.pull(cotangents, &[])?;
    found.truncate(arguments.len());
    Ok(found)
}

/// A linear map from changes of some arrays to changes of others.
pub(super) struct Linear {
    pub traced: Traced,
    pub varying: Vec<bool>,
    zeros: Vec<DynArray>,
}

impl Linear {
    pub fn trace(
        from: &[DynArray],
        varying: &[bool],
        to: &[DynArray],
        map: impl FnOnce(&[Change]) -> Result<Vec<Change>>,
    ) -> Result<Linear> {
        let traced = Traced::like(from, |changes| {
            let given = izip!(changes, varying).map(|(change, &varies)| varies.then(|| change.clone()));
            let found = map(&given.collect_vec())?;
            Ok(izip!(found, to).map(|(change, value)| forward::or_zeros(&change, value)).collect())
        })?;
        Ok(Linear {
            traced,
            varying: varying.to_vec(),
            zeros: from.iter().map(DynArray::zeros_like).collect(),
        })
    }

    pub fn transposed(&self, changes: &[Change], need: Need) -> Result<Vec<Change>> {
        pull_traced(&self.traced, (&self.zeros, &self.varying), changes, need)
    }
}
