//! A small file that claims a huge size is an error, however little memory there is.

use image::ImageFormat;
use tiff::tags::Tag;

use crate::tiff_files::tiff_of;
use crate::{Folder, encoded, pattern, png_chunk};

const SIDE: u16 = 16_383;

/// A small image's file, with some bytes replaced.
fn altered(format: ImageFormat, marker: &[u8], distance: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = encoded(&pattern(12, 7).into(), format);
    let at = bytes.windows(marker.len()).position(|found| found == marker).unwrap() + distance;
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes
}

fn png(width: u32, height: u32, depth: u8, colour: u8) -> Vec<u8> {
    let small = encoded(&pattern(12, 7).into(), ImageFormat::Png);
    let header = [&width.to_be_bytes()[..], &height.to_be_bytes(), &[depth, colour, 0, 0, 0]].concat();
    [&small[..8], &png_chunk(b"IHDR", &header), &small[33..]].concat()
}

#[test]
fn no_reader_aborts() {
    let folder = Folder::new();
    let [big, little] = [SIDE.to_be_bytes(), SIDE.to_le_bytes()].map(|side| side.repeat(2));
    let jpeg = altered(ImageFormat::Jpeg, &[0xff, 0xc0], 5, &big);
    let progressive = altered(ImageFormat::Jpeg, &[0xff, 0xc0], 1, &[&[0xc2, 0, 17, 8], &big[..]].concat());
    let rgb = [(Tag::PhotometricInterpretation, &[2][..]), (Tag::SamplesPerPixel, &[3])];
    let lossless_size = (u32::from(SIDE) << 14 | u32::from(SIDE)).to_le_bytes();
    let small_canvas =
        b"RIFF\x2e\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x01\0\0\x01\0\0VP8 \x10\0\0\0\x30\0\0\x9d\x01\x2a";
    let files = [
        ("rgba.png", png(16_384, 16_384, 8, 6)),
        ("deep.png", png(16_384, 16_384, 16, 2)),
        ("grey.png", png(16_384, 16_384, 1, 0)),
        ("wide.png", png(1 << 28, 1, 8, 0)),
        (
            "in.tif",
            tiff_of(&[0; 9], &[&[rgb[0], rgb[1], (Tag::ImageWidth, &[SIDE]), (Tag::ImageLength, &[SIDE])]]),
        ),
        ("jpeg.tif", tiff_of(&progressive, &[&[rgb[0], rgb[1], (Tag::Compression, &[7])]])),
        ("in.jpg", jpeg),
        ("progressive.jpg", progressive),
        ("in.bmp", altered(ImageFormat::Bmp, b"BM", 18, &u32::from(SIDE).to_le_bytes().repeat(2))),
        ("screen.gif", altered(ImageFormat::Gif, b"GIF", 6, &little)),
        ("frame.gif", altered(ImageFormat::Gif, b",\0\0\0\0", 5, &little)),
        ("lossless.webp", altered(ImageFormat::WebP, b"VP8L", 9, &lossless_size)),
        ("lossy.webp", [&small_canvas[..], &little, &[0; 6]].concat()),
        ("in.ppm", b"P6 16384 16384 65535\n".to_vec()),
        ("in.pbm", b"P4 16384 16384\n".to_vec()),
    ];
    for (name, bytes) in files {
        folder.write(name, bytes);
        for limit in ["-v 400000", "-v 1000000"] {
            let command = folder.command(&format!("filter -e 1 {name} -o out.png --target reference"));
            let output = folder.limited(limit, &command).output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(1) && message.contains("cannot read"), "{name}: {output:?}");
        }
    }
}
