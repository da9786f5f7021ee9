//! A program as a function of its inputs, and the programs that each transformation makes of it.

use std::rc::Rc;

use fastrand::Rng;
use fusewire::ir::Capabilities;
use fusewire::{Array, DType, DynArray, Edge, Error, ErrorKind, Result, Size, stack};
use itertools::Itertools;

use super::Transformations;
use crate::generate::{Case, Flavour, Generated, Input, trace_at_other_sizes};

/// An output's cotangents repeat after this many. It is a prime that no extent comes near.
const COTANGENT_PERIOD: usize = 211;

type Body<'a> = Rc<dyn Fn(&[DynArray]) -> Vec<DynArray> + 'a>;

#[derive(Clone)]
pub(super) struct Program<'a> {
    pub inputs: Vec<Input>,
    body: Body<'a>,
}

/// The inputs that a transformation applies to, by their places. The program captures the others.
#[derive(Clone)]
pub(super) struct Chosen(Vec<usize>);

impl Chosen {
    pub fn all(program: &Program) -> Chosen {
        Chosen((0..program.inputs.len()).collect())
    }

    /// Most of the inputs that have floats or complex numbers.
    pub fn to_differentiate(program: &Program, rng: &mut Rng) -> Option<Chosen> {
        let is_inexact = |input: &Input| input.dtype.is_inexact();
        Chosen::among(program.inputs.iter().positions(is_inexact).collect(), 0.8, rng)
    }

    pub fn to_batch(program: &Program, rng: &mut Rng) -> Option<Chosen> {
        Chosen::among(Chosen::all(program).0, rng.choice([0.3, 0.6, 0.6, 1.0])?, rng)
    }

    /// At least one, unless there are none.
    fn among(mut places: Vec<usize>, share: f64, rng: &mut Rng) -> Option<Chosen> {
        let certain = *rng.choice(&places)?;
        places.retain(|&place| place == certain || rng.f64() < share);
        Some(Chosen(places))
    }

    pub fn of<T: Clone>(&self, all: &[T]) -> Vec<T> {
        self.0.iter().map(|&place| all[place].clone()).collect()
    }

    pub fn replaced<T: Clone>(&self, all: &[T], new: &[T]) -> Vec<T> {
        let mut all = all.to_vec();
        self.0.iter().zip_eq(new).for_each(|(&place, new)| all[place] = new.clone());
        all
    }
}

impl std::fmt::Display for Chosen {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "inputs {:?}", self.0)
    }
}

/// A table's elements, repeated to fill an array's shape. In a traced function that shape is not known yet.
fn spread(table: &DynArray, like: &DynArray) -> DynArray {
    let Ok(sizes) = like.sizes() else { return like.clone() };
    let len = sizes.iter().fold(Size::from(1), |product, size| product * size);
    table.gather(Array::<i32>::positions([len], 0), Edge::Wrap).reshape(sizes)
}

impl<'a> Program<'a> {
    pub fn new(generated: Generated, case: &'a Case, capabilities: &'a Capabilities) -> Program<'a> {
        let inputs = generated.inputs.clone();
        Program { inputs, body: Rc::new(move |inputs| generated.replay(case, capabilities, inputs)) }
    }

    fn arrays(&self) -> Vec<DynArray> {
        self.inputs.iter().map(|input| input.array.clone()).collect()
    }

    /// New arrays each time, since an array remembers the sizes that a target has computed for it.
    pub fn outputs(&self) -> Vec<DynArray> {
        (self.body)(&self.arrays())
    }

    pub fn output_types(&self) -> Result<Vec<DType>> {
        self.outputs().iter().map(DynArray::dtype).collect()
    }

    /// The same function at another point.
    pub fn at(&self, chosen: &Chosen, inputs: &[Input]) -> Program<'a> {
        Program { inputs: chosen.replaced(&self.inputs, inputs), body: self.body.clone() }
    }

    /// A program with more inputs. `transformed` gets the chosen ones, the new ones, and this as a function of the chosen.
    fn extended(
        &self,
        chosen: &Chosen,
        more: &[Input],
        transformed: impl Fn(&[DynArray], &[DynArray], &dyn Fn(&[DynArray]) -> Vec<DynArray>) -> Vec<DynArray>
        + 'a,
    ) -> Program<'a> {
        let (body, chosen, count) = (self.body.clone(), chosen.clone(), self.inputs.len());
        let body = move |all: &[DynArray]| {
            let (own, more) = all.split_at(count);
            transformed(&chosen.of(own), more, &|new| body(&chosen.replaced(own, new)))
        };
        Program { inputs: [&self.inputs[..], more].concat(), body: Rc::new(body) }
    }

    /// A direction for each chosen input.
    pub fn tangents(&self, chosen: &Chosen, rng: &mut Rng) -> Vec<Input> {
        let tangent = |input: &Input| Input::random(rng, Flavour::Smooth, input.dtype, &input.shape);
        chosen.of(&self.inputs).iter().map(tangent).collect()
    }

    /// Gives the outputs, and then their tangents.
    pub fn forward(&self, with: Transformations, chosen: &Chosen, tangents: &[Input]) -> Program<'a> {
        self.extended(chosen, tangents, with.jvp)
    }

    /// Gives the outputs, and then the cotangents of the chosen inputs. Each output's own are a row, repeated.
    pub fn reverse(&self, with: Transformations, chosen: &Chosen, cotangents: &[Input]) -> Program<'a> {
        self.extended(chosen, cotangents, move |at, rows, function| {
            let cotangents = |outputs: &[DynArray]| {
                rows.iter().zip(outputs).map(|(row, output)| spread(row, output)).collect()
            };
            (with.vjp)(at, &cotangents, function)
        })
    }

    /// The same program with a first axis of `lanes` on each chosen input. The first lane keeps its values.
    pub fn with_lanes(&self, chosen: &Chosen, lanes: usize, rng: &mut Rng) -> Program<'a> {
        let stacked = chosen.of(&self.inputs).iter().map(|input| input.with_lanes(rng, lanes)).collect_vec();
        self.at(chosen, &stacked)
    }

    /// Maps it over the lanes of the chosen inputs.
    pub fn batched(&self, with: Transformations, chosen: &Chosen) -> Program<'a> {
        self.extended(chosen, &[], move |arrays, _, function| (with.vmap)(arrays, function))
    }

    /// What [`Program::batched`] should give, a lane at a time.
    pub fn looped(&self, chosen: &Chosen, lanes: usize) -> Program<'a> {
        self.extended(chosen, &[], move |arrays, _, function| {
            let lane = |lane| function(&arrays.iter().map(|array| array.index_axis(0, lane)).collect_vec());
            let results = (0..lanes).map(lane).collect_vec();
            (0..results[0].len()).map(|output| stack(results.iter().map(|lane| &lane[output]), 0)).collect()
        })
    }

    /// The same, by way of a function that is traced at other sizes. `None` if that refuses the program's own, as it
    /// does where a computed extent would have to broadcast.
    pub fn traced(&self) -> Result<Option<Program<'a>>> {
        let is_refusal = |error: &Error| error.kind() == ErrorKind::Invalid;
        let function = match trace_at_other_sizes(&self.arrays(), |inputs| (self.body)(inputs)) {
            Err(error) if is_refusal(&error) => return Ok(None),
            function => function?,
        };
        let traced =
            Program { inputs: self.inputs.clone(), body: Rc::new(move |inputs| function.apply(inputs)) };
        Ok((!traced.outputs().iter().any(|output| output.error().is_some_and(is_refusal))).then_some(traced))
    }
}

/// A row of random cotangents for each of some outputs. Those of integers are to be ignored, so they are not zeros.
pub(super) fn cotangents(outputs: impl IntoIterator<Item = DType>, rng: &mut Rng) -> Vec<Input> {
    let row = |dtype: DType| {
        let flavour = if dtype.is_inexact() { Flavour::Smooth } else { Flavour::Whole(1, 3) };
        Input::random(rng, flavour, dtype, &[COTANGENT_PERIOD])
    };
    outputs.into_iter().map(row).collect()
}
