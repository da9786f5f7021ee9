//! Collects a kernel's statements while its closure runs.

use std::cell::RefCell;
use std::sync::Arc;

use fusewire_ir::DType;
use fusewire_ir::graph::tiled::{Formula, MAX_SHARED_ELEMENTS, Register, Statement, Statements};
use fusewire_ir::graph::{Operation, Type};
use fusewire_runtime::{Error, Result};

use crate::lazy::{Build, Node, Scope, Symbols};
use crate::{Array, DynArray, Kind, Size, Sizes};

/// `None` once the kernel is finished, after which its handles do nothing.
pub(super) struct Recorder(RefCell<Option<Recording>>);

struct Recording {
    build: Build,
    scope: Scope,
    statements: Statements,
    formulas: Vec<Arc<Node>>,
    /// A stand-in for each output, by which the closure's result names it.
    outputs: Vec<Arc<Node>>,
    first_error: Option<Error>,
}

/// The values that one statement uses.
pub(super) struct Formulas<'a> {
    pub build: Build,
    nodes: &'a mut Vec<Arc<Node>>,
}

impl Formulas<'_> {
    pub fn add<T: Kind>(&mut self, value: &Array<T>) -> Result<Formula> {
        self.add_node(value.node()?.clone())
    }

    pub fn add_node(&mut self, node: Arc<Node>) -> Result<Formula> {
        let rule =
            || format!("a kernel works on single values, not on {}; read an element with `at`", node.ty);
        self.build.ensure(node.ty.shape.is_empty(), rule)?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }
}

impl Recorder {
    pub fn new(build: Build) -> Recorder {
        let (statements, formulas, outputs, first_error) = Default::default();
        Recorder(RefCell::new(Some(Recording {
            build,
            scope: Scope::infallible(),
            statements,
            formulas,
            outputs,
            first_error,
        })))
    }

    /// Runs a step of the recording, and keeps the first error for the kernel's results.
    fn with<T>(&self, step: impl FnOnce(&mut Recording) -> Result<T>) -> Result<T> {
        let mut recording = self.0.borrow_mut();
        let recording = recording.as_mut().ok_or_else(crate::lazy::escaped)?;
        step(recording).inspect_err(|error| {
            recording.first_error.get_or_insert_with(|| error.clone());
        })
    }

    /// A new register, and the value that stands for it.
    pub fn register(&self, dtype: DType) -> (Register, DynArray) {
        let made = self.with(|recording| {
            recording.statements.registers.push(dtype);
            Ok((
                recording.statements.registers.len() - 1,
                recording.scope.argument(Type::scalar(dtype), &Symbols::default()),
            ))
        });
        (made.as_ref().map_or(0, |(register, _)| *register), Array::from_node(made.map(|(_, node)| node)))
    }

    #[track_caller]
    pub fn output(&self, dtype: DType, shape: Sizes) -> Result<(usize, Arc<Node>)> {
        let mut b = Build::new("output");
        self.with(|recording| {
            let shape = b.shape(shape)?;
            // A scope of its own makes the stand-in an error wherever it is used as an array.
            let stand_in = Scope::new().argument(Type { dtype, shape }, &Symbols::default());
            recording.build.absorb(b);
            recording.outputs.push(stand_in.clone());
            Ok((recording.outputs.len() - 1, stand_in))
        })
    }

    #[track_caller]
    pub fn shared(&self, dtype: DType, shape: &[usize]) -> Result<usize> {
        let b = Build::new("shared");
        self.with(|recording| {
            let elements =
                shape.iter().fold(1, |product: usize, &extent| product.saturating_mul(extent.max(1)));
            b.ensure(elements <= MAX_SHARED_ELEMENTS, || {
                format!("the shape {shape:?} is past the limit of {MAX_SHARED_ELEMENTS} elements")
            })?;
            recording.statements.shared.push((dtype, shape.iter().map(|&extent| extent as u32).collect()));
            Ok(recording.statements.shared.len() - 1)
        })
    }

    #[track_caller]
    pub fn record(&self, name: &'static str, statement: impl FnOnce(&mut Formulas) -> Result<Statement>) {
        let build = Build::new(name);
        // `with` has kept any error.
        let _ = self.with(|recording| {
            let rule = || "it cannot stand in another traced closure inside the kernel; loop with `repeat` of the work-item".into();
            build.ensure(recording.scope.is_innermost(), rule)?;
            let statement = statement(&mut Formulas { build, nodes: &mut recording.formulas })?;
            recording.statements.block.push(statement);
            Ok(())
        });
    }

    /// The statements that `body` records, and its result.
    pub fn nested<T>(&self, body: impl FnOnce() -> T) -> (Vec<Statement>, T) {
        let swap = |block| {
            self.with(|recording| Ok(std::mem::replace(&mut recording.statements.block, block)))
                .unwrap_or_default()
        };
        let outer = swap(Vec::new());
        let result = body();
        (swap(outer), result)
    }

    /// Makes the kernel's node, and gives the result for each of the stand-ins in `wanted`.
    pub fn finish(&self, extent: &[Size], tile: &[usize], wanted: &[Arc<Node>]) -> Result<Vec<Arc<Node>>> {
        let Recording { build: mut b, scope, mut statements, formulas, outputs, first_error } =
            self.0.take().ok_or_else(crate::lazy::escaped)?;
        first_error.map_or(Ok(()), Err)?;
        let slots =
            wanted.iter().map(|stand_in| outputs.iter().position(|output| Arc::ptr_eq(output, stand_in)));
        let slots: Vec<usize> = slots
            .collect::<Option<_>>()
            .ok_or_else(|| b.error("the closure must return outputs that it declared"))?;
        if outputs.is_empty() {
            return Ok(Vec::new());
        }
        statements.tile = tile.iter().map(|&side| side.try_into().unwrap_or(u32::MAX)).collect();
        let (extent, types) =
            (b.shape(extent)?, outputs.iter().map(|output| output.ty.clone()).collect::<Vec<_>>());
        let (body, captured) = scope.close_without_position(&mut b, &formulas)?;
        statements.verify(&body, &types).map_err(|error| b.error(error))?;
        let results = b.several(
            Operation::Kernel { extent, statements: Arc::new(statements), body },
            &captured,
            types,
        )?;
        Ok(slots.into_iter().map(|slot| results[slot].clone()).collect())
    }
}
