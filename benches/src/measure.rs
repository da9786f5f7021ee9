//! Times engines in turn, so that a noisy machine slows them all alike.

use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use crate::case::Case;
use crate::engine::process::Processes;
use crate::engine::{Compiled, Engine, Loaded, Sample};
use crate::workloads::{Table, Workload};

/// A GPU's sample is this many calls and one wait.
const GPU_CALLS: u32 = 10;

/// A CPU's sample is as many calls as last about this long.
const CPU_SAMPLE_MS: f64 = 10.0;

/// A peer's process takes seconds to start.
const MAX_PROCESSES: usize = 3;

/// Idle threads poll for work for a while, which would slow the next engine.
const SETTLE: Duration = Duration::from_millis(40);

#[derive(Serialize)]
pub struct Timing {
    pub workload: String,
    pub engine: String,
    pub median_ms: f64,
    /// The first call, with its tracing and compiling.
    pub first_ms: f64,
    /// One call that uploads its inputs and downloads its results, for the first table on a GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_transfers_ms: Option<f64>,
    /// The most of the device's memory that a target's arrays held in the first call, inputs included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    /// Whether the targets are compared with this.
    #[serde(skip)]
    pub is_rival: bool,
    /// Why a peer's result failed the check. Its time is kept, since users accept its accuracy.
    #[serde(skip)]
    pub inaccuracy: Option<String>,
}

/// One workload on every engine. A target that fails or gives a wrong result has no timing.
pub struct Row {
    pub name: String,
    pub table: Table,
    /// The least that one call must move, and its floating-point operations if those are what limit it.
    pub bytes: f64,
    pub operations: f64,
    pub timings: Vec<Timing>,
    pub failures: Vec<String>,
}

impl Row {
    pub fn median_ms(&self, engine: &str) -> Option<f64> {
        Some(self.timings.iter().find(|timing| timing.engine == engine)?.median_ms)
    }

    pub fn best_rival(&self) -> Option<&Timing> {
        self.timings
            .iter()
            .filter(|timing| timing.is_rival)
            .min_by(|a, b| a.median_ms.total_cmp(&b.median_ms))
    }
}

pub fn row(workload: &Workload, case: &Case, engines: &[&dyn Engine], samples: NonZeroUsize) -> Result<Row> {
    let (name, is_cold) = (workload.name(), workload.table == Table::Cold);
    let (reference, in_processes) = (Compiled::new("reference", None)?, workload.table == Table::Process);
    let mut engines = engines.to_vec();
    engines.retain(|engine| !is_cold || !engine.is_peer() || engine.name() == "jax");
    if workload.against_reference {
        engines.retain(|engine| !engine.is_peer() && engine.name() != reference.name());
        engines.push(&reference);
    }
    let start = |&engine: &_| Run::start(engine, workload, case).transpose().map(|run| (engine, run));
    let mut runs = engines.iter().filter_map(start).collect_vec();
    for _ in 0..if in_processes { samples.get().min(MAX_PROCESSES) } else { samples.get() } {
        let sampled = match workload.table {
            Table::Cold => Run::restarted,
            Table::Process => |run| Run::timed(run, 0, 1),
            _ => Run::sampled,
        };
        runs = runs.into_iter().map(|(engine, run)| (engine, run.and_then(sampled))).collect();
    }
    if workload.table == Table::First && engines.iter().all(|engine| engine.on_gpu()) {
        runs = runs.into_iter().map(|(engine, run)| (engine, run.and_then(Run::with_transfers))).collect();
    }
    let outcomes = runs.into_iter().map(|(engine, run)| match run {
        Ok(run) => Ok(run.timing(
            &name,
            engine.is_peer() || (workload.against_reference && engine.name() == reference.name()),
        )),
        Err(error) => Err(format!("{name} failed on {}: {error:#}", engine.name())),
    });
    let (timings, failures): (Vec<Timing>, _) = outcomes.partition_result();
    eprintln!(
        "{name}: {}",
        timings.iter().map(|timing| format!("{} {:.4} ms", timing.engine, timing.median_ms)).format(", ")
    );
    Ok(Row {
        name,
        table: workload.table,
        bytes: case.bytes()?,
        operations: case.operations,
        timings,
        failures,
    })
}

struct Run<'a> {
    engine: &'a dyn Engine,
    form: &'static str,
    case: &'a Case,
    loaded: Box<dyn Loaded + 'a>,
    /// For one call, starting with the first.
    times_ms: Vec<f64>,
    with_transfers_ms: Option<f64>,
    peak_bytes: Option<u64>,
    inaccuracy: Option<String>,
}

impl<'a> Run<'a> {
    /// `None` if the engine has no such workload.
    fn start(engine: &'a dyn Engine, workload: &Workload, case: &'a Case) -> Result<Option<Run<'a>>> {
        let form = workload.form;
        let (loaded, first): (Box<dyn Loaded>, _) = if workload.table == Table::Process {
            let Some((processes, first)) = Processes::start(engine, form, case)? else { return Ok(None) };
            (Box::new(processes), first)
        } else {
            let Some(mut loaded) = engine.load(form, case)? else { return Ok(None) };
            let first = loaded.sample(0, 1)?;
            (loaded, first)
        };
        let (times_ms, peak_bytes) = (vec![first.seconds * 1e3], first.peak_bytes);
        let mut run = Run {
            engine,
            form,
            case,
            loaded,
            times_ms,
            with_transfers_ms: None,
            peak_bytes,
            inaccuracy: None,
        };
        run.check(&first)?;
        Ok(Some(run))
    }

    /// Times another first call.
    fn restarted(self) -> Result<Run<'a>> {
        let loaded = self.engine.load(self.form, self.case)?.expect("it was loaded before");
        Run { loaded, ..self }.timed(0, 1)
    }

    /// Untimed calls come first, since the other engines have had the caches and the cores.
    fn sampled(mut self) -> Result<Run<'a>> {
        if self.engine.on_gpu() {
            return if self.case.uploads { self.timed(0, 1) } else { self.timed(1, GPU_CALLS) };
        }
        let once_ms = match self.times_ms[..] {
            [_, .., last] => last,
            _ => self.loaded.sample(0, 1)?.seconds * 1e3,
        };
        let calls = ((CPU_SAMPLE_MS / once_ms) as u32).clamp(1, 10_000);
        // A loop holds two results at once, and the second one's memory must be warm too.
        self.timed(calls.min(2), calls)
    }

    fn timed(mut self, warm_ups: u32, calls: u32) -> Result<Run<'a>> {
        let sample = self.loaded.sample(warm_ups, calls)?;
        self.check(&sample)?;
        self.times_ms.push(sample.seconds * 1e3 / f64::from(calls));
        Ok(self)
    }

    fn with_transfers(mut self) -> Result<Run<'a>> {
        if let Some(sample) = self.loaded.sample_with_transfers()? {
            self.check(&sample)?;
            self.with_transfers_ms = Some(sample.seconds * 1e3);
        }
        Ok(self)
    }

    fn check(&mut self, sample: &Sample) -> Result<()> {
        match self.case.check(&sample.outputs) {
            Err(error) if self.engine.is_peer() => self.inaccuracy = Some(error.to_string()),
            checked => checked?,
        }
        if self.engine.is_peer() && !self.engine.on_gpu() {
            thread::sleep(SETTLE);
        }
        Ok(())
    }

    fn timing(mut self, workload: &str, is_rival: bool) -> Timing {
        let first_ms = self.times_ms.remove(0);
        self.times_ms.sort_by(f64::total_cmp);
        let count = self.times_ms.len();
        let median_ms = self.times_ms[(count - 1) / 2].midpoint(self.times_ms[count / 2]);
        Timing {
            workload: workload.into(),
            engine: self.engine.name().into(),
            median_ms,
            first_ms,
            with_transfers_ms: self.with_transfers_ms,
            peak_bytes: self.peak_bytes,
            is_rival,
            inaccuracy: self.inaccuracy,
        }
    }
}
