//! The elements of arrays: packed, in row-major order and the host's byte order.

use std::any::Any;
use std::sync::Arc;

use bytemuck::Pod;

use crate::{Error, ErrorKind, Result};

trait Bytes: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod + Send + Sync> Bytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Immutable elements in the host's memory. Clones share them.
#[derive(Clone)]
pub struct HostData(Arc<dyn Bytes>);

impl HostData {
    /// Takes the elements over, without a copy.
    pub fn new<T: Pod + Send + Sync>(elements: Vec<T>) -> HostData {
        HostData(Arc::new(elements))
    }

    /// The elements' bytes. They are aligned for the type that they were given in.
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// Immutable elements, wherever they are kept.
pub trait Storage: Any + Send + Sync {
    /// The number of bytes.
    fn size(&self) -> usize;

    /// Waits until they are computed, and copies them all into `bytes`, which has the same size.
    fn read(&self, bytes: &mut [u8]) -> Result<()>;
}

/// A shared handle to elements.
pub type Data = Arc<dyn Storage>;

impl Storage for HostData {
    fn size(&self) -> usize {
        self.bytes().len()
    }

    fn read(&self, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.bytes());
        Ok(())
    }
}

impl dyn Storage {
    /// The storage as its own type, if that is `T`.
    pub fn downcast_ref<T: Storage>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    /// Copies the elements to the host. The size must be a multiple of `T`'s.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        let mut elements = zeroed(self.size() / size_of::<T>())?;
        self.read(bytemuck::cast_slice_mut(&mut elements))?;
        Ok(elements)
    }

    /// The elements on the host, aligned for any element type that divides their size.
    pub fn to_host(&self) -> Result<HostData> {
        match (self.downcast_ref::<HostData>(), self.size().trailing_zeros()) {
            (Some(host), _) => Ok(host.clone()),
            (None, 0) => self.to_vec::<u8>().map(HostData::new),
            (None, 1) => self.to_vec::<u16>().map(HostData::new),
            (None, 2) => self.to_vec::<u32>().map(HostData::new),
            (None, _) => self.to_vec::<u64>().map(HostData::new),
        }
    }
}

/// `len` zeros, or an error where `vec!` would abort.
pub fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        let bytes = len as u128 * size_of::<T>() as u128;
        Error::new(ErrorKind::OutOfMemory, format!("out of memory: the host cannot allocate {bytes} bytes"))
    })
}
