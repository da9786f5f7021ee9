//! The workloads. Each is array code as a user would write it, and then plain Rust that says what it must give.

mod collective;
mod elementwise;
mod images;

use std::num::NonZeroUsize;

use anyhow::Result;
use fusewire::{Array, Element};

use crate::case::Case;

pub struct Workload {
    pub name: &'static str,
    pub prepare: fn(&Scale) -> Result<Case>,
    pub baseline: Baseline,
}

/// What the targets are compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    Peers,
    Reference,
}

const fn against_peers(name: &'static str, prepare: fn(&Scale) -> Result<Case>) -> Workload {
    Workload { name, prepare, baseline: Baseline::Peers }
}

pub const WORKLOADS: &[Workload] = &[
    against_peers("axpy", elementwise::axpy),
    against_peers("black_scholes", elementwise::black_scholes),
    against_peers("pi", elementwise::pi),
    against_peers("life", images::life),
    against_peers("blur", images::blur),
    against_peers("rotate", images::rotate),
    against_peers("mandelbrot", elementwise::mandelbrot),
    against_peers("softmax", collective::softmax),
    against_peers("scan", collective::scan),
    against_peers("histogram", collective::histogram),
    against_peers("sort", collective::sort),
    against_peers("matmul", collective::matmul),
    against_peers("nbody", collective::nbody),
    Workload { name: "gradient", prepare: images::gradient, baseline: Baseline::Reference },
];

/// Chooses between a workload's size for a CPU and its size for a GPU.
pub struct Scale {
    on_gpu: bool,
    shrink: usize,
}

impl Scale {
    pub fn new(on_gpu: bool, shrink: NonZeroUsize) -> Scale {
        Scale { on_gpu, shrink: shrink.get() }
    }

    fn side(&self, cpu: usize, gpu: usize) -> usize {
        (if self.on_gpu { gpu } else { cpu } / self.shrink).max(8)
    }

    /// 2^24 or 2^26.
    fn length(&self) -> usize {
        self.side(1 << 12, 1 << 13).pow(2)
    }
}

const EPSILON: f64 = f32::EPSILON as f64;

/// Seeded input data, both as an array and as its elements.
struct Random(fastrand::Rng);

type Input<T> = Result<(Array<T>, Vec<T>)>;

impl Random {
    fn new() -> Random {
        Random(fastrand::Rng::with_seed(1))
    }

    fn draw<T: Element>(&mut self, shape: &[usize], element: impl Fn(&mut fastrand::Rng) -> T) -> Input<T> {
        let elements: Vec<T> = (0..shape.iter().product()).map(|_| element(&mut self.0)).collect();
        Ok((Array::from_vec(elements.clone(), shape)?, elements))
    }

    fn between(&mut self, shape: &[usize], low: f32, high: f32) -> Input<f32> {
        self.draw(shape, |random| low + (high - low) * random.f32())
    }

    fn uniform(&mut self, shape: &[usize]) -> Input<f32> {
        self.between(shape, 0.0, 1.0)
    }
}
