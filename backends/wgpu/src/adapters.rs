//! Finds wgpu's adapters and reads their limits.

use std::env;
use std::sync::OnceLock;

use fusewire_ir::{Capabilities, DType, Family};
use fusewire_runtime::{Candidate, Device, Error, ErrorKind, Process, Result, Support};
use wgpu::{Backends, DeviceType, Features};

use crate::shader::Profile;
use crate::vulkan::Strict;

/// A graphics API that wgpu runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// Whichever this machine has.
    Any,
    /// Direct3D 12, on Windows.
    Dx12,
    /// Vulkan.
    Vulkan,
    /// Metal, on Apple's systems.
    Metal,
}

impl Api {
    pub(crate) fn target_name(self) -> &'static str {
        match self {
            Api::Any => "wgpu",
            Api::Dx12 => "dx12",
            Api::Vulkan => "vulkan",
            Api::Metal => "metal",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Api::Dx12 => {
                "DX12 needs Windows 10 or later; install your GPU's driver there. Under Wine use `vulkan`, since its \
                 DX12 miscompiles some loops"
            }
            Api::Metal => "Metal needs macOS or iOS",
            Api::Vulkan if cfg!(target_vendor = "apple") => "Apple's systems have no Vulkan; use `metal`",
            Api::Any if cfg!(target_vendor = "apple") => {
                "Metal offers no GPU here, as in some virtual machines"
            }
            Api::Any | Api::Vulkan if cfg!(windows) => "install the driver from your GPU's maker",
            Api::Any | Api::Vulkan => {
                "install your GPU's driver, or lavapipe to run on the CPU (Debian: libvulkan1 and mesa-vulkan-drivers)"
            }
        }
    }

    /// Instances last as long as the process, since drivers are not reliably unloaded and loaded again.
    fn instance(self) -> &'static wgpu::Instance {
        static INSTANCES: [OnceLock<wgpu::Instance>; 4] = [const { OnceLock::new() }; 4];
        INSTANCES[self as usize].get_or_init(|| {
            let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
            descriptor.flags = wgpu::InstanceFlags::empty();
            let mut descriptor = descriptor.with_env();
            descriptor.backends = match self {
                Api::Any => descriptor.backends & Backends::PRIMARY,
                Api::Dx12 => Backends::DX12,
                Api::Vulkan => Backends::VULKAN,
                Api::Metal => Backends::METAL,
            };
            wgpu::Instance::new(descriptor)
        })
    }
}

/// The most scalars that a kernel takes. They fit the smallest uniform binding that wgpu allows.
const MAX_SCALARS: usize = 512;

/// Drivers offer millions of bindings, and then compile such shaders very slowly.
const MAX_BUFFERS: u32 = 64;

/// An adapter, with what the back end alone needs to know of it.
pub(crate) struct Found {
    pub adapter: wgpu::Adapter,
    pub device: Device,
    /// The optional features that the back end uses and the adapter has.
    pub features: Features,
    pub profile: Profile,
}

/// The devices that an API offers, real GPUs first, and among those the discrete ones.
///
/// # Errors
/// [`ErrorKind::Unavailable`] if there is none.
pub fn devices(api: Api) -> Result<Vec<Device>> {
    Ok(search(api)?.into_iter().map(|found| found.device).collect())
}

/// The devices of every API, for `auto`.
pub fn candidates() -> Result<Vec<Candidate>> {
    let candidate = |found: Found| Candidate {
        is_discrete: found.is_discrete(),
        device: found.device,
        support: Support::Graphics,
    };
    Ok(search(Api::Any)?.into_iter().map(candidate).collect())
}

impl Found {
    fn is_discrete(&self) -> bool {
        self.adapter.get_info().device_type == DeviceType::DiscreteGpu
    }
}

pub(crate) fn search(api: Api) -> Result<Vec<Found>> {
    Process::first_with_driver().check_driver(api.target_name())?;
    let adapters = pollster::block_on(api.instance().enumerate_adapters(Backends::all()));
    let mut found: Vec<Found> = adapters
        .into_iter()
        .filter_map(|adapter| examine(&adapter, adapter.features(), &adapter.limits()).transpose())
        .collect::<Result<_>>()?;
    if found.is_empty() {
        let message = format!("there is no `{}` device: {}", api.target_name(), api.advice());
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    // Windows lists a GPU for Vulkan and for DX12. Only the first has `f64`, and can be held to float arithmetic as written.
    found.sort_by_key(|found| (!found.device.hardware, !found.is_discrete(), found.profile.strict.is_none()));
    found
        .iter_mut()
        .zip(0..)
        .for_each(|(found, index)| found.device.name = format!("{}:{index}", api.target_name()));
    Ok(found)
}

/// The features and limits are the adapter's, or those of a device that was opened on it.
pub(crate) fn examine(
    adapter: &wgpu::Adapter,
    offered: Features,
    limits: &wgpu::Limits,
) -> Result<Option<Found>> {
    if !adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS) {
        return Ok(None);
    }
    let info = adapter.get_info();
    // Wine sets this variable in every process. Its vkd3d can read a loop's variable one trip late after the loop, so
    // it is used only to test the rest of the DX12 path.
    let is_vkd3d = info.backend == wgpu::Backend::Dx12 && env::var_os("WINECONFIGDIR").is_some();
    if is_vkd3d && env::var_os("FUSEWIRE_TEST_VKD3D").is_none() {
        return Ok(None);
    }
    // Behind a translation layer lavapipe calls itself a GPU, but keeps its name.
    let cuts_loops = info.device_type == DeviceType::Cpu || info.name.contains("llvmpipe");
    let hardware = !cuts_loops && info.device_type != DeviceType::Other;
    let mut features = offered
        & (Features::IMMEDIATES | Features::PIPELINE_CACHE | Features::SHADER_INT64 | Features::SHADER_F64);
    // The special values of an `f64` are found by its bits.
    if !features.contains(Features::SHADER_INT64) {
        features.remove(Features::SHADER_F64);
    }
    let strict = Strict::of(adapter).filter(|_| offered.contains(Features::PASSTHROUGH_SHADERS));
    let is_metal = info.backend == wgpu::Backend::Metal;
    features |= offered & Features::PASSTHROUGH_SHADERS;
    if strict.is_none() && !is_metal {
        features.remove(Features::PASSTHROUGH_SHADERS);
    }

    let mut capabilities = Capabilities::new(Family::Gpu);
    // A schedule must know the size, which some drivers choose for each shader.
    if offered.contains(Features::SUBGROUP) && info.subgroup_min_size == info.subgroup_max_size {
        features.insert(Features::SUBGROUP);
        capabilities.subgroup_size = info.subgroup_min_size;
    }
    // These have been checked only on Vulkan.
    let wide_atomics = Features::SHADER_INT64 | Features::SHADER_INT64_ATOMIC_ALL_OPS;
    if strict.is_some() && offered.contains(wide_atomics) {
        features.insert(wide_atomics);
        capabilities.atomic_sum_types.extend([DType::I64, DType::U64]);
    }
    capabilities.stores_whole_words = true;
    capabilities.types.retain(|dtype| match dtype {
        DType::F64 => features.contains(Features::SHADER_F64),
        DType::I64 | DType::U64 => features.contains(Features::SHADER_INT64),
        _ => true,
    });
    let rounding = &mut capabilities.rounding;
    (rounding.contracts, rounding.flushes_subnormals) = (strict.is_none(), true);
    // WGSL defines a root as the reciprocal of `inverseSqrt`, so the errors of the two add up.
    (rounding.divide_half_ulps, rounding.sqrt_half_ulps) = (5, 5 + 4);
    // wgpu does not tell, so these are typical of each class.
    capabilities.compute_units = match info.device_type {
        _ if !hardware => 2,
        DeviceType::IntegratedGpu => 16,
        _ => 128,
    };
    // One binding may go to the scalars, and one to the word that reports a cut loop.
    let bindings = limits
        .max_bindings_per_bind_group
        .min(limits.max_buffers_and_acceleration_structures_per_shader_stage);
    let buffers = limits.max_storage_buffers_per_shader_stage.min(bindings.saturating_sub(1));
    capabilities.max_buffers = buffers.saturating_sub(cuts_loops.into()).min(MAX_BUFFERS) as usize;
    capabilities.max_scalars = MAX_SCALARS;
    capabilities.max_group_size =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    capabilities.max_shared_bytes = limits.max_compute_workgroup_storage_size as usize;
    // vkd3d gives such an exchange to the array's first element.
    capabilities.shared_compare_exchange = !is_vkd3d;
    capabilities.max_buffer_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    fusewire_runtime::emulate_missing_types(&mut capabilities)?;
    let device = Device::new("wgpu", format!("{} ({:?})", info.name, info.backend), hardware, capabilities);
    let immediate_bytes = if features.contains(Features::IMMEDIATES) { limits.max_immediate_size } else { 0 };
    let is_swiftshader = info.name.contains("SwiftShader");
    let profile = Profile { immediate_bytes: immediate_bytes as usize, cuts_loops, is_swiftshader, strict };
    Ok(Some(Found { adapter: adapter.clone(), device, features, profile }))
}
