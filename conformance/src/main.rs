//! Runs the conformance suite on some targets.

#[cfg(feature = "opencl")]
mod oclgrind;
mod ranks;

use std::error::Error;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, value_parser};
use fusewire::Target;
use fusewire_conformance::{Accuracy, Checked, Report, Suite, Table, TransformTally, Trial};
use itertools::Itertools;

const MAX_TRIAL_BYTES: u64 = 256 << 20;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Checks random programs on targets against the reference interpreter.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// A target to check, such as multicore, opencl, wgpu or checked:tiny-gpu. There may be several
    #[arg(long = "target", value_name = "TARGET", required = true, value_delimiter = ',')]
    targets: Vec<String>,
    /// How many cases to run
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    cases: u32,
    /// The seed of the cases [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// The number of the first case
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// Start no more cases on a target after this long
    #[arg(long)]
    seconds: Option<u32>,
    /// Go on until this many cases have failed
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    failures: u16,
    /// Try at most this many smaller programs for each failure, and then as many smaller graphs
    #[arg(long, value_name = "STEPS", default_value_t = 200)]
    shrink: usize,
    /// Differentiate and batch the programs, check those against differences and loops, and run them on the target
    #[arg(long)]
    transforms: bool,
    /// Keep inputs to a few thousand elements, as suits a simulator
    #[arg(long)]
    small: bool,
    /// How many cases to run at once [default: one for each core]
    #[arg(long, value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Show the kernels and the generated code of a failure
    #[arg(long)]
    explain: bool,
    /// Fail if an operation or a type was never generated, or with --transforms if a rule was never applied
    #[arg(long)]
    coverage: bool,
    /// Also write the report to a file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Where to save each failure, for --replay
    #[arg(long, value_name = "FOLDER", default_value = "target/failures")]
    save: PathBuf,
    /// Run saved failures again, in place of random cases
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = CASE_OPTIONS)]
    replay: Vec<PathBuf>,
    /// Measure each maths function's worst error on this many arguments, in place of random cases
    #[arg(long, value_name = "SAMPLES", num_args = 0..=1, default_missing_value = "1000000")]
    #[arg(value_parser = value_parser!(u32).range(1..), conflicts_with_all = CASE_OPTIONS, conflicts_with = "replay")]
    accuracy: Option<u32>,
}

const CASE_OPTIONS: [&str; 10] =
    ["transforms", "cases", "seed", "first", "seconds", "failures", "shrink", "coverage", "json", "save"];

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = run(&arguments).inspect_err(|error| eprintln!("error: {error}"));
    if passed.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(arguments: &Arguments) -> Result<bool> {
    // Oclgrind needs one thread to open the device and to use it, so this thread is one of the pool.
    let threads = if ranks::are_used(&arguments.targets) { Some(1) } else { arguments.threads };
    let threads = rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from));
    threads.use_current_thread().build_global()?;
    Checked::register();
    #[cfg(feature = "opencl")]
    Target::register("oclgrind", oclgrind::open)?;
    let targets: Vec<Target> = arguments.targets.iter().map(|name| Target::named(name)).try_collect()?;
    match arguments.accuracy {
        Some(samples) => measure(&targets, samples as usize),
        None if arguments.replay.is_empty() => check(&targets, arguments),
        None => replay(&targets, arguments),
    }
}

fn about(path: &Path, error: impl std::fmt::Display) -> String {
    format!("{}: {error}", path.display())
}

fn check(targets: &[Target], arguments: &Arguments) -> Result<bool> {
    let seed = arguments.seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 32);
    let (seed, is_first) = ranks::share(&arguments.targets, seed)?;
    let cases = u64::from(arguments.first)..u64::from(arguments.first) + u64::from(arguments.cases);
    let suite =
        Suite::new(seed).cases(cases).max_failures(arguments.failures.into()).explain(arguments.explain);
    let mut suite = suite.small(arguments.small).shrink_steps(arguments.shrink);
    if arguments.transforms {
        suite = suite.transforms();
    }
    if let Some(seconds) = arguments.seconds {
        if ranks::are_used(&arguments.targets) {
            return Err("--seconds does not suit mpi, whose ranks must all run the same cases".into());
        }
        suite = suite.time_limit(Duration::from_secs(seconds.into()));
    }
    if is_first {
        suite = suite.on_failure(|case, mismatch| println!("case {case} has failed: {mismatch}"));
    }
    let mut reports = Vec::new();
    for (name, target) in arguments.targets.iter().zip(targets) {
        // A driver may take the process down, so the seed comes first.
        if is_first {
            println!("checking {} ({}) with seed {seed}", target.device().name, target.device().description);
        }
        let report = suite.run_named(name)?;
        if is_first {
            save(&report, arguments)?;
        }
        reports.push(report);
    }
    if !is_first && reports.iter().all(|report| report.failures.is_empty()) {
        return Ok(true);
    }
    println!("\n{}", Table(&reports));
    let mut passed = true;
    for report in &reports {
        println!("{}: {report}", report.device.name);
        let gaps = if arguments.coverage { report.never_generated() } else { Vec::new() };
        if !gaps.is_empty() {
            eprintln!("error: the cases do not cover {}", gaps.join(", "));
        }
        let shortfalls = report.passed.transforms.iter().flat_map(TransformTally::shortfalls).collect_vec();
        shortfalls.iter().for_each(|shortfall| eprintln!("error: {shortfall}"));
        passed &= report.failures.is_empty() && gaps.is_empty() && shortfalls.is_empty();
    }
    if let Some(path) = &arguments.json {
        fs::write(path, Table(&reports).to_json()).map_err(|error| about(path, error))?;
    }
    Ok(passed)
}

fn save(report: &Report, arguments: &Arguments) -> Result<()> {
    let (name, seed, folder) = (&report.device.name, report.seed, &arguments.save);
    let (option, mark) = if arguments.transforms { (" --transforms", "-transforms") } else { ("", "") };
    let command = format!("cargo xtask conformance --target {name}");
    for failure in &report.failures {
        println!("to repeat case {0}: {command}{option} --seed {seed} --first {0} --cases 1", failure.case);
        if let Some(trial) = &failure.trial {
            let path = folder.join(format!("{}{mark}-{seed}-{}.fwir", name.replace(':', "-"), failure.case));
            let text = format!("// Failed on {name} ({})\n{trial}", report.device.description);
            fs::create_dir_all(folder)
                .and_then(|()| fs::write(&path, text))
                .map_err(|error| about(&path, error))?;
            println!("to replay it shrunk: {command} --replay {}", path.display());
        }
    }
    Ok(())
}

fn load(path: &Path) -> Result<Trial> {
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(MAX_TRIAL_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TRIAL_BYTES {
        return Err(format!("a trial is limited to {} MiB", MAX_TRIAL_BYTES >> 20).into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.parse()?)
}

fn replay(targets: &[Target], arguments: &Arguments) -> Result<bool> {
    let mut passed = true;
    for path in &arguments.replay {
        let trial = load(path).map_err(|error| about(path, error))?;
        for target in targets {
            if arguments.explain {
                println!("{}", trial.explain(target).map_err(|error| about(path, error))?);
            }
            let mismatch = trial.mismatch(target).map_err(|error| about(path, error))?;
            println!(
                "{} on {}: {}",
                path.display(),
                target.device().name,
                mismatch.as_deref().unwrap_or("passed")
            );
            passed &= mismatch.is_none();
        }
    }
    Ok(passed)
}

/// Prints a Markdown table, with a column for each target and type.
fn measure(targets: &[Target], samples: usize) -> Result<bool> {
    let (mut titles, mut measured) = (Vec::new(), Vec::new());
    for target in targets {
        let name = &target.device().name;
        println!("measuring {name} ({}) on {samples} arguments", target.device().description);
        let sweep = Accuracy::sweep(target, samples)?;
        titles.extend(sweep.iter().map(|accuracy| format!("`{name}` {}", accuracy.dtype)).unique());
        measured.extend(sweep.into_iter().map(|accuracy| (name, accuracy)));
    }
    println!("\n| Function | {} |\n|---|{}", titles.join(" | "), "--:|".repeat(titles.len()));
    for op in measured.iter().map(|(_, accuracy)| accuracy.op).unique() {
        let row = measured.iter().filter(|(_, accuracy)| accuracy.op == op);
        println!("| `{op}` | {:.2} |", row.map(|(_, accuracy)| accuracy.worst_ulps).format(" | "));
    }
    let mut passed = true;
    for (name, Accuracy { op, dtype, wrong_at, .. }) in &measured {
        if let Some(operands) = wrong_at {
            eprintln!("error: on {name}, {op}({}) of {dtype} is not allowed", operands.iter().format(", "));
            passed = false;
        }
    }
    Ok(passed)
}
