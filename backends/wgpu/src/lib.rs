//! Fusewire's wgpu back end, which runs WGSL on DX12, Vulkan and Metal.
//!
//! WGSL lets a driver contract float arithmetic, divide within 2.5 ULP and flush subnormals. NaN, infinity
//! and all integer arithmetic are as on every other target. On Vulkan the WGSL is translated here, to SPIR-V
//! that forbids contraction and all other algebra. On Metal it is translated to MSL that turns fast maths off.

mod adapters;
mod backend;
mod dialect;
mod health;
mod metal;
mod queue;
mod shader;
mod tally;
mod transfer;
// These are the systems for which wgpu builds its Vulkan back end.
#[cfg_attr(
    not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")),
    path = "no_vulkan.rs"
)]
mod vulkan;

#[doc(hidden)]
pub use adapters::candidates;
pub use adapters::{Api, devices};
pub use backend::Wgpu;
pub use shader::wgsl;
/// The version of wgpu whose devices and buffers can be shared.
pub use wgpu;
