//! The many kinds of TIFF.

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, RgbImage};
use tiff::tags::Tag::{self, *};

use crate::Folder;
use crate::files::copy;

type Tags<'a> = &'a [(Tag, &'a [u16])];

/// A big-endian file whose pages are 2 by 1 pixels of 8-bit grey, all in `strip`, but for what their tags say.
pub fn tiff_of(strip: &[u8], pages: &[Tags]) -> Vec<u8> {
    let (mut file, mut link) = ([b"MM\0*\0\0\0\0", strip].concat(), 4);
    let usual: Tags = &[
        (ImageWidth, &[2]),
        (ImageLength, &[1]),
        (BitsPerSample, &[8]),
        (PhotometricInterpretation, &[1]),
        (StripOffsets, &[8]),
        (StripByteCounts, &[strip.len() as u16]),
    ];
    for page in pages {
        let tags: std::collections::BTreeMap<_, _> =
            usual.iter().chain(*page).map(|(tag, values)| (tag.to_u16(), values)).collect();
        let mut directory = (tags.len() as u16).to_be_bytes().to_vec();
        for (tag, values) in tags {
            let mut bytes: Vec<u8> = values.iter().flat_map(|value| value.to_be_bytes()).collect();
            if bytes.len() > 4 {
                let place = (file.len() as u32).to_be_bytes();
                file.append(&mut bytes);
                bytes.extend(place);
            }
            bytes.resize(4, 0);
            directory
                .extend([tag, 3, 0, values.len() as u16].into_iter().flat_map(u16::to_be_bytes).chain(bytes));
        }
        let place = (file.len() as u32).to_be_bytes();
        file[link..link + 4].copy_from_slice(&place);
        file.extend(directory);
        link = file.len();
        file.extend([0; 4]);
    }
    file
}

fn read(folder: &Folder, strip: &[u8], pages: &[Tags]) -> DynamicImage {
    folder.write("in.tif", tiff_of(strip, pages));
    copy(folder, "in.tif", "out.png")
}

#[test]
fn each_kind_of_pixel_reads_as_its_colour() {
    let folder = Folder::new();
    let [white_is_0, rgb, palette, cmyk] =
        [&[0], &[2], &[3], &[5]].map(|code| (PhotometricInterpretation, &code[..]));
    let [two, three, four] = [&[2], &[3], &[4]].map(|count| (SamplesPerPixel, &count[..]));
    let [premultiplied, alpha] = [&[1], &[2]].map(|code| (ExtraSamples, &code[..]));
    let colours = (ColorMap, &[0x0101, 0xff00, 0x0202, 0x8080, 0x0300, 0][..]);
    let planes =
        [rgb, three, (PlanarConfiguration, &[2]), (StripOffsets, &[8, 10, 12]), (StripByteCounts, &[2; 3])];
    let cases: [(&[u8], Tags, &[u8]); 11] = [
        (
            &[1, 2, 3, 4, 9, 9, 9, 9],
            &[rgb, four, (ExtraSamples, &[0]), (Predictor, &[2])],
            &[1, 2, 3, 10, 11, 12],
        ),
        (&[7, 200], &[], &[7, 7, 7, 200, 200, 200]),
        (&[7, 200], &[(Orientation, &[2])], &[200, 200, 200, 7, 7, 7]),
        (&[0x3f], &[(BitsPerSample, &[4])], &[51, 51, 51, 255, 255, 255]),
        (&[0x80], &[(BitsPerSample, &[1]), white_is_0], &[0, 0, 0, 255, 255, 255]),
        (&[0x80], &[(BitsPerSample, &[1]), palette, colours], &[255, 128, 0, 1, 2, 3]),
        (&[7, 9, 200, 0], &[two, alpha], &[7, 7, 7, 9, 200, 200, 200, 0]),
        (&[1, 2, 3, 4, 5, 6], &planes, &[1, 3, 5, 2, 4, 6]),
        (&[51, 17, 0, 51, 0, 0, 0, 0], &[rgb, four, premultiplied], &[255, 85, 0, 51, 0, 0, 0, 0]),
        (&[51, 17, 0, 51, 1, 2, 3, 0], &[rgb, four, alpha], &[51, 17, 0, 51, 1, 2, 3, 0]),
        (&[255, 0, 55, 0, 0, 0, 0, 55], &[cmyk, four], &[0, 255, 200, 200, 200, 200]),
    ];
    for (strip, tags, expected) in cases {
        assert_eq!(read(&folder, strip, &[tags]).as_bytes(), expected, "{tags:?}");
    }
    let deep = read(&folder, &[1, 2, 255, 254], &[&[(BitsPerSample, &[16])]]);
    assert_eq!(deep.as_rgb16().unwrap().as_raw(), &[258, 258, 258, 65534, 65534, 65534]);
}

#[test]
fn a_jpeg_in_a_tiff_reads_as_rgb() {
    let mut jpeg = Vec::new();
    let orange = RgbImage::from_pixel(2, 1, [240, 130, 20].into());
    orange.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, 100)).unwrap();
    let tags: Tags = &[(Compression, &[7]), (PhotometricInterpretation, &[6]), (SamplesPerPixel, &[3])];
    let found = read(&Folder::new(), &jpeg, &[tags]);
    assert!(found.as_bytes().iter().zip(&*orange).all(|(a, b)| a.abs_diff(*b) <= 2), "{found:?}");
}

#[test]
fn a_preview_is_no_page_and_what_cannot_be_read_whole_is_refused() {
    let folder = Folder::new();
    let preview: Tags = &[(NewSubfileType, &[1]), (ImageWidth, &[1])];
    assert_eq!(read(&folder, &[7, 200], &[&[], preview]).as_bytes(), [7, 7, 7, 200, 200, 200]);
    let cases: [(&[Tags], _); 5] = [
        (&[&[], &[]], "several pages"),
        (&[&[], preview, &[]], "several pages"),
        (&[preview], "only a preview"),
        (&[&[(SampleFormat, &[2])]], "Int of 8 bits"),
        (&[&[(SamplesPerPixel, &[2])]], "unsupported kind"),
    ];
    for (pages, cause) in cases {
        folder.write("in.tif", tiff_of(&[0; 4], pages));
        folder.refuse("filter -e 1 in.tif -o out.png", cause);
    }
}
