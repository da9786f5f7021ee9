//! A back end that interprets kernels, and reports whatever a real device would leave undefined.

mod group;
mod memory;

use fusewire::ir::kernel::{Inst, Kernel, walk};
use fusewire::ir::{Capabilities, DType, Family};
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, Error, ErrorKind, Result, Scalar, Target};
use group::Launch;
use itertools::Itertools;
use memory::{Bytes, Region};
use parking_lot::RwLock;

/// This leaves the suite's usual sizes on both sides of each threshold.
const TINY_GRAIN_SHIFT: u32 = 8;

/// Interprets kernel IR. Each of these is an error that names the instruction:
///
/// - a data race between groups, between work-items with no barrier between them, or between lanes;
/// - a read of memory that nothing has written, by a kernel or by the host;
/// - an access that is out of range or misaligned;
/// - a barrier or a shuffle that only part of a group reaches.
///
/// So is a kernel that needs more than the stated capabilities.
pub struct Checked {
    device: Device,
}

/// The memory of a [`Checked`] back end.
pub struct CheckedBuffer(RwLock<Bytes>);

impl Checked {
    /// The names that [`Checked::register`] makes known. The tiny ones have such small limits and thresholds
    /// that arrays of a few hundred elements are split and take several passes.
    pub const NAMES: &[&str] =
        &["checked:cpu", "checked:gpu", "checked:tiny-cpu", "checked:tiny-gpu", "checked:tiny-subgroups"];

    /// A made-up device with any capabilities. If those let it flush subnormals, it does so in a `MulAdd` of `f32` alone,
    /// as NVIDIA's Vulkan does.
    pub fn new(name: &str, capabilities: Capabilities) -> Checked {
        Checked { device: Device::new(name, "kernel interpreter", false, capabilities) }
    }

    /// The device with one of the [`Checked::NAMES`].
    pub fn named(name: &str) -> Option<Checked> {
        let mut device = Capabilities::new(if name.ends_with("cpu") { Family::Cpu } else { Family::Gpu });
        match name {
            "checked:cpu" => device.prefetches = true,
            "checked:gpu" => {
                (device.compute_units, device.max_buffers, device.subgroup_size) = (4, 16, 32);
                (device.stores_whole_words, device.barriers_order_buffers) = (true, true);
                (device.multiplies_tiles, device.max_shared_bytes) = (true, 48 << 10);
                device.has_half_units = true;
            }
            "checked:tiny-cpu" => (device.compute_units, device.max_buffers, device.max_scalars) = (3, 8, 64),
            "checked:tiny-gpu" => {
                (device.max_group_size, device.max_shared_bytes) = (16, 5 << 10);
                (device.shared_compare_exchange, device.stores_whole_words) = (false, true);
            }
            "checked:tiny-subgroups" => {
                (device.max_group_size, device.subgroup_size) = (16, 4);
                device.barriers_order_buffers = true;
                device.atomic_sum_types = vec![DType::I64, DType::U64, DType::F32, DType::F64];
            }
            _ => return None,
        }
        device.grain_shift = if name.contains("tiny") { TINY_GRAIN_SHIFT } else { 0 };
        Some(Checked::new(name, device))
    }

    /// Lets [`Target::named`] open the [`Checked::NAMES`]. Calling it again does nothing.
    pub fn register() {
        for name in Checked::NAMES {
            let open = || Ok(Target::new(Pipeline::new(Checked::named(name).expect("it is listed"))));
            // The only error is that the name is known already.
            _ = Target::register(name, open);
        }
    }

    fn admit(&self, kernel: &Kernel) -> Result<(), String> {
        kernel.verify().map_err(|error| error.to_string())?;
        let device = &self.device.capabilities;
        let shared =
            kernel.shared.iter().map(|array| array.len as usize * device.shared_bytes(array.dtype)).sum();
        let limits = [
            ("buffers", kernel.buffers.len(), device.max_buffers),
            ("scalars", kernel.scalars.len(), device.max_scalars),
            ("bytes of shared memory", shared, device.max_shared_bytes),
            ("work-items in a group", kernel.group_size as usize, device.max_group_size as usize),
        ];
        if let Some((what, used, limit)) = limits.into_iter().find(|(_, used, limit)| used > limit) {
            return Err(format!("it has {used} {what}, and the limit is {limit}"));
        }
        let shuffles = device.subgroup_size > 1 && kernel.group_size.is_multiple_of(device.subgroup_size);
        let has_atomics =
            |dtype| matches!(dtype, DType::I32 | DType::U32) || device.atomic_sum_types.contains(&dtype);
        let has_tiles =
            |factors: DType| if factors.is_half() { device.has_half_units } else { device.multiplies_tiles };
        let mut refusal = Ok(());
        walk(&kernel.body, &mut |inst| {
            let mut types = inst.results().into_iter().map(|result| kernel.type_of(result));
            if let Some(dtype) = types.find(|dtype| !device.types.contains(dtype)) {
                refusal = Err(format!("{} needs {dtype}, which the device lacks", quote(kernel, inst)));
            } else if matches!(inst, Inst::Shuffle { .. }) && !shuffles {
                refusal = Err(format!("{} is in a group that is not made of subgroups", quote(kernel, inst)));
            } else if matches!(inst, Inst::MultiplyTiles(it) if !has_tiles(it.factors)) {
                refusal = Err(format!("{} needs matrix units, which the device lacks", quote(kernel, inst)));
            } else if matches!(inst, Inst::Atomic { value, .. } if !has_atomics(kernel.type_of(*value))) {
                refusal = Err(format!("{} is an atomic that the device lacks", quote(kernel, inst)));
            }
        });
        refusal
    }
}

fn fault(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, message)
}

/// An instruction's first line in the kernel's listing.
fn quote(kernel: &Kernel, inst: &Inst) -> String {
    let mut alone = kernel.clone();
    (alone.shared, alone.body) = (Vec::new(), vec![inst.clone()]);
    let alone = alone.to_string();
    format!("`{}`", alone.lines().nth(1).unwrap_or_default().trim_end_matches('{').trim())
}

impl Backend for Checked {
    type Buffer = CheckedBuffer;
    type Code = Kernel;

    fn device(&self) -> &Device {
        &self.device
    }

    fn compile(&self, kernel: &Kernel) -> Result<Kernel> {
        let refused = |why| fault(format!("`{}` cannot run a kernel: {why}\n{kernel}", self.device.name));
        self.admit(kernel).map(|()| kernel.clone()).map_err(refused)
    }

    fn listing(&self, _: &Kernel) -> Result<String> {
        Ok("none: the kernel is interpreted".into())
    }

    fn allocate(&self, bytes: usize) -> Result<CheckedBuffer> {
        Ok(CheckedBuffer(RwLock::new(Bytes::unset(bytes)?)))
    }

    fn assign(&self, buffer: &mut CheckedBuffer, bytes: usize) {
        buffer.0.get_mut().reset(bytes);
    }

    fn write(&self, buffer: &mut CheckedBuffer, bytes: &[u8]) -> Result<()> {
        buffer.0.get_mut().write(0, bytes);
        Ok(())
    }

    fn read(&self, buffer: &CheckedBuffer, bytes: &mut [u8]) -> Result<()> {
        let (held, size) = (buffer.0.read(), bytes.len());
        let unset = |at| fault(format!("no kernel has written byte {at} of a result of {size} bytes"));
        bytes.copy_from_slice(held.read(0, size).map_err(unset)?);
        Ok(())
    }

    unsafe fn launch(
        &self,
        kernel: &Kernel,
        groups: u64,
        buffers: &[&CheckedBuffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        let types = scalars.iter().map(|scalar| scalar.dtype()).collect_vec();
        if buffers.len() != kernel.buffers.len() || types != kernel.scalars {
            return Err(fault("the arguments do not match the kernel"));
        }
        if groups == 0
            || i128::from(groups) > Scalar::highest(kernel.index_type).to_int().min(u32::MAX.into())
        {
            return Err(fault(format!("a launch cannot have {groups} groups")));
        }
        let regions = buffers.iter().zip(&kernel.buffers).enumerate().map(|(slot, (buffer, binding))| {
            let region = match binding.writable {
                true => buffer.0.try_write().map(|bytes| Region::writable(binding.dtype, bytes)),
                false => buffer.0.try_read().map(|bytes| Region::read_only(binding.dtype, bytes)),
            };
            region.ok_or_else(|| fault(format!("buffer{slot} is written while it is in another use")))
        });
        Launch::new(kernel, regions.try_collect()?, scalars, &self.device.capabilities)?
            .run(groups as u32)
            .map_err(fault)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
