//! The module that the Mandelbrot example saves runs on every target, at any size.

#[path = "../../../array/examples/mandelbrot/set.rs"]
mod set;

use fusewire::DynArray;

use crate::Folder;
use crate::pictures::is_here;

const VIEW: &str = "-2.23 -1.15 0.83 1.15";

/// One pixel of the 800 by 600 picture, in plain Rust.
fn colour(pixel: usize, depth: i32) -> i32 {
    let x = -2.23 + (pixel % 800) as f32 * (0.83 + 2.23) / 800.0;
    let y = -1.15 + (pixel / 800) as f32 * (1.15 + 1.15) / 600.0;
    let orbit =
        std::iter::successors(Some((x, y)), |(re, im)| Some((re * re - im * im + x, 2.0 * re * im + y)));
    let escape = (0..depth).zip(orbit).find(|(_, (re, im))| re * re + im * im >= 4.0);
    escape.map_or(0, |(steps, _)| (3 * steps) << 16 | (5 * steps) << 8 | (7 * steps))
}

#[test]
fn one_file_gives_the_published_values_and_a_whole_picture() {
    let folder = Folder::new();
    set::module().unwrap().save(folder.path("set.fwm")).unwrap();
    // The interpreter would take too long at full depth. wgpu may contract, and the set's border magnifies that.
    let targets = [
        ("reference", true, 4, 0),
        ("multicore", true, 255, 0),
        ("opencl", cfg!(feature = "opencl"), 255, 0),
        ("wgpu", cfg!(feature = "wgpu"), 255, 800 * 600 / 100),
    ];
    for (target, _, depth, allowed) in targets.into_iter().filter(|&(name, built, ..)| built && is_here(name))
    {
        let run = format!("run set.fwm --target {target} --entry mandelbrot");
        let printed = folder.run(&format!("{run} 3 2 255 {VIEW}"));
        assert_eq!(printed, "[[     0 395790 593685]\n [     0      0      0]]\n", "{target}");

        folder.run(&format!("{run} 800 600 {depth} {VIEW} -o out.npy"));
        let picture = DynArray::load_npy(folder.path("out.npy")).unwrap().typed::<i32>();
        assert_eq!(picture.shape().unwrap(), [600, 800]);
        let colours = picture.to_vec().unwrap();
        let differing = (0..colours.len()).filter(|&pixel| colours[pixel] != colour(pixel, depth)).count();
        assert!(differing <= allowed, "{differing} pixels differ on {target}");
    }
}
