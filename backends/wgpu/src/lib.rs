//! Fusewire's wgpu back end, which runs WGSL on DX12, Vulkan and Metal.
//!
//! WGSL lets a driver contract float arithmetic, divide within 2.5 ULP and flush subnormals. NaN, infinity
//! and all integer arithmetic are as on every other target.

mod adapters;
mod backend;
mod dialect;
mod health;
mod queue;
mod shader;

pub use adapters::{Api, devices};
pub use backend::Wgpu;
