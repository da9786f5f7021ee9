use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{Error, ErrorKind, HostData, Result, zeroed};

/// A whole array on the host.
#[derive(Clone)]
pub(crate) struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    data: HostData,
}

/// A tensor that is being filled in.
pub(crate) struct TensorMut {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

fn read(dtype: DType, bytes: &[u8], offset: usize) -> Scalar {
    let element = &bytes[offset * dtype.bytes()..][..dtype.bytes()];
    let bits = match dtype.bytes() {
        1 => element[0].into(),
        2 => bytemuck::pod_read_unaligned::<u16>(element).into(),
        4 => bytemuck::pod_read_unaligned::<u32>(element).into(),
        _ => bytemuck::pod_read_unaligned(element),
    };
    Scalar::from_bits(dtype, bits)
}

/// The row-major offset of an element.
pub(crate) fn offset(shape: &[usize], indices: impl IntoIterator<Item = usize>) -> usize {
    shape.iter().zip(indices).fold(0, |offset, (&extent, index)| {
        assert!(index < extent, "index {index} on an axis of {extent}");
        offset * extent + index
    })
}

/// Calls `visit` with the offset and the position of each element, in row-major order.
pub(crate) fn for_each_position(shape: &[usize], mut visit: impl FnMut(usize, &[usize])) {
    let mut position = vec![0; shape.len()];
    for offset in 0..elements(shape) {
        visit(offset, &position);
        for (index, &extent) in position.iter_mut().zip(shape).rev() {
            *index += 1;
            if *index < extent {
                break;
            }
            *index = 0;
        }
    }
}

fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}

impl Tensor {
    pub fn new(dtype: DType, shape: Vec<usize>, data: HostData) -> Tensor {
        Tensor { dtype, shape, data }
    }

    pub fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&[usize]) -> Scalar,
    ) -> Result<Tensor> {
        let mut tensor = TensorMut::zeroed(dtype, shape)?;
        for_each_position(shape, |offset, position| tensor.set(offset, element(position)));
        Ok(tensor.freeze())
    }

    pub fn get(&self, indices: impl IntoIterator<Item = usize>) -> Scalar {
        read(self.dtype, self.data.bytes(), offset(&self.shape, indices))
    }

    /// The element that broadcasts to a position.
    pub fn broadcast(&self, position: &[usize]) -> Scalar {
        let aligned = position[position.len() - self.shape.len()..].iter().zip(&self.shape);
        self.get(aligned.map(|(&index, &extent)| if extent == 1 { 0 } else { index }))
    }

    pub fn into_data(self) -> HostData {
        self.data
    }
}

impl TensorMut {
    pub fn zeroed(dtype: DType, shape: &[usize]) -> Result<TensorMut> {
        let bytes = elements(shape).checked_mul(dtype.bytes());
        let bytes = bytes
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, format!("no memory holds {dtype}{shape:?}")))?;
        Ok(TensorMut { dtype, shape: shape.to_vec(), bytes: zeroed(bytes)? })
    }

    pub fn set(&mut self, offset: usize, value: Scalar) {
        assert_eq!(value.dtype(), self.dtype);
        let (element, bits) =
            (&mut self.bytes[offset * self.dtype.bytes()..][..self.dtype.bytes()], value.bits());
        match element.len() {
            1 => element[0] = bits as u8,
            2 => element.copy_from_slice(&(bits as u16).to_ne_bytes()),
            4 => element.copy_from_slice(&(bits as u32).to_ne_bytes()),
            _ => element.copy_from_slice(&bits.to_ne_bytes()),
        }
    }

    pub fn freeze(self) -> Tensor {
        Tensor::new(self.dtype, self.shape, HostData::new(self.bytes))
    }
}
