//! What every operation does: check its operands, and make a node or an error that says where it was called.

use std::fmt::Display;
use std::panic::Location;
use std::sync::Arc;

use fusewire_ir::graph::{self, MAX_RANK, Operation, Origin, Type};
use fusewire_ir::index::{Expr, IndexOp};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::node::History;
use super::{Node, Recipe, Requirement, Symbol, Symbols, Weight};
use crate::{Array, Axes, Kind, Size, Sizes};

/// An array holds at most this many elements, so that no arithmetic on its indices overflows.
pub(crate) const MAX_ELEMENTS: i128 = 1 << 56;

/// One call of an operation.
pub(crate) struct Build {
    name: &'static str,
    caller: &'static Location<'static>,
    symbols: Symbols,
    requirements: Vec<Requirement>,
    /// The line that its next nodes were first written at, if they are copies.
    pub origin: Option<Origin>,
}

/// Runs an operation, and makes an array of its node or of its error.
#[track_caller]
pub(crate) fn build<T: Kind>(
    name: &'static str,
    operation: impl FnOnce(&mut Build) -> Result<Arc<Node>>,
) -> Array<T> {
    Array::from_node(operation(&mut Build::new(name)))
}

impl Build {
    #[track_caller]
    pub fn new(name: &'static str) -> Build {
        Build {
            name,
            caller: Location::caller(),
            symbols: super::ambient::symbols(),
            requirements: Vec::new(),
            origin: None,
        }
    }

    /// A broken rule, with the operation and the place of its call.
    pub fn error(&self, rule: impl Display) -> Error {
        Error::new(ErrorKind::Invalid, rule).with_operation(self.name).with_place(Some(self.caller))
    }

    /// The same for a rule that is checked later. A module may save it, so it names no folder of this machine.
    pub fn message(&self, rule: impl Display) -> String {
        format!("{}: {rule} (at {})", self.name, super::caller::place(self.caller))
    }

    pub fn ensure(&self, holds: bool, rule: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(rule())) }
    }

    /// Demands that `low <= high`: now if the sizes are known, and otherwise when they are.
    pub fn require(
        &mut self,
        low: impl Into<Expr>,
        high: impl Into<Expr>,
        rule: impl FnOnce() -> String,
    ) -> Result<()> {
        let (low, high): (Expr, Expr) = (low.into(), high.into());
        if let (Some(low), Some(high)) = (low.as_constant(), high.as_constant()) {
            return self.ensure(low <= high, rule);
        }
        let slack = high - low;
        if let Some(slack) = slack.as_constant() {
            return self.ensure(slack >= 0, rule);
        }
        self.requirements.push(Requirement { slack, message: self.message(rule()).into() });
        Ok(())
    }

    pub fn require_equal(&mut self, a: &Expr, b: &Expr, rule: impl Fn() -> String) -> Result<()> {
        if a == b {
            return Ok(());
        }
        self.require(a, b, &rule)?;
        self.require(b, a, rule)
    }

    /// Whether an extent is 1 at the examples of the function that is being traced, so that it must be able to stretch.
    pub fn may_be_one(&self, extent: &Expr) -> bool {
        self.symbols.value(extent, Symbol::example) == Some(1)
    }

    /// Demands that an extent is 1 or the wanted one.
    pub fn require_stretch(&mut self, own: &Expr, wanted: &Expr, rule: impl Fn() -> String) -> Result<()> {
        if own == wanted {
            return Ok(());
        }
        let distance = |other: &Expr| (own - other).at_least(other - own);
        self.require(distance(&1.into()).at_most(distance(wanted)), 0, rule)
    }

    /// An operand's node, or the error that it carries.
    pub fn operand<T: Kind>(&mut self, array: &Array<T>) -> Result<Arc<Node>> {
        let node = array.node()?;
        self.symbols.extend(&node.symbols);
        Ok(node.clone())
    }

    pub fn size(&mut self, size: impl Into<Size>) -> Result<Expr> {
        let (expr, symbols) = size.into().into_parts()?;
        self.symbols.extend(&symbols);
        Ok(expr)
    }

    pub fn sizes(&mut self, sizes: impl Into<Sizes>) -> Result<Vec<Expr>> {
        sizes.into().0.into_iter().map(|size| self.size(size)).collect()
    }

    /// A formula over the sizes that this call has met, in a few atoms.
    pub fn shortened(&self, size: Expr) -> Expr {
        self.symbols.shortened(size)
    }

    /// Sizes that are to be a shape.
    pub fn shape(&mut self, sizes: impl Into<Sizes>) -> Result<Vec<Expr>> {
        let shape = self.sizes(sizes)?;
        shape.iter().try_for_each(|extent| {
            self.require(0, extent, || format!("the shape {shape:?} has a negative extent"))
        })?;
        self.check_limits(&shape)?;
        Ok(shape)
    }

    /// An axis of a shape; negative ones count from the end.
    pub fn axis(&self, axis: isize, shape: &[Expr]) -> Result<usize> {
        let resolved = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis as usize) };
        resolved
            .filter(|&resolved| resolved < shape.len())
            .ok_or_else(|| self.error(format!("the shape {shape:?} has no axis {axis}")))
    }

    /// Distinct axes of a shape, in the order given.
    pub fn axes(&self, axes: impl Into<Axes>, shape: &[Expr]) -> Result<Vec<usize>> {
        let Some(listed) = axes.into().0 else { return Ok((0..shape.len()).collect()) };
        let resolved: Vec<usize> =
            listed.iter().map(|&axis| self.axis(axis, shape)).collect::<Result<_>>()?;
        self.ensure(resolved.iter().all_unique(), || format!("the axes {listed:?} name one axis twice"))?;
        Ok(resolved)
    }

    /// The shape that the operands broadcast to.
    pub fn broadcast(&mut self, operands: &[Arc<Node>]) -> Result<Vec<Expr>> {
        let rank = operands.iter().map(|operand| operand.ty.shape.len()).max().unwrap_or(0);
        let mut shape = vec![Expr::from(1); rank];
        operands.iter().for_each(|operand| self.symbols.extend(&operand.symbols));
        let rule = || {
            let shapes = operands.iter().map(|operand| format!("{:?}", operand.ty.shape)).join(" and ");
            format!(
                "the shapes {shapes} do not broadcast: counting from the last axis, extents must be equal or 1"
            )
        };
        for operand in operands {
            for (common, own) in shape.iter_mut().rev().zip(operand.ty.shape.iter().rev()) {
                *common = self.common_extent(common, own, rule)?;
            }
        }
        Ok(shape)
    }

    pub fn common_extent(&mut self, a: &Expr, b: &Expr, rule: impl Fn() -> String) -> Result<Expr> {
        if *a == 1 || a == b {
            return Ok(b.clone());
        }
        if *b == 1 {
            return Ok(a.clone());
        }
        let common = match (self.may_be_one(a), self.may_be_one(b)) {
            (true, true) => self.symbols.shortened(a + (a - 1).call(IndexOp::Inside, 1) * (b - a)),
            (true, false) => b.clone(),
            (false, true) => a.clone(),
            (false, false) => {
                let known = a.as_constant().and(b.as_constant()).is_some();
                let caveat =
                    if known { "" } else { "; one that depends on an argument or on data must be equal" };
                return self.require_equal(a, b, || rule() + caveat).map(|()| a.clone());
            }
        };
        [a, b].into_iter().try_for_each(|own| self.require_stretch(own, &common, &rule))?;
        Ok(common)
    }

    fn check_limits(&self, shape: &[Expr]) -> Result<()> {
        self.ensure(shape.len() <= MAX_RANK, || {
            format!("an array has at most {MAX_RANK} axes, not {}", shape.len())
        })?;
        let known = shape.iter().filter_map(Expr::as_constant).map(|extent| i128::from(extent.max(1)));
        let fits = known.fold(1, i128::saturating_mul) <= MAX_ELEMENTS;
        self.ensure(fits, || format!("the shape {shape:?} is past the limit of 2^56 elements"))
    }

    /// Makes a node, which takes on the requirements so far.
    pub fn node(&mut self, recipe: Recipe, operands: &[Arc<Node>], mut ty: Type) -> Result<Arc<Node>> {
        self.check_limits(&ty.shape)?;
        // Its parts take an axis.
        self.ensure(!ty.dtype.is_complex() || ty.shape.len() < MAX_RANK, || {
            format!("a complex array has at most {} axes", MAX_RANK - 1)
        })?;
        operands.iter().for_each(|operand| self.symbols.extend(&operand.symbols));
        ty.shape.iter_mut().for_each(|extent| *extent = self.symbols.shortened(std::mem::take(extent)));
        let scope = super::Scope::of_node_from(operands);
        let is_traced = scope != 0 || operands.iter().any(|operand| operand.watchers.of_value != 0);
        let history = History {
            weight: Weight::new(&recipe, &ty, operands),
            recipe,
            operands: operands.into(),
            requirements: std::mem::take(&mut self.requirements),
            origin: self.origin.clone().or_else(|| super::caller::origin(self.caller, is_traced)),
            is_prepared: false,
            kept_by: None,
        };
        let is_summary = matches!(history.recipe.operation(), Some(Operation::Reduce { .. }))
            && history.weight.inputs.iter().any(|input| input.is_large);
        let node = Node::new(ty, self.symbols.clone(), scope, history);
        if is_summary && scope == 0 {
            super::summaries::note(&node);
        }
        Ok(node)
    }

    pub fn operation(&mut self, operation: Operation, operands: &[Arc<Node>], ty: Type) -> Result<Arc<Node>> {
        let is_suspect = super::nans::is_suspect(&operation, ty.dtype);
        let node = self.node(Recipe::Operation(operation), operands, ty)?;
        if is_suspect { self.trap_nan(node) } else { Ok(node) }
    }

    /// Makes a node for each result of an operation.
    pub fn several(
        &mut self,
        operation: Operation,
        operands: &[Arc<Node>],
        types: Vec<Type>,
    ) -> Result<Vec<Arc<Node>>> {
        let node = Arc::new(graph::Node { operation, types: types.clone().into() });
        let all = [self.node(Recipe::Several(node), operands, types[0].clone())?];
        types
            .into_iter()
            .enumerate()
            .map(|(output, ty)| self.node(Recipe::Result(output), &all, ty))
            .collect()
    }

    /// Takes on what a part of this call has required.
    pub fn absorb(&mut self, part: Build) {
        self.inherit(&part.symbols, part.requirements);
    }

    /// Adds the requirements of nodes that became part of a body.
    pub fn inherit(&mut self, symbols: &Symbols, requirements: impl IntoIterator<Item = Requirement>) {
        self.symbols.extend(symbols);
        self.requirements.extend(requirements);
    }
}
