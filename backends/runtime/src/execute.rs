//! Runs a host program.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fusewire_ir::program::{BufferId, Launch, LibraryCall, Program, Reading, Repeat, Step, Take};
use fusewire_ir::{DType, Scalar};
use itertools::Itertools;

use crate::pace::Estimate;
use crate::pool::{Pool, Resident};
use crate::{
    Backend, Data, Device, Error, ErrorKind, HostData, Result, Storage, Timing, check_interrupt, zeroed,
};

/// A run of light trips starts at this many, and grows while it is short. An interruption waits for its end.
const FIRST_RUN: i32 = 64;
const SHORT_RUN: Duration = Duration::from_millis(1);

/// The code for a program's kernels, and for those of each of its loops.
pub(crate) struct Compiled<B: Backend> {
    pub kernels: Vec<CompiledKernel<B>>,
    pub loops: Vec<Compiled<B>>,
}

pub(crate) struct CompiledKernel<B: Backend> {
    pub title: String,
    pub code: Arc<B::Code>,
    pub estimate: Arc<Estimate>,
}

/// One evaluation, at sizes that were checked against the program's graph and its guards.
pub(crate) struct Run<'a, B: Backend> {
    pub pool: &'a Arc<Pool<B>>,
    pub sizes: &'a [u64],
    pub launches: &'a AtomicU64,
    /// An input that may be written over, though the caller holds it too.
    pub donated: Option<&'a Data>,
    /// The inputs from this one on are those of a loop's earlier trip, which has made any checks on them.
    pub first_checked_input: Option<u32>,
    /// If this is there, each launch is waited for and timed.
    pub timings: Option<&'a RefCell<Vec<Timing>>>,
}

/// What a program holds as it runs.
struct Frame {
    host: Vec<Scalar>,
    buffers: Vec<Option<Data>>,
}

impl Frame {
    fn held(&self, id: BufferId) -> &Data {
        self.buffers[id].as_ref().expect("a verified program uses only the buffers that it holds")
    }

    /// The value of a `bool` or an `i32`.
    fn read(&self, reading: Reading) -> Result<i32> {
        match reading {
            Reading::Host(slot) => Ok(self.host[slot].to_int() as i32),
            Reading::Buffer(id) => read(self.held(id)),
        }
    }
}

fn read(data: &Data) -> Result<i32> {
    Ok(if data.size() == 1 { data.to_vec::<u8>()?[0].into() } else { data.to_vec()?[0] })
}

impl<B: Backend> Run<'_, B> {
    /// The inputs are resident in the pool, and have the sizes that the program says.
    pub fn program(
        &self,
        program: &Program,
        code: &Compiled<B>,
        inputs: Vec<Data>,
        parameters: &[Scalar],
    ) -> Result<Vec<Data>> {
        let buffers = program
            .buffers
            .iter()
            .map(|buffer| buffer.input.map(|slot| inputs[slot as usize].clone()))
            .collect();
        drop(inputs);
        let mut frame = Frame { host: program.host_scalars(parameters, self.sizes), buffers };
        let mut loops = code.loops.iter();
        for step in &program.steps {
            match step {
                Step::Allocate(id) => self.allocate(program, *id, &mut frame)?,
                Step::Launch(launch) => self.start(launch, code, &frame)?,
                Step::Take(take) => self.take(program, take, code, &mut frame)?,
                Step::Repeat(repeat) => {
                    self.repeat(repeat, loops.next().expect("each loop was compiled"), &mut frame)?
                }
                Step::Library(call) => {
                    self.timed(call.library.name, || self.call(program, call, &mut frame))?
                }
                Step::Require(holds, failure) => {
                    if !self.was_checked(program, *holds) && frame.read(*holds)? == 0 {
                        return Err(failure.into());
                    }
                }
                Step::Release(id) => frame.buffers[*id] = None,
            }
        }
        Ok(program.outputs.iter().map(|&id| frame.held(id).clone()).collect())
    }

    /// Reading a buffer waits for the device.
    fn was_checked(&self, program: &Program, holds: Reading) -> bool {
        let Reading::Buffer(id) = holds else { return false };
        program.buffers[id].input.zip(self.first_checked_input).is_some_and(|(slot, first)| slot >= first)
    }

    fn new_buffer(&self, program: &Program, id: BufferId) -> Result<Resident<B>> {
        let buffer = &program.buffers[id];
        self.pool.allocate(buffer.len.evaluate(self.sizes) as u128 * buffer.dtype.bytes() as u128)
    }

    fn allocate(&self, program: &Program, id: BufferId, frame: &mut Frame) -> Result<()> {
        frame.buffers[id] = Some(Arc::new(self.new_buffer(program, id)?));
        Ok(())
    }

    /// Arrays that the host cannot reach where they are go there and back.
    fn call(&self, program: &Program, call: &LibraryCall, frame: &mut Frame) -> Result<()> {
        check_interrupt()?;
        let operands = call.operands.iter().map(|&id| frame.held(id));
        let downloads: Vec<Option<HostData>> = operands
            .clone()
            .map(|data| data.on_host().is_none().then(|| data.to_host()).transpose())
            .try_collect()?;
        let operands = operands.zip(&downloads).map(|(data, download)| match download {
            Some(download) => download.bytes(),
            None => data.on_host().expect("it was not downloaded"),
        });
        let mut results: Vec<_> =
            call.results.iter().map(|&id| self.new_buffer(program, id)).try_collect()?;
        let mut uploads: Vec<Vec<u64>> = vec![Vec::new(); results.len()];
        let places = results.iter_mut().zip(&mut uploads).map(|(result, upload)| {
            let size = result.size();
            result.on_host_mut().map(Ok).unwrap_or_else(|| {
                *upload = zeroed(size.div_ceil(size_of::<u64>()))?;
                Ok::<_, Error>(&mut bytemuck::cast_slice_mut(upload)[..size])
            })
        });
        (call.library.work)(&operands.collect_vec(), &mut places.collect::<Result<Vec<_>>>()?)?;
        for ((&id, mut result), upload) in call.results.iter().zip(results).zip(uploads) {
            if !upload.is_empty() {
                result.write(&bytemuck::cast_slice(&upload)[..result.size()])?;
            }
            frame.buffers[id] = Some(Arc::new(result));
        }
        Ok(())
    }

    fn start(&self, launch: &Launch, code: &Compiled<B>, frame: &Frame) -> Result<()> {
        check_interrupt()?;
        let kernel = &code.kernels[launch.kernel];
        let named = |error: Error| Error::new(error.kind(), format!("{}: {error}", kernel.title));
        self.timed(&kernel.title, || self.launch(launch, kernel, frame).map_err(named))
    }

    fn take(&self, program: &Program, take: &Take, code: &Compiled<B>, frame: &mut Frame) -> Result<()> {
        let from = frame.held(take.from);
        let is_donated = || {
            let names = frame.buffers.iter().flatten().filter(|held| Arc::ptr_eq(held, from));
            self.donated.is_some_and(|donated| Arc::ptr_eq(donated, from)) && names.count() == 1
        };
        let is_unshared = take.is_last_use && (Arc::strong_count(from) == 1 || is_donated());
        if is_unshared && from.downcast_ref::<Resident<B>>().is_some_and(Resident::is_writable) {
            frame.buffers[take.to] = frame.buffers[take.from].take();
            return Ok(());
        }
        self.allocate(program, take.to, frame)?;
        self.start(&take.copy, code, frame)?;
        frame.buffers[take.from].take_if(|_| take.is_last_use);
        Ok(())
    }

    fn repeat(&self, repeat: &Repeat, code: &Compiled<B>, frame: &mut Frame) -> Result<()> {
        let mut parameters = [Scalar::from(0)]
            .into_iter()
            .chain(repeat.scalars.iter().map(|&slot| frame.host[slot]))
            .collect_vec();
        let trips = if frame.read(repeat.go)? == 0 { 0 } else { frame.read(repeat.bound)? };
        let mut state = repeat.inputs.iter().map(|&id| frame.held(id).clone()).collect_vec();
        let captured = state.split_off(repeat.results.len());
        repeat.last_uses.iter().for_each(|&id| frame.buffers[id] = None);
        // The state is moved through the body, which can then update it in place.
        let mut body = Run { donated: None, first_checked_input: None, ..*self };
        let (mut trip, mut run) = (0, if repeat.in_runs { FIRST_RUN } else { 1 });
        parameters.extend(repeat.in_runs.then(|| Scalar::from(0)));
        while trip < trips {
            check_interrupt()?;
            parameters[0] = trip.into();
            trip = trips.min(trip.saturating_add(run));
            let start = repeat.in_runs.then(Instant::now);
            if let ([.., stop], true) = (&mut parameters[..], repeat.in_runs) {
                *stop = trip.into();
            }
            state.extend(captured.iter().cloned());
            state = body.program(&repeat.body, code, state, &parameters)?;
            body.first_checked_input = Some(repeat.results.len() as u32);
            let go_on = state.drain(repeat.results.len()..).next();
            if go_on.map(|go_on| read(&go_on)).transpose()? == Some(0) {
                break;
            }
            if let Some(start) = start.filter(|_| trip < trips) {
                self.pool.finish()?;
                run = run.saturating_mul(if start.elapsed() < SHORT_RUN { 4 } else { 1 });
            }
        }
        repeat.results.iter().zip(state).for_each(|(&id, state)| frame.buffers[id] = Some(state));
        Ok(())
    }

    fn timed(&self, kernel: &str, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(timings) = self.timings else { return launch() };
        self.pool.finish()?;
        let start = Instant::now();
        launch()?;
        self.pool.finish()?;
        let (time, mut timings) = (start.elapsed(), timings.borrow_mut());
        match timings.iter_mut().find(|timing| timing.kernel == kernel) {
            Some(timing) => (timing.launches, timing.time) = (timing.launches + 1, timing.time + time),
            None => timings.push(Timing { kernel: kernel.into(), launches: 1, time }),
        }
        Ok(())
    }

    fn launch(&self, launch: &Launch, kernel: &CompiledKernel<B>, frame: &Frame) -> Result<()> {
        let buffers = launch.buffers.iter().map(|&id| {
            let resident = frame.held(id).downcast_ref::<Resident<B>>();
            resident.and_then(Resident::buffer).expect("kernels get resident arrays that are not empty")
        });
        let scalars =
            launch.scalars.iter().map(|argument| argument.evaluate(&frame.host, self.sizes)).collect_vec();
        let groups = launch.groups.evaluate(self.sizes) as u64;
        let (backend, buffers) = (&self.pool.backend, buffers.collect_vec());
        let Device { name, capabilities, .. } = backend.device();
        if groups > u32::MAX.into() && capabilities.emulated.includes(DType::I64) {
            return Err(Error::new(ErrorKind::Unsupported, format!("`{name}` cannot run {groups} groups")));
        }
        self.launches.fetch_add(1, Relaxed);
        self.pool.launch((&kernel.estimate, &scalars), groups, |part| {
            // SAFETY: the program's verifier matched the arguments to the kernel, and showed that it writes only
            // buffers that this run allocated or took over. `Graph::check_sizes` and the guards keep its accesses in range.
            unsafe { backend.launch_part(&kernel.code, part, &buffers, &scalars) }
        })
    }
}
