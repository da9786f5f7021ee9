//! Compiles kernels to pipelines, and turns launches into dispatches.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use fusewire_ir::Scalar;
use fusewire_ir::kernel::Kernel;
use fusewire_runtime::{Backend, Device, Error, ErrorKind, Result};
use itertools::Itertools;
use wgpu::{BufferBindingType, BufferUsages};

use crate::adapters::{Api, Found, examine, search};
use crate::health::Health;
use crate::metal;
use crate::queue::{Batch, Dispatch, Queue};
use crate::shader::{Interface, ROW, Shader};
use crate::transfer::Transfers;

const STORAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::VERTEX)
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST);

/// A wait makes sure that work ran, by a read, once that work is this old. No watchdog stops shorter work, and a read at
/// every wait would slow those for short kernels.
const SUSPECT_AGE: Duration = Duration::from_millis(100);

/// A device of wgpu's, as a [`Backend`].
///
/// lavapipe leaves a work-item's loops after 65,535 trips in all. There, the launch of a kernel that has
/// loops waits for it, and fails with [`ErrorKind::Unsupported`] if one was cut short.
pub struct Wgpu {
    queue: Queue,
    transfers: Transfers,
    /// The word that a kernel sets if one of its loops was cut. It is 0 between launches.
    status: wgpu::Buffer,
    found: Found,
}

/// A compiled kernel.
pub struct Code {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    interface: Interface,
    group_size: u32,
    has_run: AtomicBool,
}

impl Wgpu {
    /// Opens the device at a position in [`devices`](crate::devices), or the first.
    ///
    /// # Errors
    /// [`ErrorKind::Unavailable`] if there is no such device, or it cannot be used.
    pub fn open(api: Api, index: Option<usize>) -> Result<Wgpu> {
        let (mut all, index, name) = (search(api)?, index.unwrap_or(0), api.target_name());
        if index >= all.len() {
            let listed =
                all.iter().map(|Found { device, .. }| format!("`{}` ({})", device.name, device.description));
            let message = format!("there is no `{name}:{index}`; the devices are {}", listed.format(", "));
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let found = all.swap_remove(index);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: found.features,
            required_limits: found.adapter.limits(),
            ..Default::default()
        };
        let (device, queue) =
            pollster::block_on(found.adapter.request_device(&descriptor)).map_err(|error| {
                Error::new(ErrorKind::Unavailable, format!("`{name}:{index}` cannot be opened: {error}"))
            })?;
        let health = Health::new(&found.device.name);
        health.watch(&device);
        Wgpu::new(found, device, queue, health)
    }

    /// Computes on a device that the program opened on that adapter, within the features and limits that it asked for.
    /// The device keeps its handlers for errors.
    ///
    /// # Errors
    /// [`ErrorKind::Unavailable`] if the device cannot run compute shaders.
    pub fn sharing(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Wgpu> {
        let found = examine(adapter, device.features(), &device.limits())?
            .filter(|found| found.device.capabilities.max_group_size > 0)
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Unavailable,
                    "the wgpu device cannot run compute shaders, or is DX12 under Wine",
                )
            })?;
        let health = Health::new(&found.device.name);
        Wgpu::new(found, device.clone(), queue.clone(), health)
    }

    fn new(found: Found, device: wgpu::Device, queue: wgpu::Queue, health: Health) -> Result<Wgpu> {
        let queue = Queue::new(device, queue, health, found.device.hardware)?;
        Ok(Wgpu { status: queue.allocate(4, STORAGE)?, queue, transfers: Transfers::default(), found })
    }

    /// Hands all earlier work to wgpu's queue, without waiting, so that whatever is submitted later follows it.
    pub fn submit(&self) -> Result<()> {
        self.queue.batch().flush()
    }

    fn bind_group_layout(&self, kernel: &Kernel, interface: Interface) -> wgpu::BindGroupLayout {
        let writable = kernel.buffers.iter().map(|buffer| buffer.writable);
        let writable = writable.chain(interface.reports_cut_loops.then_some(true));
        let types = writable.map(|writable| BufferBindingType::Storage { read_only: !writable });
        let types = types.chain((!interface.immediate).then_some(BufferBindingType::Uniform));
        let entries = types.zip(0..).map(|(ty, binding)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        });
        let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries.collect_vec() };
        self.queue.device.create_bind_group_layout(&descriptor)
    }

    /// `None` if the API has no such cache, or wgpu refuses the data.
    ///
    /// # Safety
    /// Any `data` came from [`wgpu::PipelineCache::get_data`].
    unsafe fn pipeline_cache(&self, data: Option<&[u8]>) -> Option<wgpu::PipelineCache> {
        let (device, descriptor) =
            (&self.queue.device, wgpu::PipelineCacheDescriptor { label: None, data, fallback: false });
        // SAFETY: the caller vouches for the data.
        let create = || unsafe { device.create_pipeline_cache(&descriptor) };
        self.queue.health.attempt(device, "make a pipeline cache", create).ok()
    }

    fn compile_with(&self, kernel: &Kernel, cache: Option<&wgpu::PipelineCache>) -> Result<Code> {
        let shader = Shader::new(kernel, self.device(), &self.found.profile)?;
        // wgpu's error for a bad module lacks the reason, which only the module has.
        let mut built = Err(String::new());
        let outcome = self
            .queue
            .health
            .attempt(&self.queue.device, "compile a kernel", || built = self.build(kernel, shader, cache));
        let refused = |why| Error::new(ErrorKind::Internal, format!("a fault in Fusewire's WGSL: {why}"));
        built.map_err(refused).and_then(|code| outcome.map(|()| code))
    }

    fn module(
        &self,
        source: String,
        interface: Interface,
        kernel: &Kernel,
    ) -> Result<wgpu::ShaderModule, String> {
        let (device, group_size) = (&self.queue.device, kernel.group_size);
        // What a cut loop leaves may be any value, and so any address.
        let check_bounds = interface.reports_cut_loops;
        if let Some(strict) = &self.found.profile.strict {
            let entry =
                wgpu::PassthroughShaderEntryPoint { name: "main".into(), workgroup_size: (group_size, 1, 1) };
            let module = wgpu::ShaderModuleDescriptorPassthrough {
                entry_points: vec![entry].into(),
                spirv: Some(strict.translate(&source, check_bounds, kernel.keeps_subnormals)?.into()),
                ..Default::default()
            };
            // SAFETY: as below. naga has validated the module, which has only types that the device offers.
            return Ok(unsafe { device.create_shader_module_passthrough(module) });
        }
        if !check_bounds && let Some(module) = self.metal_module(&source, group_size) {
            return Ok(module);
        }
        let checks = wgpu::ShaderRuntimeChecks {
            bounds_checks: check_bounds,
            ..wgpu::ShaderRuntimeChecks::unchecked()
        };
        let module =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        // SAFETY: every loop counts to a bound, legalisation leaves no divisor of 0 or -1, and the caller of
        // `launch` vouches that accesses are in range.
        let module = unsafe { device.create_shader_module_trusted(module, checks) };
        let mut messages = pollster::block_on(module.get_compilation_info()).messages.into_iter();
        let error = messages.find(|message| message.message_type == wgpu::CompilationMessageType::Error);
        error.map_or(Ok(module), |error| Err(error.message))
    }

    /// `None` unless the API is Metal and its compiler takes the MSL. wgpu's own translation then serves.
    fn metal_module(&self, source: &str, group_size: u32) -> Option<wgpu::ShaderModule> {
        let passes_through = self.found.features.contains(wgpu::Features::PASSTHROUGH_SHADERS);
        let (name, msl) = passes_through.then(|| metal::translate(source))??;
        let entry =
            wgpu::PassthroughShaderEntryPoint { name: name.into(), workgroup_size: (group_size, 1, 1) };
        let module = wgpu::ShaderModuleDescriptorPassthrough {
            entry_points: vec![entry].into(),
            msl: Some(msl.into()),
            ..Default::default()
        };
        let device = &self.queue.device;
        // SAFETY: as for a trusted module. naga has validated it, and its slots are those that wgpu binds.
        let create = || unsafe { device.create_shader_module_passthrough(module) };
        self.queue.health.attempt(device, "compile a kernel", create).ok()
    }

    fn build(
        &self,
        kernel: &Kernel,
        Shader { source, interface }: Shader,
        cache: Option<&wgpu::PipelineCache>,
    ) -> Result<Code, String> {
        let (device, module) = (&self.queue.device, self.module(source, interface, kernel)?);
        let layout = self.bind_group_layout(kernel, interface);
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: if interface.immediate { interface.argument_bytes() as u32 } else { 0 },
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache,
        });
        Ok(Code {
            pipeline,
            layout,
            interface,
            group_size: kernel.group_size,
            has_run: AtomicBool::new(false),
        })
    }

    fn dispatch(
        &self,
        batch: &mut Batch,
        code: &Code,
        grid: (u64, u64),
        buffers: &[&wgpu::Buffer],
        arguments: Vec<u8>,
    ) -> Result<()> {
        let Interface { immediate, reports_cut_loops, .. } = code.interface;
        let uniform = if immediate { None } else { Some(batch.uniform(&arguments)?) };
        let whole = buffers.iter().copied().chain(reports_cut_loops.then_some(&self.status));
        let dispatch = Dispatch {
            pipeline: code.pipeline.clone(),
            bindings: batch.bind(&code.layout, whole.cloned().collect(), uniform),
            immediates: if immediate { arguments } else { Vec::new() },
            grid: (grid.0 as u32, grid.1 as u32),
        };
        batch.dispatch(dispatch, grid.0 * grid.1 * u64::from(code.group_size))
    }

    /// The batch is held from the launch until now, so the word tells of that launch and of no other.
    fn check_loops(&self, batch: &mut Batch) -> Result<()> {
        let mut status = [0; 4];
        Transfers::read_now(&self.queue, batch, &self.status, &mut status)?;
        if status == [0; 4] {
            return Ok(());
        }
        batch.write(&self.status, &[0; 4])?;
        Err(Error::cut_loop(self.device()))
    }
}

impl Backend for Wgpu {
    type Buffer = wgpu::Buffer;
    type Code = Code;

    fn device(&self) -> &Device {
        &self.found.device
    }

    fn survives_fork(&self) -> bool {
        false
    }

    fn is_lost(&self) -> bool {
        self.queue.health.check().is_err()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Code> {
        self.compile_with(kernel, None)
    }

    fn binary_key(&self, kernel: &Kernel) -> Option<String> {
        let has_cache = self.found.features.contains(wgpu::Features::PIPELINE_CACHE);
        let source = has_cache.then(|| self.listing(kernel))?.ok()?;
        let (info, strict) = (self.found.adapter.get_info(), &self.found.profile.strict);
        let device = wgpu::util::pipeline_cache_key(&info)?;
        let floats = format!("{strict:?} {}", kernel.keeps_subnormals);
        Some(format!("{device}\n{}\n{} {}\n{floats}\n{source}", info.name, info.driver, info.driver_info))
    }

    /// A binary is a pipeline cache that holds one pipeline.
    fn compile_binary(&self, kernel: &Kernel) -> Result<(Code, Option<Vec<u8>>)> {
        // SAFETY: there is no data.
        let cache = unsafe { self.pipeline_cache(None) };
        let data = || cache.as_ref()?.get_data();
        let (empty, code) = (data(), self.compile_with(kernel, cache.as_ref())?);
        // Some drivers, such as lavapipe, put nothing in it.
        Ok((code, data().filter(|filled| Some(filled) != empty.as_ref())))
    }

    unsafe fn load_binary(&self, kernel: &Kernel, binary: &[u8]) -> Option<Code> {
        // SAFETY: the caller vouches that it is a pipeline cache's data.
        let cache = unsafe { self.pipeline_cache(Some(binary)) }?;
        self.compile_with(kernel, Some(&cache)).ok()
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        Ok(Shader::new(kernel, self.device(), &self.found.profile)?.source)
    }

    fn allocate(&self, bytes: usize) -> Result<wgpu::Buffer> {
        let Device { name, capabilities, .. } = self.device();
        let limit = capabilities.max_buffer_bytes;
        if bytes as u64 > limit {
            let message =
                format!("out of memory: `{name}` cannot allocate {bytes} bytes, as its limit is {limit}");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        self.queue.batch().forget_bindings();
        self.queue.allocate(bytes, STORAGE)
    }

    fn write(&self, buffer: &mut wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        self.transfers.write(&self.queue, buffer, bytes)
    }

    fn read(&self, buffer: &wgpu::Buffer, bytes: &mut [u8]) -> Result<()> {
        self.transfers.read(&self.queue, buffer, bytes)
    }

    unsafe fn launch(
        &self,
        code: &Code,
        groups: u64,
        buffers: &[&wgpu::Buffer],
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
        code: &Code,
        part: Range<u64>,
        buffers: &[&wgpu::Buffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        let (mut batch, mut first, groups) = (self.queue.batch(), part.start, part.end);
        // Whole rows, then what is left: no group is spare, so no kernel needs a test for one.
        while first < groups {
            let columns = (groups - first).min(ROW);
            let rows = ((groups - first) / columns).min(ROW);
            self.dispatch(
                &mut batch,
                code,
                (columns, rows),
                buffers,
                code.interface.arguments(first, scalars),
            )?;
            first += columns * rows;
        }
        if code.interface.reports_cut_loops {
            return self.check_loops(&mut batch);
        }
        drop(batch);
        // lavapipe compiles at the first dispatch, on its own thread, and crashes if the process exits meanwhile.
        if !self.device().hardware && !code.has_run.swap(true, Relaxed) { self.finish() } else { Ok(()) }
    }

    fn finish(&self) -> Result<()> {
        self.queue.finish_within(None)?;
        if !self.queue.has_unread_work(SUSPECT_AGE) {
            return Ok(());
        }
        // This keeps no staging buffer, which could hold a large array's block of memory for good.
        Transfers::read_now(&self.queue, &mut self.queue.batch(), &self.status, &mut [0; 4])
    }

    fn finish_within(&self, time: Duration) -> Result<bool> {
        self.queue.finish_within(Some(time))
    }

    fn reclaim(&self) {
        self.queue.reclaim();
    }
}

#[cfg(test)]
mod tests {
    use fusewire::{Array, Target};
    use fusewire_ir::DType;
    use fusewire_ir::kernel::{Address, Builder};

    use super::*;

    fn open(api: Api) -> Option<Wgpu> {
        fusewire_skip::unless_absent(Wgpu::open(api, None))
    }

    #[test]
    fn vulkan_takes_its_own_pipeline_cache_and_survives_another() {
        let Some(backend) = open(Api::Vulkan) else { return };
        // SAFETY: the data is a cache's own, and wgpu refuses one with another header before the driver sees it.
        let cache = |data: Option<&[u8]>| unsafe { backend.pipeline_cache(data) };
        let mut data = cache(None).unwrap().get_data().unwrap();
        assert!(cache(Some(&data)).is_some());
        data[0] ^= 1;
        assert!(cache(Some(&data)).is_none());
        backend.finish().unwrap();
    }

    #[test]
    fn work_that_was_queued_when_the_device_was_lost_gives_an_error() {
        let Some(backend) = open(Api::Any) else { return };
        let device = backend.queue.device.clone();
        let target = Target::new(fusewire_runtime::Pipeline::new(backend));
        let doubled = |values| target.eval(Array::<i32>::from(values) * 2);
        assert_eq!(doubled(vec![1; 9]).unwrap().to_vec(), Ok(vec![2; 9]));
        let queued = doubled(vec![2; 9]).unwrap();
        device.destroy();
        for outcome in [queued.to_vec(), doubled(vec![3; 9]).and_then(|later| later.to_vec())] {
            assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::Device));
        }
    }

    /// Launches a kernel that stores a number. It is too small to be submitted at once.
    fn store(backend: &Wgpu, buffer: &wgpu::Buffer, number: u32) {
        let mut b = Builder::new(DType::I32, 1);
        let (out, zero, value) = (b.buffer(DType::U32, true), b.constant(0), b.argument(DType::U32));
        b.store(Address::new(out, zero), &[value]);
        let code = backend.compile(&b.finish()).unwrap();
        let arguments = code.interface.arguments(0, &[number.into()]);
        backend.dispatch(&mut backend.queue.batch(), &code, (1, 1), &[buffer], arguments).unwrap();
    }

    #[test]
    fn work_that_was_dropped_in_silence_is_an_error_even_after_work_that_ran() {
        // Each size is read in another way.
        for bytes in [4, 64 << 10, 9 << 20] {
            let Some(backend) = open(Api::Any) else { return };
            let ([buffer, other], mut found) =
                ([bytes, 64].map(|bytes| backend.allocate(bytes).unwrap()), vec![0; bytes]);
            store(&backend, &buffer, 1);
            for _ in 0..2 {
                backend.read(&buffer, &mut found).unwrap();
                assert_eq!(found[..4], [1, 0, 0, 0]);
            }
            store(&backend, &buffer, 2);
            backend.queue.batch().lose();
            store(&backend, &other, 3);
            backend.submit().unwrap();
            assert!(!backend.is_lost());
            let error = backend.read(&buffer, &mut found).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Device && error.to_string().contains("did not run"),
                "{error}"
            );
            assert!(backend.is_lost() && backend.finish() == Err(error));
        }
    }

    #[test]
    fn a_wait_notices_that_long_work_was_dropped() {
        let Some(backend) = open(Api::Any) else { return };
        store(&backend, &backend.allocate(64).unwrap(), 1);
        backend.queue.batch().lose();
        std::thread::sleep(SUSPECT_AGE);
        assert_eq!(backend.finish().map_err(|error| error.kind()), Err(ErrorKind::Device));
    }

    #[test]
    fn a_name_opens_a_new_target_once_its_device_is_lost() {
        static LATEST: parking_lot::Mutex<Option<wgpu::Device>> = parking_lot::Mutex::new(None);
        let open = || {
            let backend = Wgpu::open(Api::Any, None)?;
            *LATEST.lock() = Some(backend.queue.device.clone());
            Ok(Target::new(fusewire_runtime::Pipeline::new(backend)))
        };
        Target::register("mortal", open).unwrap();
        let Some(first) = fusewire_skip::unless_absent(Target::named("mortal")) else { return };
        let doubled = |target: &Target| target.eval(Array::from(vec![1i32; 9]) * 2);
        let old = doubled(&first).unwrap();
        LATEST.lock().take().unwrap().destroy();
        assert!(old.to_vec().unwrap_err().to_string().contains("open it again"));
        let second = Target::named("mortal").unwrap();
        assert!(first.is_lost() && !second.is_lost());
        assert_eq!(doubled(&second).unwrap().to_vec(), Ok(vec![2; 9]));
        assert_eq!(Target::named("mortal").unwrap().stats().launches, 1);
        assert!(old.to(&second).is_err());
    }

    #[test]
    fn a_lost_device_gives_errors_and_never_data() {
        let Some(backend) = open(Api::Any) else { return };
        let mut buffer = backend.allocate(64).unwrap();
        backend.write(&mut buffer, &[1; 64]).unwrap();
        backend.queue.device.destroy();
        let outcomes = [
            backend.read(&buffer, &mut [0; 64]),
            backend.finish(),
            backend.write(&mut buffer, &[2; 64]),
            backend.allocate(64).map(drop),
        ];
        assert_eq!(
            outcomes.map(|outcome| outcome.map_err(|error| error.kind())),
            [Err(ErrorKind::Device); 4]
        );
    }
}
