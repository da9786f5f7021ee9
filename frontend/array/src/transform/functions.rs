//! Derivatives and batches of traced functions. Each is a function again, for the same range of sizes.

use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::custom::flat;
use super::{Derivative, Direction, Recording, vmap_along};
use crate::lazy::Build;
use crate::{Argument, Array, Arrays, DynArray, Function};

/// An extent of 1 in an example would stay 1.
const EXAMPLE_BATCH: usize = 2;

/// In each of these, `parameters` are the places of those that it is differentiated by, from 0.
impl<R: Arrays<Owned = R>> Function<R> {
    /// Gives the [`grad`](super::grad) by each of the parameters.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let energy = Function::trace(Array::from(vec![0.0f32; 2]), |x| (&x * &x).sum(..))?;
    /// let force = energy.grad(&[0])?.call(&Target::named("cpu")?, Array::from(vec![1.0f32, 2.0, 3.0]))?;
    /// assert_eq!(force[0].typed::<f32>().to_vec()?, [2.0, 4.0, 6.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn grad(&self, parameters: &[usize]) -> Result<Function> {
        self.derived(("grad", Direction::Reverse), parameters, Vec::new(), |derivative, _| {
            derivative.gradient()
        })
    }

    /// Gives the result, and then the gradients.
    #[track_caller]
    pub fn value_and_grad(&self, parameters: &[usize]) -> Result<Function> {
        self.derived(("value_and_grad", Direction::Reverse), parameters, Vec::new(), |derivative, _| {
            Ok([derivative.values(), &derivative.gradient()?].concat())
        })
    }

    /// Also takes a tangent for each of the parameters. Gives the results, and then their tangents.
    #[track_caller]
    pub fn jvp(&self, parameters: &[usize]) -> Result<Function> {
        let examples = self.examples();
        let tangents = parameters.iter().filter_map(|&place| examples.get(place).cloned()).collect();
        self.derived(("jvp", Direction::Forward), parameters, tangents, |derivative, tangents| {
            Ok(derivative.push(tangents)?.concat())
        })
    }

    /// Also takes a cotangent for each result. Gives the results, and then the parameters' cotangents.
    #[track_caller]
    pub fn vjp(&self, parameters: &[usize]) -> Result<Function> {
        let like = |result: &DynArray| {
            let shape = result.sizes()?.iter().map(|size| size.typical().unwrap_or(0)).collect_vec();
            Ok(Argument::Array(Array::full(shape, crate::Scalar::zero(result.dtype()?))))
        };
        let cotangents = flat(&self.apply(self.examples()))?.iter().map(like).collect::<Result<_>>()?;
        self.derived(("vjp", Direction::Reverse), parameters, cotangents, |derivative, cotangents| {
            Ok([derivative.values(), &derivative.pull(cotangents)?].concat())
        })
    }

    /// For each result, gives its [`jacfwd`](super::jacfwd) by each of the parameters.
    #[track_caller]
    pub fn jacfwd(&self, parameters: &[usize]) -> Result<Function> {
        self.derived(("jacfwd", Direction::Forward), parameters, Vec::new(), |own, _| {
            Ok(own.jacobian()?.concat())
        })
    }

    /// The same, by [`jacrev`](super::jacrev).
    #[track_caller]
    pub fn jacrev(&self, parameters: &[usize]) -> Result<Function> {
        self.derived(("jacrev", Direction::Reverse), parameters, Vec::new(), |own, _| {
            Ok(own.jacobian()?.concat())
        })
    }

    /// For each result, gives its second derivatives by each pair of the parameters.
    #[track_caller]
    pub fn hessian(&self, parameters: &[usize]) -> Result<Function> {
        self.jacrev(parameters)?.jacfwd(parameters)
    }

    /// Takes a batch along an axis of each parameter that has one in `axes`, and gives the results with it as their first.
    #[track_caller]
    pub fn vmap(&self, axes: &[Option<isize>]) -> Result<Function> {
        let (b, mut examples) = (Build::new("vmap"), self.examples());
        b.ensure(axes.len() == examples.len(), || {
            format!("{self:?} needs {} axes, not {axes:?}", examples.len())
        })?;
        let (places, axes): (Vec<_>, Vec<_>) =
            axes.iter().enumerate().filter_map(|(place, &axis)| Some((place, axis?))).unzip();
        for (&place, &axis, item) in izip!(&places, &axes, arrays_at(&b, &examples, &places)?) {
            let one = item.insert_axis(axis);
            let mut shape = one.shape()?;
            shape[b.axis(axis, one.extents()?)?] = EXAMPLE_BATCH;
            examples[place] = Argument::Array(one.broadcast_to(shape));
        }
        traced(examples, |arguments| {
            let results = vmap_along(arrays_at(&b, &arguments, &places)?, axes, 0, |items| {
                self.to_dyn().apply(replaced(arguments, &places, items))
            });
            flat(&results)
        })
    }

    /// A function of the same parameters and some more, whose results `finish` makes from a derivative and those.
    #[track_caller]
    fn derived(
        &self,
        (name, direction): (&'static str, Direction),
        parameters: &[usize],
        more: Vec<Argument>,
        finish: impl FnOnce(&Derivative, &[DynArray]) -> Result<Vec<DynArray>>,
    ) -> Result<Function> {
        let (b, examples) = (Build::new(name), self.examples());
        b.ensure(parameters.iter().all_unique(), || format!("{parameters:?} names a parameter twice"))?;
        let count = examples.len();
        traced([examples, more].concat(), |mut arguments| {
            let more = arguments.split_off(count);
            let (recording, watched) = Recording::new(name, &arrays_at(&b, &arguments, parameters)?)?;
            let results = flat(&self.apply(replaced(arguments, parameters, &watched)))?;
            finish(
                &recording.finish(&results, &[], direction)?,
                &arrays_at(&b, &more, &(0..more.len()).collect_vec())?,
            )
        })
    }
}

fn traced(
    examples: Vec<Argument>,
    body: impl FnOnce(Vec<Argument>) -> Result<Vec<DynArray>>,
) -> Result<Function> {
    Function::trace(examples, |arguments| {
        body(arguments).unwrap_or_else(|error| vec![Array::from_node(Err(error))])
    })
}

fn arrays_at(b: &Build, arguments: &[Argument], places: &[usize]) -> Result<Vec<DynArray>> {
    let array = |&place: &usize| match arguments.get(place) {
        Some(Argument::Array(array)) => Ok(array.clone()),
        Some(Argument::Scalar(number)) => Ok(Array::scalar(*number)),
        Some(_) => Err(b.error(format!("parameter {place} is a size"))),
        None => Err(
            b.error(format!("there is no parameter {place} among {}, which count from 0", arguments.len()))
        ),
    };
    places.iter().map(array).collect()
}

fn replaced(mut arguments: Vec<Argument>, places: &[usize], arrays: &[DynArray]) -> Vec<Argument> {
    izip!(places, arrays).for_each(|(&place, array)| arguments[place] = Argument::Array(array.clone()));
    arguments
}
