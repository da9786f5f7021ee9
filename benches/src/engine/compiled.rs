use std::time::Instant;

use anyhow::{Result, bail};
use fusewire::ir::Family;
use fusewire::{Array, DType, Device, DynArray, Edge, Element, Function, MulticoreTarget, Target, X64Target};
use itertools::Itertools;

use super::{Engine, Loaded, Sample};
use crate::case::{Case, Expected, Observed};

/// One of Fusewire's targets.
pub struct Compiled {
    name: String,
    target: String,
    threads: Option<usize>,
    device: Device,
}

impl Compiled {
    /// A number of threads is for a CPU target.
    pub fn new(target: &str, threads: Option<usize>) -> Result<Compiled> {
        let name = threads.map_or(target.into(), |threads| format!("{target}/{threads}"));
        Ok(Compiled { name, target: target.into(), threads, device: open(target, threads)?.device().clone() })
    }
}

fn open(name: &str, threads: Option<usize>) -> Result<Target> {
    let target = Target::open(name)?;
    let Some(threads) = threads else { return Ok(target) };
    match &*target.device().name {
        "multicore" => Ok(MulticoreTarget::with_threads(threads)?.into()),
        own if X64Target::new().is_ok_and(|widest| widest.device().name == own) => {
            Ok(X64Target::with_threads(threads)?.into())
        }
        _ => bail!("--threads is for `cpu`, `multicore` and `x64`, not `{name}`"),
    }
}

impl Engine for Compiled {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.device.description
    }

    fn on_gpu(&self) -> bool {
        self.device.hardware && self.device.capabilities.family == Family::Gpu
    }

    fn is_peer(&self) -> bool {
        false
    }

    fn load<'a>(&'a self, _workload: &str, case: &'a Case) -> Result<Option<Box<dyn Loaded + 'a>>> {
        let target = open(&self.target, self.threads)?;
        let inputs = case.inputs.iter().map(|input| input.to(&target)).try_collect()?;
        target.finish()?;
        Ok(Some(Box::new(Resident { case, target, inputs, function: None })))
    }
}

struct Resident<'a> {
    case: &'a Case,
    target: Target,
    inputs: Vec<DynArray>,
    /// Traced by the first call, whose time includes that.
    function: Option<Function>,
}

impl Resident<'_> {
    fn run(&mut self, calls: u32) -> Result<Vec<DynArray>> {
        let function = match &self.function {
            Some(function) => function,
            None => self.function.insert(Function::trace(&self.inputs[..], &self.case.body)?),
        };
        let mut outputs = Vec::new();
        for _ in 0..calls {
            outputs = function.call(&self.target, &self.inputs[..])?;
        }
        self.target.finish()?;
        Ok(outputs)
    }
}

impl Loaded for Resident<'_> {
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample> {
        if warm_ups > 0 {
            self.run(warm_ups)?;
        }
        let start = Instant::now();
        let outputs = self.run(calls)?;
        let seconds = start.elapsed().as_secs_f64();
        let outputs =
            outputs.iter().zip(&self.case.expected).map(|(output, at)| observe(&self.target, output, at));
        Ok(Sample { seconds, outputs: outputs.try_collect()? })
    }
}

/// Picks the elements out on the device, since fetching a large result takes far longer than computing it.
fn observe(target: &Target, output: &DynArray, at: &Expected) -> Result<Observed> {
    fn values<T: Element + Into<f64>>(picked: &DynArray) -> Result<Vec<f64>> {
        Ok(picked.typed::<T>().to_vec()?.into_iter().map(Into::into).collect())
    }
    let (shape, positions) =
        (output.shape()?, Array::from(at.positions.iter().map(|&at| at as i32).collect_vec()));
    let picked =
        target.eval(output.reshape([shape.iter().product::<usize>()]).take(0, &positions, Edge::Clamp))?;
    let values = match output.dtype()? {
        DType::F32 => values::<f32>(&picked),
        DType::I32 => values::<i32>(&picked),
        DType::U8 => values::<u8>(&picked),
        DType::U32 => values::<u32>(&picked),
        other => bail!("no workload gives {other}"),
    };
    Ok(Observed { shape, values: values? })
}
