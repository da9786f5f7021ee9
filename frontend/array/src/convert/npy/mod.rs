//! NumPy's .npy files.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use fusewire_ir::DType;
use fusewire_ir::graph::{MAX_RANK, Type};
use fusewire_runtime::{Data, Error, ErrorKind, HostData, Result};
use ndarray::{ArrayViewD, ShapeBuilder};
use ndarray_npy::npy::header::{Header, Layout};

use super::ndarray::{reserve, row_major};
use crate::lazy::{MAX_ELEMENTS, Node, Recipe, Source};
use crate::{Array, DynArray, Kind};

#[cfg(feature = "mpi")]
mod ranks;
#[cfg(test)]
mod tests;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy refuses a longer header too.
const MAX_HEADER_BYTES: u64 = 10_000;

/// Only a structured type needs more than three, and the header's parser takes time exponential in their depth.
const MAX_HEADER_BRACKETS: usize = 6;

const FIRST_READ_ELEMENTS: usize = 1 << 16;

impl DynArray {
    /// Reads a .npy file of version 1 to 3, in C or Fortran order and either byte order. Any byte but 0 is `true`.
    ///
    /// ```
    /// # use fusewire::{Array, DynArray};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("squares.npy");
    /// Array::from(vec![1, 4, 9]).save_npy(&path)?;
    /// let squares: Array<i32> = DynArray::load_npy(&path)?.typed();
    /// assert_eq!(squares.to_vec()?, [1, 4, 9]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn load_npy(path: impl AsRef<Path>) -> Result<DynArray> {
        let path = path.as_ref();
        File::open(path)
            .map_err(file_error)
            .and_then(|mut file| read(&mut file))
            .map_err(|error| cannot_read(path, error))
    }

    /// [`DynArray::load_npy`] from a reader, which is left at the end of the array.
    ///
    /// ```
    /// # use fusewire::{Array, DynArray};
    /// let mut bytes = Vec::new();
    /// Array::from(vec![0.5, 2.0]).write_npy(&mut bytes)?;
    /// assert_eq!(DynArray::read_npy(&bytes[..])?.to_string(), "[0.5 2. ]");
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn read_npy(mut reader: impl Read) -> Result<DynArray> {
        read(&mut reader).map_err(|error| Error::new(error.kind(), format!("cannot read .npy data: {error}")))
    }
}

impl<T: Kind> Array<T> {
    /// Writes a .npy file, which appears whole or not at all. An array that is still lazy is evaluated as for
    /// [`Array::to_vec`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("rows.npy");
    /// Array::<u8>::positions([2, 3], 0).save_npy(&path)?;
    /// assert!(std::fs::read(&path).unwrap().ends_with(&[0, 0, 0, 1, 1, 1]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (header, elements) = self.npy_parts()?;
        crate::file::replace(path.as_ref(), &[&header, elements.bytes()])
    }

    /// [`Array::save_npy`] to a writer.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let mut bytes = Vec::new();
    /// Array::from(vec![true, false]).write_npy(&mut bytes)?;
    /// assert!(bytes.starts_with(b"\x93NUMPY") && bytes.ends_with(&[1, 0]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        let (header, elements) = self.npy_parts()?;
        let written = [&header, elements.bytes()].into_iter().try_for_each(|part| writer.write_all(part));
        written
            .and_then(|()| writer.flush())
            .map_err(|error| file_error(format!("cannot write .npy data: {error}")))
    }

    fn npy_parts(&self) -> Result<(Vec<u8>, HostData)> {
        let (dtype, array) = (self.dtype()?, self.with_known_shape()?);
        Ok((header_of(dtype, array.shape()?)?, array.evaluated()?.data.to_host()?))
    }
}

fn header_of(dtype: DType, shape: Vec<usize>) -> Result<Vec<u8>> {
    if dtype == DType::BF16 {
        return Err(file_error("a .npy file cannot hold bf16; cast the array to f32"));
    }
    let order = if dtype.bytes() == 1 { '|' } else { NATIVE_ORDER };
    let type_descriptor = format!("'{order}{}'", type_code(dtype)).parse().expect("it is a Python string");
    Header { type_descriptor, layout: Layout::Standard, shape }.to_bytes().map_err(file_error)
}

const NATIVE_ORDER: char = if cfg!(target_endian = "little") { '<' } else { '>' };

fn type_code(dtype: DType) -> String {
    let class = match dtype {
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_complex() => 'c',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    format!("{class}{}", dtype.bytes())
}

fn file_error(cause: impl Display) -> Error {
    Error::new(ErrorKind::File, cause)
}

fn cannot_read(path: &Path, error: Error) -> Error {
    Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

fn cut_off(header: &Header) -> Error {
    let count: usize = header.shape.iter().product();
    file_error(format!("it is cut off: its shape {:?} needs {count} elements", header.shape))
}

fn read(reader: &mut dyn Read) -> Result<DynArray> {
    let description = Description::read(reader)?;
    Ok(description.array_of(Arc::new(description.read_elements(reader)?)))
}

/// A header that is within the limits.
#[derive(Clone)]
struct Description {
    header: Header,
    dtype: DType,
    swapped: bool,
}

impl Description {
    fn read(reader: &mut dyn Read) -> Result<Description> {
        let header = read_header(reader)?;
        let (dtype, swapped) = element_type(&header)?;
        let shape = &header.shape;
        if shape.len() > MAX_RANK {
            return Err(file_error(format!("it has {} axes, and the limit is {MAX_RANK}", shape.len())));
        }
        let spanned = shape.iter().try_fold(1usize, |total, &extent| total.checked_mul(extent.max(1)));
        if spanned.is_none_or(|spanned| spanned as i128 > MAX_ELEMENTS) {
            return Err(file_error(format!("its shape {shape:?} is past the limit of 2^56 elements")));
        }
        Ok(Description { header, dtype, swapped })
    }

    fn read_elements(&self, reader: &mut dyn Read) -> Result<HostData> {
        let Description { header, dtype, swapped } = self;
        Ok(match dtype.bytes() {
            8 if dtype.is_complex() => HostData::new(read_elements::<u32, 2>(reader, header, *swapped)?),
            16 => HostData::new(read_elements::<u64, 2>(reader, header, *swapped)?),
            1 => {
                let mut bytes = read_elements::<u8, 1>(reader, header, *swapped)?;
                if *dtype == DType::Bool {
                    bytes.iter_mut().for_each(|[byte]| *byte = u8::from(*byte != 0));
                }
                HostData::new(bytes)
            }
            2 => HostData::new(read_elements::<u16, 1>(reader, header, *swapped)?),
            4 => HostData::new(read_elements::<u32, 1>(reader, header, *swapped)?),
            _ => HostData::new(read_elements::<u64, 1>(reader, header, *swapped)?),
        })
    }

    fn array_of(&self, data: Data) -> DynArray {
        let shape = self.header.shape.iter().map(|&extent| (extent as i64).into()).collect();
        Array::from_node(Ok(Node::leaf(
            Recipe::Source(Source::on_host(data)),
            Type { dtype: self.dtype, shape },
        )))
    }
}

/// Bounds the header before the parser sees it, since that allocates whatever length the file declares.
fn read_header(reader: &mut dyn Read) -> Result<Header> {
    let mut bytes = Vec::new();
    let mut append = |count: u64, bytes: &mut Vec<u8>| match reader.take(count).read_to_end(bytes) {
        Ok(read) if read as u64 == count => Ok(()),
        Ok(_) => Err(file_error("it is cut off in its header")),
        Err(error) => Err(file_error(error)),
    };
    let start = append(MAGIC.len() as u64 + 2, &mut bytes);
    if bytes.starts_with(b"PK") {
        return Err(file_error("it is a zip or .npz archive, not a .npy file; unzip it to get its arrays"));
    } else if !bytes.iter().zip(MAGIC).all(|(found, wanted)| found == wanted) {
        return Err(file_error("it is not a .npy file"));
    }
    start?;
    let length_bytes = match bytes[6..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        _ => {
            return Err(file_error(format!("its version is {}.{}, not 1.0, 2.0 or 3.0", bytes[6], bytes[7])));
        }
    };
    append(length_bytes, &mut bytes)?;
    let length = bytes[8..].iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > MAX_HEADER_BYTES {
        return Err(file_error(format!(
            "its header has {length} bytes, and the limit is {MAX_HEADER_BYTES}"
        )));
    }
    append(length, &mut bytes)?;
    if bytes.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_HEADER_BRACKETS {
        return Err(lacking("structured"));
    }
    Header::from_reader(&mut &bytes[..])
        .map_err(|error| file_error(format!("its header is damaged: {error}")))
}

/// The element type, and whether its bytes are in the opposite order to the host's.
fn element_type(header: &Header) -> Result<(DType, bool)> {
    let descriptor = header.type_descriptor.as_string().ok_or_else(|| lacking("structured"))?;
    let code = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor);
    let Some(&dtype) = DType::ALL.iter().find(|&&dtype| type_code(dtype) == code) else {
        let name = match code.chars().next() {
            Some('f' | 'c') => "long double",
            Some('O') => "object",
            Some('U' | 'S') => "string",
            Some('M' | 'm') => "date or time",
            _ => "unknown",
        };
        return Err(lacking(format!("{name} ({descriptor:?})")));
    };
    Ok((dtype, descriptor.starts_with(['<', '>']) && !descriptor.starts_with(NATIVE_ORDER)))
}

fn lacking(name: impl Display) -> Error {
    file_error(format!(
        "its element type is {name}; an array holds bool, integers, floats or complex numbers"
    ))
}

/// Reads elements of so many parts as wide as `W`. Memory grows only as they arrive, whatever the header declares.
fn read_elements<W: Pod, const PARTS: usize>(
    reader: &mut dyn Read,
    header: &Header,
    swapped: bool,
) -> Result<Vec<[W; PARTS]>>
where
    [W; PARTS]: Pod,
{
    let (count, mut words) = (header.shape.iter().product::<usize>(), Vec::<[W; PARTS]>::new());
    while words.len() < count {
        let done = words.len();
        let more = done.max(FIRST_READ_ELEMENTS).min(count - done);
        reserve(&mut words, more)?;
        words.resize(done + more, [W::zeroed(); PARTS]);
        reader.read_exact(bytemuck::cast_slice_mut(&mut words[done..])).map_err(|error| {
            match error.kind() {
                io::ErrorKind::UnexpectedEof => cut_off(header),
                _ => file_error(error),
            }
        })?;
    }
    if swapped {
        words.iter_mut().flatten().for_each(|word| bytemuck::bytes_of_mut(word).reverse());
    }
    if header.layout.is_fortran() {
        words = row_major(&ArrayViewD::from_shape(header.shape.clone().f(), &words).map_err(file_error)?)?;
    }
    Ok(words)
}
