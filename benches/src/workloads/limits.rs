//! Workloads that find what the machine can do at best, and what a call costs at least.

use anyhow::Result;
use fusewire::prelude::*;

use super::{EPSILON, Random, Scale};
use crate::case::{Case, Expected, exactly, within};

pub fn copy(scale: &Scale) -> Result<Case> {
    let shape = [scale.length()];
    let (a, values) = Random::new().uniform(&shape)?;
    // A plain copy would be optimised away.
    Ok(Case::new(a, |a| a + 0.0, [Expected::new(&shape, |i| exactly(values[i]))]))
}

/// 1 GiB on a GPU, from ordinary memory.
pub fn upload(scale: &Scale) -> Result<Case> {
    let len = scale.side(1 << 12, 1 << 14).pow(2);
    let expected = Expected::new(&[len], |i| exactly(i as i32));
    Ok(Case::new(Array::from((0..len as i32).collect::<Vec<_>>()), |a| a, [expected]).uploading())
}

const CHAINS: usize = 8;
const TRIPS: usize = 512;
const STEPS: usize = 4;

/// Independent chains of fused multiply-adds, each of which settles at twice its element.
pub fn arithmetic(scale: &Scale) -> Result<Case> {
    fn settle(a: Array<f32>) -> Array<f32> {
        let starts: [_; CHAINS] = std::array::from_fn(|chain| &a + chain as f32);
        let step = |x: &Array<f32>| (0..STEPS).fold(x.clone(), |x, _| x.mul_add(0.5, &a));
        let ends = for_each(TRIPS as i32, starts, |_, chains| chains.each_ref().map(step));
        ends.into_iter().reduce(|sum, end| sum + end).expect("there are several")
    }

    let shape = [scale.side(128, 1024).pow(2)];
    let (a, values) = Random::new().between(&shape, 1.0, 2.0)?;
    let expected =
        Expected::new(&shape, |i| within(f64::from(values[i]) * 2.0 * CHAINS as f64, 256.0 * EPSILON));
    Ok(Case::new(a, settle, [expected]).with_operations(shape[0] * CHAINS * TRIPS * STEPS * 2))
}

/// Ten operations on 1,000 elements.
pub fn small(_: &Scale) -> Result<Case> {
    let (shape, mut random) = ([1000], Random::new());
    let ((a, xs), (b, ys)) = (random.uniform(&shape)?, random.uniform(&shape)?);
    let expected = Expected::new(&shape, |i| {
        let [x, y] = [xs[i], ys[i]].map(f64::from);
        within(((x * y - 0.5).abs() + x * x).sqrt() * 2.0 / (y + 1.0) - x, 16.0 * EPSILON)
    });
    Ok(Case::new((a, b), |(a, b)| ((&a * &b - 0.5).abs() + &a * &a).sqrt() * 2.0 / (b + 1.0) - a, [expected]))
}
