//! Moves a graph between fixed sizes and symbolic ones.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::{Graph, Operation};
use crate::Scalar;
use crate::index::{Atom, Expr, Var};

/// Extents and strides up to this stay constants, so that code for a pixel's channels can be unrolled.
const MAX_FIXED_EXTENT: u64 = 4;

/// Offsets up to this stay constants, so that a stencil's reads share their address arithmetic.
const MAX_FIXED_OFFSET: u64 = 8;

/// A change to every expression in a graph.
trait Resizer {
    fn extent(&mut self, extent: &Expr) -> Expr;

    /// `shape` is that of the index's node, already changed.
    fn index(&mut self, index: &Expr, shape: &[Expr]) -> Expr;
}

impl Graph {
    /// Puts an expression in place of each size.
    pub fn substitute_sizes(&mut self, size: impl FnMut(u32) -> Expr) {
        self.resize(&mut Substitution(size));
    }

    /// The same graph with every extent 1, which leaves its types, ranks and structure to be verified.
    pub(crate) fn outline(&self) -> Graph {
        let mut outline = self.clone();
        outline.resize(&mut Ones);
        outline
    }

    /// Makes symbols of the large constants in a graph that has no symbols, and gives their values.
    ///
    /// Graphs that differ only in their sizes then become the same graph. Equal numbers share a symbol, so
    /// shapes that were equal still are. A read from an array that has turned out to be empty gives zeros.
    pub fn generalise(&mut self) -> Vec<u64> {
        self.drop_empty_reads();
        let mut symbols = Symbols::default();
        self.resize(&mut symbols);
        symbols.values.into_iter().collect()
    }

    fn drop_empty_reads(&mut self) {
        let mut any_empty = false;
        self.for_each_node(&mut |node| any_empty |= node.types.iter().any(|ty| ty.shape.contains(&0.into())));
        if !any_empty {
            return;
        }
        *self = self.rebuild(|new, node, operands| {
            let reads =
                matches!(node.operation, Operation::View(_) | Operation::Gather(_) | Operation::Slice);
            let zeros = Operation::Const(Scalar::zero(node.dtype()));
            (reads && new.type_of(operands[0]).elements() == 0)
                .then(|| new.add(zeros, &[], node.types[0].clone()))
        });
        self.nodes_mut()
            .wired
            .node_weights_mut()
            .filter_map(|node| node.operation.body_mut())
            .for_each(|body| Arc::make_mut(body).drop_empty_reads());
    }

    fn resize(&mut self, resizer: &mut impl Resizer) {
        for node in self.nodes_mut().wired.node_weights_mut() {
            for extent in node.types.iter_mut().flat_map(|ty| &mut ty.shape) {
                *extent = resizer.extent(extent);
            }
            if let Operation::Kernel { extent, .. } = &mut node.operation {
                extent.iter_mut().for_each(|extent| *extent = resizer.extent(extent));
            }
            let indices = match &mut node.operation {
                Operation::View(indices) => &mut indices[..],
                Operation::Position(expr) => std::slice::from_mut(expr),
                _ => &mut [],
            };
            indices.iter_mut().for_each(|index| *index = resizer.index(index, &node.types[0].shape));
            if let Some(body) = node.operation.body_mut() {
                Arc::make_mut(body).resize(resizer);
            }
        }
    }
}

impl Expr {
    /// Puts an expression in place of each size.
    pub fn substitute_sizes(&self, size: &mut impl FnMut(u32) -> Expr) -> Expr {
        self.rewrite(&mut |atom| {
            if let Atom::Var(Var::Size(symbol)) = atom { Some(size(*symbol)) } else { None }
        })
    }
}

struct Substitution<F>(F);

impl<F: FnMut(u32) -> Expr> Resizer for Substitution<F> {
    fn extent(&mut self, extent: &Expr) -> Expr {
        extent.substitute_sizes(&mut self.0)
    }

    fn index(&mut self, index: &Expr, _: &[Expr]) -> Expr {
        self.extent(index)
    }
}

struct Ones;

impl Resizer for Ones {
    fn extent(&mut self, extent: &Expr) -> Expr {
        if extent.is_size() { 1.into() } else { extent.clone() }
    }

    fn index(&mut self, index: &Expr, _: &[Expr]) -> Expr {
        index.clone()
    }
}

#[derive(Default)]
struct Symbols {
    values: IndexSet<u64, FxBuildHasher>,
}

impl Symbols {
    fn number(&mut self, value: i64, max_fixed: u64) -> Expr {
        match value.unsigned_abs() {
            magnitude if magnitude <= max_fixed => value.into(),
            magnitude => Expr::size(self.values.insert_full(magnitude).0) * value.signum(),
        }
    }

    /// A stride that is a product of trailing extents is written as one, which keeps reshapes recognisable.
    fn stride(&mut self, value: i64, shape: &[Expr]) -> Expr {
        if value.unsigned_abs() <= MAX_FIXED_EXTENT {
            return value.into();
        }
        let products = (1..shape.len()).rev().map(|axis| shape[axis..].iter().product::<Expr>());
        let value_of =
            |var| if let Var::Size(symbol) = var { self.values[symbol as usize].into() } else { 0 };
        let product = products.into_iter().find(|product| product.evaluate_with(&value_of) == value.into());
        product.unwrap_or_else(|| self.number(value, MAX_FIXED_EXTENT))
    }
}

impl Resizer for Symbols {
    fn extent(&mut self, extent: &Expr) -> Expr {
        self.number(extent.as_constant().expect("the graph has no symbols yet"), MAX_FIXED_EXTENT)
    }

    fn index(&mut self, index: &Expr, shape: &[Expr]) -> Expr {
        let mut sum = self.number(index.constant_term(), MAX_FIXED_OFFSET);
        for term in index.terms() {
            let stride = self.stride(term.coefficient(), shape);
            let factors = term.factors().iter().map(|atom| match atom {
                Atom::Var(var) => Expr::from(*var),
                Atom::Call(function, a, b) if b.is_size() => {
                    self.index(a, shape).call(*function, self.extent(b))
                }
                Atom::Call(function, a, b) => self.index(a, shape).call(*function, self.index(b, shape)),
            });
            sum = sum + factors.product::<Expr>() * stride;
        }
        sum
    }
}
