//! Fusewire's wgpu back end: DX12, Vulkan and Metal.
