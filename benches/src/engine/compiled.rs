use std::time::Instant;

use anyhow::{Result, bail};
use fusewire::ir::Family;
use fusewire::{DType, Device, DynArray, Element, Function, Target};
use itertools::Itertools;

use super::{Engine, Loaded, Sample};
use crate::case::{Case, Expected, Observed};

/// One of Fusewire's targets.
pub struct Compiled {
    name: String,
    device: Device,
}

impl Compiled {
    pub fn new(name: &str) -> Result<Compiled> {
        Ok(Compiled { name: name.into(), device: Target::named(name)?.device().clone() })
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

    fn load<'a>(&self, _workload: &str, case: &'a Case) -> Result<Box<dyn Loaded + 'a>> {
        let target = Target::open(&self.name)?;
        let inputs = case.inputs.iter().map(|input| input.to(&target)).try_collect()?;
        target.finish()?;
        Ok(Box::new(Resident { case, target, inputs, function: None }))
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
        let outputs = outputs.iter().zip(&self.case.expected).map(|(output, at)| observe(output, at));
        Ok(Sample { seconds, outputs: outputs.try_collect()? })
    }
}

fn observe(output: &DynArray, at: &Expected) -> Result<Observed> {
    fn pick<T: Element + Into<f64>>(output: &DynArray, positions: &[usize]) -> Result<Vec<f64>> {
        let elements = output.typed::<T>().to_vec()?;
        Ok(positions.iter().filter_map(|&position| Some((*elements.get(position)?).into())).collect())
    }
    let values = match output.dtype()? {
        DType::F32 => pick::<f32>(output, &at.positions),
        DType::I32 => pick::<i32>(output, &at.positions),
        DType::U8 => pick::<u8>(output, &at.positions),
        DType::U32 => pick::<u32>(output, &at.positions),
        other => bail!("no workload gives {other}"),
    };
    Ok(Observed { shape: output.shape()?, values: values? })
}
