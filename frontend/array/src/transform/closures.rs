//! Derivatives and batches of closures. Each calls its closure once, and gives lazy arrays.

use std::sync::Arc;

use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::custom::{flat, structure};
use super::{Derivative, Direction, Recording, over_batch};
use crate::arrays::{from_nodes, nodes};
use crate::lazy::Build;
use crate::{Array, Arrays, Axes, DynArray, Float, Inexact};

fn rebuilt<A: Arrays>(like: &A, arrays: Result<Vec<DynArray>>) -> A::Owned {
    from_nodes(like, arrays.and_then(|arrays| nodes(&arrays)))
}

/// The closure is called even after an error, since only it knows the structure of its results.
#[track_caller]
fn record<A: Arrays, R: Arrays>(
    (name, direction): (&'static str, Direction),
    at: &A,
    function: impl FnOnce(&A::Owned) -> R,
) -> (R, Result<Derivative>) {
    let (recording, arguments) = match flat(at) {
        Ok(at) => Recording::new(name, &at)
            .map_or_else(|error| (Err(error.clone()), Err(error)), |(own, at)| (Ok(own), Ok(at))),
        Err(error) => (Err(error.clone()), Err(error)),
    };
    let results = function(&rebuilt(at, arguments));
    let derivative = recording.and_then(|recording| recording.finish(&flat(&results)?, &[], direction));
    (results, derivative)
}

/// The derivative of a function with one result of rank 0, by each element of its arguments.
///
/// They must be floats or complex numbers; the closure may capture any others.
///
/// ```
/// # use fusewire::prelude::*;
/// let x = Array::from(vec![1.0f32, 2.0]);
/// let (by_x, by_scale) = grad((&x, 3.0f32), |(x, scale)| (x * x).sum(..) * scale);
/// assert_eq!((by_x.to_vec()?, by_scale.to_scalar()?), (vec![6.0, 12.0], 5.0));
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn grad<A: Arrays, T: Float>(at: A, function: impl FnOnce(&A::Owned) -> Array<T>) -> A::Owned {
    with_gradient("grad", &at, function).1
}

/// The function's result and its [`grad`]. Evaluate them together, and they share their work.
#[track_caller]
pub fn value_and_grad<A: Arrays, T: Float>(
    at: A,
    function: impl FnOnce(&A::Owned) -> Array<T>,
) -> (Array<T>, A::Owned) {
    with_gradient("value_and_grad", &at, function)
}

#[track_caller]
fn with_gradient<A: Arrays, T: Float>(
    name: &'static str,
    at: &A,
    function: impl FnOnce(&A::Owned) -> Array<T>,
) -> (Array<T>, A::Owned) {
    match record((name, Direction::Reverse), at, function).1 {
        Ok(derivative) => (derivative.values()[0].typed(), rebuilt(at, derivative.gradient())),
        Err(error) => (Array::from_node(Err(error.clone())), rebuilt(at, Err(error))),
    }
}

/// A function's results, and how fast they change as its arguments change at the rate of `tangents`.
///
/// ```
/// # use fusewire::prelude::*;
/// let (cubes, rates) = jvp(Array::from(vec![1.0f32, 2.0]), Array::from(vec![1.0f32, 0.5]), |x| x.powi(3));
/// assert_eq!((cubes.to_vec()?, rates.to_vec()?), (vec![1.0, 8.0], vec![3.0, 6.0]));
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn jvp<A: Arrays, R: Arrays>(
    at: A,
    tangents: impl Arrays<Owned = A::Owned>,
    function: impl FnOnce(&A::Owned) -> R,
) -> (R::Owned, R::Owned) {
    let (results, derivative) = record(("jvp", Direction::Forward), &at, function);
    let both = match (derivative, flat(&tangents)) {
        (Ok(derivative), Ok(tangents)) => derivative.push(&tangents),
        (Err(error), _) | (_, Err(error)) => Err(error),
    };
    [0, 1].map(|part| rebuilt(&results, both.clone().map(|both| both[part].clone()))).into()
}

/// From [`vjp`]: takes cotangents of the results `R` to those of the arguments `A`.
#[derive(Clone)]
pub struct Pullback<A, R> {
    derivative: Result<Arc<Derivative>>,
    arguments: A,
    results: std::marker::PhantomData<fn(R)>,
}

impl<A: Arrays<Owned = A>, R> Pullback<A, R> {
    /// The gradient of the sum of each result times its cotangent.
    #[track_caller]
    pub fn apply(&self, cotangents: impl Arrays<Owned = R>) -> A {
        let found = match (&self.derivative, flat(&cotangents)) {
            (Ok(derivative), Ok(cotangents)) => derivative.pull(&cotangents),
            (Err(error), _) => Err(error.clone()),
            (_, Err(error)) => Err(error),
        };
        rebuilt(&self.arguments, found)
    }
}

/// A function's results, and the transpose of its derivative.
///
/// ```
/// # use fusewire::prelude::*;
/// let (_, back) = vjp(Array::from(vec![0.0f32; 3]), |x| x.cumsum(0));
/// assert_eq!(back.apply(Array::from(vec![1.0f32, 2.0, 4.0])).to_vec()?, [7.0, 6.0, 4.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn vjp<A: Arrays, R: Arrays>(
    at: A,
    function: impl FnOnce(&A::Owned) -> R,
) -> (R::Owned, Pullback<A::Owned, R::Owned>) {
    let (results, derivative) = record(("vjp", Direction::Reverse), &at, function);
    let derivative = derivative.map(Arc::new);
    let values = rebuilt(&results, derivative.clone().map(|derivative| derivative.values().to_vec()));
    (values, Pullback { derivative, arguments: structure(&at), results: std::marker::PhantomData })
}

/// The derivative of each element of the results by each element of one array, whose axes come after theirs. It takes a
/// [`jvp`] for each element of that array, all in one batch.
///
/// ```
/// # use fusewire::prelude::*;
/// assert_eq!(jacfwd(&Array::from(vec![2.0f32, 3.0]), |x| x.cumprod(0)).to_vec()?, [1.0, 0.0, 3.0, 2.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn jacfwd<T: Inexact, R: Arrays>(at: &Array<T>, function: impl FnOnce(&Array<T>) -> R) -> R::Owned {
    let (results, derivative) = record(("jacfwd", Direction::Forward), at, function);
    rebuilt(&results, derivative.and_then(|derivative| Ok(derivative.jacobian()?.concat())))
}

/// As [`jacfwd`], for one result and any arguments. It takes a [`vjp`] for each element of the result.
#[track_caller]
pub fn jacrev<A: Arrays, T: Inexact>(at: A, function: impl FnOnce(&A::Owned) -> Array<T>) -> A::Owned {
    let (_, derivative) = record(("jacrev", Direction::Reverse), &at, function);
    rebuilt(&at, derivative.and_then(|derivative| Ok(derivative.jacobian()?.concat())))
}

/// The second derivatives of a function: its result's axes, and then its argument's twice.
///
/// ```
/// # use fusewire::prelude::*;
/// assert_eq!(hessian(&Array::from(vec![2.0f32, 3.0]), |x| x.product(..)).to_vec()?, [0.0, 1.0, 1.0, 0.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn hessian<T: Inexact, U: Inexact>(
    at: &Array<T>,
    function: impl FnOnce(&Array<T>) -> Array<U>,
) -> Array<T> {
    jacfwd(at, |x| jacrev(x, function))
}

/// Applies a function to each item along the first axis of some arrays, and stacks its results.
///
/// The closure is called once, on stand-ins for one item. What it captures is shared by all of them.
///
/// ```
/// # use fusewire::prelude::*;
/// let rows = Array::from_vec(vec![8, 3, 20, 1], [2, 2])?;
/// let halved = vmap(&rows, |row| repeat_while(10, row, |row| row.max(..).gt(4), |row| row / 2));
/// assert_eq!(halved.to_vec()?, [4, 1, 2, 0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn vmap<A: Arrays, R: Arrays>(arrays: A, function: impl FnOnce(&A::Owned) -> R) -> R::Owned {
    vmap_along(arrays, 0, 0, function)
}

/// As [`vmap`], with the batch along other axes of the arrays and of the results. Each list has an axis for each array, or
/// one for all.
#[track_caller]
pub fn vmap_along<A: Arrays, R: Arrays>(
    arrays: A,
    in_axes: impl Into<Axes>,
    out_axes: impl Into<Axes>,
    function: impl FnOnce(&A::Owned) -> R,
) -> R::Owned {
    let (mut b, mut function, mut results) = (Build::new("vmap"), Some(function), None);
    let mut call = |items: Result<Vec<DynArray>>| {
        let function = function.take().expect("it is called once");
        flat(results.insert(function(&rebuilt(&arrays, items))))
    };
    let stacked = b.batch_first(&arrays, in_axes.into()).and_then(|batches| {
        let size = batches[0].size(0);
        let lanes = over_batch(&size, &batches, |items| call(Ok(items)))?;
        let moved = izip!(b.axis_for_each(out_axes.into(), lanes.len())?, lanes).map(|(axis, lanes)| {
            let all = lanes.spread(&size);
            let (place, mut order) = (b.axis(axis, all.extents()?)?, (1..all.rank()? as isize).collect_vec());
            order.insert(place, 0);
            Ok(if place == 0 { all } else { all.permute(order) })
        });
        moved.collect()
    });
    let results = results.or_else(|| Some(function?(&rebuilt(&arrays, stacked.clone()))));
    rebuilt(&results.expect("it has been called"), stacked)
}

impl Build {
    fn axis_for_each(&self, Axes(axes): Axes, count: usize) -> Result<Vec<isize>> {
        match axes.as_deref() {
            Some(&[only]) => Ok(vec![only; count]),
            Some(axes) if axes.len() == count => Ok(axes.to_vec()),
            _ => Err(self.error(format!("it needs one axis, or one for each of {count} arrays"))),
        }
    }

    /// There is at least one, and their first extents are the same.
    fn batch_first(&mut self, arrays: &impl Arrays, axes: Axes) -> Result<Vec<DynArray>> {
        let arrays = flat(arrays)?;
        self.ensure(!arrays.is_empty(), || "it needs at least one array".into())?;
        let mut batches: Vec<DynArray> = Vec::new();
        for (axis, array) in izip!(self.axis_for_each(axes, arrays.len())?, arrays) {
            let (place, rank) = (self.axis(axis, array.extents()?)? as isize, array.rank()? as isize);
            let order = [place].into_iter().chain((0..rank).filter(|&other| other != place));
            let own = self.operand(&if place == 0 { array } else { array.permute(order.collect_vec()) })?;
            let mut shape = own.ty.shape.clone();
            if let Some(first) = batches.first() {
                let size = &first.extents()?[0];
                self.require_equal(size, &shape[0], || {
                    format!("the batches have {size} and {} items", shape[0])
                })?;
                shape[0] = size.clone();
            }
            batches.push(Array::from_node(Ok(self.all_to(&[own], &shape)?.remove(0))));
        }
        Ok(batches)
    }
}
