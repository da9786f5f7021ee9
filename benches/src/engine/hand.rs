//! Hand-written OpenCL, which shows what the device can do. The kernels are in `hand.cl`.

use std::ptr;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow};
use bytemuck::{cast_slice, pod_collect_to_vec};
use itertools::Itertools;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::{Engine, Loaded, Sample};
use crate::case::{Case, Expected, Observed, with_bytes};

const GROUP_SIZE: usize = 256;

pub struct Hand {
    queue: CommandQueue,
    context: Context,
    description: String,
    on_gpu: bool,
}

/// How a kernel is launched.
struct Form {
    items: usize,
    /// OpenCL's name for the results' type.
    result: &'static str,
    /// Whether it adds to results that start at zero.
    accumulates: bool,
}

/// `None` if there is no such kernel, or its groups do not tile that shape.
fn form(workload: &str, shape: &[usize]) -> Option<Form> {
    let (len, first, last) = (shape.iter().product::<usize>(), *shape.first()?, *shape.last()?);
    let (tiles, items, result) = match workload {
        "axpy" | "black_scholes" => (len % 1024 == 0, len / 4, "float"),
        "pi" => (len % 16384 == 0, len / 64, "int"),
        "life" => (last % 128 == 0, len / 32, "uchar"),
        "blur" => (last % 128 == 0, len / 32, "float"),
        "rotate" => (first % 16 == 0, len / 4, "float"),
        "mandelbrot" => (len % 32 == 0, len * len, "int"),
        "softmax" => (last % 1024 == 0 && last <= 16384, first * GROUP_SIZE, "float"),
        "histogram" => (len % 32768 == 0, len / 128, "int"),
        "matmul" => (last % 128 == 0, len / 64, "float"),
        "nbody" => (len % 32 == 0, len * 8, "float"),
        _ => return None,
    };
    tiles.then_some(Form { items, result, accumulates: matches!(workload, "pi" | "histogram") })
}

impl Hand {
    pub const NAME: &str = "hand";

    /// Opens the first device of that kind.
    pub fn new(on_gpu: bool) -> Result<Hand> {
        let (platforms, kind) = (
            opencl3::platform::get_platforms()?,
            if on_gpu { CL_DEVICE_TYPE_GPU } else { CL_DEVICE_TYPE_ALL },
        );
        let mut ids = platforms.iter().flat_map(|platform| platform.get_devices(kind).unwrap_or_default());
        let device = Device::new(ids.next().context("`hand` needs an OpenCL device")?);
        let context = Context::from_device(&device)?;
        #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
        let queue = CommandQueue::create_default(&context, 0)?;
        Ok(Hand { queue, context, description: format!("hand-written OpenCL on {}", device.name()?), on_gpu })
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer<u8>> {
        // SAFETY: no host pointer is given.
        Ok(unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) }?)
    }

    fn upload(&self, bytes: &[u8]) -> Result<Buffer<u8>> {
        let mut buffer = self.allocate(bytes.len())?;
        // SAFETY: the call blocks until it has done with the bytes.
        unsafe { self.queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, bytes, &[]) }?;
        Ok(buffer)
    }

    /// # Safety
    /// The kernel takes these buffers, and that many work-items stay within them.
    unsafe fn launch<'a>(
        &self,
        kernel: &Kernel,
        buffers: impl IntoIterator<Item = &'a Buffer<u8>>,
        items: usize,
        group_size: usize,
    ) -> Result<()> {
        let mut launch = ExecuteKernel::new(kernel);
        // SAFETY: the caller vouches for it.
        unsafe {
            buffers.into_iter().for_each(|buffer| _ = launch.set_arg(buffer));
            launch
                .set_global_work_size(items)
                .set_local_work_size(group_size)
                .enqueue_nd_range(&self.queue)?;
        }
        Ok(self.queue.flush()?)
    }
}

impl Engine for Hand {
    fn name(&self) -> &str {
        Hand::NAME
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn on_gpu(&self) -> bool {
        self.on_gpu
    }

    fn is_peer(&self) -> bool {
        false
    }

    fn load<'a>(&'a self, workload: &str, case: &'a Case) -> Result<Option<Box<dyn Loaded + 'a>>> {
        let shape = case.inputs.first().map_or(Ok(Vec::new()), |input| input.shape())?;
        let Some(form) = form(workload, &shape) else { return Ok(None) };
        let (len, first, last) = (shape.iter().product::<usize>(), shape[0], shape[shape.len() - 1]);
        let options =
            format!("-w -D IS_{workload} -D N={len} -D H={first} -D W={last} -D RESULT={}", form.result);
        let inputs =
            case.inputs.iter().map(|input| with_bytes(input, |bytes| self.upload(bytes))).try_collect()?;
        let outputs = case
            .expected
            .iter()
            .map(|at| self.allocate(at.shape.iter().product::<usize>() * 4))
            .try_collect()?;
        Ok(Some(Box::new(Resident { hand: self, case, form, options, inputs, outputs, kernels: None })))
    }
}

struct Resident<'a> {
    hand: &'a Hand,
    case: &'a Case,
    form: Form,
    options: String,
    inputs: Vec<Buffer<u8>>,
    outputs: Vec<Buffer<u8>>,
    /// The workload's, and the one that picks elements. The first call compiles them.
    kernels: Option<[Kernel; 2]>,
}

impl Resident<'_> {
    fn compile(&self) -> Result<[Kernel; 2]> {
        let program =
            Program::create_and_build_from_source(&self.hand.context, include_str!("hand.cl"), &self.options)
                .map_err(|log| anyhow!(log))?;
        Ok([Kernel::create(&program, "run")?, Kernel::create(&program, "pick")?])
    }

    fn run(&mut self, kernel: &Kernel, calls: u32) -> Result<()> {
        for _ in 0..calls {
            if self.form.accumulates {
                let bytes = self.case.expected[0].shape.iter().product::<usize>() * 4;
                // SAFETY: that is the buffer's size.
                unsafe { self.hand.queue.enqueue_fill_buffer(&mut self.outputs[0], &[0], 0, bytes, &[]) }?;
            }
            // SAFETY: the kernel takes the workload's inputs and results, and `form` found that it tiles them.
            unsafe {
                self.hand.launch(kernel, self.inputs.iter().chain(&self.outputs), self.form.items, GROUP_SIZE)
            }?;
        }
        Ok(self.hand.queue.finish()?)
    }

    fn observe(&self, pick: &Kernel, output: &Buffer<u8>, at: &Expected) -> Result<Observed> {
        let (hand, count) = (self.hand, at.positions.len());
        let positions = hand.upload(cast_slice(&at.positions.iter().map(|&at| at as u32).collect_vec()))?;
        let (picked, mut bytes) = (hand.allocate(count * 4)?, vec![0; count * 4]);
        // SAFETY: the positions are in the output, each has room among the picked, and the read blocks.
        unsafe {
            hand.launch(pick, [output, &positions, &picked], count, 1)?;
            hand.queue.enqueue_read_buffer(&picked, CL_BLOCKING, 0, &mut bytes, &[])?;
        }
        let values = match self.form.result {
            "uchar" => bytes[..count].iter().copied().map_into().collect(),
            "int" => pod_collect_to_vec::<_, i32>(&bytes).into_iter().map_into().collect(),
            _ => pod_collect_to_vec::<_, f32>(&bytes).into_iter().map_into().collect(),
        };
        Ok(Observed { shape: at.shape.clone(), values })
    }
}

impl Loaded for Resident<'_> {
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample> {
        let mut start = Instant::now();
        let [run, pick] = self.kernels.take().map_or_else(|| self.compile(), Ok)?;
        if warm_ups > 0 {
            self.run(&run, warm_ups)?;
            start = Instant::now();
        }
        self.run(&run, calls)?;
        let seconds = start.elapsed().as_secs_f64();
        let outputs = self
            .outputs
            .iter()
            .zip(&self.case.expected)
            .map(|(output, at)| self.observe(&pick, output, at))
            .try_collect()?;
        self.kernels = Some([run, pick]);
        Ok(Sample { seconds, outputs, peak_bytes: None })
    }
}
