//! Times engines in turn, so that a noisy machine slows them all alike.

use std::num::NonZeroUsize;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use crate::case::Case;
use crate::engine::{Compiled, Engine, Loaded};
use crate::workloads::{Baseline, Scale, Workload};

/// A GPU's sample is this many calls and one wait.
const GPU_CALLS: u32 = 10;

#[derive(Serialize)]
pub struct Timing {
    pub workload: &'static str,
    pub engine: String,
    pub median_ms: f64,
    /// The first call, with its tracing and compiling.
    pub first_ms: f64,
    /// Why a peer's result failed the check. Its time is kept, since users accept its accuracy.
    #[serde(skip)]
    pub inaccuracy: Option<String>,
}

/// One workload on every engine. A target that fails or gives a wrong result has no timing.
pub struct Row {
    pub workload: &'static Workload,
    pub timings: Vec<Timing>,
    pub failures: Vec<String>,
}

pub fn row(
    workload: &'static Workload,
    scale: &Scale,
    engines: &[&dyn Engine],
    samples: NonZeroUsize,
) -> Result<Row> {
    eprintln!("timing {}", workload.name);
    let (case, reference) = ((workload.prepare)(scale)?, Compiled::new("reference")?);
    let mut engines = engines.to_vec();
    if workload.baseline == Baseline::Reference {
        engines.retain(|engine| !engine.is_peer() && engine.name() != reference.name());
        engines.push(&reference);
    }
    let mut runs = engines.iter().map(|&engine| Run::start(engine, workload.name, &case)).collect_vec();
    for _ in 0..samples.get() {
        runs = runs.into_iter().map(|run| run?.sampled()).collect();
    }
    let (timings, failures) = runs
        .into_iter()
        .zip(engines)
        .map(|(run, engine)| match run {
            Ok(run) => Ok(run.timing(workload.name)),
            Err(error) => Err(format!("{} failed on {}: {error:#}", workload.name, engine.name())),
        })
        .partition_result();
    Ok(Row { workload, timings, failures })
}

struct Run<'a> {
    engine: &'a dyn Engine,
    case: &'a Case,
    loaded: Box<dyn Loaded + 'a>,
    /// For one call, starting with the first.
    times_ms: Vec<f64>,
    inaccuracy: Option<String>,
}

impl<'a> Run<'a> {
    fn start(engine: &'a dyn Engine, workload: &str, case: &'a Case) -> Result<Run<'a>> {
        let loaded = engine.load(workload, case)?;
        Run { engine, case, loaded, times_ms: Vec::new(), inaccuracy: None }.timed(0, 1)
    }

    /// An untimed call comes first, since the other engines have had the caches and the cores.
    fn sampled(self) -> Result<Run<'a>> {
        let calls = if self.engine.on_gpu() { GPU_CALLS } else { 1 };
        self.timed(1, calls)
    }

    fn timed(mut self, warm_ups: u32, calls: u32) -> Result<Run<'a>> {
        let sample = self.loaded.sample(warm_ups, calls)?;
        match self.case.check(&sample.outputs) {
            Err(error) if self.engine.is_peer() => self.inaccuracy = Some(error.to_string()),
            checked => checked?,
        }
        self.times_ms.push(sample.seconds * 1e3 / f64::from(calls));
        Ok(self)
    }

    fn timing(mut self, workload: &'static str) -> Timing {
        let first_ms = self.times_ms.remove(0);
        self.times_ms.sort_by(f64::total_cmp);
        let count = self.times_ms.len();
        let median_ms = self.times_ms[(count - 1) / 2].midpoint(self.times_ms[count / 2]);
        Timing {
            workload,
            engine: self.engine.name().into(),
            median_ms,
            first_ms,
            inaccuracy: self.inaccuracy,
        }
    }
}
