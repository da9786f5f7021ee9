//! Finds out that submitted work did not run.
//!
//! On Metal, wgpu reports a command buffer as done even if the system's watchdog killed it, and its buffers then hold
//! stale data. So the last dispatch of each submission adds 1 to a word on the device, the host counts too, and every
//! read brings the word back beside its data. Metal runs a pass's dispatches in order, so that one is skipped with the
//! rest. Later work cannot hide the gap, as it would if each submission wrote its own number.

use std::time::Instant;

use fusewire_runtime::Result;
use wgpu::BufferUsages;

use crate::health::Health;

const SHADER: &str = "\
@group(0) @binding(0) var<storage, read_write> count: u32;
@compute @workgroup_size(1) fn main() { count += 1u; }";

/// The size of the count, where a read has copied it.
pub(crate) const COUNT_BYTES: usize = 4;

pub(crate) struct Tally {
    word: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    /// What the word will hold once all that was encoded has run.
    expected: u32,
    /// When the oldest submission that no read has followed was made.
    unread_since: Option<Instant>,
}

impl Tally {
    pub fn new(device: &wgpu::Device, health: &Health) -> Result<Tally> {
        health.attempt(device, "compile a kernel", || {
            let word = device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: COUNT_BYTES as u64,
                usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC,
                mapped_at_creation: false,
            });
            let source = wgpu::ShaderSource::Wgsl(SHADER.into());
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource: word.as_entire_binding() }],
            });
            Tally { word, pipeline, bindings, expected: 0, unread_since: None }
        })
    }

    pub fn expected(&self) -> u32 {
        self.expected
    }

    pub fn unread_since(&self) -> Option<Instant> {
        self.unread_since
    }

    /// Ends a pass with the dispatch that counts it.
    pub fn count(&mut self, mut pass: wgpu::ComputePass) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        self.expected = self.expected.wrapping_add(1);
        self.unread_since.get_or_insert_with(Instant::now);
    }

    /// Copies the word to a place where the host will compare it with [`Tally::expected`].
    pub fn copy(&mut self, encoder: &mut wgpu::CommandEncoder, to: &wgpu::Buffer, offset: u64) {
        encoder.copy_buffer_to_buffer(&self.word, 0, to, offset, COUNT_BYTES as u64);
        self.unread_since = None;
    }
}
