//! The workloads. Each is array code as a user would write it, and then plain Rust that says what it must give.

mod collective;
mod elementwise;
mod images;
mod limits;
mod pipelines;
mod tables;

use anyhow::Result;
use fusewire::{Array, Element};

use crate::case::Case;

type Prepare = fn(&Scale) -> Result<Case>;

pub struct Workload {
    /// The name that the peers know it by.
    pub form: &'static str,
    pub table: Table,
    prepare: Prepare,
    /// Whether the targets are compared with `reference`, and not with the peers.
    pub against_reference: bool,
}

impl Workload {
    pub fn name(&self) -> String {
        let prefix = match self.table {
            Table::Cold => "cold/",
            Table::Process => "process/",
            _ => "",
        };
        format!("{prefix}{}", self.form)
    }

    pub fn case(&self, scale: &Scale) -> Result<Case> {
        (self.prepare)(if matches!(self.table, Table::Cold | Table::Process) { &Scale::Cold } else { scale })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Table {
    /// Copying, uploading, and pure arithmetic
    Limits,
    /// The thirteen workloads
    First,
    /// Programs of other shapes
    Second,
    /// The thirteen's first results, at about 2^14 elements, on a CPU
    Cold,
    /// From the start of a new process to its first result, with the disk caches warm, on a GPU
    Process,
    /// Small arrays, and a filter
    Other,
    /// Whole programs in plain Python, against NumPy. It is run only if it is named
    Loops,
    /// Fourier transforms and linear algebra, from Python. It too is run only if it is named
    Scientific,
    /// NumPy programs with only their import changed. It too is run only if it is named
    Numpy,
    /// Values and gradients of eight programs, from Python. It too is run only if it is named
    Gradients,
    /// Whole programs from seven fields, beside JAX and torch.compile. It too is run only if it is named
    Applications,
    /// A dozen more, which the compiler was not tuned on. It too is run only if it is named
    Fresh,
    /// Single operations, beside eager PyTorch. It too is run only if it is named
    Operations,
}

impl Table {
    pub fn title(self) -> &'static str {
        match self {
            Table::Limits => "limits",
            Table::First => "first table",
            Table::Second => "second table",
            Table::Cold => "first results",
            Table::Process => "new processes",
            Table::Other => "other workloads",
            Table::Loops => "loops",
            Table::Scientific => "scientific",
            Table::Numpy => "numpy",
            Table::Gradients => "gradients",
            Table::Applications => "applications",
            Table::Fresh => "fresh",
            Table::Operations => "operations",
        }
    }

    pub fn is_in_python(self) -> bool {
        use Table::{Applications, Fresh, Gradients, Loops, Numpy, Operations, Scientific};
        matches!(self, Loops | Scientific | Numpy | Gradients | Applications | Fresh | Operations)
    }
}

const LIMITS: &[(&str, Prepare)] =
    &[("copy", limits::copy), ("upload", limits::upload), ("arithmetic", limits::arithmetic)];

const FIRST: &[(&str, Prepare)] = &[
    ("axpy", elementwise::axpy),
    ("black_scholes", elementwise::black_scholes),
    ("pi", elementwise::pi),
    ("life", images::life),
    ("blur", images::blur),
    ("rotate", images::rotate),
    ("mandelbrot", elementwise::mandelbrot),
    ("softmax", collective::softmax),
    ("scan", collective::scan),
    ("histogram", collective::histogram),
    ("sort", collective::sort),
    ("matmul", collective::matmul),
    ("nbody", collective::nbody),
];

const SECOND: &[(&str, Prepare)] = &[
    ("heat3d", pipelines::heat3d),
    ("harris", pipelines::harris),
    ("sepia", pipelines::sepia),
    ("jacobi", pipelines::jacobi),
    ("column_stats", tables::column_stats),
    ("layer_norm", tables::layer_norm),
    ("distances", tables::distances),
    ("symmetrise", tables::symmetrise),
    ("tiled_kernel", tables::tiled_kernel),
];

const PROCESS: &[(&str, Prepare)] = &[("axpy", elementwise::axpy), ("softmax", collective::softmax)];

const OTHER: &[(&str, Prepare)] =
    &[("small", limits::small), ("life_steps", images::life_steps), ("gradient", images::gradient)];

pub fn all() -> impl Iterator<Item = Workload> {
    let tables = [
        (Table::Limits, LIMITS),
        (Table::First, FIRST),
        (Table::Second, SECOND),
        (Table::Cold, FIRST),
        (Table::Process, PROCESS),
        (Table::Other, OTHER),
    ];
    tables.into_iter().flat_map(|(table, workloads)| {
        workloads.iter().map(move |&(form, prepare)| Workload {
            form,
            table,
            prepare,
            against_reference: form == "gradient",
        })
    })
}

/// Chooses a workload's size.
pub enum Scale {
    /// Its size for a CPU or for a GPU, with this many times the elements.
    Times { on_gpu: bool, elements: f64 },
    /// Every side is 128.
    Cold,
}

impl Scale {
    fn extent(&self, [cpu, gpu]: [usize; 2], rank: f64) -> usize {
        match *self {
            Scale::Times { on_gpu, elements } => {
                ((if on_gpu { gpu } else { cpu } as f64 * elements.powf(rank.recip())).round() as usize)
                    .max(8)
            }
            Scale::Cold => 128,
        }
    }

    /// The side of a square.
    fn side(&self, cpu: usize, gpu: usize) -> usize {
        self.extent([cpu, gpu], 2.0)
    }

    /// The edge of a cube.
    fn edge(&self, cpu: usize, gpu: usize) -> usize {
        self.extent([cpu, gpu], 3.0)
    }

    /// 2^24 or 2^26.
    fn length(&self) -> usize {
        self.side(1 << 12, 1 << 13).pow(2)
    }
}

/// The error allowed in a long sum, as a share of the sum of its terms' magnitudes.
const SUM_ERROR: f64 = 1e-5;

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
