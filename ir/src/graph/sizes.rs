//! The rules that depend on the sizes. They are what keeps generated code inside its buffers.

use super::{Graph, Node, Operation};
use crate::DType;
use crate::error::{Error, Result, ensure};
use crate::index::{Atom, Expr, IndexOp, Var};

/// The most elements in an array, and the largest magnitude of an index on the way to one.
const MAX_MAGNITUDE: i128 = 1 << 60;

/// Under this, a sum of two magnitudes still fits an `i32`.
const MAX_NARROW_MAGNITUDE: i128 = 1 << 30;

/// A user's kernel counts along an axis in `i32`, up to the end of its last tile.
const MAX_KERNEL_EXTENT: i128 = (1 << 31) - (1 << 17);

impl Graph {
    /// Checks that, at these sizes, a verified graph reads only elements that exist.
    /// Gives the narrowest type that holds all of its indices.
    pub fn check_sizes(&self, sizes: &[u64]) -> Result<DType> {
        let mut checker = Checker { sizes, magnitude: 0 };
        checker.graph(self)?;
        ensure!(checker.magnitude <= MAX_MAGNITUDE, "an array or an index is larger than 2^60");
        Ok(if checker.magnitude < MAX_NARROW_MAGNITUDE { DType::I32 } else { DType::I64 })
    }
}

struct Checker<'a> {
    sizes: &'a [u64],
    magnitude: i128,
}

impl Checker<'_> {
    fn graph(&mut self, graph: &Graph) -> Result<()> {
        for (value, node) in graph.nodes() {
            let operands = graph.operands(value);
            let shape =
                |position: usize| operands.get(position).map_or(&[][..], |&it| &graph.type_of(it).shape);
            self.node(node, shape(0))
                .and_then(|()| self.window(node, shape(0), shape(1)))
                .map_err(|error| error.within(format_args!("{value} = {}", node.operation)))?;
        }
        Ok(())
    }

    fn given(&self, expr: &Expr) -> Result<()> {
        let missing = |var| matches!(var, Var::Size(symbol) if symbol as usize >= self.sizes.len());
        ensure!(!expr.mentions(missing), "{expr} uses a size that was not given");
        Ok(())
    }

    fn elements(&mut self, shape: &[Expr]) -> Result<i128> {
        let mut elements: i128 = 1;
        for extent in shape {
            self.given(extent)?;
            let value = extent.evaluate(self.sizes);
            ensure!(value >= 0, "the extent {extent} is {value}");
            elements = elements.saturating_mul(value);
        }
        self.magnitude = self.magnitude.max(elements);
        Ok(elements)
    }

    fn node(&mut self, node: &Node, source: &[Expr]) -> Result<()> {
        for result in &node.types[1..] {
            self.elements(&result.shape)?;
        }
        let runs = self.elements(node.shape())? > 0;
        let reads = matches!(node.operation, Operation::View(_) | Operation::Gather(_));
        ensure!(!(runs && reads) || self.elements(source)? > 0, "it reads an empty array");
        match &node.operation {
            Operation::Position(expr) if runs => self.calls(expr, node.shape()),
            Operation::View(indices) if runs => indices.iter().zip(source).try_for_each(|(index, extent)| {
                self.calls(index, node.shape())?;
                let ((least, most), extent) = (self.range(index, node.shape())?, extent.evaluate(self.sizes));
                ensure!(
                    least >= 0 && most < extent,
                    "{index} spans {least} to {most} on an axis of {extent}"
                );
                Ok(())
            }),
            Operation::While(_) if !runs => Ok(()),
            operation => {
                if let Operation::Kernel { extent, .. } = operation {
                    self.elements(extent)?;
                    let fits = extent.iter().all(|extent| extent.evaluate(self.sizes) <= MAX_KERNEL_EXTENT);
                    ensure!(
                        fits,
                        "the extent {extent:?} is past the limit of {MAX_KERNEL_EXTENT} along an axis"
                    );
                }
                operation.body().map_or(Ok(()), |body| self.graph(body))
            }
        }
    }

    /// Checks that the window of a slice or an update fits its base, wherever it starts.
    fn window(&mut self, node: &Node, base: &[Expr], values: &[Expr]) -> Result<()> {
        let (counts, steps) = match &node.operation {
            Operation::Slice => (node.shape(), &[][..]),
            Operation::Update { steps } => (values, &steps[..]),
            Operation::Put => {
                ensure!(self.elements(values)? <= i32::MAX.into(), "it has 2^31 values or more");
                return Ok(());
            }
            _ => return Ok(()),
        };
        if self.elements(counts)? == 0 {
            return Ok(());
        }
        for (axis, (count, extent)) in counts.iter().zip(base).enumerate() {
            let step = steps.get(axis).map_or(1, |&step| i128::from(step));
            let span = (count.evaluate(self.sizes) - 1).saturating_mul(step).saturating_add(1);
            ensure!(
                span <= extent.evaluate(self.sizes),
                "its window spans {span}, and does not fit axis {axis}"
            );
            self.magnitude = self.magnitude.max(step);
        }
        Ok(())
    }

    /// Checks the operands of every function in an index; polynomials may wrap on the way to a result.
    fn calls(&mut self, index: &Expr, domain: &[Expr]) -> Result<()> {
        self.given(index)?;
        let mut outcome = Ok(());
        index.for_each_atom(&mut |atom| {
            if let (Atom::Call(function, a, b), Ok(())) = (atom, &outcome) {
                outcome = self.call(*function, a, b, domain);
            }
        });
        outcome
    }

    fn call(&mut self, function: IndexOp, a: &Expr, b: &Expr, domain: &[Expr]) -> Result<()> {
        self.range(a, domain)?;
        let (least, _) = self.range(b, domain)?;
        let any_operands = matches!(function, IndexOp::Min | IndexOp::Max) || (a.is_size() && b.is_size());
        ensure!(any_operands || (b.is_size() && least > 0), "{b} must be a positive size");
        Ok(())
    }

    fn range(&mut self, index: &Expr, domain: &[Expr]) -> Result<(i128, i128)> {
        let (least, most) =
            index.bounds(domain).ok_or_else(|| Error::Invalid(format!("{index} has no bounds")))?;
        let (least, most) = (least.evaluate(self.sizes), most.evaluate(self.sizes));
        self.magnitude = self.magnitude.max(least.saturating_abs()).max(most.saturating_abs());
        Ok((least, most))
    }
}
