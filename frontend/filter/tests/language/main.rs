//! The filter language, from source to pixels.

mod alpha;
mod counts;
mod errors;
mod guards;
mod images;
mod limits;
mod values;

use std::sync::LazyLock;

use fusewire::{Array, DType, DynArray, Element, Target};
use fusewire_filter::{Filter, Options, SHIPPED};

/// Every target on this machine.
static TARGETS: LazyLock<Vec<Target>> =
    LazyLock::new(|| Target::available().iter().map(|device| Target::named(&device.name).unwrap()).collect());

fn cpu_targets() -> [Target; 2] {
    ["reference", "multicore"].map(|name| Target::named(name).unwrap())
}

fn shipped(name: &str) -> Filter {
    Filter::parse(SHIPPED.iter().find(|(own, _)| *own == name).unwrap().1).unwrap()
}

/// A value for each sample of a shape, from its row, column and channel.
fn tabulate<T>([height, width, channels]: [usize; 3], sample: impl Fn(i32, i32, i32) -> T) -> Vec<T> {
    let positions = itertools::iproduct!(0..height as i32, 0..width as i32, 0..channels as i32);
    positions.map(|(row, col, channel)| sample(row, col, channel)).collect()
}

fn noise_at(row: i32, col: i32, channel: i32) -> u8 {
    let place = (row * 1009 + col * 5 + channel + 1) as u32;
    (place.wrapping_mul(place).wrapping_mul(2_654_435_761) >> 24) as u8
}

fn noise(shape: [usize; 3]) -> DynArray {
    Array::from_vec(tabulate(shape, noise_at), shape).unwrap().to_dyn()
}

fn run<T: Element>(target: &Target, source: &str, input: Option<&DynArray>, options: &Options) -> Vec<T> {
    let result = Filter::parse(source).and_then(|filter| filter.run(target, input, options));
    result.unwrap_or_else(|error| panic!("{target:?}: {error}")).typed::<T>().to_vec().unwrap()
}

/// The unrounded value of a filter that reads no image, at the first pixel.
fn value_of(source: &str) -> f32 {
    let options = Options::new().size(1, 1).sample_type(DType::F32);
    let [reference, multicore] = cpu_targets().map(|target| run::<f32>(&target, source, None, &options)[0]);
    assert!((reference - multicore).abs() <= 1e-6 * reference.abs(), "{source}: {reference}, {multicore}");
    multicore
}

fn error_with(source: &str, options: &Options) -> String {
    let result = Filter::parse(source).and_then(|filter| filter.apply(Some(&noise([5, 6, 3])), options));
    result.expect_err("the filter is faulty").to_string()
}

fn error_of(source: &str) -> String {
    error_with(source, &Options::new())
}
