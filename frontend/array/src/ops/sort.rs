//! Stable sorts, in which NaN comes last and -0 equals +0.

use std::sync::Arc;

use fusewire_ir::graph::Operation;
use fusewire_ir::index;
use fusewire_runtime::Result;

use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, build};
use crate::{Array, Arrays, DynArray, Edge, Kind};

impl Build {
    /// Reorders arrays of one shape along an axis, so that the first is sorted.
    fn sort(&mut self, arrays: &[Arc<Node>], axis: isize) -> Result<Vec<Arc<Node>>> {
        let shape = &arrays[0].ty.shape;
        let (axis, last) = (self.axis(axis, shape)?, shape.len() - 1);
        let swap = |b: &mut Build, arrays: &[Arc<Node>]| -> Result<Vec<Arc<Node>>> {
            let swapped = arrays.iter().map(|array| {
                let (mut indices, mut shape) = (index::axes(last + 1), array.ty.shape.clone());
                indices.swap(axis, last);
                shape.swap(axis, last);
                if axis == last { Ok(array.clone()) } else { b.view(array, indices, shape) }
            });
            swapped.collect()
        };
        let rows = swap(self, arrays)?;
        let sorted = self.several(Operation::Sort, &rows, rows.iter().map(|row| row.ty.clone()).collect())?;
        swap(self, &sorted)
    }
}

impl<T: Kind> Array<T> {
    /// The elements in rising order along an axis. The sort is stable, NaN comes last, and -0 equals +0.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![3, 1, 2, 1]);
    /// assert_eq!(a.sort(0).to_vec()?, [1, 1, 2, 3]);
    /// assert_eq!(a.argsort(0).to_vec()?, [1, 3, 2, 0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Array<T> {
        build("sort", |b| {
            let keys = b.operand(self)?;
            Ok(b.sort(&[keys], axis)?.remove(0))
        })
    }

    /// The index along an axis that each element of [`Array::sort`] came from.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Array<i32> {
        build("argsort", |b| {
            let keys = b.operand(self)?;
            let positions = b.positions_among(&keys.ty.shape, &[b.axis(axis, &keys.ty.shape)?])?;
            Ok(b.sort(&[keys, positions], axis)?.remove(1))
        })
    }
}

/// Reorders `values` along an axis as [`Array::sort`] would reorder `keys`, whose shape they broadcast to.
///
/// ```
/// # use fusewire::prelude::*;
/// let names = sort_by_key(&Array::from(vec![0.9f32, 0.1]), Array::from(vec![7, 8]), 0);
/// assert_eq!(names.to_vec()?, [8, 7]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn sort_by_key<K: Kind, V: Arrays>(keys: &Array<K>, values: V, axis: isize) -> V::Owned {
    let mut b = Build::new("sort_by_key");
    let sorted = b.operand(keys).and_then(|keys| {
        let values = b.all_to(&nodes(&values)?, &keys.ty.shape)?;
        Ok(b.sort(&[vec![keys], values].concat(), axis)?.split_off(1))
    });
    from_nodes(&values, sorted)
}

/// The indices along an axis that sort by several arrays of one shape: by the first, then by the second, and so on.
///
/// ```
/// # use fusewire::prelude::*;
/// let (years, months) = (Array::from(vec![2001, 1999, 2001]), Array::from(vec![7u8, 12, 3]));
/// assert_eq!(argsort_by_keys((&years, &months), 0).to_vec()?, [1, 2, 0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn argsort_by_keys(keys: impl Arrays, axis: isize) -> Array<i32> {
    build("argsort_by_keys", |b| {
        let keys = nodes(&keys)?;
        let (last, earlier) = keys.split_last().ok_or_else(|| b.error("it needs at least one array"))?;
        let mut order = DynArray::from_node(Ok(last.clone())).argsort(axis);
        for key in earlier.iter().rev() {
            let rule = || format!("the keys have the shapes {:?} and {:?}", key.ty.shape, last.ty.shape);
            b.require_same_shape(&key.ty.shape, &last.ty.shape, rule)?;
            let key = DynArray::from_node(b.broadcast_to(key, last.ty.shape.clone()));
            order = sort_by_key(&key.take_along(axis, &order, Edge::Clamp), &order, axis);
        }
        b.operand(&order)
    })
}
