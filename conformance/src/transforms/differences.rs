//! Judges tangents by finite differences, wherever those can be trusted.
//!
//! The program runs at two steps to each side. Where it is smooth, the two central differences agree, and the gap
//! between the slopes on either side is in proportion to the step. A kink or a jump within the short step spoils one
//! of those by about as much as it spoils the estimate, and so do rounding and a sharp bend.

use super::TransformTally;
use super::numbers::Numbers;
use super::program::{Chosen, Program};
use crate::generate::Input;

/// Their ratio is irrational, so that a fine staircase does not look like a line to both.
const STEPS: [f64; 2] = [4e-6, 4e-6 * std::f64::consts::E];

/// A tangent may differ from the estimate by this much of that, and of 1.
const TOLERANCE: f64 = 1e-6;

/// An estimate is trusted if its doubt is under the tolerance by this factor.
const MARGIN: f64 = 30.0;

/// One element's values behind the point and ahead of it, at each step.
type Samples = [[f64; 2]; 2];

/// The slope at a point, unless the samples leave it in doubt.
fn slope(centre: f64, samples: Samples) -> Option<f64> {
    let [short, long] = [0, 1].map(|k| (samples[k][1] - samples[k][0]) / (2.0 * STEPS[k]));
    let [short_gap, long_gap] = [0, 1].map(|k| (samples[k][1] - 2.0 * centre + samples[k][0]) / STEPS[k]);
    let bend = (short_gap - long_gap * STEPS[0] / STEPS[1]).abs();
    let doubt = (short - long).abs() + bend + f64::EPSILON * centre.abs() / STEPS[0];
    (doubt * MARGIN <= TOLERANCE * (1.0 + short.abs())).then_some(short)
}

/// The outputs a step along a direction. `None` if a check fails there, or a size that the data decides has changed.
fn moved(
    program: &Program,
    chosen: &Chosen,
    direction: &[Input],
    step: f64,
    like: &[Numbers],
) -> Option<Vec<Numbers>> {
    let start = chosen.of(&program.inputs);
    let mut point = Numbers::of_inputs(&start);
    for (point, direction) in point.iter_mut().zip(Numbers::of_inputs(direction)) {
        point.parts.iter_mut().zip(direction.parts).for_each(|(part, along)| *part += step * along);
    }
    let inputs: Vec<Input> = point.iter().zip(&start).map(|(point, old)| point.in_place_of(old)).collect();
    let outputs = program.at(chosen, &inputs).numbers().ok()?;
    outputs.iter().zip(like).all(|(output, like)| output.is_like(like)).then_some(outputs)
}

/// `values` are the program's outputs, and `tangents` their derivatives along `direction`.
pub(super) fn check(
    program: &Program,
    chosen: &Chosen,
    direction: &[Input],
    [values, tangents]: [&[Numbers]; 2],
    tally: &mut TransformTally,
) -> Result<(), String> {
    let around = STEPS.map(|step| [-step, step].map(|step| moved(program, chosen, direction, step, values)));
    for (output, (value, tangent)) in values.iter().zip(tangents).enumerate() {
        if !value.dtype.is_inexact() {
            if tangent.parts.iter().any(|&part| part != 0.0) {
                return Err(format!("output {output} is of {}, and its tangent is not zero", value.dtype));
            }
            continue;
        }
        for (offset, (&centre, &given)) in value.parts.iter().zip(&tangent.parts).enumerate() {
            let sample = |outputs: &Option<Vec<Numbers>>| {
                outputs.as_ref().map_or(f64::NAN, |all| all[output].parts[offset])
            };
            let Some(wanted) = slope(centre, around.each_ref().map(|sides| sides.each_ref().map(sample)))
            else {
                tally.tangents_in_doubt += 1;
                continue;
            };
            if !given.is_finite() || (given - wanted).abs() > TOLERANCE * (1.0 + wanted.abs()) {
                let place = value.place(offset);
                return Err(format!(
                    "jvp gives output {output} the tangent {given} at {place}, and finite differences give {wanted}"
                ));
            }
            *(if wanted.abs() > TOLERANCE {
                &mut tally.tangents_checked
            } else {
                &mut tally.tangents_zero
            }) += 1;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slope_at_zero(function: impl Fn(f64) -> f64) -> Option<f64> {
        slope(function(0.0), STEPS.map(|step| [function(-step), function(step)]))
    }

    #[test]
    fn an_estimate_is_right_or_withheld_wherever_a_kink_or_a_jump_lies() {
        assert!((slope_at_zero(|x| (3.0 * x).exp()).unwrap() - 3.0).abs() < 1e-9);
        assert_eq!(slope_at_zero(f64::abs), None);
        for place in (1..400).map(|k| f64::from(k) * STEPS[0] / 100.0) {
            for size in (0..12).map(|k| 0.1f64.powi(k)) {
                let kinked = slope_at_zero(|x| x + size * (x - place).max(0.0));
                let jumping = slope_at_zero(|x| x + if x > place { size } else { 0.0 });
                for estimate in [kinked, jumping].into_iter().flatten() {
                    assert!((estimate - 1.0).abs() < TOLERANCE, "{estimate} for {size} at {place}");
                }
            }
        }
    }
}
