//! A live window.

use std::time::Instant;

use anyhow::{Context, Result};
use fusewire::prelude::*;
use minifb::{Key, MouseButton, MouseMode, Window, WindowOptions};

#[derive(Clone, Copy, Default)]
pub struct Mouse {
    /// Pixels from the left.
    pub x: f32,
    /// Pixels from the top.
    pub y: f32,
    pub left: bool,
    pub right: bool,
    /// How far the wheel turned away from the user since the last frame.
    pub wheel: f32,
}

/// Shows the packed colours that `draw` gives, frame after frame, until Escape or the close button.
/// `draw` gets the mouse as it was in the last frame, and as it is now.
pub fn show(
    target: &Target,
    title: &str,
    [width, height]: [usize; 2],
    mut draw: impl FnMut(Mouse, Mouse) -> Result<Array<i32>>,
) -> Result<()> {
    let mut window = Window::new(title, width, height, WindowOptions::default())
        .context("cannot open a window; without a display, pass `--out FILE` to write a picture")?;
    window.set_target_fps(60);
    println!("{title}. Escape closes the window.");
    let (started, mut frames, mut warm, mut before) = (Instant::now(), 0, None, Mouse::default());
    while window.is_open() && !window.is_key_down(Key::Escape) {
        let (x, y) = window.get_mouse_pos(MouseMode::Pass).unwrap_or((before.x, before.y));
        let [left, right] =
            [MouseButton::Left, MouseButton::Right].map(|button| window.get_mouse_down(button));
        let now = Mouse { x, y, left, right, wheel: window.get_scroll_wheel().map_or(0.0, |(_, turn)| turn) };
        let colours = draw(before, now)?.to_vec()?;
        window.update_with_buffer(bytemuck::cast_slice(&colours), width, height)?;
        warm.get_or_insert(target.stats().compiles);
        (frames, before) = (frames + 1, now);
    }
    let late = warm.map_or(0, |warm| target.stats().compiles - warm);
    println!("{frames} frames in {:.1?}; {late} kernels were compiled after the first", started.elapsed());
    Ok(())
}
