//! Device memory that the program manages itself.

use std::fmt;

use fusewire_ir::graph::Type;
use fusewire_runtime::Result;

use super::Target;
use crate::lazy::{Build, Node, Recipe, Source};
use crate::{Array, DynArray, Element, Scalar, Sizes};

/// Memory on one target, of a fixed type and shape, whose contents can be replaced.
///
/// Arrays stay immutable: one that was taken from the buffer keeps its values. The memory is reused when no such
/// array is left, so a steady loop of uploads allocates nothing.
///
/// ```
/// # use fusewire::prelude::*;
/// let mut buffer = Target::named("cpu")?.allocate::<i32>([3])?;
/// buffer.upload(&[1, 2, 3])?;
/// buffer.assign(&(buffer.array() * 2))?;
/// let mut doubled = [0; 3];
/// buffer.download(&mut doubled)?;
/// assert_eq!(doubled, [2, 4, 6]);
/// # fusewire::Result::<()>::Ok(())
/// ```
pub struct Buffer<T: Element> {
    target: Target,
    ty: Type,
    contents: Array<T>,
}

impl Target {
    /// Takes memory on this target, filled with zeros.
    #[track_caller]
    pub fn allocate<T: Element>(&self, shape: impl Into<Sizes>) -> Result<Buffer<T>> {
        let contents =
            self.eval(DynArray::constant(Scalar::zero(T::DTYPE)).typed::<T>().broadcast_to(shape))?;
        Ok(Buffer { target: self.clone(), ty: contents.node()?.ty.clone(), contents })
    }
}

impl<T: Element> Buffer<T> {
    /// The present contents, with no copy.
    pub fn array(&self) -> Array<T> {
        self.contents.clone()
    }

    /// Copies all the elements from the host, in row-major order. If the device fails, the contents are that error.
    #[track_caller]
    pub fn upload(&mut self, elements: &[T]) -> Result<()> {
        let b = Build::new("upload");
        self.check_length(&b, elements.len())?;
        // The old memory is released first, so that the pool hands it back.
        self.contents = Array::from_node(Err(b.error("it did not finish")));
        let evaluator = self.target.evaluator();
        let source = evaluator
            .upload(bytemuck::cast_slice(elements))
            .map(|data| Recipe::Source(Source::computed_by(evaluator, data)));
        self.contents = Array::from_node(source.map(|source| Node::leaf(source, self.ty.clone())));
        self.contents.node().map(drop)
    }

    /// Waits for the contents, and copies them all to the host.
    #[track_caller]
    pub fn download(&self, elements: &mut [T]) -> Result<()> {
        self.check_length(&Build::new("download"), elements.len())?;
        T::read_into(&*self.contents.evaluated()?.data, elements)
    }

    /// Evaluates an array of the buffer's shape on its target, and keeps the result.
    #[track_caller]
    pub fn assign(&mut self, array: &Array<T>) -> Result<()> {
        let (b, result) = (Build::new("assign"), self.target.eval(array)?);
        let given = &result.node()?.ty;
        b.ensure(*given == self.ty, || format!("the buffer is {}, and the array is {given}", self.ty))?;
        self.contents = result;
        Ok(())
    }

    fn check_length(&self, b: &Build, length: usize) -> Result<()> {
        b.ensure(self.ty.elements() == length as i64, || {
            format!("the buffer is {}, and the slice has {length} elements", self.ty)
        })
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Buffer({} on {})", self.ty, self.target.device().name)
    }
}
