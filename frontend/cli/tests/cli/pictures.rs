//! Every shipped filter gives the same picture of the sample photo on every target.

use fusewire::Target;
use fusewire_filter::SHIPPED;

use crate::Folder;

/// These floor or test a float, so a few pixels may go either way.
const DISCONTINUOUS: [&str; 3] = ["mandelbrot", "rotate", "zoom-step"];

pub fn is_here(target: &str) -> bool {
    fusewire_skip::unless_absent(Target::named(target)).is_some()
}

#[test]
fn shipped_filters_agree_on_every_target() {
    let folder = Folder::new();
    let built = [("multicore", true), ("opencl", cfg!(feature = "opencl")), ("wgpu", cfg!(feature = "wgpu"))];
    let targets: Vec<_> = built.into_iter().filter(|&(name, built)| built && is_here(name)).collect();
    for (name, _) in SHIPPED {
        let picture = |target: &str| {
            folder.run(&format!("filter -f {name} photo.jpg -o out.ppm --target {target}"));
            folder.image("out.ppm").into_rgb8()
        };
        let expected = picture("reference");
        assert!(expected.pixels().any(|pixel| *pixel != expected[(0, 0)]), "{name} is blank");
        let allowed = if DISCONTINUOUS.contains(name) { expected.pixels().len() / 500 } else { 0 };
        for (target, _) in &targets {
            let found = picture(target);
            assert_eq!(found.dimensions(), (640, 427));
            let pairs = found.pixels().zip(expected.pixels());
            let differing =
                pairs.filter(|(a, b)| a.0.iter().zip(b.0).any(|(a, b)| a.abs_diff(b) > 1)).count();
            assert!(
                differing <= allowed,
                "{name} on {target}: {differing} pixels differ by more than one level"
            );
        }
    }
}
