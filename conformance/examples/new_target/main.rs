//! Adds a target and a pass through the public API, opens the target by its name, and runs the suite on it.
//!
//!     cargo run --package fusewire-conformance --example new_target [TARGET]

mod closures;
mod reciprocal;

use std::process::ExitCode;

use fusewire::prelude::*;
use fusewire::runtime::Pipeline;
use fusewire::{Passes, Result};
use fusewire_conformance::Suite;

/// After this, `closures` is a name like any other, in `FUSEWIRE_TARGET` too.
pub fn register() -> Result<()> {
    Target::register("closures", || {
        let target = Target::new(Pipeline::new(closures::Closures::new()));
        Ok(target.with_passes(Passes::default().with(reciprocal::Reciprocal)))
    })
}

#[cfg_attr(test, allow(dead_code))]
fn main() -> Result<ExitCode> {
    register()?;
    let name = std::env::args().nth(1).unwrap_or("closures".into());
    let quarters = Array::from(vec![1.0f32, 2.0, 3.0]) / Array::constant(4.0);
    println!("{}", Target::named(&name)?.eval(&quarters)?);

    let report = Suite::new(1).run_named(&name)?;
    println!("{report}");
    Ok(if report.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
