use std::num::NonZeroUsize;
use std::sync::Arc;

use fusewire_ir::Scalar;
use fusewire_ir::graph::{Graph, Operation};
use fusewire_ir::index::Assumptions;
use fusewire_ir::passes::Passes;
use fusewire_runtime::{
    Arguments, Binary, Data, Device, Error, ErrorKind, Evaluator, Explanation, Result, Stats,
};
use itertools::Itertools;
use lru::LruCache;
use parking_lot::Mutex;

use crate::execute::{Run, no_elements};
use crate::job::{Job, fingerprint, guarded};
use crate::schedule::Schedule;
use crate::split::SplitPlan;
use crate::storage::{Imported, Split, Unread, take};

const MAX_PLANS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// Evaluates graphs across the ranks of a job. Every rank must ask for the same evaluations, in the same order.
pub struct Distributed {
    job: Arc<Job>,
    local: Arc<dyn Evaluator>,
    device: Device,
    plans: Mutex<LruCache<u64, Arc<Known>>>,
}

/// A plan, and all that it depends on.
struct Known {
    graph: Graph,
    sizes: Vec<u64>,
    parameters: Vec<Option<Scalar>>,
    reproducible: bool,
    plan: SplitPlan,
    /// The ranks make this together, when they first run the plan.
    schedule: Mutex<Option<Arc<Schedule>>>,
}

/// The scalars that may decide how far a gather reaches.
fn parameters(graph: &Graph, arguments: &Arguments) -> Vec<Option<Scalar>> {
    let mut gathers = false;
    graph.for_each_node(&mut |node| gathers |= matches!(node.operation, Operation::Gather(_)));
    arguments
        .scalars
        .iter()
        .map(|&scalar| Some(scalar).filter(|_| gathers && !scalar.dtype().is_float()))
        .collect()
}

impl Distributed {
    /// `local` runs this rank's part of each graph. The name is one that opens this target on every rank.
    pub fn new(job: Arc<Job>, local: Arc<dyn Evaluator>, name: &str) -> Distributed {
        let mut device = local.device().clone();
        let plural = if job.ranks() == 1 { "" } else { "s" };
        device.description = format!("{} rank{plural}; on this one, {}", job.ranks(), device.description);
        device.name = name.into();
        // Plain operations can be shared among the ranks.
        device.capabilities.calls_libraries = false;
        Distributed { job, local, device, plans: Mutex::new(LruCache::new(MAX_PLANS)) }
    }

    /// `key` is the fingerprint of the graph and the sizes.
    fn plan(&self, key: u64, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Arc<Known>> {
        let (sizes, parameters) = (arguments.sizes.clone(), parameters(graph, arguments));
        let reproducible = passes.are_reproducible();
        let key = fingerprint((key, &parameters, reproducible));
        let known = self.plans.lock().get(&key).cloned();
        let known = known.filter(|it| {
            (&it.graph, &it.sizes, &it.parameters, it.reproducible)
                == (graph, &sizes, &parameters, reproducible)
        });
        if known.is_none() {
            graph.verify()?;
        }
        arguments.check(graph)?;
        if let Some(known) = known {
            return Ok(known);
        }
        let mut capabilities = self.device.capabilities.clone();
        capabilities.reproducible = reproducible;
        // Every rank must make the same graph, whatever its own device is.
        let prepared = reproducible
            .then(|| fusewire_ir::prepare_orders(graph, fusewire_ir::Family::Gpu, &Assumptions::new(&sizes)))
            .transpose()?;
        let prepared = prepared.unwrap_or_else(|| graph.clone());
        let mut sized = fusewire_ir::expand_float_products(&prepared, &capabilities).unwrap_or(prepared);
        sized.substitute_sizes(|symbol| (sizes[symbol as usize] as i64).into());
        let plan = self.job.splitter.split(&capabilities, &sized, &parameters);
        let (graph, schedule) = (graph.clone(), Mutex::default());
        let known = Arc::new(Known { graph, sizes, parameters, reproducible, plan, schedule });
        self.plans.lock().put(key, known.clone());
        Ok(known)
    }

    fn run(
        &self,
        graph: &Graph,
        arguments: &Arguments,
        passes: &Passes,
        donated: Option<Data>,
    ) -> Result<Vec<Data>> {
        let arrays: Vec<Data> = arguments.arrays.iter().map(|data| self.import(data)).try_collect()?;
        let (key, mut digests) = (fingerprint((graph, &arguments.sizes)), Vec::new());
        let prepared = guarded(|| {
            let known = self.plan(key, graph, arguments, passes)?;
            let inputs = known.plan.inputs.iter().map(|&(number, slot)| {
                let taken = take(&self.job, &*self.local, &arrays[number], &known.plan.arrays[slot].1)?;
                digests.push(taken.digest);
                Ok(Some(taken.share))
            });
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            Ok((known, inputs))
        });

        let mut turn = self.job.turn()?;
        let purpose =
            (key, &arguments.scalars, digests, passes.names().collect_vec(), passes.are_reproducible());
        let is_new = prepared.as_ref().map(|(known, _)| known.schedule.lock().is_none().into());
        let is_new = turn.greatest(purpose, is_new.map_err(Error::clone))? == 1;
        let (known, inputs) = prepared?;
        if is_new {
            let schedule = Schedule::new(&mut turn, &known.plan);
            *known.schedule.lock() = Some(Arc::new(turn.agree("schedule", schedule)?));
        }
        let (plan, schedule) = (&known.plan, known.schedule.lock().clone().expect("it has been made"));

        let mut run = Run { turn, local: &*self.local, passes, failure: None, spare: Vec::new(), donated };
        let shares = run.plan((plan, &schedule), inputs, &arguments.scalars, &mut Vec::new())?;
        run.agree("finish", 0)?;
        let results = plan.outputs.iter().zip(shares).map(|(&slot, share)| {
            let (layout, share) = (plan.arrays[slot].1.clone(), share.unwrap_or_else(no_elements));
            match layout.axis {
                Some(_) => {
                    Arc::new(Split { job: self.job.clone(), local: self.local.clone(), layout, share })
                }
                None => share,
            }
        });
        Ok(results.collect())
    }
}

impl Evaluator for Distributed {
    fn device(&self) -> &Device {
        &self.device
    }

    fn can_reproduce(&self) -> bool {
        self.local.can_reproduce()
    }

    fn import(&self, data: &Data) -> Result<Data> {
        Ok(match data.downcast_ref::<Split>() {
            Some(split) if Arc::ptr_eq(&split.job, &self.job) => data.clone(),
            Some(_) => Arc::new(Imported::new(Arc::new(data.to_host()?))),
            None if data.downcast_ref::<Imported>().is_some() => data.clone(),
            None => Arc::new(Imported::new(data.clone())),
        })
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.run(graph, arguments, passes, None)
    }

    fn evaluate_over(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        let split = arguments.arrays.first().and_then(|data| data.downcast_ref::<Split>());
        self.run(graph, arguments, passes, split.map(|split| split.share.clone()))
    }

    /// It shows this rank's part, and needs no other rank.
    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
        let plan = &self.plan(fingerprint((graph, &arguments.sizes)), graph, arguments, passes)?.plan;
        let mut explanation = Explanation::new(graph, arguments);
        let title = format!("split, on rank {} of {}", self.job.rank(), self.job.ranks());
        explanation.sections.push((title, plan.describe(self.job.splitter)));
        for (place, step) in plan.titled_steps("") {
            // An explanation needs only the arrays' sizes.
            let unread = |&(_, size): &(_, usize)| -> Data {
                Arc::new(Unread::new(size, &[], |_| {
                    Err(Error::new(ErrorKind::Internal, "it is only being explained"))
                }))
            };
            let is_outermost = plan.steps.iter().any(|outer| std::ptr::eq(outer, step));
            let arguments = Arguments {
                arrays: step.local.inputs.iter().map(unread).collect(),
                scalars: if is_outermost { arguments.scalars.clone() } else { vec![0i32.into()] },
                sizes: step.local.sizes.clone(),
            };
            if !step.results.is_empty() {
                let sections = self.local.explain(&step.local.graph, &arguments, passes)?.sections;
                explanation
                    .sections
                    .extend(sections.into_iter().map(|(title, text)| (format!("{place}: {title}"), text)));
            }
        }
        Ok(explanation)
    }

    fn offer(&self, binary: &Binary) {
        self.local.offer(binary);
    }

    fn clear_caches(&self) {
        self.plans.lock().clear();
        self.local.clear_caches();
    }

    fn finish(&self) -> Result<()> {
        self.local.finish()
    }

    fn stats(&self) -> Stats {
        self.local.stats()
    }
}
