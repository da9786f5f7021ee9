//! SPIR-V that holds a Vulkan driver to float arithmetic as it is written, which WGSL cannot ask for.

use ash::vk;
use spirv::{Capability, Decoration, ExecutionMode, GlslStd450Op, Op};
use wgpu::naga::back::spv;
use wgpu::naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use wgpu::naga::{front, valid};

const HEADER_WORDS: usize = 5;

const NVIDIA: u32 = 0x10de;

/// An execution mode, with its capability and the width of float that it is for.
type Mode = (Capability, ExecutionMode, u32);

const KEEP_SINGLE_SUBNORMALS: Mode = (Capability::DenormPreserve, ExecutionMode::DenormPreserve, 32);

#[derive(Debug)]
pub(crate) struct Strict {
    /// Those that the adapter offers.
    modes: Vec<Mode>,
    /// NVIDIA's own driver obeys [`KEEP_SINGLE_SUBNORMALS`] without offering it. Only a reproducible target asks for
    /// that, and it tries the device first.
    hides_subnormals: bool,
}

impl Strict {
    /// `None` unless the adapter is Vulkan's, and can keep NaN, infinities and signed zeros.
    pub fn of(adapter: &wgpu::Adapter) -> Option<Strict> {
        let controls = float_controls(adapter)?;
        let doubles = adapter.features().contains(wgpu::Features::SHADER_F64);
        if controls.shader_signed_zero_inf_nan_preserve_float32 == vk::FALSE
            || (doubles && controls.shader_signed_zero_inf_nan_preserve_float64 == vk::FALSE)
        {
            return None;
        }
        let independence = controls.denorm_behavior_independence;
        let subnormals = [
            (
                32,
                controls.shader_denorm_preserve_float32,
                independence != vk::ShaderFloatControlsIndependence::NONE,
            ),
            (
                64,
                controls.shader_denorm_preserve_float64,
                independence == vk::ShaderFloatControlsIndependence::ALL,
            ),
        ];
        let mut modes = Vec::new();
        for (width, offered, may_differ) in subnormals.into_iter().take(1 + usize::from(doubles)) {
            modes.push((
                Capability::SignedZeroInfNanPreserve,
                ExecutionMode::SignedZeroInfNanPreserve,
                width,
            ));
            if offered == vk::TRUE && may_differ {
                modes.push((Capability::DenormPreserve, ExecutionMode::DenormPreserve, width));
            }
        }
        let info = adapter.get_info();
        let is_nvidias = info.vendor == NVIDIA && info.driver == "NVIDIA";
        Some(Strict { hides_subnormals: is_nvidias && !modes.contains(&KEEP_SINGLE_SUBNORMALS), modes })
    }

    /// Translates WGSL whose bindings are numbered from 0 without gaps, as wgpu numbers them for the driver.
    pub fn translate(
        &self,
        source: &str,
        check_bounds: bool,
        keeps_subnormals: bool,
    ) -> Result<Vec<u32>, String> {
        let module = front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
        let info = valid::Validator::new(valid::ValidationFlags::all(), valid::Capabilities::all())
            .validate(&module)
            .map_err(|error| error.emit_to_string(source))?;
        let policy = if check_bounds { BoundsCheckPolicy::Restrict } else { BoundsCheckPolicy::Unchecked };
        let options = spv::Options {
            lang_version: (1, 5),
            flags: spv::WriterFlags::empty(),
            bounds_check_policies: BoundsCheckPolicies {
                index: policy,
                buffer: policy,
                ..Default::default()
            },
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            force_loop_bounding: false,
            emit_int_div_checks: false,
            ..Default::default()
        };
        let words = spv::write_vec(&module, &info, &options, None).map_err(|error| error.to_string())?;
        let hidden = (keeps_subnormals && self.hides_subnormals).then_some(KEEP_SINGLE_SUBNORMALS);
        Ok(tighten(&words, &[&self.modes[..], hidden.as_slice()].concat()))
    }
}

/// Adds to each section of naga's module just after an instruction that is always in that section.
fn tighten(module: &[u32], modes: &[Mode]) -> Vec<u32> {
    let mut out = module[..HEADER_WORDS].to_vec();
    let mut capabilities: Vec<u32> = modes.iter().map(|&(capability, ..)| capability as u32).collect();
    capabilities.sort_unstable();
    capabilities.dedup();
    capabilities.into_iter().for_each(|capability| emit(&mut out, Op::Capability, &[capability]));
    let mut arithmetic = instructions(module).filter_map(float_result).fuse();
    for instruction in instructions(module) {
        out.extend(instruction);
        match (opcode(instruction), &instruction[1..]) {
            (Some(Op::ExecutionMode), &[entry, mode, ..]) if mode == ExecutionMode::LocalSize as u32 => {
                for &(_, mode, width) in modes {
                    emit(&mut out, Op::ExecutionMode, &[entry, mode as u32, width]);
                }
            }
            (Some(Op::Decorate), _) => {
                for result in &mut arithmetic {
                    emit(&mut out, Op::Decorate, &[result, Decoration::NoContraction as u32]);
                }
            }
            _ => {}
        }
    }
    out
}

fn float_controls(adapter: &wgpu::Adapter) -> Option<vk::PhysicalDeviceFloatControlsProperties<'static>> {
    // SAFETY: nothing of the adapter's is changed or destroyed.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = adapter.shared_instance();
    let device_version = adapter.physical_device_capabilities().properties().api_version;
    if device_version.min(instance.instance_api_version()) < vk::API_VERSION_1_2 {
        return None;
    }
    let mut controls = vk::PhysicalDeviceFloatControlsProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut controls);
    // SAFETY: the device is the instance's, and Vulkan 1.2 has both the call and the structure.
    unsafe {
        instance
            .raw_instance()
            .get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    Some(controls)
}

fn instructions(module: &[u32]) -> impl Iterator<Item = &[u32]> {
    let mut rest = &module[HEADER_WORDS..];
    std::iter::from_fn(move || rest.split_off(..(rest.first()? >> 16) as usize))
}

fn opcode(instruction: &[u32]) -> Option<Op> {
    Op::from_u32(instruction[0] & 0xffff)
}

fn emit(out: &mut Vec<u32>, op: Op, operands: &[u32]) {
    out.push((operands.len() as u32 + 1) << 16 | op as u32);
    out.extend(operands);
}

/// The result of an instruction that rounds. naga imports no set of instructions but GLSL's.
fn float_result(instruction: &[u32]) -> Option<u32> {
    let rounds = match opcode(instruction)? {
        Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate => true,
        Op::ExtInst => [GlslStd450Op::Fma as u32, GlslStd450Op::Sqrt as u32].contains(&instruction[4]),
        _ => false,
    };
    rounds.then(|| instruction[2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rounding_instruction_is_marked_before_the_types_begin() {
        let source = "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
            @compute @workgroup_size(1) fn main() { x[0] = sqrt(fma(x[1] + x[2], x[3] - x[4], x[5] * x[6] / x[7])); }";
        let strict = Strict { modes: Vec::new(), hides_subnormals: true };
        let module = strict.translate(source, false, true).unwrap();
        assert!(strict.translate(source, false, false).unwrap().len() < module.len());
        let heading = || instructions(&module).take_while(|words| opcode(words) != Some(Op::TypeVoid));
        let count =
            |op, last: &[u32]| heading().filter(|w| opcode(w) == Some(op) && w.ends_with(last)).count();
        assert_eq!(count(Op::Decorate, &[Decoration::NoContraction as u32]), 6);
        assert_eq!(count(Op::ExecutionMode, &[ExecutionMode::DenormPreserve as u32, 32]), 1);
        assert_eq!(count(Op::Capability, &[Capability::DenormPreserve as u32]), 1);
    }
}
