//! The pass that splits a graph into one rank's local graphs and the exchanges between them.
//!
//! ```text
//! Graph -> natural axes -> steps        -> each step's windows -> its local graph
//!          `axes`          `steps`         `reach`, `reads`       `local`, `build`
//! ```
//!
//! It sends nothing, and runs nothing. Its choices affect only speed: any window of any node can be computed.

mod axes;
mod build;
mod interval;
mod local;
mod ordered;
mod plan;
mod print;
mod reach;
mod reads;
mod scan;
mod steps;
mod updates;
mod window;

use std::ops::Range;

use fusewire_ir::DType;
use fusewire_ir::graph::{Graph, Node, Type, Value};
pub(crate) use local::Local;
pub(crate) use plan::{Loop, RankStep, Region, Slot, Source, SplitPlan};
pub(crate) use window::{Part, Window, overlap};

/// What the pass knows of a job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Splitter {
    pub rank: usize,
    pub ranks: usize,
    /// A smaller array is whole on every rank.
    pub split_bytes: u64,
}

/// An array, and how the ranks hold it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub dtype: DType,
    pub shape: Vec<i64>,
    /// The axis of which each rank has a share. With none, each has the whole array.
    pub axis: Option<usize>,
}

impl Splitter {
    fn is_large(self, ty: &Type) -> bool {
        self.home(ty).axis.is_some()
    }

    /// How arguments, results and the state of loops are held. Each share is one stretch of the array's bytes.
    pub fn home(self, ty: &Type) -> Layout {
        let (dtype, shape) = (ty.dtype, extents(ty));
        let is_split = self.ranks > 1 && bytes_of(ty) >= self.split_bytes.max(1).into();
        Layout { dtype, axis: shape.iter().position(|&extent| extent > 1).filter(|_| is_split), shape }
    }

    /// The indices that a rank has of an axis.
    pub fn share(self, extent: i64, rank: usize) -> Range<i64> {
        window::share(extent, rank, self.ranks)
    }

    /// This rank's part of an array that is divided along `axis`, unless it has none.
    fn own_part(self, axis: Option<usize>, shape: &[i64]) -> Option<Part> {
        let Some(axis) = axis else { return Some(Part::Whole) };
        let share = self.share(shape[axis], self.rank);
        (!share.is_empty()).then(|| Part::along(axis, Window::new(share, shape[axis])))
    }
}

impl Layout {
    pub fn bytes(&self) -> u128 {
        bytes_of(&type_with(self.dtype, &self.shape))
    }
}

/// Every size is a number by the time that the pass sees a graph.
fn extents(ty: &Type) -> Vec<i64> {
    ty.shape.iter().map(|extent| extent.constant_term()).collect()
}

fn shape_of(graph: &Graph, value: Value) -> Vec<i64> {
    extents(graph.type_of(value))
}

pub(crate) fn type_with(dtype: DType, shape: &[i64]) -> Type {
    Type { dtype, shape: shape.iter().map(|&extent| extent.into()).collect() }
}

fn bytes_of(ty: &Type) -> u128 {
    let extents = ty.shape.iter().map(|extent| extent.constant_term() as u128);
    extents.fold(ty.dtype.bytes() as u128, u128::saturating_mul)
}

/// The type of one row of stacked results.
fn unstacked(ty: &Type) -> Type {
    Type { dtype: ty.dtype, shape: ty.shape[1..].to_vec() }
}

/// How many of a node's first operands it combines, sorts or carries.
fn combined_arrays(node: &Node) -> usize {
    node.operation.combiner().map_or(node.types.len(), |combiner| combiner.arrays(node.types.len()))
}
