use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use fusewire::ir::Family;
use fusewire::{
    Array, DType, Device, DynArray, Edge, Element, Explanation, Function, MulticoreTarget, Target, X64Target,
};
use itertools::Itertools;

use super::process::Caches;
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

    pub fn explain(&self, case: &Case) -> Result<Explanation> {
        Ok(open(&self.target, self.threads)?.explain((case.body)(case.inputs.clone()))?)
    }

    /// The child's side of [`Engine::first_result`]: prints a sample, and how many kernels were compiled.
    pub fn print_first_result(target: &str, case: &Case) -> Result<()> {
        let target = open(target, None)?;
        let results = target.eval((case.body)(case.inputs.clone()))?;
        let outputs = results
            .iter()
            .zip(&case.expected)
            .map(|(result, at)| anyhow::Ok(download(result)?(at)))
            .try_collect()?;
        println!(
            "{}",
            serde_json::to_string(&(
                Sample { seconds: 0.0, outputs, peak_bytes: None },
                target.stats().compiles
            ))?
        );
        Ok(())
    }
}

fn open(name: &str, threads: Option<usize>) -> Result<Target> {
    if let Some(name) = name.strip_suffix("+fast") {
        return Ok(open(name, threads)?.fast()?);
    }
    if let Some(name) = name.strip_suffix("+reproducible") {
        return Ok(open(name, threads)?.reproducible()?);
    }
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
        let inputs = case.inputs.iter().map(|input| resident(&target, input)).try_collect()?;
        target.finish()?;
        Ok(Some(Box::new(Resident { case, target, inputs, function: None })))
    }

    fn first_result(&self, workload: &str, _case: &Case, caches: &Caches) -> Result<Option<Sample>> {
        let mut command = Command::new(env::current_exe()?);
        caches.give_to(
            command.args(["--first-result", workload, "--target", &self.target]).stdout(Stdio::piped()),
        );
        let (start, mut line) = (Instant::now(), String::new());
        let mut child = command.spawn()?;
        let read = BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut line);
        let seconds = start.elapsed().as_secs_f64();
        ensure!(child.wait()?.success() && read? > 0, "the new process failed");
        let (sample, compiles): (Sample, u64) = serde_json::from_str(&line)?;
        ensure!(
            !(caches.are_warm && self.on_gpu() && compiles > 0),
            "a new process compiled {compiles} kernels again"
        );
        Ok(Some(Sample { seconds, ..sample }))
    }
}

/// Copies an input into the target's own memory. On a CPU that has huge pages, as NumPy's arrays do.
fn resident(target: &Target, input: &DynArray) -> Result<DynArray> {
    fn typed<T: Element>(target: &Target, input: &DynArray) -> Result<DynArray> {
        let mut buffer = target.allocate::<T>(&input.shape()?[..])?;
        buffer.upload(&input.typed::<T>().to_vec()?)?;
        Ok(buffer.array().to_dyn())
    }
    match input.dtype()? {
        _ if target.device().capabilities.family == Family::Gpu => Ok(input.to(target)?),
        DType::F32 => typed::<f32>(target, input),
        DType::I32 => typed::<i32>(target, input),
        DType::U8 => typed::<u8>(target, input),
        other => bail!("no workload takes {other}"),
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
    fn run(&mut self, calls: u32, uploads: bool) -> Result<Vec<DynArray>> {
        let function = match &self.function {
            Some(function) => function,
            None => self.function.insert(Function::trace(&self.inputs[..], &self.case.body)?),
        };
        let mut outputs = Vec::new();
        for _ in 0..calls {
            if uploads {
                self.inputs = self.case.inputs.iter().map(|input| input.to(&self.target)).try_collect()?;
            }
            outputs = function.call(&self.target, &self.inputs[..])?;
        }
        self.target.finish()?;
        Ok(outputs)
    }
}

impl Loaded for Resident<'_> {
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample> {
        if warm_ups > 0 {
            self.run(warm_ups, self.case.uploads)?;
        }
        let start = Instant::now();
        let outputs = self.run(calls, self.case.uploads)?;
        let seconds = start.elapsed().as_secs_f64();
        let peak_bytes = Some(self.target.stats().bytes_peak);
        let outputs =
            outputs.iter().zip(&self.case.expected).map(|(output, at)| observe(&self.target, output, at));
        Ok(Sample { seconds, outputs: outputs.try_collect()?, peak_bytes })
    }

    fn sample_with_transfers(&mut self) -> Result<Option<Sample>> {
        let mut round_trip = || self.run(1, true)?.iter().map(download).collect::<Result<Vec<_>>>();
        round_trip()?;
        let start = Instant::now();
        let results = round_trip()?;
        let seconds = start.elapsed().as_secs_f64();
        let outputs = results.iter().zip(&self.case.expected).map(|(result, at)| result(at)).collect();
        Ok(Some(Sample { seconds, outputs, peak_bytes: None }))
    }
}

/// A result on the host, which gives its elements at the positions of an [`Expected`].
type Downloaded = Box<dyn Fn(&Expected) -> Observed>;

fn download(result: &DynArray) -> Result<Downloaded> {
    fn typed<T: Element + Into<f64>>(result: &DynArray) -> Result<Downloaded> {
        let (shape, elements) = (result.shape()?, result.typed::<T>().to_vec()?);
        Ok(Box::new(move |at| {
            let values = at.positions.iter().filter_map(|&at| elements.get(at).copied()).map_into().collect();
            Observed { shape: shape.clone(), values }
        }))
    }
    match result.dtype()? {
        DType::F32 => typed::<f32>(result),
        DType::I32 => typed::<i32>(result),
        DType::U8 => typed::<u8>(result),
        DType::U32 => typed::<u32>(result),
        other => bail!("no workload gives {other}"),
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
