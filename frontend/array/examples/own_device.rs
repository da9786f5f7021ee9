//! Computes on a wgpu device that the program opened: from its buffer, to a buffer that its own commands read.

use anyhow::Result;
use fusewire::prelude::*;
use fusewire::wgpu::util::{BufferInitDescriptor, DeviceExt};
use fusewire::wgpu::{self, BufferUsages};

const INPUT: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC);

struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    target: SharedWgpuTarget,
}

impl Gpu {
    fn open() -> Result<Gpu> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
        let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
        Ok(Gpu { target: SharedWgpuTarget::new(&adapter, &device, &queue)?, device, queue })
    }

    fn filled(&self, values: &[f32], usage: BufferUsages) -> wgpu::Buffer {
        let contents = bytemuck::cast_slice(values);
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    /// The distance travelled after each step.
    fn distances(&self, speeds: &[f32]) -> Result<Vec<f32>> {
        let input = self.filled(speeds, INPUT);
        // SAFETY: the buffer is this device's, and nothing writes it.
        let array = unsafe { self.target.array::<f32>(&input, [speeds.len()]) }?;
        let result = self.target.buffer(&(array * 0.5).cumsum(0))?;

        // A renderer would bind `result` here.
        let copy = self.filled(&vec![0.0; speeds.len()], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&result, 0, &copy, 0, copy.size());
        self.queue.submit([encoder.finish()]);
        copy.map_async(wgpu::MapMode::Read, .., drop);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(bytemuck::pod_collect_to_vec(&copy.get_mapped_range(..)?[..]))
    }
}

fn main() -> Result<()> {
    println!("{:?}", Gpu::open()?.distances(&[2.0, 4.0, 6.0, 8.0])?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open() -> Option<Gpu> {
        fusewire_skip::unless_absent(WgpuTarget::new()).map(|_| Gpu::open().unwrap())
    }

    #[test]
    fn the_programs_commands_see_the_result() {
        let Some(gpu) = open() else { return };
        assert_eq!(gpu.distances(&[2.0, 4.0, 6.0, 8.0]).unwrap(), [1.0, 3.0, 6.0, 10.0]);
    }

    #[test]
    fn a_buffer_is_taken_as_it_is_or_refused() {
        let Some(gpu) = open() else { return };
        // SAFETY: the buffers are this device's, and nothing writes them.
        let array = |buffer: &wgpu::Buffer, len: usize| unsafe { gpu.target.array::<f32>(buffer, [len]) };
        let own = gpu.filled(&[1.0; 8], INPUT);
        assert!(*gpu.target.buffer(&array(&own, 8).unwrap()).unwrap() == own);
        assert_eq!((array(&own, 7).unwrap() + 1.0).to_vec().unwrap(), [2.0; 7]);
        assert!(array(&own, 9).unwrap_err().to_string().contains("48"));
        assert!(
            array(&gpu.filled(&[1.0; 8], BufferUsages::VERTEX), 8)
                .unwrap_err()
                .to_string()
                .contains("STORAGE")
        );
    }
}
