//! Elements as plain bytes: packed, in row-major order and the host's byte order.

use std::sync::Arc;

use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_runtime::{Data, HostData, Result, zeroed};

use crate::lazy::{Build, History, Node, Recipe, Source};
use crate::{Array, DynArray, Kind, Size, Sizes};

impl DynArray {
    /// Copies elements that are packed in row-major order and the host's byte order. Any byte but 0 is `true`.
    ///
    /// ```
    /// # use fusewire::{DType, DynArray};
    /// let a = DynArray::from_bytes(&7u16.to_ne_bytes(), DType::U16, [1])?;
    /// let mut doubled = [0; 2];
    /// (&a + &a).read_bytes(&mut doubled)?;
    /// assert_eq!(u16::from_ne_bytes(doubled), 14);
    /// assert!(DynArray::from_bytes(&[0; 3], DType::U16, [2]).is_err());
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_bytes(bytes: &[u8], dtype: DType, shape: impl Into<Sizes>) -> Result<DynArray> {
        let mut b = Build::new("from_bytes");
        let extents: Vec<i64> = shape.into().0.iter().map(Size::get).collect::<Result<_>>()?;
        let ty = Type { dtype, shape: b.shape(extents)? };
        let fits = ty.elements() * dtype.bytes() as i64 == bytes.len() as i64;
        b.ensure(fits, || format!("{ty} does not take {} bytes", bytes.len()))?;
        let has_odd_flags = dtype == DType::Bool && bytes.iter().fold(0, |all, byte| all | byte) > 1;
        let data = if has_odd_flags { flags(bytes) } else { HostData::copy_of(bytes) }?;
        Ok(Array::from_node(Ok(Node::leaf(Recipe::Source(Source::on_host(Arc::new(data))), ty))))
    }

    /// As [`DynArray::from_bytes`], without a copy. The data must fill the shape, and a flag must be 0 or 1.
    #[doc(hidden)]
    pub fn from_host(data: Data, dtype: DType, shape: &[usize]) -> DynArray {
        let ty = Type { dtype, shape: shape.iter().map(|&extent| (extent as i64).into()).collect() };
        assert_eq!(shape.iter().product::<usize>() * dtype.bytes(), data.size());
        Array::from_node(Ok(Node::leaf(Recipe::Source(Source::on_host(data)), ty)))
    }

    /// Whether it is stored, and no other array or history refers to it.
    #[doc(hidden)]
    pub fn is_sole_handle(&self) -> bool {
        let is_own = |history: &History| matches!(&history.recipe, Recipe::Source(source) if Arc::strong_count(source) == 1);
        self.node().is_ok_and(|node| Arc::strong_count(node) == 1 && node.with_history(is_own))
    }

    /// The elements, unless the array is still lazy or is being differentiated.
    #[doc(hidden)]
    pub fn data(&self) -> Option<Data> {
        Some(self.node().ok().filter(|node| !node.is_differentiated())?.source()?.data.clone())
    }
}

impl<T: Kind> Array<T> {
    /// Copies the elements out as [`DynArray::from_bytes`] takes them; they must fill `bytes`. An array that is
    /// still lazy is evaluated as for [`Array::to_vec`].
    #[track_caller]
    pub fn read_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        let data = &self.evaluated()?.data;
        let rule = || format!("the array takes {} bytes, not {}", data.size(), bytes.len());
        Build::new("read_bytes").ensure(data.size() == bytes.len(), rule)?;
        data.read(bytes)
    }
}

fn flags(bytes: &[u8]) -> Result<HostData> {
    let mut flags = zeroed::<u8>(bytes.len())?;
    flags.iter_mut().zip(bytes).for_each(|(flag, &byte)| *flag = byte.min(1));
    Ok(HostData::new(flags))
}
