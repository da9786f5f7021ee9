//! Fusewire's image-filter language. A filter is one expression that gives each pixel of the output, and it
//! compiles to the same graph as any other array code. `docs/filter-language.md` describes the language.
//!
//! ```
//! use fusewire::prelude::*;
//! use fusewire_filter::{Filter, Options};
//!
//! let filter = Filter::parse("param gain = 1.0 in gain * pixel(row, width - 1 - col)")?;
//! let image = Array::from_vec(vec![10u8, 20, 30, 40, 50, 200], [1, 2, 3])?;
//! let result = filter.run(&Target::named("cpu")?, Some(&image.to_dyn()), &Options::new().set("gain", 2))?;
//! assert_eq!(result.typed::<u8>().to_vec()?, [80, 100, 255, 20, 40, 60]);
//! # Ok::<(), fusewire_filter::Error>(())
//! ```

mod check;
mod compile;
mod error;
mod filter;
mod lex;
pub mod limits;
mod options;
mod parse;
mod scope;
mod syntax;

pub use error::{Error, Result};
pub use filter::Filter;
pub use options::{Edge, Options, Setting};

/// The name and the source of each filter that comes with Fusewire.
pub const SHIPPED: &[(&str, &str)] = &[
    ("blur", include_str!("../filters/blur.filter")),
    ("edges", include_str!("../filters/edges.filter")),
    ("gradient", include_str!("../filters/gradient.filter")),
    ("mandelbrot", include_str!("../filters/mandelbrot.filter")),
    ("rotate", include_str!("../filters/rotate.filter")),
    ("zoom", include_str!("../filters/zoom.filter")),
    ("zoom-step", include_str!("../filters/zoom-step.filter")),
];
