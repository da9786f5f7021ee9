//! Hands arrays to a library's code.

use fusewire_ir::graph::Library;
use fusewire_runtime::{HostData, Result, zeroed};

use crate::domain::{Domain, Packed, Store, unpack};
use crate::interpret::Interpreter;
use crate::tensor::{Shared, Tensor, elements};

impl<D: Domain> Interpreter<'_, D> {
    /// Nothing is known of the results unless every element of the operands is.
    pub(crate) fn library(
        &self,
        library: &Library,
        operands: &[Shared<D>],
        results: &mut [Tensor<D>],
    ) -> Result<()> {
        let operands: Option<Vec<HostData>> =
            operands.iter().map(|it| self.bytes_of(it)).collect::<Result<_>>()?;
        let sizes: Vec<usize> = results.iter().map(|it| elements(&it.shape) * it.dtype.bytes()).collect();
        let mut words: Vec<Vec<u64>> =
            sizes.iter().map(|size| zeroed(size.div_ceil(8))).collect::<Result<_>>()?;
        let mut written: Vec<&mut [u8]> = words
            .iter_mut()
            .zip(sizes)
            .map(|(words, size)| &mut bytemuck::cast_slice_mut(words)[..size])
            .collect();
        if let Some(operands) = &operands {
            (library.work)(&operands.iter().map(HostData::bytes).collect::<Vec<_>>(), &mut written)?;
        }
        for (Tensor { dtype, shape, store }, bytes) in results.iter_mut().zip(written) {
            for offset in 0..elements(shape) {
                let known = operands.as_ref().map(|_| unpack(*dtype, bytes, offset).into());
                store.set(offset, known.unwrap_or_else(|| self.domain.anything(*dtype)));
            }
        }
        Ok(())
    }

    fn bytes_of(&self, array: &Tensor<D>) -> Result<Option<HostData>> {
        let mut packed = Packed::zeros(array.dtype, elements(&array.shape))?;
        for offset in 0..elements(&array.shape) {
            let Some(value) = self.domain.only_value(array.store.get(offset)) else { return Ok(None) };
            packed.set(offset, value);
        }
        HostData::copy_of(&packed.bytes).map(Some)
    }
}
