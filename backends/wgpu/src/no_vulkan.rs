//! Stands in for `vulkan.rs` on systems without Vulkan.

#[derive(Debug)]
pub(crate) enum Strict {}

impl Strict {
    pub fn of(_: &wgpu::Adapter) -> Option<Strict> {
        None
    }

    pub fn translate(&self, _: &str, _: bool, _: bool) -> Result<Vec<u32>, String> {
        match *self {}
    }
}
