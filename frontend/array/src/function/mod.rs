//! Functions that are traced once, and then called without building a graph again.

mod apply;
mod inputs;

use std::fmt;
use std::sync::Arc;

use fusewire_ir::Scalar;
use fusewire_ir::graph::{self, Operation, Parameter, Type};
use fusewire_ir::index::Expr;
use fusewire_runtime::{Explanation, Result};
pub use inputs::{Argument, Inputs};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Bindings, Build, Fixed, Scope, Source, Symbol, Symbols, capture_function, with_counts};
use crate::{Array, Arrays, DynArray, Size, Target};

/// A traced function. It runs on any target, and at other sizes than those that it was traced at.
///
/// ```
/// # use fusewire::prelude::*;
/// let example = Array::from(vec![0.0f32; 8]);
/// let scale = Function::trace((&example, 1.0f32), |(a, factor)| a * factor)?;
/// let scaled = scale.call(&Target::named("cpu")?, (&Array::from(vec![1.0f32, 2.0]), 10.0f32))?;
/// assert_eq!(scaled.to_vec()?, [10.0, 20.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Function<R = Vec<DynArray>> {
    traced: Arc<Traced>,
    /// The structure of the results.
    results: R,
}

/// What a function was traced at, in the order of its parameters.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Examples {
    pub sizes: Vec<u64>,
    pub scalars: Vec<Scalar>,
}

pub(crate) struct Traced {
    pub function: graph::Function,
    pub examples: Examples,
    pub captured: Vec<Arc<Source>>,
    latest: Mutex<Option<(Vec<u64>, Arc<Fixed>)>>,
}

impl Function {
    /// Calls `body` once, on stand-ins for the example arguments, and records what it does.
    ///
    /// Numbers in `body` become constants, and arrays that it captures become part of the function. An extent
    /// that is 1 in the example stays 1, as does any size that `body` reads as a number.
    #[track_caller]
    pub fn trace<I: Inputs, R: Arrays>(
        examples: I,
        body: impl FnOnce(I::Traced) -> R,
    ) -> Result<Function<R::Owned>> {
        let b = Build::new("trace");
        let (mut scope, mut symbols, mut inputs) = (Scope::new(), Vec::new(), Vec::new());
        let mut traced_at = Examples::default();
        let mut symbol = |example: u64| {
            traced_at.sizes.push(example);
            symbols.push_mut(Symbol::traced(example)).clone()
        };
        let (mut stand_ins, mut arrays, mut scalars) = (Vec::new(), 0.., 0..);
        let examples_flat = flat(&examples);
        for example in &examples_flat {
            let mut array = |input, ty, symbols| {
                inputs.push(input);
                Argument::Array(Array::from_node(Ok(scope.argument(ty, &symbols))))
            };
            stand_ins.push(match example {
                Argument::Array(example) => {
                    let example_shape = example.shape()?;
                    let extents: Vec<_> = example_shape.iter().map(|&extent| symbol(extent as u64)).collect();
                    let stand_in = |(symbol, example): (&Arc<Symbol>, usize)| {
                        if example == 1 && symbol.read().is_some() { Expr::from(1) } else { symbol.expr() }
                    };
                    let ty = Type {
                        dtype: example.dtype()?,
                        shape: extents.iter().zip(example_shape).map(stand_in).collect(),
                    };
                    array(Operation::Input(arrays.next().expect("unbounded")), ty, Symbols::new(&extents))
                }
                Argument::Scalar(example) => array(
                    Operation::Parameter(scalars.next().expect("unbounded")),
                    Type::scalar(traced_at.scalars.push_mut(*example).dtype()),
                    Symbols::default(),
                ),
                Argument::Size(example) => {
                    let size = symbol(natural(&b, example)?);
                    Argument::Size(Size::new(Ok((size.expr(), Symbols::new(&[size])))))
                }
            });
        }
        let mut stand_ins = stand_ins.into_iter();
        let results = body(
            examples.traced(&mut || stand_ins.next().expect("`traced` takes as many as `flatten` gives")),
        );
        let outputs = nodes(&results)?;
        b.ensure(!outputs.iter().any(|output| output.is_differentiated()), || {
            "it captures an array that is being differentiated; pass that as an argument".into()
        })?;
        let (function, captured) = capture_function(&outputs, scope, inputs, &symbols)?;

        let mut fixed = symbols.iter().map(|symbol| symbol.fixed());
        let parameters = examples_flat.iter().map(|example| match example {
            Argument::Array(array) => {
                Ok(Parameter::Array(array.dtype()?, fixed.by_ref().take(array.rank()?).collect()))
            }
            Argument::Scalar(scalar) => Ok(Parameter::Scalar(scalar.dtype())),
            Argument::Size(_) => Ok(Parameter::Size(fixed.next().flatten())),
        });
        let traced = Traced::new(
            graph::Function { signature: parameters.collect::<Result<_>>()?, ..function },
            traced_at,
            captured.arrays.iter().map(Source::off_device).collect::<Result<_>>()?,
        );
        Ok(Function {
            traced: Arc::new(traced),
            results: from_nodes(&results, Err(b.error("only a structure"))),
        })
    }

    pub(crate) fn untyped(traced: Traced) -> Function {
        let structure = Array::from_node(Err(Build::new("call").error("only a structure")));
        Function { results: vec![structure; traced.function.graph.outputs.len()], traced: Arc::new(traced) }
    }

    pub(crate) fn traced(&self) -> &Traced {
        &self.traced
    }

    /// Every graph that a call would run: one for each count, and then the function's own.
    pub(crate) fn fixed_parts(
        &self,
        b: &Build,
        target: &Target,
        arguments: &impl Inputs,
    ) -> Result<(Vec<Fixed>, Bindings)> {
        let (sizes, bindings) = self.traced.resolve(b, target, &flat(arguments))?;
        let function = &self.traced.function;
        let counts = function.counts.iter().zip(self.traced.examples.sizes.len()..);
        let counts = counts.filter(|&(&count, _)| function.formula(count).is_none());
        let counting =
            counts.map(|(&count, known)| Fixed::new(function.counting(count, known), &sizes[..known]));
        Ok((counting.chain([Fixed::new(function.clone(), &sizes)]).collect::<Result<_>>()?, bindings))
    }
}

impl<R: Arrays<Owned = R>> Function<R> {
    /// Arguments like those that it was traced at: the same numbers and sizes, and zeros in the same shapes.
    pub fn examples(&self) -> Vec<Argument> {
        let Examples { sizes, scalars } = &self.traced.examples;
        let (mut sizes, mut scalars) = (sizes.iter().map(|&size| Size::from(size as usize)), scalars.iter());
        let examples = self.traced.function.signature.iter().filter_map(|parameter| match parameter {
            Parameter::Array(dtype, extents) => {
                let shape: Vec<Size> = sizes.by_ref().take(extents.len()).collect();
                Some(Argument::Array(Array::full(shape, Scalar::zero(*dtype))))
            }
            Parameter::Scalar(_) => scalars.next().copied().map(Argument::Scalar),
            Parameter::Size(_) => sizes.next().map(Argument::Size),
        });
        examples.collect()
    }

    /// The same function, with its results as a list of untyped arrays.
    pub fn to_dyn(&self) -> Function {
        let mut results = Vec::new();
        Arrays::flatten(&self.results, &mut results);
        Function { traced: self.traced.clone(), results }
    }

    /// Runs the function, and gives its results. Arguments that are still lazy are evaluated first.
    #[track_caller]
    pub fn call(&self, target: &Target, arguments: impl Inputs) -> Result<R> {
        let (fixed, bindings) = self.traced.bind(&Build::new("call"), target, &flat(&arguments))?;
        Ok(from_nodes(&self.results, Ok(target.run(&fixed, &bindings)?)))
    }

    /// Shows how [`Function::call`] would run, as [`Target::explain`] does.
    #[track_caller]
    pub fn explain(&self, target: &Target, arguments: impl Inputs) -> Result<Explanation> {
        let (fixed, bindings) = self.traced.bind(&Build::new("explain"), target, &flat(&arguments))?;
        target.explain_fixed(&fixed, &bindings)
    }
}

impl Traced {
    pub fn new(function: graph::Function, examples: Examples, captured: Vec<Arc<Source>>) -> Traced {
        Traced { function, examples, captured, latest: Mutex::default() }
    }

    /// How many of the graph's inputs come before the captured arrays.
    pub fn array_parameters(&self) -> usize {
        self.function.array_parameters().count()
    }

    /// Checks the arguments, and gives every size, counts included.
    fn resolve(&self, b: &Build, target: &Target, arguments: &[Argument]) -> Result<(Vec<u64>, Bindings)> {
        let (wanted, given) = (self.function.signature.len(), arguments.len());
        b.ensure(wanted == given, || format!("{self:?} takes {wanted} arguments, not {given}"))?;
        let (mut bindings, mut sizes) = (Bindings::default(), Vec::new());
        for (number, (parameter, argument)) in (1..).zip(self.function.signature.iter().zip(arguments)) {
            let first_size = sizes.len();
            let (fits, fixed) = match (parameter, argument) {
                (Parameter::Array(dtype, fixed), Argument::Array(array)) => {
                    array.node()?.refuse_if_differentiated()?;
                    let node = match array.node()? {
                        node if node.source().is_some() => node.clone(),
                        _ => target.eval(array)?.node()?.clone(),
                    };
                    bindings.arrays.extend(node.source());
                    for extent in &node.ty.shape {
                        sizes.push(node.symbols.read(extent)? as u64);
                    }
                    (node.ty.dtype == *dtype && node.ty.shape.len() == fixed.len(), &fixed[..])
                }
                (Parameter::Scalar(dtype), Argument::Scalar(scalar)) => {
                    (bindings.scalars.push_mut(*scalar).dtype() == *dtype, &[][..])
                }
                (Parameter::Size(fixed), Argument::Size(size)) => {
                    sizes.push(natural(b, size)?);
                    (true, std::slice::from_ref(fixed))
                }
                _ => (false, &[][..]),
            };
            let fits = fits
                && fixed
                    .iter()
                    .zip(&sizes[first_size..])
                    .all(|(fixed, &size)| fixed.is_none_or(|fixed| fixed == size));
            b.ensure(fits, || format!("argument {number} must be {parameter}, not {argument}"))?;
        }
        bindings.arrays.extend(self.captured.iter().cloned());
        Ok((with_counts(&self.function, sizes, target, &bindings)?, bindings))
    }

    fn bind(&self, b: &Build, target: &Target, arguments: &[Argument]) -> Result<(Arc<Fixed>, Bindings)> {
        let (sizes, bindings) = self.resolve(b, target, arguments)?;
        let mut latest = self.latest.lock();
        let fixed = match &*latest {
            Some((known, fixed)) if *known == sizes => fixed.clone(),
            _ => Arc::new(Fixed::new(self.function.clone(), &sizes)?),
        };
        *latest = Some((sizes, fixed.clone()));
        Ok((fixed, bindings))
    }
}

fn flat(inputs: &impl Inputs) -> Vec<Argument> {
    let mut flat = Vec::new();
    inputs.flatten(&mut flat);
    flat
}

fn natural(b: &Build, size: &Size) -> Result<u64> {
    u64::try_from(size.get()?).map_err(|_| b.error(format!("the size {size:?} is negative")))
}

impl<R> fmt::Debug for Function<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.traced.fmt(f)
    }
}

impl fmt::Debug for Traced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "fn({})", itertools::join(&self.function.signature, ", "))
    }
}
