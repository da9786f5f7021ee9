//! Checks `jvp` against finite differences, and `vjp` against `jvp`.

use fastrand::Rng;

use super::numbers::{Numbers, are_close, require_close, require_like};
use super::program::{Chosen, Program, cotangents};
use super::{TransformTally, Transformations, differences};
use crate::generate::Input;

/// One in this many cases is checked a second time, at a point with ties.
const TIED_PERIOD: usize = 3;

/// A program, and the inputs that it is differentiated by.
pub(super) struct Derivatives<'a> {
    pub program: &'a Program<'a>,
    pub chosen: &'a Chosen,
    pub with: Transformations,
}

/// The terms of `Re Σ a b`, where each of `a` is repeated to the length of its partner.
fn products<'a>(a: &'a [Numbers], b: &'a [Numbers]) -> impl Iterator<Item = f64> + Clone + 'a {
    a.iter().zip(b).filter(|(a, _)| a.dtype.is_inexact()).flat_map(|(a, b)| {
        let sign = |offset: usize| if a.dtype.is_complex() && offset % 2 == 1 { -1.0 } else { 1.0 };
        a.parts.iter().cycle().zip(&b.parts).enumerate().map(move |(offset, (x, y))| sign(offset) * x * y)
    })
}

/// The outputs, unless an index is out of range or a value is immoderate. The generator rules those out only for the
/// inputs that it saw.
fn moderate_outputs(program: &Program) -> Result<Option<Vec<Numbers>>, String> {
    match program.numbers() {
        Ok(outputs) if outputs.iter().all(Numbers::is_moderate) => Ok(Some(outputs)),
        Err(error) if !error.kind().is_failed_check() => Err(format!("the program fails: {error}")),
        _ => Ok(None),
    }
}

/// What a transformed program gives after the values, which must be the program's own.
fn after_values(name: &str, transformed: &Program, values: &[Numbers]) -> Result<Vec<Numbers>, String> {
    let mut outputs = transformed.numbers().map_err(|error| format!("{name} fails: {error}"))?;
    let derivatives = outputs.split_off(values.len());
    require_close(&format!("{name}'s output"), &outputs, values)?;
    Ok(derivatives)
}

impl Derivatives<'_> {
    pub fn check(&self, rng: &mut Rng, tally: &mut TransformTally) -> Result<(), String> {
        let direction = self.program.tangents(self.chosen, rng);
        let Some(values) = moderate_outputs(self.program)? else {
            tally.immoderate += 1;
            return Ok(());
        };
        let tangents = self.tangents(&direction, &values)?;
        differences::check(self.program, self.chosen, &direction, [&values, &tangents], tally)?;
        self.check_adjoint(&direction, [&values, &tangents], rng)?;
        tally.inner_products += 1;
        if rng.usize(..TIED_PERIOD) == 0 {
            self.check_at_ties(&direction, rng, tally)
                .map_err(|fault| format!("with inputs rounded, {fault}"))?;
        }
        Ok(())
    }

    /// Finite differences say nothing at a tie, but the two modes must still share its derivative out alike.
    fn check_at_ties(
        &self,
        direction: &[Input],
        rng: &mut Rng,
        tally: &mut TransformTally,
    ) -> Result<(), String> {
        let start = self.chosen.of(&self.program.inputs);
        let mut point = Numbers::of_inputs(&start);
        point.iter_mut().flat_map(|input| &mut input.parts).for_each(|part| *part = part.round());
        let rounded: Vec<Input> = point.iter().zip(&start).map(|(new, old)| new.in_place_of(old)).collect();
        let tied = Derivatives { program: &self.program.at(self.chosen, &rounded), ..*self };
        if let Some(values) = moderate_outputs(tied.program)? {
            tied.check_adjoint(direction, [&values, &tied.tangents(direction, &values)?], rng)?;
            tally.inner_products += 1;
        }
        Ok(())
    }

    fn tangents(&self, direction: &[Input], values: &[Numbers]) -> Result<Vec<Numbers>, String> {
        let tangents = after_values("jvp", &self.program.forward(self.with, self.chosen, direction), values)?;
        require_like("tangent", &tangents, values)?;
        Ok(tangents)
    }

    /// `Re Σ c · jvp(t) = Re Σ vjp(c) · t`, for random `c`.
    fn check_adjoint(
        &self,
        direction: &[Input],
        [values, tangents]: [&[Numbers]; 2],
        rng: &mut Rng,
    ) -> Result<(), String> {
        let given = cotangents(values.iter().map(|value| value.dtype), rng);
        let pulled_back = after_values("vjp", &self.program.reverse(self.with, self.chosen, &given), values)?;
        let (given, direction) = (Numbers::of_inputs(&given), Numbers::of_inputs(direction));
        require_like("cotangent", &pulled_back, &direction)?;
        let sides = [products(&given, tangents), products(&pulled_back, &direction)];
        let scale: f64 = sides.iter().cloned().flatten().map(f64::abs).sum();
        let [forward, reverse]: [f64; 2] = sides.map(Iterator::sum);
        if scale.is_finite() && are_close(forward, reverse, scale) {
            return Ok(());
        }
        Err(format!("the inner product is {forward} by jvp, and {reverse} by vjp"))
    }
}
