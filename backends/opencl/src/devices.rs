//! Finds the OpenCL devices and reads their limits.

use std::sync::LazyLock;

use fusewire_ir::{Capabilities, DType, Family};
use fusewire_runtime::{Device, Error, ErrorKind, Process, Result};
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
    CL_FP_DENORM,
};
use opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED;

use crate::dialect::Ptx;

const DRIVER_ADVICE: &str =
    "install your GPU's OpenCL driver, or PoCL to run on the CPU (Debian: pocl-opencl-icd)";

/// A device, with what the back end alone needs to know of it.
pub(crate) struct Found {
    pub handle: opencl3::device::Device,
    pub device: Device,
    /// Tells apart the devices and drivers whose binaries may differ.
    pub driver: String,
    pub memory_bytes: u64,
    pub rounds_correctly: bool,
    pub ptx: Ptx,
    /// Whether a bus lies between its memory and the host's.
    pub is_discrete: bool,
}

/// The drivers are asked once, since some cannot start up on two threads at a time.
static FOUND: LazyLock<Result<Vec<Found>>> = LazyLock::new(search);

/// The OpenCL devices, real GPUs first.
///
/// # Errors
/// [`ErrorKind::Unavailable`] if there is none.
pub fn devices() -> Result<Vec<Device>> {
    Ok(found()?.iter().map(|found| found.device.clone()).collect())
}

pub(crate) fn found() -> Result<&'static [Found]> {
    Process::first_with_driver().check_driver("opencl")?;
    FOUND.as_deref().map_err(Error::clone)
}

fn search() -> Result<Vec<Found>> {
    let unavailable = |why: String| Error::new(ErrorKind::Unavailable, why);
    let platforms = opencl3::platform::get_platforms().map_err(|error| match error.0 {
        DLOPEN_RUNTIME_LOAD_FAILED => unavailable(format!(
            "the OpenCL library is absent: install its loader (Debian: ocl-icd-libopencl1), and {DRIVER_ADVICE}"
        )),
        _ => unavailable(format!("no OpenCL driver answers ({error}): {DRIVER_ADVICE}")),
    })?;
    // One broken driver does not hide the devices of the others.
    let ids =
        platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut found: Vec<Found> = ids.filter_map(|id| examine(id.into()).ok().flatten()).collect();
    if found.is_empty() {
        return Err(unavailable(format!("there is no usable OpenCL device: {DRIVER_ADVICE}")));
    }
    found.sort_by_key(|found| !found.device.hardware);
    found.iter_mut().zip(0..).for_each(|(found, index)| found.device.name = format!("opencl:{index}"));
    Ok(found)
}

fn examine(handle: opencl3::device::Device) -> opencl3::Result<Option<Found>> {
    // The full profile promises 64-bit integers, infinities and NaN.
    let usable = handle.available()? && handle.compiler_available()? && handle.profile()? == "FULL_PROFILE";
    if !usable || handle.endian_little()? != cfg!(target_endian = "little") {
        return Ok(None);
    }
    let mut capabilities = Capabilities::new(Family::Gpu);
    let doubles = handle.double_fp_config().is_ok_and(|config| config != 0);
    capabilities.types.retain(|&dtype| doubles || dtype != DType::F64);
    let singles = handle.single_fp_config()?;
    let rounds_correctly = singles & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
    capabilities.rounding.flushes_subnormals = singles & CL_FP_DENORM == 0;
    if !rounds_correctly {
        (capabilities.rounding.divide_half_ulps, capabilities.rounding.sqrt_half_ulps) = (5, 6);
    }
    capabilities.compute_units = handle.max_compute_units()?;
    // No argument takes more than eight bytes, padding included, and legalisation may add one.
    let arguments = handle.max_parameter_size()?.min(4096) / 8;
    capabilities.max_buffers = arguments / 4;
    capabilities.max_scalars = arguments - capabilities.max_buffers - 1;
    let first_axis = handle.max_work_item_sizes()?.first().copied().unwrap_or(1);
    capabilities.max_group_size = handle.max_work_group_size()?.min(first_axis) as u32;
    capabilities.max_shared_bytes = handle.local_mem_size()? as usize;
    capabilities.shared_element_bytes = 1;
    capabilities.barriers_order_buffers = true;
    capabilities.max_buffer_bytes = handle.max_mem_alloc_size()?;
    let extensions = handle.extensions()?;
    if extensions.contains("cl_khr_int64_base_atomics") {
        capabilities.atomic_sum_types.extend([DType::I64, DType::U64]);
    }
    let mut ptx = Ptx::None;
    if extensions.contains("cl_nv_device_attribute_query") {
        ptx = if handle.compute_capability_major_nv()? >= 8 { Ptx::Ampere } else { Ptx::Basic };
        capabilities.subgroup_size = handle.wrap_size_nv()?;
        // Hopper has the instruction. Later generations have it too, but most of their cards run it slowly.
        capabilities.multiplies_tiles = handle.compute_capability_major_nv()? == 9;
        capabilities.has_half_units = ptx == Ptx::Ampere;
        // The sum of doubles came with Pascal.
        if handle.compute_capability_major_nv()? >= 6 && handle.address_bits()? == 64 {
            capabilities.atomic_sum_types.push(DType::F64);
        }
    }
    fusewire_runtime::emulate_missing_types(&mut capabilities);
    let hardware =
        handle.dev_type()? & CL_DEVICE_TYPE_GPU != 0 && handle.dev_type()? & CL_DEVICE_TYPE_CPU == 0;
    let platform = opencl3::platform::Platform::new(handle.platform()?);
    let driver =
        [platform.version()?, handle.name()?, handle.version()?, handle.driver_version()?].join("\n");
    Ok(Some(Found {
        handle,
        driver,
        device: Device::new("opencl", handle.name()?.trim(), hardware, capabilities),
        memory_bytes: handle.global_mem_size()?,
        rounds_correctly,
        ptx,
        is_discrete: handle.host_unified_memory().is_ok_and(|unified| !unified),
    }))
}
