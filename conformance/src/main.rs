//! Runs the conformance suite on a target.

use std::hash::{BuildHasher, RandomState};
use std::process::ExitCode;

use clap::{Parser, value_parser};
use fusewire::Target;
use fusewire_conformance::{Checked, Suite};

/// Checks random programs on a target against the reference interpreter.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The target to check, such as multicore, opencl or wgpu
    #[arg(long)]
    target: String,
    /// How many cases to run
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    cases: u32,
    /// The seed of the cases [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// The number of the first case
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// Go on until this many cases have failed
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    failures: u16,
    /// Show the kernels and the generated code of a failure
    #[arg(long)]
    explain: bool,
}

fn main() -> ExitCode {
    let Arguments { target: name, cases, seed, first, failures, explain } = Arguments::parse();
    Checked::register();
    let target = match Target::named(&name) {
        Ok(target) => target,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };
    let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 32);
    // A driver may take the process down, so the seed comes first.
    println!("checking {} ({}) with seed {seed}", target.device().name, target.device().description);
    let cases = u64::from(first)..u64::from(first) + u64::from(cases);
    let report = Suite::new(seed).cases(cases).max_failures(failures.into()).explain(explain).run(&target);
    println!("{report}");
    for failure in &report.failures {
        let case = failure.case;
        println!(
            "to reproduce: cargo xtask conformance --target {name} --seed {seed} --first {case} --cases 1"
        );
    }
    if report.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
