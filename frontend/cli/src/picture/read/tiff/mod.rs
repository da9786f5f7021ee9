//! TIFF, from the decoder that the `image` crate wraps. The wrapper cannot tell that there are more pages, takes
//! premultiplied colours for plain ones, and refuses palettes, grey with alpha, and the usual JPEG compression.

mod pixels;

use std::io::{Cursor, ErrorKind, Read, SeekFrom};

use anyhow::{Context, Result, anyhow, ensure};
use image::metadata::Orientation;
use pixels::Meaning;
use tiff::TiffError;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{ByteOrder, CompressionMethod, PhotometricInterpretation, Tag};

use super::{CUT_OFF, Colours, Decoded, Seekable, check_memory, check_size, jpeg};

type Tiff<'a> = Decoder<&'a mut dyn Seekable>;

const UNSUPPORTED: &str = "the TIFF is of an unsupported kind";

/// Bits of the tag `NewSubfileType`: a smaller copy of a page, and a mask for one.
const PREVIEW: u32 = 1;
const MASK: u32 = 4;

pub fn decode(mut file: impl Seekable) -> Result<Decoded> {
    decode_page(&mut file).map_err(|error| match error.downcast_ref() {
        Some(TiffError::IoError(cause)) if cause.kind() == ErrorKind::UnexpectedEof => anyhow!(CUT_OFF),
        Some(TiffError::UnsupportedError(cause)) => anyhow!("{UNSUPPORTED}: {cause}"),
        Some(cause) => anyhow!("the TIFF is damaged or cut off: {cause}"),
        None => error,
    })
}

fn decode_page(file: &mut dyn Seekable) -> Result<Decoded> {
    let length = file.seek(SeekFrom::End(0))?;
    let mut tiff = open(file)?;
    ensure_one_page(&mut tiff)?;
    let (width, height) = tiff.dimensions()?;
    check_size(width.into(), height.into())?;
    let scratch = scratch_bytes(&mut tiff, length)?;
    let orientation =
        tiff.find_tag_unsigned(Tag::Orientation).ok().flatten().and_then(Orientation::from_exif);
    let profile = tiff.get_tag_u8_vec(Tag::IccProfile).ok();
    let meaning = Meaning::of(&mut tiff)?;
    let image = if meaning.needs_raw_samples() {
        meaning.read(&mut open(&mut relabelled_as_grey(&mut tiff)?)?, scratch)?
    } else {
        meaning.read(&mut tiff, scratch)?
    };
    Ok(Decoded { image, orientation, colours: Colours { profile, ..Colours::default() } })
}

fn open(file: &mut dyn Seekable) -> Result<Tiff<'_>> {
    // The decoder allocates for a tag's values before it reads them, up to this much.
    check_memory(Limits::default().decoding_buffer_size as u64)?;
    file.rewind()?;
    // One strip may hold the whole image.
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = usize::MAX;
    Ok(Decoder::new(file)?.with_limits(limits))
}

fn ensure_one_page(tiff: &mut Tiff) -> Result<()> {
    const MAX_PREVIEWS: usize = 64;
    const SEVERAL: &str = "it has several pages, and a result holds one; save its pages as separate files";
    let kind: u32 = tiff.find_tag_unsigned(Tag::NewSubfileType)?.unwrap_or(0);
    ensure!(kind & PREVIEW == 0, "its first image is only a preview, as in a camera's raw file");
    let mut next = tiff.image_ifd().directory().next();
    for _ in 0..MAX_PREVIEWS {
        let Some(place) = next else { return Ok(()) };
        let directory = tiff.read_directory(place)?;
        let kind: u32 =
            tiff.read_directory_tags(&directory).find_tag_unsigned(Tag::NewSubfileType)?.unwrap_or(0);
        ensure!(kind & MASK == 0, "{UNSUPPORTED}: its mask is a page of its own");
        ensure!(kind & PREVIEW != 0, SEVERAL);
        next = directory.next();
    }
    Err(anyhow!(SEVERAL))
}

/// What the decoder allocates for a strip or a tile, which may claim to be larger than the image.
fn scratch_bytes(tiff: &mut Tiff, file_bytes: u64) -> Result<u64> {
    let (width, height) = tiff.chunk_dimensions();
    let samples: u16 = tiff.find_tag_unsigned(Tag::SamplesPerPixel)?.unwrap_or(1);
    let row = u64::from(width) * u64::from(samples) * 2;
    let either = |tiff: &mut Tiff, strips, tiles| {
        tiff.get_tag_u64_vec(strips).or_else(|_| tiff.get_tag_u64_vec(tiles))
    };
    let starts = either(tiff, Tag::StripOffsets, Tag::TileOffsets)?;
    let lengths = either(tiff, Tag::StripByteCounts, Tag::TileByteCounts)?;
    ensure!(!lengths.contains(&0), "{UNSUPPORTED}: it leaves parts of the image out");
    let compression = tiff.find_tag_unsigned(Tag::Compression)?.map(CompressionMethod::from_u16_exhaustive);
    let mut largest = 0;
    for (start, length) in starts.into_iter().zip(lengths) {
        // Some programs overstate the length of a last strip that is not compressed, and the decoder does not mind.
        let length = length.min(file_bytes.checked_sub(start).context(CUT_OFF)?);
        largest = largest.max(match compression {
            Some(CompressionMethod::ModernJPEG) => {
                let mut bytes = Vec::new();
                tiff.goto_offset_u64(start)?;
                tiff.inner().take(length).read_to_end(&mut bytes)?;
                let info =
                    jpeg::headers(&bytes).context("the TIFF is damaged or cut off: a part is no JPEG")?;
                2 * (length + jpeg::scratch_bytes(&info))
            }
            Some(CompressionMethod::Fax4) => {
                2 * length + u64::from(width) * u64::from(height).min(1 << 16) / 4
            }
            _ => 0,
        });
    }
    Ok(largest.saturating_add(row))
}

/// The decoder gives every sample as it is stored, if the file calls them levels of grey.
fn relabelled_as_grey(tiff: &mut Tiff) -> Result<Cursor<Vec<u8>>> {
    let is_little = tiff.byte_order() == ByteOrder::LittleEndian;
    let short = |value: u16| if is_little { value.to_le_bytes() } else { value.to_be_bytes() };
    let (directory, mut bytes) = (tiff.ifd_pointer().context(CUT_OFF)?.0, Vec::new());
    tiff.goto_offset(0)?;
    tiff.inner().read_to_end(&mut bytes)?;
    // A directory is a count and then entries, each a tag, a type, a count and a value. BigTIFF's are wider.
    let (first_entry, entry_bytes, value_start) =
        if bytes[2..4] == short(42) { (2, 12, 8) } else { (8, 20, 12) };
    let entry = bytes[directory as usize + first_entry..]
        .chunks_exact_mut(entry_bytes)
        .find(|entry| entry[..2] == short(Tag::PhotometricInterpretation.to_u16()))
        .context(CUT_OFF)?;
    entry[value_start..][..2].copy_from_slice(&short(PhotometricInterpretation::BlackIsZero.to_u16()));
    Ok(Cursor::new(bytes))
}
