//! Memory that knows which of its bytes are set, and who has touched each element in this launch.

use fusewire::ir::kernel::Inst;
use fusewire::runtime::zeroed;
use fusewire::{DType, Result, Scalar};
use fusewire_reference::unpack;
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

pub(super) struct Bytes {
    values: Vec<u8>,
    /// 1 for each byte that has been written. Its length is the array's, which may be less than the buffer's.
    set: Vec<u8>,
}

impl Bytes {
    pub fn unset(size: usize) -> Result<Bytes> {
        Ok(Bytes { values: zeroed(size)?, set: zeroed(size)? })
    }

    pub fn reset(&mut self, size: usize) {
        self.set.clear();
        self.set.resize(size, 0);
    }

    pub fn write(&mut self, start: usize, bytes: &[u8]) {
        self.values[start..][..bytes.len()].copy_from_slice(bytes);
        self.set[start..][..bytes.len()].fill(1);
    }

    /// The error is the position of a byte that is unset.
    pub fn read(&self, start: usize, size: usize) -> Result<&[u8], usize> {
        let unset = self.set[start..][..size].iter().position(|&set| set == 0);
        unset.map_or(Ok(&self.values[start..][..size]), |offset| Err(start + offset))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Read,
    Write,
    Atomic,
}

/// Who makes an access. Two are ordered only if they are in one group, and differ in epoch or agree in item.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub inst: &'a Inst,
    pub group: u32,
    /// Counts the points in a group's run that order all its accesses to this memory.
    pub epoch: u32,
    /// The work-item, or the iteration of a lanes loop.
    pub item: u32,
}

/// Enough of an element's accesses of one kind to find any that is unordered with a later one. Groups run one
/// after another, so those are the first group's last epoch, and two of the items in it.
#[derive(Clone, Copy)]
struct History<'a> {
    first: Access<'a>,
    /// The same as the first's, if no other item took part.
    second_item: u32,
}

enum Held<'a> {
    ReadOnly(RwLockReadGuard<'a, Bytes>),
    Writable(RwLockWriteGuard<'a, Bytes>),
    Shared(Bytes),
}

/// A buffer or a shared array, as one launch sees it.
pub(super) struct Region<'a> {
    dtype: DType,
    held: Held<'a>,
    /// For each kind, nothing until there is such an access, and then an entry for each element.
    histories: [Vec<Option<History<'a>>>; 3],
}

impl<'a> Region<'a> {
    pub fn read_only(dtype: DType, bytes: RwLockReadGuard<'a, Bytes>) -> Region<'a> {
        Region { dtype, held: Held::ReadOnly(bytes), histories: Default::default() }
    }

    pub fn writable(dtype: DType, bytes: RwLockWriteGuard<'a, Bytes>) -> Region<'a> {
        Region { dtype, held: Held::Writable(bytes), histories: Default::default() }
    }

    pub fn shared(dtype: DType, len: u32) -> Result<Region<'a>> {
        let held = Held::Shared(Bytes::unset(len as usize * dtype.bytes())?);
        Ok(Region { dtype, held, histories: Default::default() })
    }

    fn bytes(&self) -> &Bytes {
        match &self.held {
            Held::ReadOnly(bytes) => bytes,
            Held::Writable(bytes) => bytes,
            Held::Shared(bytes) => bytes,
        }
    }

    fn bytes_mut(&mut self) -> &mut Bytes {
        match &mut self.held {
            Held::ReadOnly(_) => unreachable!("a verified kernel writes no read-only buffer"),
            Held::Writable(bytes) => bytes,
            Held::Shared(bytes) => bytes,
        }
    }

    pub fn len(&self) -> usize {
        self.bytes().set.len() / self.dtype.bytes()
    }

    /// Hands a shared array to the next group.
    pub fn forget(&mut self) {
        self.bytes_mut().set.fill(0);
    }

    /// `None` if the element is unset.
    pub fn get(&self, element: usize) -> Option<Scalar> {
        let size = self.dtype.bytes();
        Some(unpack(self.dtype, self.bytes().read(element * size, size).ok()?, 0))
    }

    pub fn set(&mut self, element: usize, value: Scalar) {
        let (size, bytes) = (self.dtype.bytes(), value.bits().to_ne_bytes());
        let low = if cfg!(target_endian = "little") { &bytes[..size] } else { &bytes[8 - size..] };
        self.bytes_mut().write(element * size, low);
    }

    /// Records an access. The error is an earlier one that it races with.
    pub fn touch(&mut self, element: usize, kind: Kind, access: Access<'a>) -> Result<(), Access<'a>> {
        let private = match self.held {
            Held::ReadOnly(_) => return Ok(()),
            Held::Writable(_) => false,
            Held::Shared(_) => true,
        };
        let rivals = [Kind::Read, Kind::Write, Kind::Atomic];
        for rival in rivals.into_iter().filter(|&rival| rival != kind || kind == Kind::Write) {
            let Some(&Some(History { first, second_item })) = self.histories[rival as usize].get(element)
            else {
                continue;
            };
            let other = [first.item, second_item].into_iter().find(|&item| item != access.item);
            match other {
                _ if first.group != access.group && private => {}
                _ if first.group != access.group => return Err(first),
                Some(item) if first.epoch == access.epoch => return Err(Access { item, ..first }),
                _ => {}
            }
        }
        let (len, histories) = (self.len(), &mut self.histories[kind as usize]);
        if histories.is_empty() {
            histories.resize(len, None);
        }
        match &mut histories[element] {
            Some(history) if history.first.group != access.group && !private => {}
            Some(history) if (history.first.group, history.first.epoch) == (access.group, access.epoch) => {
                if history.first.item != access.item {
                    history.second_item = access.item;
                }
            }
            stale => *stale = Some(History { first: access, second_item: access.item }),
        }
        Ok(())
    }
}
