//! A target on the program's own wgpu device, with which it exchanges buffers.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use fusewire_ir::graph::Type;
use fusewire_runtime::{Data, Pipeline, Result};
use fusewire_wgpu::{Wgpu, wgpu};

use super::Target;
use crate::lazy::{Build, Node, Recipe, Source};
use crate::{Array, Element, Number, Size, Sizes};

/// A target on a wgpu device that the program opened itself. Buffers hold packed elements in row-major order.
#[derive(Clone)]
pub struct SharedWgpuTarget {
    target: Target,
    pipeline: Arc<Pipeline<Wgpu>>,
}

/// The buffer that starts with a result's elements. It may be longer than they are, and must only be read.
///
/// Keep this until the work that reads it is submitted: afterwards the memory goes to other arrays.
pub struct WgpuBuffer {
    buffer: wgpu::Buffer,
    elements: Data,
}

impl SharedWgpuTarget {
    /// Computes within the features and limits that the device was opened with, on that adapter.
    pub fn new(
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Result<SharedWgpuTarget> {
        let pipeline = Arc::new(Pipeline::new(Wgpu::sharing(adapter, device, queue)?));
        Ok(SharedWgpuTarget { target: Target::sharing(pipeline.clone()), pipeline })
    }

    /// The start of a buffer as an array, with no copy. The buffer needs the usages `STORAGE` and `COPY_SRC`, and
    /// room for the elements rounded up to 16 bytes. It is never written.
    ///
    /// # Safety
    /// The buffer is this device's. Kernels run without bounds checks, so it must not change from the start of an
    /// evaluation that uses the array until [`SharedWgpuTarget::buffer`] or [`Target::finish`] has returned. A
    /// result that is the array itself, or only reshapes it, is not copied, so the same holds wherever that is used.
    #[track_caller]
    pub unsafe fn array<T: Element + Number>(
        &self,
        buffer: &wgpu::Buffer,
        shape: impl Into<Sizes>,
    ) -> Result<Array<T>> {
        let mut b = Build::new("array");
        let extents: Vec<i64> = shape.into().0.iter().map(Size::get).collect::<Result<_>>()?;
        let ty = Type { dtype: T::DTYPE, shape: b.shape(extents)? };
        let bytes = ty.elements().evaluate(&[]) as u128 * size_of::<T>() as u128;
        let (least, most) = (bytes.next_multiple_of(16), self.device().capabilities.max_buffer_bytes);
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        b.ensure(buffer.usage().contains(usage), || {
            "the buffer needs the usages STORAGE and COPY_SRC".into()
        })?;
        b.ensure(
            (least..=most.into()).contains(&buffer.size().into()) && buffer.size().is_multiple_of(4),
            || {
                format!(
                    "{ty} needs a buffer of {least} to {most} bytes in whole words, not of {}",
                    buffer.size()
                )
            },
        )?;
        // SAFETY: it can be bound and has room for the widest load, and the caller vouches for the rest.
        let data = unsafe { self.pipeline.adopt(buffer.clone(), bytes as usize) };
        Ok(Array::from_node(Ok(Node::leaf(Recipe::Source(Source::computed_by(self.evaluator(), data)), ty))))
    }

    /// Evaluates an array that has some elements, and gives its buffer with no copy and no wait. Whatever the
    /// program submits to the queue from now on sees the result.
    #[track_caller]
    pub fn buffer<T: Element>(&self, array: &Array<T>) -> Result<WgpuBuffer> {
        let b = Build::new("buffer");
        let elements = self.eval(array)?.evaluated()?.data_for(self.evaluator())?;
        let buffer = self
            .pipeline
            .buffer_of(&elements)
            .ok_or_else(|| b.error("an empty array has no buffer"))?
            .clone();
        self.pipeline.backend().submit()?;
        Ok(WgpuBuffer { buffer, elements })
    }
}

impl Deref for SharedWgpuTarget {
    type Target = Target;
    fn deref(&self) -> &Target {
        &self.target
    }
}

impl From<SharedWgpuTarget> for Target {
    fn from(shared: SharedWgpuTarget) -> Target {
        shared.target
    }
}

impl Deref for WgpuBuffer {
    type Target = wgpu::Buffer;
    fn deref(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl fmt::Debug for SharedWgpuTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.target.fmt(f)
    }
}

impl fmt::Debug for WgpuBuffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "WgpuBuffer({} bytes of elements)", self.elements.size())
    }
}
