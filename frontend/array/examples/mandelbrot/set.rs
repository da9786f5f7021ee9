//! The Mandelbrot set as a traced function.

use fusewire::prelude::*;

/// `count` evenly spaced values from `low`, which stop one step short of `high`.
fn spaced(count: &Size, low: &Array<f32>, high: &Array<f32>) -> Array<f32> {
    low + Array::<i32>::positions([count], 0).cast::<f32>() * (high - low)
        / count.to_array::<i32>().cast::<f32>()
}

/// Each point runs a loop of its own, and gets a colour for the steps that it takes to escape.
fn colours(x: &Array<f32>, y: &Array<f32>, depth: &Array<i32>) -> Array<i32> {
    let (_, _, steps) = while_each(
        depth,
        (x, y, 0i32),
        |(re, im, _)| (re * re + im * im).lt(4.0),
        |(re, im, steps)| (re * re - im * im + x, 2.0 * re * im + y, steps + 1),
    );
    cond(steps.eq(depth), 0, (&steps * 3) << 16 | (&steps * 5) << 8 | (&steps * 7))
}

/// The example arguments give only their types: the function takes any size, depth and view.
pub fn trace() -> fusewire::Result<Function<Array<i32>>> {
    let example = (800usize, 600usize, 255, 0f32, 0f32, 1f32, 1f32);
    Function::trace(example, |(width, height, depth, xmin, ymin, xmax, ymax)| {
        colours(&spaced(&width, &xmin, &xmax), &spaced(&height, &ymin, &ymax).insert_axis(1), &depth)
    })
}

/// The function as the one entry of a module.
pub fn module() -> fusewire::Result<Module> {
    let mut module = Module::new();
    module.add("mandelbrot", &trace()?)?;
    Ok(module)
}
