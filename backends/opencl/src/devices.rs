//! Finds the OpenCL devices and reads their limits.

use std::sync::LazyLock;

use fusewire_ir::{Capabilities, DType, Family};
use fusewire_runtime::{Candidate, Device, Error, ErrorKind, Process, Result, Support};
use itertools::Itertools;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
    CL_FP_DENORM, CL_FP_INF_NAN, CL_FP_ROUND_TO_NEAREST,
};
use opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED;
use opencl3::platform::Platform;

use crate::dialect::Ptx;

const DRIVER_ADVICE: &str =
    "install your GPU's OpenCL driver, or PoCL to run on the CPU (Debian: pocl-opencl-icd)";

const RUSTICL_ADVICE: &str = "Mesa's rusticl lists a GPU only if RUSTICL_ENABLE names its driver, \
                              as in RUSTICL_ENABLE=radeonsi for AMD or RUSTICL_ENABLE=iris for Intel";

const AMD: &str = "AMD Accelerated Parallel Processing";

/// The oldest release whose rusticl has passed the suite. That of Mesa 22 crashes in its compiler.
const FIRST_SOUND_MESA: u32 = 25;

/// A device, with what the back end alone needs to know of it.
#[derive(Clone)]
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
    /// Whether the driver silently leaves a work-item's loops after 65,535 trips in all.
    pub cuts_loops: bool,
    /// Whether the driver is rusticl or Clover.
    pub is_mesa: bool,
    /// The most work-items in one range, where a launch may have more.
    pub max_range_items: Option<u32>,
    support: Support,
}

/// The drivers are asked once, since some cannot start up on two threads at a time.
static FOUND: LazyLock<Result<Vec<Found>>> = LazyLock::new(search);

/// The OpenCL devices, real GPUs first, and among those the discrete ones.
///
/// # Errors
/// [`ErrorKind::Unavailable`] if there is none.
pub fn devices() -> Result<Vec<Device>> {
    Ok(found()?.iter().map(|found| found.device.clone()).collect())
}

/// The same, for `auto`.
pub fn candidates() -> Result<Vec<Candidate>> {
    Ok(found()?.iter().map(Found::candidate).collect())
}

impl Found {
    fn candidate(&self) -> Candidate {
        Candidate { device: self.device.clone(), is_discrete: self.is_discrete, support: self.support }
    }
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
    let (mut found, mut refusals) = (Vec::new(), Vec::new());
    for handle in ids.map(opencl3::device::Device::from) {
        match examine(handle).unwrap_or_else(|error| Err(format!("does not answer ({error})"))) {
            Ok(usable) => found.push(usable),
            Err(why) => refusals.push(format!("{} {why}", handle.name().unwrap_or_default().trim())),
        }
    }
    if found.is_empty() {
        let names = platforms.iter().filter_map(|platform| platform.name().ok()).collect_vec();
        return Err(unavailable(format!("there is no usable OpenCL device: {}", advice(&names, &refusals))));
    }
    found.sort_by_key(|found| order(&found.candidate()));
    found.iter_mut().zip(0..).for_each(|(found, index)| found.device.name = format!("opencl:{index}"));
    Ok(found)
}

/// What to do about platforms with these names, whose devices were all refused.
fn advice(platforms: &[String], refusals: &[String]) -> String {
    let needs_enabling = refusals.is_empty() && platforms.iter().any(|name| name == "rusticl");
    let advice = needs_enabling.then_some(RUSTICL_ADVICE).into_iter().chain([DRIVER_ADVICE]);
    refusals.iter().map(String::as_str).chain([advice.format(". Otherwise ").to_string().as_str()]).join("; ")
}

fn order(candidate: &Candidate) -> impl Ord + use<> {
    let is_avoided = matches!(candidate.support, Support::Avoided(_));
    (!candidate.device.hardware, is_avoided, !candidate.is_discrete, candidate.support)
}

/// How well the platform with this name serves its GPUs.
fn support(platform: &str, driver_version: &str) -> Support {
    let major = driver_version.split('.').next().and_then(|major| major.trim().parse::<u32>().ok());
    let makers = ["NVIDIA CUDA", AMD, "Intel(R) OpenCL"];
    match platform {
        "Apple" => Support::Avoided("Apple has deprecated its OpenCL, and Metal serves the same GPU"),
        "Clover" => Support::Avoided("Mesa's Clover has only OpenCL 1.1, and cannot compile for newer GPUs"),
        "rusticl" if major.is_none_or(|major| major < FIRST_SOUND_MESA) => {
            Support::Avoided("rusticl is trusted only from Mesa 25, and Vulkan serves the same GPU")
        }
        _ if makers.iter().any(|maker| platform.starts_with(maker)) => Support::Compute,
        _ => Support::Partial,
    }
}

/// The types of a device. The embedded profile may lack 64-bit integers, and the special values of an `f64` are found by
/// its bits.
fn has_type(dtype: DType, is_embedded: bool, extensions: &str, doubles: bool) -> bool {
    let wide_integers = !is_embedded || extensions.split_whitespace().contains(&"cles_khr_int64");
    match dtype {
        DType::F64 => doubles && wide_integers,
        DType::I64 | DType::U64 => wide_integers,
        _ => true,
    }
}

/// What a device's floats lack of those that the full profile promises. The profile's name does not tell: rusticl
/// reports the embedded one for its limits on images alone.
fn float_shortfall(singles: u64) -> Option<&'static str> {
    let needs =
        [(CL_FP_INF_NAN, "has no infinities or NaN"), (CL_FP_ROUND_TO_NEAREST, "does not round to nearest")];
    needs.into_iter().find(|(flag, _)| singles & flag == 0).map(|(_, shortfall)| shortfall)
}

/// The inner error tells why the device cannot be used.
fn examine(handle: opencl3::device::Device) -> opencl3::Result<Result<Found, String>> {
    let (extensions, singles) = (handle.extensions()?, handle.single_fp_config()?);
    let is_embedded = handle.profile()? != "FULL_PROFILE";
    let shortfalls = [
        (!handle.available()?).then_some("is not available"),
        (!handle.compiler_available()?).then_some("has no compiler"),
        (handle.endian_little()? != cfg!(target_endian = "little")).then_some("has another byte order"),
        float_shortfall(singles).filter(|_| is_embedded),
    ];
    if let Some(why) = shortfalls.into_iter().flatten().next() {
        return Ok(Err(why.into()));
    }
    let name = handle.name()?;
    let cuts_loops = name.contains("llvmpipe");
    let mut capabilities = Capabilities::new(Family::Gpu);
    let doubles = handle.double_fp_config().is_ok_and(|config| config != 0);
    capabilities.types.retain(|&dtype| has_type(dtype, is_embedded, &extensions, doubles));
    let rounds_correctly = singles & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
    capabilities.rounding.flushes_subnormals = singles & CL_FP_DENORM == 0;
    if !rounds_correctly {
        (capabilities.rounding.divide_half_ulps, capabilities.rounding.sqrt_half_ulps) =
            if is_embedded { (6, 8) } else { (5, 6) };
    }
    capabilities.compute_units = handle.max_compute_units()?;
    // No argument takes more than eight bytes, padding included, and the workarounds and the launch add up to four.
    let arguments = handle.max_parameter_size()?.min(4096) / 8;
    capabilities.max_buffers = arguments / 4;
    capabilities.max_scalars = arguments - capabilities.max_buffers - 4;
    let first_axis = handle.max_work_item_sizes()?.first().copied().unwrap_or(1);
    capabilities.max_group_size = handle.max_work_group_size()?.min(first_axis) as u32;
    capabilities.max_shared_bytes = handle.local_mem_size()? as usize;
    capabilities.shared_element_bytes = 1;
    capabilities.barriers_order_buffers = true;
    capabilities.max_buffer_bytes = handle.max_mem_alloc_size()?;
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
    if let Err(error) = fusewire_runtime::emulate_missing_types(&mut capabilities) {
        return Ok(Err(format!("cannot be set up, since {}", error.message())));
    }
    // Behind a translation layer these call themselves GPUs, but keep their names.
    let is_software = cuts_loops || name.contains("Microsoft Basic Render Driver");
    let hardware = handle.dev_type()? & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU) == CL_DEVICE_TYPE_GPU;
    let platform = Platform::new(handle.platform()?);
    let driver = [platform.version()?, name.clone(), handle.version()?, handle.driver_version()?].join("\n");
    Ok(Ok(Found {
        handle,
        driver,
        device: Device::new("opencl", name.trim(), hardware && !is_software, capabilities),
        memory_bytes: handle.global_mem_size()?,
        rounds_correctly,
        ptx,
        is_discrete: handle.host_unified_memory().is_ok_and(|unified| !unified),
        cuts_loops,
        is_mesa: ["rusticl", "Clover"].contains(&platform.name()?.as_str()),
        max_range_items: (platform.name()? == AMD || handle.address_bits()? == 32).then_some(u32::MAX),
        support: support(&platform.name()?, &handle.driver_version()?),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discrete_gpus_come_first_and_software_last() {
        let wanted = [
            ("NVIDIA CUDA", true, true),
            ("clvk", true, true),
            ("Intel(R) OpenCL HD Graphics", true, false),
            ("clvk", true, false),
            ("Clover", true, true),
            ("rusticl", true, true),
            ("Apple", true, false),
            ("Portable Computing Language", false, false),
        ];
        let sorted = wanted.into_iter().rev().sorted_by_key(|&(platform, hardware, is_discrete)| {
            let device = Device::new("opencl", platform, hardware, Capabilities::new(Family::Gpu));
            order(&Candidate { device, is_discrete, support: support(platform, "22.3.6") })
        });
        assert_eq!(sorted.collect_vec(), wanted);
    }

    #[test]
    fn rusticl_is_avoided_unless_it_is_known_to_be_new() {
        for version in ["22.3.6", "24.2.8-1ubuntu1~24.04.1", "3.0", "", "unknown"] {
            assert!(matches!(support("rusticl", version), Support::Avoided(_)), "{version}");
        }
        for version in ["25.0.7-2+deb13u1", "26.1.0-devel (git-0123abc)"] {
            assert_eq!(support("rusticl", version), Support::Partial, "{version}");
        }
    }

    #[test]
    fn the_embedded_profile_loses_only_what_it_lacks() {
        let types = |is_embedded, extensions| {
            [DType::F32, DType::U64, DType::F64].map(|dtype| has_type(dtype, is_embedded, extensions, true))
        };
        assert_eq!([types(false, ""), types(true, "cl_khr_il_program cles_khr_int64")], [[true; 3]; 2]);
        assert_eq!(types(true, "cl_khr_il_program"), [true, false, false]);
        assert_eq!(float_shortfall(CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST), None);
        assert_eq!(float_shortfall(CL_FP_ROUND_TO_NEAREST), Some("has no infinities or NaN"));
        assert_eq!(float_shortfall(CL_FP_INF_NAN), Some("does not round to nearest"));
    }

    #[test]
    fn advice_names_what_was_refused_or_what_rusticl_needs() {
        let rusticl = ["Clover".into(), "rusticl".into()];
        assert!(advice(&rusticl, &[]).contains("RUSTICL_ENABLE=radeonsi"));
        assert_eq!(advice(&rusticl[..1], &[]), DRIVER_ADVICE);
        assert_eq!(
            advice(&rusticl, &["X has no compiler".into()]),
            format!("X has no compiler; {DRIVER_ADVICE}")
        );
    }
}
