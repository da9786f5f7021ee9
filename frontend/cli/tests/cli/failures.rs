//! Bad input is refused with its cause, and leaves every file as it was.

use std::fs;

use crate::{COPY, Folder, pattern};

#[test]
fn bad_arguments_are_refused() {
    let folder = Folder::new();
    folder.write("out.png", "precious");
    folder.write("faulty.filter", "# fine\n1 + * 2\n");
    folder.write("huge.filter", " ".repeat(2 << 20) + "1");
    for (arguments, cause) in [
        ("in.png", "required"),
        ("-e 1 -f blur in.png", "cannot be used with"),
        (
            "-e 1+nothing in.png",
            "unknown name `nothing`; define it with `let`, or set it\n1+nothing\n  ^^^^^^^\n",
        ),
        ("-f faulty.filter in.png", "faulty.filter: line 2, column 5: expected an expression"),
        ("-f huge.filter in.png", "limit of 256 KiB"),
        ("-f blurr in.png", "no filter file blurr; the shipped filters are blur,"),
        ("-f photo.jpg in.png", "unexpected character"),
        ("-f blur in.png --set radios=3", "no setting named `radios`; it has radius"),
        ("-f blur in.png --set radius=1.5", "`radius` is an int"),
        ("-f blur in.png --set radius=wide", "expected a number"),
        ("-f blur in.png --set radius", "NAME=VALUE"),
        ("-f blur in.png --target abacus", "no target named `abacus`"),
        ("-f blur in.png --target opencl:99", "`opencl:99` is not available"),
        ("-f blur in.png --edge round", "possible values"),
        ("-f blur in.png --repeat 0", "a number of passes from 1"),
        ("-f blur missing.png", "cannot read missing.png"),
        ("-f blur faulty.filter", "not a PNG, JPEG, TIFF"),
        ("-f blur --size 4x4", "reads the input image, but there is none"),
        ("-f mandelbrot", "--size"),
        ("-f mandelbrot --size 0x4", "above 0"),
        ("-f mandelbrot --size 100000x100000", "268435456 pixels"),
    ] {
        folder.refuse(&format!("filter -o out.png {arguments}"), cause);
    }
}

#[test]
fn outputs_that_cannot_be_written_are_refused() {
    let folder = Folder::new();
    folder.refuse("filter -e 1 in.png -o nowhere/out.png", "its folder does not exist");
    folder.refuse("filter -e 1 in.png -o photo.jpg/out.png", "cannot write photo.jpg/out.png");
    folder.refuse("filter -e 1 in.png -o out.avif", "extension must be");
    folder.refuse("filter -e 1 --size 2x2 -o .", "is a folder");
    folder.refuse("filter -e 1 --size 70000x1 -o photo.jpg", "cannot write photo.jpg");
    let message = folder.command("filter -e 1 --size 70000x1 -o x.jpg").output().unwrap().stderr;
    assert_eq!(String::from_utf8(message).unwrap().matches("65535").count(), 1);
    if cfg!(target_os = "linux") {
        folder.refuse("filter -e 1 in.png -o /proc/x.png", "nothing can be created in its folder: ");
    }
}

#[test]
fn several_inputs_are_written_together_or_not_at_all() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("old/photo.jpg")).unwrap();
    folder.write("old/in.png", folder.read("in.png"));
    folder.write("bad.png", &folder.read("in.png")[..60]);
    for (arguments, cause) in [
        ("in.png bad.png -o old", "cannot read bad.png"),
        ("in.png bad.png -o new/deeper", "cannot read bad.png"),
        ("in.png missing.png -o new", "cannot read missing.png"),
        ("in.png photo.jpg -o old", "not a plain file"),
        ("in.png old/in.png -o new", "would both be written"),
        ("in.png photo.jpg -o .", "would replace the input in.png"),
        ("in.png photo.jpg -o bad.png", "need a folder"),
        ("in.png photo.jpg -o out.png", "named like an image"),
    ] {
        folder.refuse(&format!("filter -e 1 {arguments}"), cause);
    }
}

#[test]
fn an_image_that_is_cut_off_anywhere_is_refused() {
    let folder = Folder::new();
    pattern(64, 48).save(folder.path("whole.png")).unwrap();
    let copies = ["whole.ppm", "whole.tif", "whole.webp", "whole.bmp", "whole.gif"];
    for name in copies {
        folder.run(&format!("filter -e {COPY} whole.png -o {name}"));
    }
    for name in ["photo.jpg", "whole.png"].into_iter().chain(copies) {
        let bytes = folder.read(name);
        for length in (1..20).map(|part| bytes.len() * part / 20).chain([bytes.len() - 30]) {
            folder.write("cut", &bytes[..length]);
            folder.refuse("filter -e 1 cut -o out.png", "cut off");
        }
    }
    folder.write("empty.png", "");
    folder.refuse("filter -e 1 empty.png -o out.png", "not a PNG, JPEG, TIFF");
}

#[test]
fn a_huge_declared_size_is_refused() {
    let folder = Folder::new();
    folder.write("huge.ppm", "P6 1000000 1000000 255\n");
    folder.refuse("filter -e 1 huge.ppm -o out.png", "1000000x1000000 is past the limit");

    pattern(12, 7).save(folder.path("huge.jpg")).unwrap();
    let mut bytes = folder.read("huge.jpg");
    let frame = bytes.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    bytes[frame + 5..frame + 9].fill(0xf0);
    folder.write("huge.jpg", bytes);
    folder.refuse("filter -e 1 huge.jpg -o out.png", "61680x61680 is past the limit");
}

#[test]
#[cfg(not(feature = "mpi"))]
fn without_its_feature_mpi_says_how_to_get_it() {
    for target in ["mpi", "mpi:opencl"] {
        Folder::new()
            .refuse(&format!("filter -f blur in.png -o out.png --target {target}"), "`--features mpi`");
    }
}
