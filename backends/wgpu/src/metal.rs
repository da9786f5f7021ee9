//! MSL that turns off Metal's fast maths, which wgpu leaves on.
//!
//! With it on, the compiler may take every result to be finite, and drop even a test of its bits. Only a pragma turns
//! it off from outside wgpu, so the WGSL is translated here, as wgpu would do it, and passed through.

/// Metal 3.2 came with macOS 15. An earlier compiler does not know the pragma.
const SAFE_MATHS: &str = "#if __METAL_VERSION__ >= 320\n#pragma METAL fp math_mode(safe)\n#endif\n";

/// Translates WGSL with one entry point, whose bindings are numbered from 0 without gaps and whose accesses need no
/// checks. Gives that entry's name, and the MSL.
#[cfg(target_vendor = "apple")]
pub(crate) fn translate(source: &str) -> Option<(String, String)> {
    use wgpu::naga::back::msl;
    use wgpu::naga::{AddressSpace, front, valid};

    let module = front::wgsl::parse_str(source).ok()?;
    let mut validator = valid::Validator::new(valid::ValidationFlags::all(), valid::Capabilities::all());
    let info = validator.validate(&module).ok()?;
    // wgpu gives the first slot to the immediates, if there are any, then one to each binding, then one to their sizes.
    let globals = || module.global_variables.iter().map(|(_, global)| global);
    let has_immediates = globals().any(|global| global.space == AddressSpace::Immediate);
    let immediates_buffer = has_immediates.then_some(0);
    let mut resources = msl::EntryPointResources { immediates_buffer, ..Default::default() };
    for (global, binding) in globals().filter_map(|global| Some((global, global.binding?))) {
        let buffer = Some(u8::try_from(binding.binding + u32::from(has_immediates)).ok()?);
        let mutable = global.space.access().contains(wgpu::naga::StorageAccess::STORE);
        resources.resources.insert(binding, msl::BindTarget { buffer, mutable, ..Default::default() });
    }
    resources.sizes_buffer =
        Some(u8::try_from(resources.resources.len() + usize::from(has_immediates)).ok()?);
    let options = msl::Options {
        lang_version: (2, 3),
        per_entry_point_map: [(module.entry_points.first()?.name.clone(), resources)].into(),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let (text, mut translation) = msl::write_string(&module, &info, &options, &Default::default()).ok()?;
    Some((translation.entry_point_names.pop()?.ok()?, standalone(&text)?))
}

#[cfg(not(target_vendor = "apple"))]
pub(crate) fn translate(_: &str) -> Option<(String, String)> {
    None
}

/// Adds the pragma to naga's MSL, and frees that of the arguments that wgpu does not set for a shader that is passed
/// through. Shared arrays become the function's own variables, and the buffers' sizes go. `None` if the text is not
/// laid out as expected.
#[cfg_attr(not(target_vendor = "apple"), allow(dead_code, reason = "it is tested on every system"))]
fn standalone(msl: &str) -> Option<String> {
    let (before, entry) = msl.split_at(msl.find("kernel void ")?);
    let (heading, rest) = entry.split_once("(\n")?;
    let (arguments, body) = rest.split_once("\n) {\n")?;
    let (mut kept, mut shared) = (Vec::new(), String::new());
    for argument in arguments.lines().map(|line| line.trim_start_matches([',', ' '])) {
        if argument.starts_with("threadgroup ") {
            let (element, name) = argument.split_once("& ")?;
            shared += &format!("    {element} {name};\n");
        } else if !argument.contains(" _buffer_sizes ") {
            kept.push(argument);
        }
    }
    let kept = kept.join("\n, ");
    let needs_sizes = body.contains("_buffer_sizes");
    (!needs_sizes).then(|| format!("{SAFE_MATHS}{before}{heading}(\n  {kept}\n) {{\n{shared}{body}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM_NAGA: &str = "\
#include <metal_stdlib>
[[max_total_threads_per_threadgroup(64)]] kernel void main_(
  uint item [[thread_index_in_threadgroup]]
, device type_1& buffer0_ [[buffer(1)]]
, threadgroup type_3& shared0_
, constant Arguments& arguments [[buffer(0)]]
, constant _mslBufferSizes& _buffer_sizes [[buffer(2)]]
) {
    buffer0_[item] = shared0_.inner[item];
}
";

    #[test]
    fn only_the_arguments_that_wgpu_sets_are_left() {
        let wanted = "\
#include <metal_stdlib>
[[max_total_threads_per_threadgroup(64)]] kernel void main_(
  uint item [[thread_index_in_threadgroup]]
, device type_1& buffer0_ [[buffer(1)]]
, constant Arguments& arguments [[buffer(0)]]
) {
    threadgroup type_3 shared0_;
    buffer0_[item] = shared0_.inner[item];
}
";
        assert_eq!(standalone(FROM_NAGA), Some(format!("{SAFE_MATHS}{wanted}")));
    }

    #[test]
    fn a_shader_that_reads_the_sizes_or_is_laid_out_otherwise_is_left_to_wgpu() {
        assert_eq!(standalone(&FROM_NAGA.replace("inner[item]", "inner[_buffer_sizes.size0]")), None);
        assert_eq!(standalone(&FROM_NAGA.replace("\n)", ")")), None);
    }
}
