//! The elements of arrays: packed, in row-major order and the host's byte order.

use std::any::Any;
use std::slice;
use std::sync::Arc;

use bytemuck::Pod;

use crate::{Error, ErrorKind, HostBlock, Result};

trait Bytes: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod + Send + Sync> Bytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// A block whose first `len` bytes are set.
struct Copied {
    block: HostBlock,
    len: usize,
}

impl Bytes for Copied {
    fn bytes(&self) -> &[u8] {
        // SAFETY: `copy_of` set these bytes, and nothing writes them afterwards.
        unsafe { slice::from_raw_parts(self.block.start().as_ptr(), self.len) }
    }
}

struct Lent<T>(Arc<T>);

impl<T: AsRef<[u8]> + Send + Sync> Bytes for Lent<T> {
    fn bytes(&self) -> &[u8] {
        (*self.0).as_ref()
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

    /// Shares bytes that are aligned for their elements. Once `owner` is the last holder again, it may change them.
    pub fn shared(owner: Arc<impl AsRef<[u8]> + Send + Sync + 'static>) -> HostData {
        HostData(Arc::new(Lent(owner)))
    }

    /// Copies the bytes to a block that is aligned for any type, and quicker to read than a `Vec`.
    pub fn copy_of(bytes: &[u8]) -> Result<HostData> {
        let (block, len) = (HostBlock::new(bytes.len())?, bytes.len());
        // SAFETY: the block is new, and has `len` bytes.
        unsafe { block.start().as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), len) }
        Ok(HostData(Arc::new(Copied { block, len })))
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

    /// The elements where they are, if that is in the host's memory.
    fn on_host(&self) -> Option<&[u8]> {
        None
    }

    /// As [`Storage::on_host`], for the only holder, if the memory is not shared with the program.
    fn writable_on_host(&mut self) -> Option<&mut [u8]> {
        None
    }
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

    fn on_host(&self) -> Option<&[u8]> {
        Some(self.bytes())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_any_size_is_whole_and_starts_on_a_cache_line() {
        for len in [0, 1, 63, 1 << 16, (2 << 20) + 1] {
            let bytes: Vec<u8> = (0..len).map(|place| (place % 251) as u8).collect();
            let copy = HostData::copy_of(&bytes).unwrap();
            assert_eq!((copy.bytes(), copy.bytes().as_ptr().addr() % 64), (&bytes[..], 0));
        }
    }
}
