//! Each command and option, on good input.

use std::process::Stdio;

use image::{RgbImage, imageops};

use crate::{COPY, Folder, pattern};

#[test]
fn targets_lists_names_that_open() {
    let folder = Folder::new();
    let listed: Vec<serde_json::Value> = serde_json::from_str(&folder.run("targets --json")).unwrap();
    let table = folder.run("targets");
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["reference", "multicore"]);
    for target in listed {
        let name = target["name"].as_str().unwrap();
        assert!(table.contains(name) && table.contains(target["device"].as_str().unwrap()));
        assert!(target["hardware"].is_boolean() && target["max_buffer_bytes"].is_u64());
        assert!(target["types"].as_array().unwrap().contains(&"f32".into()));
        folder.run(&format!("filter -e {COPY} in.png -o out.png --target {name}"));
        assert_eq!(folder.image("out.png"), folder.image("in.png"), "{name}");
    }
}

#[test]
fn targets_tells_what_auto_takes_and_why_it_takes_no_other_gpu() {
    let folder = Folder::new();
    let listed: Vec<serde_json::Value> = serde_json::from_str(&folder.run("targets --json")).unwrap();
    let table = folder.run("targets");
    assert_eq!(listed.iter().filter(|target| target["auto"] == true).count(), 1);
    for target in listed {
        let name = target["name"].as_str().unwrap();
        match target["passed_over"].as_str() {
            Some(why) => assert!(table.contains(&format!("not {name}: {why}")), "{table}"),
            None if target["auto"] == true => {
                assert!(
                    target["hardware"] == true && table.contains(&format!("auto takes {name}\n")),
                    "{table}"
                );
            }
            None => assert!(!name.starts_with("opencl") && !name.starts_with("wgpu"), "{name} has no reason"),
        }
    }
}

#[test]
fn check_passes_on_the_cpu_and_then_saves_nothing() {
    let folder = Folder::new();
    let before = folder.contents();
    let report = folder.run("check --target multicore --seconds 1 --seed 2");
    assert!(report.starts_with("checking multicore") && report.contains("with seed 2"), "{report}");
    assert!(report.contains("cases passed, 0 failed") && !report.contains("\n0 cases"), "{report}");
    assert!(folder.contents() == before);
    folder.refuse("check --seconds 0", "--seconds");
    folder.refuse("check --target mpi:cpu", "runs on one device");
    folder.refuse("check --target cuda", "there is no target named `cuda`");
}

#[test]
fn options_reach_the_filter() {
    let folder = Folder::new();
    let original = pattern(12, 7);
    folder.run("filter -e -pixel(row,col)+1 in.png -o out.png");
    let mut inverted = original.clone();
    imageops::invert(&mut inverted);
    assert_eq!(folder.image("out.png").into_rgb8(), inverted);

    folder.run("filter -e pixel(row,col+by) in.png -o out.png --set by=-2 --edge wrap --repeat 4");
    assert_eq!(
        folder.image("out.png").into_rgb8(),
        RgbImage::from_fn(12, 7, |x, y| original[((x + 4) % 12, y)])
    );

    folder.run("filter -f rotate --set angle=180 in.png -o out.png");
    assert_eq!(folder.image("out.png").into_rgb8(), imageops::rotate180(&original));

    folder.run("filter -e rgb(col,row,width)/255.0 --size 5x3 -o out.png");
    assert_eq!(
        folder.image("out.png").into_rgb8(),
        RgbImage::from_fn(5, 3, |x, y| [x as u8, y as u8, 5].into())
    );
}

#[test]
fn a_filter_file_reads_as_editors_save_it() {
    let folder = Folder::new();
    let source = "\u{feff}# é\r\npixel(row,\tcol)\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| source.encode_utf16().flat_map(bytes).collect();
    let latin1 = b"# \xe9\npixel(row, col)".to_vec();
    for bytes in [source.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
        // A file comes before the shipped filter of the same name.
        folder.write("blur", bytes);
        folder.run("filter -f blur in.png -o out.png");
        assert_eq!(folder.image("out.png"), folder.image("in.png"));
    }
}

#[test]
fn several_inputs_go_into_a_folder_quietly() {
    let folder = Folder::new();
    pattern(30, 9).save(folder.path("wide.png")).unwrap();
    folder.write("grey.pgm", "P2 1 1 255 9\n");
    let output =
        folder.command(&format!("filter -e {COPY} in.png wide.png grey.pgm -o new/out")).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty());
    assert_eq!(folder.image("new/out/in.png"), folder.image("in.png"));
    assert_eq!(folder.image("new/out/wide.png"), folder.image("wide.png"));
    assert_eq!(folder.image("new/out/grey.pgm.png").as_bytes(), [9; 3]);
    assert_eq!(folder.contents().len(), 10, "nothing else is left");

    folder.run("filter -e 0 in.png -o new");
    assert_eq!(folder.image("new/in.png").into_rgb8(), RgbImage::new(12, 7));
}

#[test]
fn one_image_may_replace_itself() {
    let folder = Folder::new();
    folder.run("filter -e pixel(row,width-1-col) in.png -o in.png");
    assert_eq!(folder.image("in.png").into_rgb8(), imageops::flip_horizontal(&pattern(12, 7)));
}

#[cfg(unix)]
#[test]
fn an_output_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::new();
    folder.write("private.png", "old");
    std::fs::set_permissions(folder.path("private.png"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("private.png", folder.path("link.png")).unwrap();
    folder.run(&format!("filter -e {COPY} in.png -o link.png"));
    assert_eq!(folder.image("private.png"), folder.image("in.png"));
    assert_eq!(folder.path("private.png").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn explain_shows_every_level() {
    let folder = Folder::new();
    let text = folder.run("explain -f gradient photo.jpg");
    for title in ["== graph ==", "== after ", "== kernel 0 ==", "== code for kernel 0 =="] {
        assert!(text.contains(title), "{title} is missing from {text}");
    }
    assert!(!text.contains("== kernel 1 =="));
    assert!(folder.run("explain -f mandelbrot").contains("== refused fusions =="));
    assert!(folder.run("explain -e -red(row,col) --dot").starts_with("digraph"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    for line in ["explain -f blur", "explain -f blur --dot"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn explain_takes_the_size_for_a_missing_input() {
    let folder = Folder::new();
    let graph = |input: &str| folder.run(&format!("explain -e red(row,col)/width --size 12x7 --dot{input}"));
    assert_eq!(graph(""), graph(" in.png"));
    assert_ne!(graph(""), graph(" photo.jpg"));
    folder.refuse("explain -e 1 --size 1000000x1000000", "past the limit");
}
