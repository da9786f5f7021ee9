//! The shared compiler and its caches, which make an evaluator of any back end.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use fusewire_ir::graph::{Graph, Node, Operation};
use fusewire_ir::kernel::Kernel;
use fusewire_ir::passes::Passes;
use fusewire_ir::program::Program;
use fusewire_ir::{Capabilities, DType, lower};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::cache::{Cache, ENTRY_WEIGHT, MAX_CACHE_WEIGHT};
use crate::compiler::Compiler;
use crate::execute::{Compiled, CompiledKernel, Run};
use crate::pool::{Pool, Resident};
use crate::{
    Arguments, Backend, Binary, Data, Device, Error, ErrorKind, Evaluator, Explanation, Result, Stats,
    Timing, flaws,
};

/// The plans that are kept for one graph, for different ranges of sizes.
const MAX_PLANS_PER_GRAPH: usize = 32;

/// Optimises, fuses, schedules and runs graphs on a back end.
pub struct Pipeline<B: Backend> {
    /// The default's, and the reproducible ones.
    graphs: [Cache<Graph, Arc<Optimised<B>>>; 2],
    compiler: Compiler<B>,
    pool: Arc<Pool<B>>,
    plans: AtomicU64,
    launches: AtomicU64,
    /// The device's capabilities for reproducible programs, once one has come.
    reproducible: OnceLock<Capabilities>,
}

struct Optimised<B: Backend> {
    passes: Passes,
    graph: Graph,
    /// Its inputs and parameters.
    leaves: Vec<Node>,
    plans: Mutex<Plans<B>>,
}

struct Plans<B: Backend> {
    all: Vec<Arc<Plan<B>>>,
    /// The sizes that were last checked, and their plan.
    latest: Option<(Vec<u64>, Arc<Plan<B>>)>,
}

struct Plan<B: Backend> {
    program: Program,
    code: Compiled<B>,
    index_type: DType,
}

impl<B: Backend> Pipeline<B> {
    /// Starts with empty caches.
    pub fn new(backend: B) -> Pipeline<B> {
        let (graphs, [plans, launches]) = ([MAX_CACHE_WEIGHT; 2].map(Cache::new), Default::default());
        let (compiler, pool) = (Compiler::new(), Pool::new(backend));
        Pipeline { graphs, compiler, pool, plans, launches, reproducible: OnceLock::new() }
    }

    /// The back end.
    pub fn backend(&self) -> &B {
        &self.pool.backend
    }

    /// Takes the first `size` bytes of a buffer as elements, without a copy. It is never written.
    ///
    /// # Safety
    /// The back end's kernels can read that much of the buffer, and it does not change while they do.
    pub unsafe fn adopt(&self, buffer: B::Buffer, size: usize) -> Data {
        Arc::new(self.pool.adopt(buffer, size))
    }

    /// The buffer that starts with some elements, if they are on this device and there are any. It goes to
    /// other arrays once they are dropped.
    pub fn buffer_of<'a>(&self, data: &'a Data) -> Option<&'a B::Buffer> {
        data.downcast_ref::<Resident<B>>().filter(|resident| resident.belongs_to(&self.pool))?.buffer()
    }

    fn capabilities(&self, passes: &Passes) -> Result<&Capabilities> {
        let own = &self.device().capabilities;
        if !passes.are_reproducible() {
            return Ok(own);
        }
        if let Some(known) = self.reproducible.get() {
            return Ok(known);
        }
        let mut capabilities = own.clone();
        (capabilities.reproducible, capabilities.flaws) = (true, flaws::find(self)?);
        Ok(self.reproducible.get_or_init(|| capabilities))
    }

    fn validate(&self, graph: &Graph, arguments: &Arguments) -> Result<()> {
        graph.verify()?;
        arguments.check(graph)?;
        self.device().capabilities.check_types(graph).map_err(|error| self.lowering_error(error))
    }

    /// The graph was valid, so whatever else the compiler finds wrong is its own fault.
    fn lowering_error(&self, error: fusewire_ir::Error) -> Error {
        match error {
            fusewire_ir::Error::Unsupported(why) => {
                Error::new(ErrorKind::Unsupported, format!("`{}`: {why}", self.device().name))
            }
            fault => Error::new(ErrorKind::Internal, format!("a fault in Fusewire's compiler: {fault}")),
        }
    }

    fn optimise(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Arc<Optimised<B>>> {
        self.pool.check_process()?;
        let graphs = &self.graphs[usize::from(passes.are_reproducible())];
        if let Some(known) = graphs.get(graph).filter(|known| known.passes == *passes) {
            return Ok(known);
        }
        self.validate(graph, arguments)?;
        let passed = passes.run(graph, |_, _| {})?;
        let leaves = passed.nodes().map(|(_, node)| node);
        let leaves =
            leaves.filter(|node| matches!(node.operation, Operation::Input(_) | Operation::Parameter(_)));
        let optimised = Arc::new(Optimised {
            passes: passes.clone(),
            leaves: leaves.cloned().collect(),
            graph: passed,
            plans: Mutex::new(Plans { all: Vec::new(), latest: None }),
        });
        graphs.insert(graph.clone(), optimised.clone(), graph.len() + ENTRY_WEIGHT);
        Ok(optimised)
    }

    fn plan(&self, optimised: &Optimised<B>, arguments: &Arguments) -> Result<Arc<Plan<B>>> {
        // The lock is held while compiling, so that threads with the same graph compile it once.
        let Plans { all, latest } = &mut *optimised.plans.lock();
        if let Some((_, plan)) = latest.as_ref().filter(|(sizes, _)| *sizes == arguments.sizes) {
            return arguments.check_leaves(optimised.leaves.iter()).map(|()| plan.clone());
        }
        let plan = self.plan_among(all, optimised, arguments)?;
        *latest = Some((arguments.sizes.clone(), plan.clone()));
        Ok(plan)
    }

    fn plan_among(
        &self,
        plans: &mut Vec<Arc<Plan<B>>>,
        optimised: &Optimised<B>,
        arguments: &Arguments,
    ) -> Result<Arc<Plan<B>>> {
        let index_type = arguments.check(&optimised.graph)?;
        if let Some(plan) =
            plans.iter().find(|plan| plan.index_type == index_type && plan.program.accepts(&arguments.sizes))
        {
            return Ok(plan.clone());
        }
        self.plans.fetch_add(1, Relaxed);
        let (program, code) = self.compile(optimised, &arguments.sizes)?;
        plans.truncate(MAX_PLANS_PER_GRAPH - 1);
        plans.insert(0, Arc::new(Plan { program, code, index_type }));
        Ok(plans[0].clone())
    }

    /// Lowers and compiles, with smaller groups each time that the driver finds a kernel too large for its own.
    fn compile(&self, optimised: &Optimised<B>, sizes: &[u64]) -> Result<(Program, Compiled<B>)> {
        let backend = &self.pool.backend;
        let mut capabilities = Cow::Borrowed(self.capabilities(&optimised.passes)?);
        loop {
            let program = self.lower(optimised, &capabilities, sizes)?;
            let kernels = all_kernels(&program);
            let codes = self.compiler.codes(backend, &kernels)?;
            let limits = codes.iter().map(|code| backend.max_group_size(code).max(1));
            let exceeded = limits.zip(kernels).filter(|(limit, kernel)| *limit < kernel.group_size);
            match exceeded.map(|(limit, _)| limit).min().filter(|&limit| limit < capabilities.max_group_size)
            {
                Some(limit) => capabilities.to_mut().max_group_size = limit,
                None => {
                    let code = arranged(&program, "", &mut codes.into_iter());
                    return Ok((program, code));
                }
            }
        }
    }

    fn run(
        &self,
        graph: &Graph,
        arguments: &Arguments,
        passes: &Passes,
        (donated, timings): (Option<&Data>, Option<&RefCell<Vec<Timing>>>),
    ) -> Result<Vec<Data>> {
        let plan = self.plan(&*self.optimise(graph, arguments, passes)?, arguments)?;
        let inputs: Vec<Data> =
            arguments.arrays.iter().map(|data| self.import(data)).collect::<Result<_>>()?;
        let run = Run {
            pool: &self.pool,
            sizes: &arguments.sizes,
            launches: &self.launches,
            donated,
            first_checked_input: None,
            timings,
        };
        run.program(&plan.program, &plan.code, inputs, &arguments.scalars)
    }

    fn list_kernels(
        &self,
        program: &Program,
        place: &str,
        sections: &mut Vec<(String, String)>,
    ) -> Result<()> {
        for (number, kernel) in program.kernels.iter().enumerate() {
            sections.push((format!("kernel {number}{place}"), kernel.to_string()));
            sections.push((format!("code for kernel {number}{place}"), self.pool.backend.listing(kernel)?));
        }
        program.loops().enumerate().try_for_each(|(number, body)| {
            self.list_kernels(body, &format!(" of loop {number}{place}"), sections)
        })
    }

    fn lower(&self, optimised: &Optimised<B>, capabilities: &Capabilities, sizes: &[u64]) -> Result<Program> {
        lower(&optimised.graph, &optimised.passes, capabilities, sizes, |_, _| {})
            .map_err(|error| self.lowering_error(error))
    }
}

/// A program's own kernels, and then those of each loop in turn.
fn all_kernels(program: &Program) -> Vec<&Kernel> {
    program.kernels.iter().chain(program.loops().flat_map(all_kernels)).collect()
}

/// Gives each kernel its code, from a list in the order of [`all_kernels`].
fn arranged<B: Backend>(
    program: &Program,
    place: &str,
    codes: &mut impl Iterator<Item = Arc<B::Code>>,
) -> Compiled<B> {
    let kernels = (0..program.kernels.len()).zip(&mut *codes).map(|(number, code)| CompiledKernel {
        title: format!("kernel {number}{place}"),
        code,
        estimate: Arc::default(),
    });
    let kernels = kernels.collect();
    let loops = program.loops().enumerate();
    let loops = loops.map(|(number, body)| arranged(body, &format!(" of loop {number}{place}"), codes));
    Compiled { kernels, loops: loops.collect() }
}

impl<B: Backend> Drop for Pipeline<B> {
    fn drop(&mut self) {
        if self.pool.check_process().is_err() {
            self.graphs.iter_mut().for_each(Cache::leak);
            self.compiler.leak();
            std::mem::forget(self.pool.clone());
        }
    }
}

impl<B: Backend> Evaluator for Pipeline<B> {
    fn device(&self) -> &Device {
        self.pool.backend.device()
    }

    fn is_lost(&self) -> bool {
        self.pool.backend.is_lost()
    }

    fn can_reproduce(&self) -> bool {
        true
    }

    fn import(&self, data: &Data) -> Result<Data> {
        if data.downcast_ref::<Resident<B>>().is_some_and(|resident| resident.belongs_to(&self.pool)) {
            return Ok(data.clone());
        }
        Ok(Arc::new(self.pool.upload(&data.to_host()?)?))
    }

    fn upload(&self, bytes: &[u8]) -> Result<Data> {
        Ok(Arc::new(self.pool.copy(bytes)?))
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.run(graph, arguments, passes, (None, None))
    }

    fn evaluate_over(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.run(graph, arguments, passes, (arguments.arrays.first(), None))
    }

    fn takes_extra_work(&self) -> bool {
        true
    }

    fn profile(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Timing>> {
        let timings = RefCell::default();
        self.run(graph, arguments, passes, (None, Some(&timings)))?;
        Ok(timings.into_inner())
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
        self.validate(graph, arguments)?;
        let mut explanation = Explanation::new(graph, arguments);
        let sections = &mut explanation.sections;
        explanation.graph = passes.run(graph, |pass, changed| {
            sections.push((format!("after {pass}"), changed.map_or("no change".into(), Graph::to_string)));
        })?;
        let observe =
            |title: &str, text: &dyn std::fmt::Display| sections.push((title.into(), text.to_string()));
        let program =
            lower(&explanation.graph, passes, self.capabilities(passes)?, &arguments.sizes, observe)
                .map_err(|error| self.lowering_error(error))?;
        self.list_kernels(&program, "", sections)?;
        let summary =
            crate::summary::summary(&program, &arguments.sizes, self.device().capabilities.emulated);
        sections.insert(0, ("summary".into(), summary));
        Ok(explanation)
    }

    fn precompile(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Binary>> {
        let optimised = self.optimise(graph, arguments, passes)?;
        arguments.check(&optimised.graph)?;
        let program = self.lower(&optimised, self.capabilities(passes)?, &arguments.sizes)?;
        let kernels = all_kernels(&program).into_iter().unique();
        let binaries = kernels.map(|kernel| self.compiler.binary(&self.pool.backend, kernel));
        binaries.flatten_ok().collect()
    }

    fn offer(&self, binary: &Binary) {
        self.compiler.offer(binary);
    }

    fn clear_caches(&self) {
        self.graphs.iter().for_each(Cache::clear);
        self.compiler.clear();
        self.pool.release();
    }

    fn finish(&self) -> Result<()> {
        self.pool.finish()
    }

    fn stats(&self) -> Stats {
        let [plans, compiles, loads, launches] =
            [&self.plans, &self.compiler.compiles, &self.compiler.loads, &self.launches]
                .map(|count| count.load(Relaxed));
        Stats { plans, compiles, loads, launches, ..self.pool.usage() }
    }
}
