//! Writes the local form of each operation.

use std::ops::Range;
use std::sync::Arc;

use fusewire_ir::graph::{Graph, Node, Operation, Type, Value, broadcast_position};
use fusewire_ir::index::{self, Atom, Expr, IndexOp};
use fusewire_ir::{DType, Op, Scalar};
use indexmap::IndexMap;
use itertools::Itertools;

use super::axes::{Axes, Role};
use super::interval::Interval;
use super::plan::Source;
use super::reach::Span;
use super::reads::Read;
use super::updates::number;
use super::window::Part;
use super::{extents, shape_of, type_with, unstacked};

/// A local graph that is being written.
#[derive(Default)]
pub(super) struct Builder {
    pub graph: Graph,
    pub inputs: IndexMap<Source, Value>,
}

/// Drops the edge rules that change nothing over a shape, or only add a constant. So away from the ends of an
/// array, a shift is a plain offset.
fn simplified(index: &Expr, shape: &[i64]) -> Expr {
    let axes = shape.iter().map(|&extent| Interval::of_range(0..extent)).collect_vec();
    index.rewrite(&mut |atom| {
        let Atom::Call(rule @ (IndexOp::Clamp | IndexOp::Mirror | IndexOp::Wrap), a, b) = atom else {
            return None;
        };
        let extent = b.as_constant().filter(|&extent| extent > 0)?;
        let mut a = a.clone();
        while let Some((wrapped, inner)) = wrapped_term(&a, b).filter(|_| *rule == IndexOp::Wrap) {
            a = a - wrapped + inner;
        }
        let Interval { low, high } = Interval::of_index(&a, &axes);
        let periods = Interval::new(low.div_euclid(extent.into()), high.div_euclid(extent.into()));
        Some(match (periods.single(), rule) {
            (Some(0), _) => a,
            (Some(period), IndexOp::Wrap) => a - (period as i64).wrapping_mul(extent),
            _ => a.call(*rule, extent),
        })
    })
}

/// A term of a sum that is wrapped by this period, and what it wraps.
fn wrapped_term(sum: &Expr, period: &Expr) -> Option<(Expr, Expr)> {
    sum.terms().iter().find_map(|term| match term.factors() {
        [call @ Atom::Call(IndexOp::Wrap, inner, own)] if own == period && term.coefficient() == 1 => {
            Some((call.clone().into(), inner.clone()))
        }
        _ => None,
    })
}

/// An integer less `start`, in a type that holds `0..len`. It wraps only if the difference is outside that.
pub(super) fn rebased(graph: &mut Graph, index: Value, start: i64, len: i64) -> Value {
    let own = graph.type_of(index).dtype;
    let dtype = match own.bytes() {
        8 => own,
        _ if start.abs() + len > i32::MAX.into() => DType::I64,
        4 => own,
        _ => DType::I32,
    };
    graph.build(|b| {
        let index = b.typed(index).cast(dtype);
        (index - number(index, start)).value
    })
}

/// A per-element loop's body, for an operand that holds only a span of one axis.
fn narrowed(body: &Graph, (operand, axis): (usize, usize), span: Span) -> Arc<Graph> {
    let input = Operation::Input(operand as u32);
    Arc::new(body.rebuild(|graph, node, operands| {
        let (mut node, mut operands) = (node.clone(), operands.to_vec());
        let uses = operands.iter().positions(|&used| graph.node(used).operation == input).collect_vec();
        match &mut node.operation {
            operation if *operation == input => node.types[0].shape[axis] = span.len.into(),
            Operation::Gather(_) if uses == [0] => {
                operands[1 + axis] = rebased(graph, operands[1 + axis], span.first, span.len);
            }
            Operation::While(inner) => {
                uses.into_iter().for_each(|at| *inner = narrowed(inner, (at, axis), span))
            }
            _ => {}
        }
        Some(graph.add_node(node, &operands))
    }))
}

impl Builder {
    pub fn input(&mut self, source: Source, dtype: DType, shape: &[i64]) -> Value {
        let input = Operation::Input(self.inputs.len() as u32);
        *self.inputs.entry(source).or_insert_with(|| self.graph.add(input, &[], type_with(dtype, shape)))
    }

    pub fn constant(&mut self, value: Scalar) -> Value {
        self.graph.add(Operation::Const(value), &[], Type::scalar(value.dtype()))
    }

    /// The indices must stay in range, though their form need not show it.
    pub fn view(&mut self, source: Value, indices: Vec<Expr>, shape: &[i64]) -> Value {
        let own = self.graph.type_of(source).clone();
        let ty = type_with(own.dtype, shape);
        if own == ty && indices == index::axes(shape.len()) {
            return source;
        }
        let provable = indices.into_iter().zip(&own.shape).map(|(index, extent)| {
            let within = |(low, high): (Expr, Expr)| {
                low.constant_term() >= 0 && high.constant_term() < extent.constant_term()
            };
            if index.bounds(&ty.shape).is_some_and(within) {
                index
            } else {
                index.call(IndexOp::Clamp, extent)
            }
        });
        self.graph.add(Operation::View(provable.collect()), &[source], ty.clone())
    }

    /// Reads a whole array's indices from the part of it that `source` is.
    fn view_of_part(&mut self, source: Value, held: Part, mut indices: Vec<Expr>, shape: &[i64]) -> Value {
        if let Part::Along(axis, window) = held {
            indices[axis] = (&indices[axis] - window.start).call(IndexOp::Wrap, window.extent);
        }
        self.view(source, indices.iter().map(|index| simplified(index, shape)).collect(), shape)
    }

    /// A part of an array, from a part that contains it.
    pub fn slice(&mut self, source: Value, held: Part, part: Part) -> Value {
        if held == part {
            return source;
        }
        let shape = part.shape(&shape_of(&self.graph, source));
        self.view_of_part(source, held, part.position(shape.len()), &shape)
    }

    /// Joins pieces along an axis. Each is its places in the result, its source, and its first index there.
    pub fn join(&mut self, mut pieces: Vec<(Range<i64>, Value, i64)>, axis: usize) -> Value {
        pieces.sort_by_key(|(places, ..)| places.end - places.start);
        let (mut shape, count) = (shape_of(&self.graph, pieces[0].1), pieces.len());
        shape[axis] = pieces.iter().map(|(places, ..)| places.end - places.start).sum();
        let mut joined = None;
        for (number, (places, source, first)) in (1..).zip(pieces) {
            let (place, len) = (Expr::axis(axis) - places.start, places.end - places.start);
            let mut indices = index::axes(shape.len());
            // Only the longest is written with edge rules, so that schedules take it for the interior.
            let inside = if number == count {
                indices[axis] = simplified(&place.call(IndexOp::Clamp, len), &shape) + first;
                place.call(IndexOp::Inside, len)
            } else {
                indices[axis] = if len == 1 { 0.into() } else { place.at_least(0).at_most(len - 1) } + first;
                (&place + 1).at_most(Expr::from(len) - &place).at_least(0).at_most(1)
            };
            let piece = self.view(source, indices, &shape);
            joined = Some(joined.map_or(piece, |others| {
                let column =
                    (0..shape.len()).map(|own| if own == axis { shape[own] } else { 1 }).collect_vec();
                self.graph.build(|b| {
                    let flag = b.position(inside, DType::I32, &type_with(DType::I32, &column).shape);
                    b.typed(others).unless(flag.cast(DType::Bool), b.typed(piece)).value
                })
            }));
        }
        joined.expect("a window has a piece")
    }

    pub fn broadcast(&mut self, source: Value, shape: &[i64]) -> Value {
        let indices = broadcast_position(&index::axes(shape.len()), &self.graph.type_of(source).shape);
        self.view(source, indices, shape)
    }

    pub fn add(&mut self, node: Node, operands: &[Value]) -> Vec<Value> {
        let (count, first) = (node.types.len(), self.graph.add_node(node, operands));
        (0..count).map(|output| first.sibling(output)).collect()
    }

    /// The results of a node over a part, from the parts of its operands that it reads.
    pub fn node(
        &mut self,
        axes: &Axes,
        value: Value,
        part: Part,
        reads: &[Read],
        mut operands: Vec<Value>,
    ) -> Vec<Value> {
        let (mut node, role) = (axes.graph.node(value).clone(), axes.role(value));
        for ty in &mut node.types {
            *ty = match role {
                Role::Partials(_) | Role::OnFirstRank => unstacked(ty),
                _ => type_with(ty.dtype, &part.shape(&extents(ty))),
            };
        }
        let shape = extents(&node.types[0]);
        let here = || part.position(shape.len());
        for (position, read) in reads.iter().enumerate() {
            let &Read::Gathered(held @ Part::Along(axis, window), span) = read else { continue };
            // The span has the edge rule applied, so that the gathers' own rule finds nothing to do on this axis.
            let mut spanned = shape_of(&self.graph, operands[position]);
            let mut indices = index::axes(spanned.len());
            (spanned[axis], indices[axis]) = (span.len, span.index(axis, window.extent));
            operands[position] = self.view_of_part(operands[position], held, indices, &spanned);
            match &mut node.operation {
                Operation::While(body) => *body = narrowed(body, (position, axis), span),
                _ => operands[1 + axis] = rebased(&mut self.graph, operands[1 + axis], span.first, span.len),
            }
        }
        match (&mut node.operation, role, part) {
            (Operation::Position(index), _, Part::Along(..)) => *index = index.at(&here()),
            (Operation::View(indices), ..) => {
                let (here, held) = (here(), reads[0].part().expect("a view reads its source"));
                let indices = indices.iter().map(|index| index.at(&here)).collect();
                return vec![self.view_of_part(operands[0], held, indices, &shape)];
            }
            (Operation::Map(Op::Select), ..) if reads[0].part().is_none() => {
                let taken = operands[if reads[1].part().is_some() { 1 } else { 2 }];
                return vec![self.broadcast(taken, &shape)];
            }
            (update, _, Part::Along(axis, window)) if update.is_update() => {
                return vec![self.update(axes, value, (axis, window), operands)];
            }
            (Operation::Gather(_), Role::Partials(_), Part::Along(axis, window)) => {
                operands[1 + axis] = rebased(&mut self.graph, operands[1 + axis], window.start, window.len);
            }
            (_, Role::Filtered, Part::Along(axis, window)) => {
                let position = operands.len() - shape.len() + axis;
                operands[position] = rebased(&mut self.graph, operands[position], window.start, window.len);
            }
            (_, Role::Carried, _) => return self.carried_scan(node, operands, axes.splitter.rank as i64),
            _ if axes.ends_scan(value) => return self.scan_totals(node, &operands),
            _ => {}
        }
        self.add(node, &operands)
    }
}
