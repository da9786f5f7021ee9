//! Compiles and launches kernels on one in-order queue.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use fusewire_ir::Scalar;
use fusewire_ir::kernel::Kernel;
use fusewire_runtime::{
    Backend, Batch, Device, Error, ErrorKind, Result, Staging, check_interrupt, is_interruptible,
};
use itertools::Itertools;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::error_codes::{CL_INVALID_BUFFER_SIZE, CL_OUT_OF_RESOURCES, ClError};
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::memory::{Buffer, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use parking_lot::Mutex;

use crate::code::Code;
use crate::cut_loops::Flag;
use crate::devices::{Found, found};
use crate::dialect::{EntryPoint, function, program};
use crate::health::{Health, Held};
use crate::pinned::{PIECE_BYTES, Pinned};

/// The host runs at most twice this many launches ahead, since each holds memory while it is queued.
const LAUNCHES_PER_MARK: u64 = 1024;

/// OpenCL cannot wait for a limited time, so such a wait asks again and again. Sleeps between the questions make it
/// late, so for a real GPU they start only after this long.
const SPIN_TIME: Duration = Duration::from_millis(5);
const SLEEP: Duration = Duration::from_micros(200);

/// A software device is left this long to compile a kernel before its first launch can be interrupted.
const COMPILE_TIME: Duration = Duration::from_millis(500);

const MAX_LOADED_PROGRAMS: usize = 8;

/// A program, which the first thread that wants it loads. It is `None` if the driver refused it.
type Loaded = Arc<OnceLock<Option<Held<Program>>>>;

/// An OpenCL device, as a [`Backend`].
///
/// llvmpipe leaves a work-item's loops after 65,535 trips in all. There, the launch of a kernel that has loops waits for
/// it, and fails with [`ErrorKind::Unsupported`] if one was cut short.
pub struct OpenCl {
    found: &'static Found,
    /// The number of launches, and the last mark among them.
    progress: Mutex<(u64, Option<Held<Event>>)>,
    /// The programs that were last loaded, with their binaries. The other kernels in them are usually wanted next.
    loaded: Mutex<VecDeque<(Vec<u8>, Loaded)>>,
    staging: Staging<Pinned>,
    /// It is there if the driver cuts loops.
    cut_flag: Option<Flag>,
    queue: Arc<Held<CommandQueue>>,
    context: Held<Context>,
    health: Arc<Health>,
}

impl OpenCl {
    /// Opens the device at a position in [`devices`](crate::devices), or the first.
    ///
    /// # Errors
    /// [`ErrorKind::Unavailable`] if there is no such device, or it cannot be used.
    pub fn open(index: Option<usize>) -> Result<OpenCl> {
        let (all, index) = (found()?, index.unwrap_or(0));
        let unavailable = |why: String| Error::new(ErrorKind::Unavailable, why);
        let found = all.get(index).ok_or_else(|| {
            let listed =
                all.iter().map(|Found { device, .. }| format!("`{}` ({})", device.name, device.description));
            unavailable(format!(
                "there is no `opencl:{index}`; the OpenCL devices are {}",
                listed.format(", ")
            ))
        })?;
        OpenCl::new(found)
    }

    fn new(found: &'static Found) -> Result<OpenCl> {
        let unavailable = |why: String| Error::new(ErrorKind::Unavailable, why);
        let unopened =
            |error: ClError| unavailable(format!("`{}` cannot be opened: {error}", found.device.name));
        let context = Context::from_device(&found.handle).map_err(unopened)?;
        #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
        let queue = CommandQueue::create_default(&context, 0).map_err(unopened)?;
        let health = Health::new(&found.device.name);
        let (queue, context) = (Arc::new(health.hold(queue, 0)), health.hold(context, 0));
        let cut_flag =
            found.cuts_loops.then(|| Flag::new(&context, &health)).transpose().map_err(unopened)?;
        let (progress, loaded, staging) = Default::default();
        Ok(OpenCl { found, progress, loaded, staging, cut_flag, queue, context, health })
    }

    fn options(&self) -> &'static str {
        // Some drivers print their warnings on the process's standard error.
        if self.found.rounds_correctly { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" }
    }

    fn build(&self, kernels: &[&Kernel]) -> Result<(Vec<Mutex<Code>>, Program)> {
        let functions = kernels.iter().map(|kernel| function(kernel, self.found)).collect_vec();
        let built =
            Program::create_and_build_from_source(&self.context, &program(&functions), self.options());
        let built = built.map_err(|log| {
            Error::new(
                ErrorKind::Device,
                format!("`{}` could not compile a kernel: {log}", self.device().name),
            )
        })?;
        let codes = functions.iter().map(|function| self.code(function, &built));
        Ok((codes.try_collect()?, built))
    }

    fn place_for(&self, binary: &[u8]) -> Loaded {
        let mut loaded = self.loaded.lock();
        if let Some((_, known)) = loaded.iter().find(|(known, _)| known == binary) {
            return known.clone();
        }
        loaded.truncate(MAX_LOADED_PROGRAMS - 1);
        loaded.push_front((binary.to_vec(), Loaded::default()));
        loaded[0].1.clone()
    }

    fn code(&self, function: &EntryPoint, program: &Program) -> Result<Mutex<Code>> {
        let code = Code::new(program, function, (self.found, &self.health), self.cut_flag.as_ref());
        code.map(Mutex::new).map_err(|error| self.health.refused("load a kernel", error))
    }

    /// Enqueues some groups, in as many ranges as the driver needs.
    ///
    /// # Safety
    /// The arguments are set, as for [`Backend::launch_part`].
    unsafe fn enqueue(&self, code: &Code, groups: Range<u64>) -> Result<()> {
        let step = self.found.max_range_items.map_or(usize::MAX, |items| items as usize / code.group_size);
        for first in groups.clone().step_by(step) {
            // SAFETY: the caller's promise.
            let enqueued = unsafe {
                code.enqueue(&self.queue, first..groups.end.min(first.saturating_add(step as u64)))
            };
            enqueued.map_err(|error| self.health.refused("launch a kernel", error))?;
        }
        Ok(())
    }

    fn out_of_memory(&self, bytes: usize, why: impl std::fmt::Display) -> Error {
        let message =
            format!("out of memory: `{}` cannot allocate {bytes} bytes ({why})", self.device().name);
        Error::new(ErrorKind::OutOfMemory, message)
    }

    /// An event that completes with all the work that is queued now.
    fn mark(&self) -> Result<Held<Event>> {
        // SAFETY: the list of events is empty.
        let mark = unsafe { self.queue.enqueue_marker_with_wait_list(&[]) };
        Ok(self.health.hold(mark.map_err(|error| self.health.refused("mark its queue", error))?, 0))
    }

    /// PoCL compiles for each range of sizes on its own threads, and crashes if the process exits meanwhile.
    fn finish_first_launch(&self) -> Result<()> {
        if !is_interruptible() {
            return self.finish();
        }
        let mut time = COMPILE_TIME;
        while !self.finish_within(time)? {
            check_interrupt()?;
            time = COMPILE_TIME / 10;
        }
        Ok(())
    }

    fn keep_pace(&self) -> Result<()> {
        let mut progress = self.progress.lock();
        progress.0 += 1;
        if !progress.0.is_multiple_of(LAUNCHES_PER_MARK) {
            return Ok(());
        }
        let earlier = progress.1.replace(self.mark()?);
        drop(progress);
        self.health.waited(earlier.as_ref().map_or(Ok(()), |earlier| earlier.wait()))
    }

    fn source(&self, kernel: &Kernel) -> String {
        program(&[function(kernel, self.found)])
    }

    fn pin(&self) -> Result<Pinned> {
        Pinned::new(&self.context, &self.queue, &self.health)
    }

    fn write_in_pieces(&self, buffer: &Buffer<u8>, bytes: &[u8]) -> Result<()> {
        self.staging.spread(
            bytes.chunks(PIECE_BYTES).enumerate(),
            || self.pin(),
            |pinned, piece| pinned.write(buffer, piece),
        )
    }

    fn read_in_pieces(&self, buffer: &Buffer<u8>, bytes: &mut [u8]) -> Result<()> {
        self.staging.spread(
            bytes.chunks_mut(PIECE_BYTES).enumerate(),
            || self.pin(),
            |pinned, piece| pinned.read(buffer, piece),
        )
    }
}

impl Backend for OpenCl {
    type Buffer = Held<Buffer<u8>>;
    type Code = Mutex<Code>;

    fn device(&self) -> &Device {
        &self.found.device
    }

    fn survives_fork(&self) -> bool {
        false
    }

    fn is_lost(&self) -> bool {
        self.health.has_failed()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Mutex<Code>> {
        Ok(self.build(&[kernel])?.0.remove(0))
    }

    fn max_group_size(&self, code: &Mutex<Code>) -> u32 {
        code.lock().max_group_size
    }

    fn binary_key(&self, kernel: &Kernel) -> Option<String> {
        Some(format!("{}\n{}\n{}", self.found.driver, self.options(), self.source(kernel)))
    }

    fn compile_binary(&self, kernel: &Kernel) -> Result<(Mutex<Code>, Option<Vec<u8>>)> {
        self.compile_together(&[kernel]).map(|(mut codes, binary)| (codes.remove(0), binary))
    }

    /// PoCL keeps a cache of its own, by whole programs, which batches would miss.
    fn compiles_together(&self) -> bool {
        self.device().hardware
    }

    fn compile_together(&self, kernels: &[&Kernel]) -> Result<Batch<Mutex<Code>>> {
        let (codes, program) = self.build(kernels)?;
        // The context has one device.
        let binary = program.get_binaries().ok().and_then(|mut binaries| binaries.pop());
        Ok((codes, binary.filter(|binary| !binary.is_empty())))
    }

    unsafe fn load_binary(&self, kernel: &Kernel, binary: &[u8]) -> Option<Mutex<Code>> {
        let load = || Program::create_and_build_from_binary(&self.context, &[binary], self.options()).ok();
        let place = self.place_for(binary);
        let program = place.get_or_init(|| load().map(|program| self.health.hold(program, 0))).as_ref()?;
        self.code(&function(kernel, self.found), program).ok()
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        Ok(self.source(kernel))
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer> {
        // Drivers promise memory that they lack, and then swap or fail in some later call.
        let (used, total) = (self.health.allocated(), self.found.memory_bytes);
        if bytes as u64 > total.saturating_sub(used) {
            return Err(self.out_of_memory(bytes, format!("{used} of its {total} are in use")));
        }
        // PoCL aborts if it finds no memory at the first use, but reports a failure to find the host's now.
        let flags = CL_MEM_READ_WRITE | if self.device().hardware { 0 } else { CL_MEM_ALLOC_HOST_PTR };
        // SAFETY: no host pointer is given, and the fill is within the buffer, which has at least 64 bytes.
        let buffer = unsafe {
            Buffer::<u8>::create(&self.context, flags, bytes, ptr::null_mut()).and_then(|mut buffer| {
                // A software device has its memory by now, and Oclgrind would take the fill's size for the buffer's.
                if !self.device().hardware {
                    return Ok(buffer);
                }
                // The first use is what takes the memory.
                self.queue.enqueue_fill_buffer(&mut buffer, &[0; 4], 0, 4, &[]).map(|_| buffer)
            })
        };
        buffer.map(|buffer| self.health.hold(buffer, bytes as u64)).map_err(|error| match error.0 {
            CL_OUT_OF_RESOURCES | CL_INVALID_BUFFER_SIZE => self.out_of_memory(bytes, error),
            _ => self.health.refused(&format!("allocate {bytes} bytes"), error),
        })
    }

    fn write(&self, buffer: &mut Self::Buffer, bytes: &[u8]) -> Result<()> {
        if self.found.is_discrete && bytes.len() > PIECE_BYTES {
            return self.write_in_pieces(buffer, bytes);
        }
        // SAFETY: the call blocks until it has done with `bytes`, and the driver checks the range.
        let written = unsafe { self.queue.enqueue_write_buffer(buffer, CL_BLOCKING, 0, bytes, &[]) };
        self.health.completed("upload an array", written)
    }

    fn read(&self, buffer: &Self::Buffer, bytes: &mut [u8]) -> Result<()> {
        if self.found.is_discrete && bytes.len() > PIECE_BYTES {
            return self.read_in_pieces(buffer, bytes);
        }
        // SAFETY: the call blocks until it has filled `bytes`, and the driver checks the range.
        let read = unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, bytes, &[]) };
        self.health.completed("download an array", read)
    }

    unsafe fn launch(
        &self,
        code: &Mutex<Code>,
        groups: u64,
        buffers: &[&Self::Buffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_part(code, 0..groups, buffers, scalars) }
    }

    fn cuts_launches(&self) -> bool {
        self.device().hardware
    }

    unsafe fn launch_part(
        &self,
        code: &Mutex<Code>,
        groups: Range<u64>,
        buffers: &[&Self::Buffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        let scalars = &self.device().capabilities.emulated.arguments(scalars);
        let mut code = code.lock();
        // SAFETY: the caller vouches for the arguments.
        let set = unsafe { code.set_arguments(buffers, scalars) };
        set.map_err(|error| self.health.refused("launch a kernel", error))?;
        // SAFETY: the lock keeps them until the launch has copied them.
        let launch = || unsafe { self.enqueue(&code, groups.clone()) };
        match self.cut_flag.as_ref().filter(|_| code.reports_cut_loops) {
            Some(flag) => flag.watch(self.device(), &self.queue, launch)?,
            None => launch()?,
        }
        let size = 1 << (groups.end - groups.start).saturating_mul(code.group_size as u64).ilog2();
        let first = code.sizes_run & size == 0;
        code.sizes_run |= size;
        drop(code);
        if first && !self.device().hardware {
            self.finish_first_launch()?;
        }
        self.health.waited(self.queue.flush())?;
        self.keep_pace()
    }

    fn finish(&self) -> Result<()> {
        self.health.waited(self.queue.finish())
    }

    fn finish_within(&self, time: Duration) -> Result<bool> {
        let (start, mark) = (Instant::now(), self.mark()?);
        self.health.waited(self.queue.flush())?;
        // The states count down to completion, and errors are below it.
        while mark.command_execution_status().is_ok_and(|state| state.0 > CL_COMPLETE) {
            match start.elapsed() {
                waited if waited >= time => return Ok(false),
                waited if waited < SPIN_TIME && self.device().hardware => thread::yield_now(),
                _ => thread::sleep(SLEEP),
            }
        }
        self.health.waited(mark.wait()).map(|()| true)
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        // No result is left to report a failure for.
        let _ = self.finish();
    }
}

#[cfg(test)]
mod tests {
    use fusewire_ir::kernel::{Address, Builder, Source};
    use fusewire_ir::{DType, Op};

    use super::*;
    use crate::dialect::{Ptx, RECIPROCAL_ROOT};

    fn open() -> Option<OpenCl> {
        fusewire_skip::unless_absent(OpenCl::open(None))
    }

    #[test]
    fn pieces_arrive_in_their_places() {
        let Some(backend) = open() else { return };
        let bytes = (0..3 * PIECE_BYTES + 5).map(|at| (at % 251) as u8).collect_vec();
        let buffer = backend.allocate(4 * PIECE_BYTES).unwrap();
        backend.write_in_pieces(&buffer, &bytes).unwrap();
        let [mut whole, mut in_pieces] = [(); 2].map(|()| vec![0; bytes.len()]);
        // SAFETY: the call blocks until it has filled the bytes.
        unsafe { backend.queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut whole, &[]) }.unwrap();
        backend.read_in_pieces(&buffer, &mut in_pieces).unwrap();
        assert!(whole == bytes && in_pieces == bytes);
    }

    #[test]
    fn a_launch_that_is_cut_into_ranges_runs_each_work_item_once() {
        let Some(usual) = open() else { return };
        let mut found = usual.found.clone();
        found.max_range_items = Some(14);
        let backend = OpenCl::new(Box::leak(Box::new(found))).unwrap();
        let mut b = Builder::new(DType::I32, 4);
        let [group, local] = [Source::GroupId, Source::LocalId].map(|id| b.define(id));
        let first = b.apply_int(Op::Mul, group, 4);
        let id = b.apply(Op::Add, &[first, local]);
        let at = Address::new(b.buffer(DType::I32, true), id);
        let old = b.load(at);
        let new = b.apply(Op::Add, &[old, id]);
        b.store(at, &[new]);
        let code = backend.compile(&b.finish()).unwrap();
        assert!(backend.max_group_size(&code) >= 4);
        for groups in [2, 3, 4, 9, 11] {
            let (mut buffer, mut bytes) = (backend.allocate(256).unwrap(), [1i32.to_ne_bytes(); 64]);
            backend.write(&mut buffer, bytes.as_flattened()).unwrap();
            // SAFETY: the kernel takes one buffer, which has a word for each work-item.
            unsafe { backend.launch(&code, groups as u64, &[&buffer], &[]) }.unwrap();
            backend.read(&buffer, bytes.as_flattened_mut()).unwrap();
            let wanted = (0..64).map(|id| if id < groups * 4 { id + 1 } else { 1 }).collect_vec();
            assert_eq!(bytes.map(i32::from_ne_bytes)[..], wanted);
        }
    }

    #[test]
    fn the_reciprocal_root_has_the_bits_of_a_root_and_a_division_for_every_float() {
        let Some(backend) = open().filter(|backend| backend.found.ptx >= Ptx::Basic) else {
            return eprintln!("skipped: the first OpenCL device is not NVIDIA's");
        };
        let source = format!(
            "#pragma OPENCL FP_CONTRACT OFF\n{RECIPROCAL_ROOT}
            kernel void count(global uint *right, int first_group) {{
              uint same = 0;
              for (uint low = 0; low < 256; low++) {{
                float x = as_float((uint)get_global_id(0) << 8 | low);
                same += as_uint(reciprocal_root(x)) == as_uint(1.0f / sqrt(x));
              }}
              if (same == 256) atomic_inc(right);
            }}"
        );
        let program =
            Program::create_and_build_from_source(&backend.context, &source, backend.options()).unwrap();
        let mut counter = function(&Builder::new(DType::I32, 256).finish(), backend.found);
        (counter.name, counter.zeros) = ("count".into(), 1..1);
        let (code, mut right) = (backend.code(&counter, &program).unwrap(), [0; 4]);
        let mut buffer = backend.allocate(64).unwrap();
        backend.write(&mut buffer, &right).unwrap();
        // SAFETY: the kernel takes one buffer, and writes its first word.
        unsafe { backend.launch(&code, 1 << 16, &[&buffer], &[]) }.unwrap();
        backend.read(&buffer, &mut right).unwrap();
        assert_eq!(u32::from_ne_bytes(right), 1 << 24);
    }
}
