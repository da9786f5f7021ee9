//! Elements in the host's memory, which can be changed in place while no graph shares them.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fusewire::runtime::{Data, HostBlock, HostData};
use fusewire::{DType, DynArray, Result, Scalar, Target};

use super::{SMALL, loops};
use crate::layout::{Axis, Layout, count, is_packed, widen};

/// `malloc` tends to give blocks of these sizes back to the system, and then each new one costs its page faults.
const KEPT_SIZES: std::ops::RangeInclusive<usize> = 1 << 14..=16 * SMALL;
const MAX_KEPT: usize = 16;
/// It is only ever tried, so a child that inherits it locked just does without.
static KEPT: Mutex<Vec<(usize, HostBlock)>> = Mutex::new(Vec::new());

pub struct Block {
    block: ManuallyDrop<HostBlock>,
    len: usize,
}

impl Block {
    fn new(len: usize) -> Result<Block> {
        let kept = KEPT_SIZES.contains(&len).then(|| KEPT.try_lock().ok()).flatten().and_then(|mut kept| {
            let place = kept.iter().rposition(|&(size, _)| size == len)?;
            Some(kept.remove(place).1)
        });
        Ok(Block { block: ManuallyDrop::new(kept.map_or_else(|| HostBlock::new(len), Ok)?), len })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        if KEPT_SIZES.contains(&self.len)
            && let Ok(mut kept) = KEPT.try_lock()
        {
            if kept.len() == MAX_KEPT {
                kept.remove(0);
            }
            kept.push((self.len, block));
        }
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: a block is filled before it is shared, and is written only while it has one holder.
        unsafe { std::slice::from_raw_parts(self.block.start().as_ptr(), self.len) }
    }
}

pub enum Memory {
    /// Up to 16 bytes, which need no allocation.
    Word(Cell<[u64; 2]>),
    Block(Arc<Block>),
    /// The target's own memory, as a kernel's result is, and where it starts.
    Computed(Data, AtomicPtr<u8>),
}

impl Memory {
    fn new(len: usize) -> Result<Memory> {
        Ok(if len <= 16 {
            Memory::Word(Cell::new([0; 2]))
        } else {
            Memory::Block(Arc::new(Block::new(len)?))
        })
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Memory> {
        let memory = Memory::new(bytes.len())?;
        // SAFETY: the memory is new, and has room for the bytes.
        unsafe { memory.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(memory)
    }

    /// `None` if the array is lazy, or is on a device.
    pub fn of(array: &DynArray) -> Option<Memory> {
        let data = array.data()?;
        let start = data.on_host()?.as_ptr().cast_mut();
        Some(Memory::Computed(data, start.into()))
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        match self {
            Memory::Word(word) => word.as_ptr().cast(),
            Memory::Block(block) => block.block.start().as_ptr(),
            Memory::Computed(_, start) => start.load(Relaxed),
        }
    }

    /// Whether nothing else holds the elements, so that they may be written through [`Memory::start`].
    #[inline]
    pub fn claim(&mut self) -> bool {
        match self {
            Memory::Word(_) => true,
            Memory::Block(block) => Arc::get_mut(block).is_some(),
            Memory::Computed(data, start) => {
                let bytes = Arc::get_mut(data).and_then(|data| data.writable_on_host());
                bytes.map(|bytes| *start = bytes.as_mut_ptr().into()).is_some()
            }
        }
    }

    /// Moves the elements to memory that is [claimed](Memory::claim). Many go to the target's, where a kernel can
    /// write over them too.
    pub fn unshare(&mut self, target: &Target) -> Result<()> {
        let bytes = match self {
            Memory::Word(_) => return Ok(()),
            Memory::Block(block) => (**block).as_ref(),
            Memory::Computed(data, _) => data.on_host().expect("it was on the host"),
        };
        *self = match bytes.len() {
            ..=SMALL => Memory::copy_of(bytes)?,
            _ => Memory::Computed(target.evaluator().upload(bytes)?, AtomicPtr::default()),
        };
        assert!(self.claim(), "a copy has one holder");
        Ok(())
    }

    /// The elements as they are now, for a graph.
    pub fn share(&self, dtype: DType, shape: &[usize]) -> Result<DynArray> {
        let data: Data = match self {
            Memory::Word(word) => {
                let bytes = word.get().map(u64::to_ne_bytes);
                Arc::new(HostData::copy_of(
                    &bytes.as_flattened()[..count(shape.iter().copied()) * dtype.bytes()],
                )?)
            }
            Memory::Block(block) => Arc::new(HostData::shared(block.clone())),
            Memory::Computed(data, _) => data.clone(),
        };
        Ok(DynArray::from_host(data, dtype, shape))
    }
}

/// Some elements of a [`Memory`].
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    start: *mut u8,
    pub dtype: DType,
    pub axes: &'a [Axis],
}

impl<'a> Elements<'a> {
    /// # Safety
    /// The layout must lie within the memory, which must not move or be freed while the result is in use.
    #[inline]
    pub unsafe fn new(memory: &Memory, dtype: DType, layout: &'a Layout) -> Elements<'a> {
        let start = memory.start().wrapping_offset(layout.offset * width(dtype) as isize);
        Elements { start, dtype, axes: &layout.axes }
    }

    /// # Safety
    /// The offset and the axes must reach only elements that `self` does.
    pub unsafe fn part<'b>(self, offset: isize, axes: &'b [Axis]) -> Elements<'b> {
        Elements {
            start: self.start.wrapping_offset(offset * width(self.dtype) as isize),
            dtype: self.dtype,
            axes,
        }
    }

    pub(super) fn start(self) -> *mut u8 {
        self.start
    }

    pub fn count(self) -> usize {
        count(self.axes.iter().map(|axis| axis.extent))
    }

    /// The first element, which there must be.
    #[inline]
    pub fn first(self) -> Scalar {
        assert!(self.axes.iter().all(|axis| axis.extent > 0));
        // SAFETY: there is an element.
        unsafe { load(self.start, self.dtype) }
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        // SAFETY: packed elements take just these bytes.
        let bytes = || unsafe { std::slice::from_raw_parts(self.start, self.count() * width(self.dtype)) };
        is_packed(self.axes).then(bytes)
    }

    /// A packed copy, cast to a type.
    pub fn to_packed(self, dtype: DType) -> Result<Packed> {
        let mut shape = Default::default();
        widen(&mut shape, self.axes);
        self.spread(dtype, &shape)
    }

    /// As [`Elements::to_packed`], in a shape that they broadcast to.
    pub fn spread(self, dtype: DType, shape: &[usize]) -> Result<Packed> {
        let copy = Packed::new(dtype, shape)?;
        // SAFETY: the copy is new.
        unsafe { loops::copy(copy.elements(), self) };
        Ok(copy)
    }

    /// The same elements in a type, which are put in `spare` if that needs a copy.
    #[inline]
    pub fn cast(self, dtype: DType, spare: &'a mut Option<Packed>) -> Result<Elements<'a>> {
        Ok(if self.dtype == dtype { self } else { spare.insert(self.to_packed(dtype)?).elements() })
    }

    /// As [`Elements::cast`], and in row-major order with no gaps.
    pub fn pack(self, dtype: DType, spare: &'a mut Option<Packed>) -> Result<Elements<'a>> {
        let is_ready = self.dtype == dtype && is_packed(self.axes);
        Ok(if is_ready { self } else { spare.insert(self.to_packed(dtype)?).elements() })
    }
}

/// A new array.
pub struct Packed {
    pub memory: Memory,
    pub dtype: DType,
    pub layout: Layout,
}

impl Packed {
    /// The caller sets every element.
    #[inline]
    pub(super) fn new(dtype: DType, shape: &[usize]) -> Result<Packed> {
        let memory = Memory::new(count(shape.iter().copied()).saturating_mul(width(dtype)))?;
        Ok(Packed { memory, dtype, layout: Layout::packed(shape) })
    }

    #[inline]
    pub fn scalar(value: Scalar) -> Packed {
        let memory = Memory::Word(Cell::new([0; 2]));
        // SAFETY: a word has room for any element.
        unsafe { store(memory.start(), value) };
        Packed { memory, dtype: value.dtype(), layout: Layout::default() }
    }

    #[inline]
    pub fn elements(&self) -> Elements<'_> {
        // SAFETY: the layout fills the memory, and both are borrowed.
        unsafe { Elements::new(&self.memory, self.dtype, &self.layout) }
    }

    /// The shape must hold as many elements.
    pub fn with_shape(self, shape: &[usize]) -> Packed {
        assert_eq!(count(shape.iter().copied()), self.layout.count());
        Packed { layout: Layout::packed(shape), ..self }
    }

    pub fn share(&self) -> Result<DynArray> {
        self.memory.share(self.dtype, &self.layout.shape())
    }
}

#[inline]
pub(super) fn width(dtype: DType) -> usize {
    if dtype == DType::F64 { 8 } else { dtype.bytes() }
}

/// # Safety
/// There must be an element of the type at this address.
#[inline]
pub unsafe fn load(at: *const u8, dtype: DType) -> Scalar {
    if dtype.is_complex() {
        let part = dtype.real();
        // SAFETY: a complex element is two real ones.
        return Scalar::from_parts([0, width(part)].map(|offset| unsafe { load_real(at.add(offset), part) }));
    }
    // SAFETY: the caller's promise.
    unsafe { load_real(at, dtype) }
}

/// # Safety
/// As for [`load`].
#[inline]
unsafe fn load_real(at: *const u8, dtype: DType) -> Scalar {
    // SAFETY: the caller's promise.
    let bits = unsafe {
        match width(dtype) {
            8 => *at.cast::<u64>(),
            4 => (*at.cast::<u32>()).into(),
            2 => (*at.cast::<u16>()).into(),
            _ => (*at).into(),
        }
    };
    Scalar::from_bits(dtype, bits)
}

/// # Safety
/// The address must be that of a writable element of the value's type.
#[inline]
pub(super) unsafe fn store(at: *mut u8, value: Scalar) {
    if value.dtype().is_complex() {
        let [re, im] = value.parts();
        // SAFETY: a complex element is two real ones.
        unsafe {
            store_real(at, re);
            return store_real(at.add(width(re.dtype())), im);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { store_real(at, value) }
}

/// # Safety
/// As for [`store`].
#[inline]
unsafe fn store_real(at: *mut u8, value: Scalar) {
    let bits = value.bits();
    // SAFETY: the caller's promise.
    unsafe {
        match width(value.dtype()) {
            8 => *at.cast() = bits,
            4 => *at.cast() = bits as u32,
            2 => *at.cast() = bits as u16,
            _ => *at = bits as u8,
        }
    }
}
