//! The formats that can be written, and what each holds.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Png,
    Jpeg,
    Tiff,
    WebP,
    Bmp,
    Gif,
    Ppm,
    Pam,
}

const EXTENSIONS: [(&str, Format); 11] = [
    ("png", Format::Png),
    ("jpg", Format::Jpeg),
    ("jpeg", Format::Jpeg),
    ("tif", Format::Tiff),
    ("tiff", Format::Tiff),
    ("webp", Format::WebP),
    ("bmp", Format::Bmp),
    ("gif", Format::Gif),
    ("ppm", Format::Ppm),
    ("pnm", Format::Ppm),
    ("pam", Format::Pam),
];

impl Format {
    /// The format that a file's extension asks for.
    pub fn of(path: &Path) -> Result<Format> {
        let extension = path.extension().unwrap_or_default();
        let found = EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
        found.map(|&(_, format)| format).with_context(|| {
            let known = EXTENSIONS.iter().map(|(known, _)| known).format(", .");
            format!("cannot write {}: its extension must be one of .{known}", path.display())
        })
    }

    pub fn holds_16_bits(self) -> bool {
        matches!(self, Format::Png | Format::Tiff | Format::Ppm | Format::Pam)
    }

    pub fn holds_alpha(self) -> bool {
        !matches!(self, Format::Jpeg | Format::Ppm)
    }

    pub fn longest_side(self) -> u32 {
        match self {
            Format::WebP => 16_383,
            Format::Jpeg | Format::Gif => 65_535,
            _ => u32::MAX,
        }
    }

    /// The most that its encoder allocates, in copies of the samples.
    pub fn copies(self) -> u64 {
        match self {
            Format::Png | Format::Jpeg | Format::Tiff | Format::Bmp | Format::Ppm => 0,
            Format::Pam => 1,
            Format::Gif | Format::WebP => 5,
        }
    }
}
