//! Kinds of image file, and what is kept of them.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageEncoder, ImageReader, Rgba};

use crate::{COPY, Folder, pattern};

fn copy(folder: &Folder, input: &str, output: &str) -> DynamicImage {
    folder.run(&format!("filter -e {COPY} {input} -o {output}"));
    folder.image(output)
}

fn deep() -> DynamicImage {
    ImageBuffer::from_fn(9, 5, |x, y| Rgba([x * 7001, y * 13_001, x * y + 1, 65_535 - x].map(|n| n as u16)))
        .into()
}

#[test]
fn depth_and_alpha_are_kept_and_grey_reads_as_rgb() {
    let (folder, image) = (Folder::new(), deep());
    let grey = DynamicImage::from(image.to_luma_alpha16());
    let cases: [(DynamicImage, DynamicImage); 7] = [
        (image.clone(), image.clone()),
        (image.to_rgb16().into(), image.to_rgb16().into()),
        (image.to_rgba8().into(), image.to_rgba8().into()),
        (grey.clone(), grey.to_rgba16().into()),
        (grey.to_luma16().into(), grey.to_rgb16().into()),
        (grey.to_luma_alpha8().into(), grey.to_rgba8().into()),
        (grey.to_luma8().into(), grey.to_rgb8().into()),
    ];
    for (input, expected) in cases {
        input.save(folder.path("kind.png")).unwrap();
        assert_eq!(copy(&folder, "kind.png", "out.png"), expected);
    }
}

#[test]
fn each_output_format_keeps_what_it_can() {
    let folder = Folder::new();
    deep().save(folder.path("deep.png")).unwrap();
    assert_eq!(copy(&folder, "deep.png", "out.pam"), deep());
    assert_eq!(copy(&folder, "deep.png", "out.ppm"), deep().into_rgb16().into());
    assert_eq!(copy(&folder, "in.png", "out.PNM"), folder.image("in.png"));
    let lossy = copy(&folder, "deep.png", "out.jpg");
    assert!(lossy.as_bytes().iter().zip(&*deep().into_rgb8()).all(|(a, b)| a.abs_diff(*b) < 12));
}

#[test]
fn the_format_comes_from_the_bytes() {
    let folder = Folder::new();
    folder.write("png.jpg", folder.read("in.png"));
    assert_eq!(copy(&folder, "png.jpg", "out.png"), folder.image("in.png"));
    // Phones append data to their photos.
    folder.write("jpeg.png", [folder.read("photo.jpg"), b"a trailer".to_vec()].concat());
    assert!(copy(&folder, "jpeg.png", "out.png") == folder.image("photo.jpg"));
    for (text, levels) in [
        ("P1\n# a comment\n2 1\n1 0\n", [0, 0, 0, 255, 255, 255]),
        ("P3 2 1 255\n0 # c 7\n50 100#d\r1 2 3 # end", [0, 50, 100, 1, 2, 3]),
        ("P1 2 1 1# 1\n0", [0, 0, 0, 255, 255, 255]),
        ("P2 2 1 15 3 15\n", [51, 51, 51, 255, 255, 255]),
        ("P3\r\n2 1\r\n255\r\n1 2 3\r\n4 5 6\r\n", [1, 2, 3, 4, 5, 6]),
    ] {
        folder.write("plain", text);
        assert_eq!(copy(&folder, "plain", "out.png").as_bytes(), levels);
    }
}

#[test]
fn a_grey_jpeg_reads_as_rgb() {
    let folder = Folder::new();
    DynamicImage::from(pattern(21, 10)).into_luma8().save(folder.path("grey.jpg")).unwrap();
    assert_eq!(copy(&folder, "grey.jpg", "out.png"), folder.image("grey.jpg").into_rgb8().into());
}

#[test]
fn exif_orientation_is_applied() {
    let folder = Folder::new();
    for code in 1..=8 {
        let exif =
            [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[code, 0, 0, 0, 0, 0, 0, 0][..]].concat();
        let mut bytes = Vec::new();
        let mut encoder = JpegEncoder::new(&mut bytes);
        encoder.set_exif_metadata(exif).unwrap();
        pattern(12, 7).write_with_encoder(encoder).unwrap();
        folder.write("turned.jpg", bytes);
        let mut upright = folder.image("turned.jpg");
        upright.apply_orientation(Orientation::from_exif(code).unwrap());
        assert_eq!(upright.width(), if code < 5 { 12 } else { 7 });
        assert_eq!(copy(&folder, "turned.jpg", "out.png"), upright, "orientation {code}");
    }
}

#[test]
fn only_an_rgb_profile_is_kept() {
    let folder = Folder::new();
    let colour = DynamicImage::from(pattern(12, 7));
    for (space, image) in [(b"RGB ", colour.clone()), (b"GRAY", colour.grayscale())] {
        let profile = [&[7; 16][..], space, &[9; 200]].concat();
        let mut bytes = Vec::new();
        let mut encoder = PngEncoder::new(&mut bytes);
        encoder.set_icc_profile(profile.clone()).unwrap();
        image.write_with_encoder(encoder).unwrap();
        folder.write("tagged.png", bytes);
        for (input, output) in [("tagged.png", "out.jpg"), ("out.jpg", "out.png")] {
            copy(&folder, input, output);
            let mut decoder = ImageReader::open(folder.path(output)).unwrap().into_decoder().unwrap();
            assert_eq!(decoder.icc_profile().unwrap().as_ref(), (space == b"RGB ").then_some(&profile));
        }
    }
}

#[test]
fn a_png_keeps_its_colour_chunks() {
    let (folder, gamma) = (Folder::new(), b"\0\0\0\x04gAMA\0\0\xb1\x8f\x0b\xfc\x61\x05");
    let (plain, srgb) = (folder.read("in.png"), b"\0\0\0\x01sRGB\0\xae\xce\x1c\xe9");
    let chunks = [&gamma[..], srgb].concat();
    folder.write("tagged.png", [&plain[..33], &chunks, &plain[33..]].concat());
    assert_eq!(copy(&folder, "tagged.png", "out.png"), folder.image("in.png"));
    assert!(folder.read("out.png")[33..].starts_with(&chunks));
}

#[test]
#[cfg(unix)]
fn an_image_may_come_through_a_pipe() {
    use std::io::Write;

    let folder = Folder::new();
    copy(&folder, "in.png", "in.ppm");
    for name in ["in.png", "in.ppm", "photo.jpg"] {
        let mut command = folder.command(&format!("filter -e {COPY} /dev/stdin -o out.png"));
        let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&folder.read(name)).unwrap();
        assert!(child.wait().unwrap().success(), "{name}");
        assert!(folder.image("out.png") == folder.image(name), "{name}");
    }
    folder.refuse("filter -e 1 /dev/zero -o out.png", "not a PNG, JPEG or PNM image");
}
