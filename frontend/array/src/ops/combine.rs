//! Map, reduce and scan with the user's own scalar code.

use std::sync::Arc;

use fusewire_ir::graph::{Combiner, Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;
use itertools::Itertools;

use super::cond;
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, Scope, Symbols, build};
use crate::{Arithmetic, Array, Arrays, Axes, DynArray, Number};

/// Applies element-wise code to several arrays at once. Every result has the shape that they broadcast to.
///
/// ```
/// # use fusewire::prelude::*;
/// let (a, b) = (Array::from(vec![5, 7]), Array::from(vec![2, 3]));
/// let (quotient, remainder) = map((&a, &b), |(a, b)| (a / b, a % b));
/// assert_eq!((quotient.to_vec()?, remainder.to_vec()?), (vec![2, 2], vec![1, 1]));
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn map<S: Arrays, R: Arrays>(arrays: S, function: impl FnOnce(&S::Owned) -> R) -> R::Owned {
    let mut b = Build::new("map");
    let operands = nodes(&arrays);
    let shape = operands.clone().and_then(|operands| b.broadcast(&operands));
    let results = function(&from_nodes(&arrays, shape.clone().and(operands)));
    from_nodes(
        &results,
        shape.and_then(|shape| {
            nodes(&results)?.iter().map(|result| b.broadcast_to(result, shape.clone())).collect()
        }),
    )
}

/// Combines the elements along some axes, in row-major order. `combine` is scalar code, as in
/// [`while_each`](super::while_each); it must be associative, and leave a value as it is when the other is `identity`.
///
/// ```
/// # use fusewire::prelude::*;
/// // Composes the maps x -> a x + b, from first to last.
/// let (a, b) = (Array::from(vec![2, 3]), Array::from(vec![1, 4]));
/// let (a, b) = reduce((&a, &b), .., (1, 0), |(a1, b1), (a2, b2)| (a1 * a2, b1 * a2 + b2));
/// assert_eq!((a.to_scalar()?, b.to_scalar()?), (6, 7));
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn reduce<S: Arrays>(
    arrays: S,
    axes: impl Into<Axes>,
    identity: impl Arrays<Owned = S::Owned>,
    combine: impl FnOnce(&S::Owned, &S::Owned) -> S::Owned,
) -> S::Owned {
    from_nodes(&arrays, Build::new("reduce").reduce_with(&arrays, axes.into(), (&identity, false), combine))
}

/// As [`reduce`], and faster, for a combiner whose operands may also change places.
#[track_caller]
pub fn reduce_commutative<S: Arrays>(
    arrays: S,
    axes: impl Into<Axes>,
    identity: impl Arrays<Owned = S::Owned>,
    combine: impl FnOnce(&S::Owned, &S::Owned) -> S::Owned,
) -> S::Owned {
    from_nodes(
        &arrays,
        Build::new("reduce_commutative").reduce_with(&arrays, axes.into(), (&identity, true), combine),
    )
}

/// For each element, its combination with all before it along an axis. The combiner is as for [`reduce`].
///
/// ```
/// # use fusewire::prelude::*;
/// let highest = scan(Array::from(vec![1, 3, 2, 5]), 0, i32::MIN, |a, b| a.maximum(b));
/// assert_eq!(highest.to_vec()?, [1, 3, 3, 5]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn scan<S: Arrays>(
    arrays: S,
    axis: isize,
    identity: impl Arrays<Owned = S::Owned>,
    combine: impl FnOnce(&S::Owned, &S::Owned) -> S::Owned,
) -> S::Owned {
    let mut b = Build::new("scan");
    let results = b.combiner(&arrays, (&identity, false), combine).and_then(
        |Combination { combiner, operands, types }| {
            let axis = b.axis(axis, &types[0].shape)?;
            b.several(Operation::Scan { combiner, axis }, &operands, types)
        },
    );
    from_nodes(&arrays, results)
}

/// A traced combiner, and the arrays that it is for.
pub(crate) struct Combination {
    pub combiner: Combiner,
    pub operands: Vec<Arc<Node>>,
    /// Those of the arrays, after broadcasting.
    pub types: Vec<Type>,
}

impl Build {
    /// Broadcasts each array that does not have the shape already.
    pub(crate) fn all_to(&mut self, arrays: &[Arc<Node>], shape: &[Expr]) -> Result<Vec<Arc<Node>>> {
        arrays
            .iter()
            .map(|array| {
                if array.ty.shape == shape {
                    Ok(array.clone())
                } else {
                    self.broadcast_to(array, shape.to_vec())
                }
            })
            .collect()
    }

    pub(crate) fn combiner<S: Arrays>(
        &mut self,
        arrays: &S,
        (identity, commutes): (&impl Arrays, bool),
        combine: impl FnOnce(&S::Owned, &S::Owned) -> S::Owned,
    ) -> Result<Combination> {
        let (combined, identities) = (nodes(arrays)?, nodes(identity)?);
        self.ensure(!combined.is_empty(), || "it needs at least one array".into())?;
        let elements = combined.iter().map(|array| Type::scalar(array.ty.dtype)).collect_vec();
        let given = || identities.iter().map(|identity| &identity.ty);
        self.ensure(given().eq(&elements), || {
            format!("the identity must be ({}), not ({})", elements.iter().format(", "), given().format(", "))
        })?;
        let shape = self.broadcast(&combined)?;
        let combined = self.all_to(&combined, &shape)?;

        let mut scope = Scope::infallible();
        let [earlier, later] = [(); 2].map(|()| {
            from_nodes(
                arrays,
                Ok(elements
                    .iter()
                    .map(|element| scope.argument(element.clone(), &Symbols::default()))
                    .collect()),
            )
        });
        let results = nodes(&combine(&earlier, &later))?;
        self.same_state(&combined, &results)?;
        let (body, captured) = scope.close_without_position(self, &results)?;
        let types = combined.iter().map(|array| array.ty.clone()).collect();
        Ok(Combination {
            combiner: Combiner::Custom { body, commutes },
            operands: [combined, identities, captured].concat(),
            types,
        })
    }

    fn reduce_with<S: Arrays>(
        &mut self,
        arrays: &S,
        axes: Axes,
        identity: (&impl Arrays, bool),
        combine: impl FnOnce(&S::Owned, &S::Owned) -> S::Owned,
    ) -> Result<Vec<Arc<Node>>> {
        let Combination { combiner, operands, mut types } = self.combiner(arrays, identity, combine)?;
        let axes = self.axes(axes, &types[0].shape)?.into_iter().sorted().collect_vec();
        types.iter_mut().for_each(|ty| axes.iter().rev().for_each(|&axis| drop(ty.shape.remove(axis))));
        self.several(Operation::Reduce { combiner, axes }, &operands, types)
    }

    /// Each element's row-major position among some axes, which are in rising order.
    pub(crate) fn positions_among(&mut self, shape: &[Expr], axes: &[usize]) -> Result<Arc<Node>> {
        let (indices, extents): (Vec<_>, Vec<_>) =
            axes.iter().map(|&axis| (Expr::axis(axis), shape[axis].clone())).unzip();
        let rule =
            || format!("the axes {axes:?} of the shape {shape:?} hold more elements than an i32 can count");
        self.require(extents.iter().product::<Expr>(), i64::from(i32::MAX), rule)?;
        self.operation(
            Operation::Position(index::flatten(&indices, &extents)),
            &[],
            Type { dtype: DType::I32, shape: shape.to_vec() },
        )
    }
}

impl<T: Arithmetic> Array<T> {
    /// The running sum along an axis.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1, 2, 3]).cumsum(0).to_vec()?, [1, 3, 6]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Array<T> {
        build("cumsum", |b| self.scan_by(b, Op::Add, axis))
    }

    /// The running product along an axis.
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Array<T> {
        build("cumprod", |b| self.scan_by(b, Op::Mul, axis))
    }

    fn scan_by(&self, b: &mut Build, op: Op, axis: isize) -> Result<Arc<Node>> {
        let source = b.operand(self)?;
        b.identity(op, source.ty.dtype)?;
        let scan = Operation::Scan { combiner: Combiner::Op(op), axis: b.axis(axis, &source.ty.shape)? };
        b.operation(scan, std::slice::from_ref(&source), source.ty.clone())
    }
}

impl<T: Number> Array<T> {
    /// The row-major position, among some axes, of the first least element. A NaN wins, and no elements is an error.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![4, 1, 1, 7]).argmin(..).to_scalar()?, 1);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn argmin(&self, axes: impl Into<Axes>) -> Array<i32> {
        build("argmin", |b| self.position_of(b, Op::Min, axes.into()))
    }

    /// As [`Array::argmin`], for the first greatest element.
    #[track_caller]
    pub fn argmax(&self, axes: impl Into<Axes>) -> Array<i32> {
        build("argmax", |b| self.position_of(b, Op::Max, axes.into()))
    }

    fn position_of(&self, b: &mut Build, extreme: Op, axes: Axes) -> Result<Arc<Node>> {
        let source = b.operand(self)?;
        let sorted = b.axes(axes.clone(), &source.ty.shape)?.into_iter().sorted().collect_vec();
        let worst = b.identity(extreme, source.ty.dtype)?;
        b.require_elements(&source.ty.shape, &sorted)?;
        let positions = Array::<i32>::from_node(b.positions_among(&source.ty.shape, &sorted));
        let identity = (DynArray::constant(worst), i32::MAX);
        let results = b.reduce_with(
            &(self.to_dyn(), positions),
            axes,
            (&identity, true),
            |(a, first), (c, second)| {
                let beats = |x: &DynArray, y: &DynArray| {
                    (if extreme == Op::Min { x.lt(y) } else { x.gt(y) }) | (x.ne(x) & y.eq(y))
                };
                let keeps = beats(a, c) | (!beats(c, a) & first.lt(second));
                (cond(&keeps, a, c), cond(&keeps, first, second))
            },
        )?;
        Ok(results[1].clone())
    }
}
