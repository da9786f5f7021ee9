//! Kinds of image file, and what is kept of them.

use image::codecs::gif::GifEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::codecs::tiff::TiffDecoder;
use image::metadata::Orientation;
use image::{
    DynamicImage, Frame, ImageBuffer, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, Rgba, RgbaImage,
};
use itertools::Itertools;

use crate::{COPY, Folder, encoded, pattern, png_chunk};

pub fn copy(folder: &Folder, input: &str, output: &str) -> DynamicImage {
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
    deep().into_rgb16().save(folder.path("opaque.png")).unwrap();
    assert_eq!(copy(&folder, "opaque.png", "out.ppm"), deep().into_rgb16().into());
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
        for (input, output) in
            ["tagged.png", "out.jpg", "out.tif", "out.webp", "out.png"].into_iter().tuple_windows()
        {
            copy(&folder, input, output);
            let file = ImageReader::open(folder.path(output)).unwrap();
            let found = match file.format() {
                // `into_decoder` sets limits under which a TIFF's profile is dropped if it outweighs the pixels.
                Some(ImageFormat::Tiff) => TiffDecoder::new(file.into_inner()).unwrap().icc_profile(),
                _ => file.into_decoder().unwrap().icc_profile(),
            };
            assert_eq!(found.unwrap().as_ref(), (space == b"RGB ").then_some(&profile), "{output}");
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
    copy(&folder, "in.png", "in.tif");
    for name in ["in.png", "in.ppm", "in.tif", "photo.jpg"] {
        let mut command = folder.command(&format!("filter -e {COPY} /dev/stdin -o out.png"));
        let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&folder.read(name)).unwrap();
        assert!(child.wait().unwrap().success(), "{name}");
        assert!(folder.image("out.png") == folder.image(name), "{name}");
    }
    folder.refuse("filter -e 1 /dev/zero -o out.png", "not a PNG, JPEG, TIFF");
}

#[test]
fn tiff_webp_bmp_and_gif_are_read_and_written() {
    let folder = Folder::new();
    let (rgb, rgba) = (DynamicImage::from(pattern(12, 7)), DynamicImage::from(deep().into_rgba8()));
    let translucent =
        RgbaImage::from_fn(12, 7, |x, y| [x * 20, y * 30, 9, x * y + 3].map(|n| n as u8).into()).into();
    let cases = [
        ("tif", vec![rgb.clone(), rgba, deep(), deep().into_rgb16().into()]),
        ("webp", vec![rgb.clone(), translucent]),
        ("gif", vec![rgb.clone()]),
    ];
    let bitmaps = ("bmp", cases[1].1.clone());
    for (extension, images) in cases.into_iter().chain([bitmaps]) {
        for image in images {
            let (theirs, ours) = (format!("theirs.{extension}"), format!("ours.{extension}"));
            image.save(folder.path(&theirs)).unwrap();
            assert_eq!(copy(&folder, &theirs, "out.png"), image, "{extension}");
            assert_eq!(copy(&folder, "out.png", &ours).into_rgba16(), image.to_rgba16(), "{extension}");
        }
    }
}

#[test]
fn a_gif_of_many_colours_is_close_and_is_clear_only_where_the_picture_is() {
    let folder = Folder::new();
    let mut picture = RgbaImage::from_fn(64, 64, |x, y| [x * 4, y * 4, 0, 200].map(|n| n as u8).into());
    picture[(5, 5)][3] = 30;
    picture.save(folder.path("many.png")).unwrap();
    for (found, wanted) in copy(&folder, "many.png", "out.gif").into_rgba8().pixels().zip(picture.pixels()) {
        assert_eq!(found[3], if wanted[3] == 30 { 0 } else { 255 });
        assert!(found[3] == 0 || (0..3).all(|channel| found[channel].abs_diff(wanted[channel]) < 32));
    }
}

#[test]
fn a_format_without_alpha_shows_the_background_and_no_hidden_colour() {
    let folder = Folder::new();
    let picture = RgbaImage::from_raw(3, 1, vec![9, 99, 9, 0, 0, 0, 100, 51, 1, 2, 3, 255]).unwrap();
    picture.save(folder.path("clear.png")).unwrap();
    assert_eq!(copy(&folder, "clear.png", "out.ppm").as_bytes(), [255, 255, 255, 204, 204, 224, 1, 2, 3]);
    let over_red = copy(&folder, "clear.png --background ff0000", "out.ppm");
    assert_eq!(over_red.as_bytes(), [255, 0, 0, 204, 0, 20, 1, 2, 3]);
    folder.refuse("filter -e 1 clear.png -o out.ppm --background red", "six hexadecimal digits");
}

#[test]
fn a_higher_quality_is_larger_and_closer() {
    let folder = Folder::new();
    let original = folder.image("photo.jpg").crop_imm(250, 150, 96, 64);
    original.save(folder.path("part.png")).unwrap();
    let [low, high] = [10, 98].map(|quality| {
        let found = copy(&folder, &format!("part.png --quality {quality}"), "out.jpg");
        let errors =
            found.as_bytes().iter().zip(original.as_bytes()).map(|(a, b)| usize::from(a.abs_diff(*b)));
        (folder.read("out.jpg").len(), errors.sum::<usize>())
    });
    assert!(2 * low.0 < high.0 && low.1 > 2 * high.1, "{low:?} {high:?}");
    folder.refuse("filter -e 1 in.png -o out.jpg --quality 0", "1..=100");
    folder.refuse("filter -e 1 in.png -o out.webp --quality 50", "is for a JPEG");
}

#[test]
fn a_file_of_several_frames_is_refused() {
    let (folder, image) = (Folder::new(), DynamicImage::from(pattern(12, 7)));
    let mut gif = Vec::new();
    GifEncoder::new(&mut gif).encode_frames([(); 2].map(|()| Frame::new(image.to_rgba8()))).unwrap();

    let png = encoded(&image, ImageFormat::Png);
    let (header, pixels, end) = (&png[..33], &png[33..png.len() - 12], &png[png.len() - 12..]);
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let frame = |number| png_chunk(b"fcTL", &[words(&[number, 12, 7, 0, 0, 1]), vec![0; 2]].concat());
    let second = png_chunk(b"fdAT", &[&words(&[2]), &pixels[8..pixels.len() - 4]].concat());
    let animation = |frames| png_chunk(b"acTL", &words(&[frames, 0]));
    folder.write("still.png", [header, &animation(1), &frame(0), pixels, end].concat());
    assert_eq!(copy(&folder, "still.png", "out.png"), image);
    let apng = [header, &animation(2), &frame(0), pixels, &frame(1), &second, end].concat();

    let chunk = |name: &[u8], data: &[u8]| [name, &(data.len() as u32).to_le_bytes(), data].concat();
    let (size, still) = ([11, 0, 0, 6, 0, 0], encoded(&image, ImageFormat::WebP));
    let frames = chunk(b"ANMF", &[&[0; 6], &size, &[9, 0, 0, 0][..], &still[12..]].concat()).repeat(2);
    let canvas = chunk(b"VP8X", &[&[2, 0, 0, 0][..], &size].concat());
    let webp = chunk(b"RIFF", &[b"WEBP".to_vec(), canvas, chunk(b"ANIM", &[0; 6]), frames].concat());

    let jpeg = encoded(&image, ImageFormat::Jpeg);
    let listing = [&jpeg[..2], b"\xff\xe2\0\x0eMPF\0II*\0\x08\0\0\0", &jpeg[2..]].concat();
    folder
        .write("preview.jpg", [listing.clone(), encoded(&pattern(6, 3).into(), ImageFormat::Jpeg)].concat());
    assert_eq!(copy(&folder, "preview.jpg", "out.png").width(), 12);

    for (bytes, cause) in [
        (gif, "animated"),
        (apng, "animated"),
        (webp, "animated"),
        ([listing, jpeg].concat(), "several pictures"),
        (b"P5 1 1 255\n7".repeat(2), "several images"),
        (b"P2 1 1 255 7\n".repeat(2), "several images"),
    ] {
        folder.write("frames", bytes);
        folder.refuse("filter -e 1 frames -o out.png", cause);
    }
}
