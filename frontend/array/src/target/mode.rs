//! Modes: another promise about a target's floats, which is named after a `+`.

use std::sync::Arc;

use fusewire_ir::Rounding;
use fusewire_ir::graph::Graph;
use fusewire_ir::passes::Passes;
use fusewire_runtime::{
    Arguments, Binary, Data, Device, Error, ErrorKind, Evaluator, Explanation, Result, Stats, Timing,
};

use super::Target;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Fast,
    Reproducible,
}

impl Mode {
    const ALL: [Mode; 2] = [Mode::Fast, Mode::Reproducible];

    fn suffix(self) -> &'static str {
        match self {
            Mode::Fast => "+fast",
            Mode::Reproducible => "+reproducible",
        }
    }

    /// The name before a mode, and that mode.
    pub fn split(name: &str) -> Option<(&str, Mode)> {
        Mode::ALL.into_iter().find_map(|mode| Some((name.strip_suffix(mode.suffix())?, mode)))
    }
}

impl Target {
    /// The same device in the mode `+reproducible`, where results have the same bits on every target.
    ///
    /// It shares this target's memory and compiled code. It is a target of its own all the same, so an array on a GPU
    /// keeps its mode until [`Array::to`](crate::Array::to) moves it, which copies nothing.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let sum = Array::<i32>::positions([100_000], 0).cast::<f32>().sin().sum(..);
    /// let on = |name| Target::named(name)?.eval(&sum)?.to_scalar();
    /// assert_eq!(on("cpu+reproducible")?.to_bits(), on("reference+reproducible")?.to_bits());
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn reproducible(&self) -> Result<Target> {
        self.in_mode(Mode::Reproducible)
    }

    /// The same device in the mode `+fast`, which lets a product go into a sum or a difference unrounded.
    pub fn fast(&self) -> Result<Target> {
        self.in_mode(Mode::Fast)
    }

    pub(super) fn in_mode(&self, mode: Mode) -> Result<Target> {
        let mut device = self.device().clone();
        let refuse = |kind, why: &str| {
            Err(Error::new(kind, format!("`{}` cannot take `{}`: {why}", self.device().name, mode.suffix())))
        };
        match Mode::split(&device.name) {
            Some((_, own)) if own == mode => return Ok(self.clone()),
            Some(_) => return refuse(ErrorKind::Invalid, "a target has one mode"),
            None if mode == Mode::Fast => device.capabilities.rounding.contracts = true,
            None if self.evaluator.can_reproduce() => {
                (device.capabilities.reproducible, device.capabilities.rounding) = (true, Rounding::default())
            }
            None => {
                return refuse(
                    ErrorKind::Unsupported,
                    "its evaluator does not offer the reproducible orders",
                );
            }
        }
        device.name.push_str(mode.suffix());
        let evaluator = Arc::new(InMode { inner: self.evaluator.clone(), device, mode });
        Ok(Target { evaluator, passes: self.passes.clone() })
    }
}

/// The mode is the evaluator's, so that it holds whatever the passes are, and for arrays that know only their device.
struct InMode {
    inner: Arc<dyn Evaluator>,
    device: Device,
    mode: Mode,
}

impl InMode {
    fn passes(&self, given: &Passes) -> Passes {
        match self.mode {
            Mode::Fast => given.clone().contracting(),
            Mode::Reproducible => given.clone().reproducible(),
        }
    }
}

impl Evaluator for InMode {
    fn device(&self) -> &Device {
        &self.device
    }

    fn is_lost(&self) -> bool {
        self.inner.is_lost()
    }

    fn import(&self, data: &Data) -> Result<Data> {
        self.inner.import(data)
    }

    fn upload(&self, bytes: &[u8]) -> Result<Data> {
        self.inner.upload(bytes)
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.inner.evaluate(graph, arguments, &self.passes(passes))
    }

    fn evaluate_over(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.inner.evaluate_over(graph, arguments, &self.passes(passes))
    }

    fn takes_extra_work(&self) -> bool {
        self.inner.takes_extra_work()
    }

    fn profile(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Timing>> {
        self.inner.profile(graph, arguments, &self.passes(passes))
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
        self.inner.explain(graph, arguments, &self.passes(passes))
    }

    fn precompile(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Binary>> {
        self.inner.precompile(graph, arguments, &self.passes(passes))
    }

    fn offer(&self, binary: &Binary) {
        self.inner.offer(binary);
    }

    fn clear_caches(&self) {
        self.inner.clear_caches();
    }

    fn finish(&self) -> Result<()> {
        self.inner.finish()
    }

    fn stats(&self) -> Stats {
        self.inner.stats()
    }
}
