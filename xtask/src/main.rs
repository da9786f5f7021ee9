//! Fusewire's development tasks.

mod arm;
mod beside;
mod compilers;
mod conda;
mod cross;
mod debian;
mod drivers;
mod fuzz;
mod mpi;
mod python;
mod systems;
mod wheel;
mod wine;

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

const USAGE: &str = "\
usage: cargo xtask TASK [ARGUMENT]...

  test         run every test on every target found; arguments go to `cargo test`, and any but --locked leaves out Python
  python       run the Python package's tests; arguments go to pytest
  conformance  check random programs against `reference`; --help lists its options
  faults       run the slow tests of limits and faults; arguments go to the test harness
  fuzz READER  fuzz the reader of a filter, text or module; later arguments go to libFuzzer
  mpi [TASK]   test the target `mpi` under mpirun; `mpi help` lists the longer tasks
  bench        time the workloads; --help lists its options
  dist         gather stripped release binaries in target/dist
  wheel        build a portable wheel in target/wheels, and try it; arguments go to `maturin build`

On other platforms, which they set up on Debian. Options alone go to `conformance`.

  swiftshader  with SwiftShader as the only Vulkan driver: the suite, another task, or `run PROGRAM`
  rusticl      with rusticl as the only OpenCL driver: the suite, or `run PATH`
  arm          under qemu: the suite on `multicore`, or `test`
  wine         for Windows, under Wine: the suite, `test`, or `command ARGUMENT...`
  dx12         the suite on wgpu's DX12 back end, under Wine

For what cannot be run, on Debian. `intel` and `amd` take --seed, --first and --cases.

  shaders      translate the suite's shaders to HLSL and MSL
  intel        compile the suite's kernels with Intel's OpenCL compiler, for Iris Xe and Arc
  amd          compile them with Mesa's Vulkan driver, for a Radeon RX 6800
  systems      run clippy for Windows and macOS";

const SHIPPED: [&str; 3] = ["fusewire", "fusewire-conformance", "fusewire-bench"];
const SHIPPED_PACKAGES: [&str; 3] = ["fusewire-cli", "fusewire-conformance", "fusewire-benches"];

/// Tests compile many kernels that nothing runs again, which would crowd out the user's.
const NO_DISK_CACHE: [(&str, &str); 1] = [("FUSEWIRE_CACHE", "off")];

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    let task = arguments.next().unwrap_or_default();
    let arguments: Vec<OsString> = arguments.collect();
    let outcome = match task.to_str() {
        Some("test") => test(&arguments),
        Some("python") => python::test(&arguments),
        Some("conformance") => conformance(&arguments),
        Some("faults") => faults(&arguments),
        Some("fuzz") => fuzz::fuzz(&arguments),
        Some("mpi") => mpi::task(&arguments),
        Some("swiftshader") => drivers::swiftshader(&arguments),
        Some("rusticl") => drivers::rusticl(&arguments),
        Some("arm") => arm::task(&arguments),
        Some("shaders") if arguments.is_empty() => compilers::shaders(),
        Some("intel") => compilers::intel(&arguments),
        Some("amd") => compilers::amd(&arguments),
        Some("systems") if arguments.is_empty() => systems::check(),
        Some("wine") => wine::task(&arguments),
        Some("dx12") => wine::dx12(&arguments),
        Some("bench") => bench(&arguments),
        Some("dist") if arguments.is_empty() => dist(),
        Some("wheel") => wheel::task(&arguments),
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(USAGE.into()),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn test(arguments: &[OsString]) -> Result {
    let mut rust = cargo(&["test", "--workspace", "--no-fail-fast"]);
    rust.envs(NO_DISK_CACHE).args(arguments);
    if arguments.iter().any(|argument| argument != "--locked") {
        return run(&mut rust);
    }
    // Most of Python's tests, and the last of each Rust program's, leave all but one core idle.
    let mut python = Command::new(env::current_exe()?);
    python.arg("python");
    beside::run_both(&mut rust, python)
}

/// Builds with the tests' profile, so that it shares their work.
fn conformance(arguments: &[OsString]) -> Result {
    run(&mut build(&["fusewire-conformance"]))?;
    run(Command::new(binary("debug", "fusewire-conformance")?).envs(NO_DISK_CACHE).args(arguments))
}

/// One at a time, since some take gigabytes.
fn faults(arguments: &[OsString]) -> Result {
    let mut tests = cargo(&["test", "--workspace", "--test=api", "--", "--ignored", "--test-threads=1"]);
    run(tests.envs(NO_DISK_CACHE).args(arguments))
}

fn bench(arguments: &[OsString]) -> Result {
    run(build(&["fusewire-bench"]).arg("--release"))?;
    let venv = target_folder()?.join("peers");
    let mut bench = Command::new(binary("release", "fusewire-bench")?);
    let words = arguments.iter().filter_map(|argument| argument.to_str()).collect::<Vec<_>>().join("=");
    let in_python = ["loops", "numpy", "scientific", "gradients", "applications", "fresh", "operations"];
    let names_one = in_python.iter().any(|table| words.contains(&format!("--table={table}")));
    if names_one || words.contains("--python") {
        bench.env("PYTHONPATH", python::build("release")?).env("FUSEWIRE_PYTHON", python::environment()?);
    }
    run(bench.env("FUSEWIRE_PEERS_VENV", venv).args(arguments))
}

fn dist() -> Result {
    let folder = target_folder()?.join("dist");
    fs::create_dir_all(&folder)?;
    // Only these packages are stripped, since a profile of its own would build every dependency again.
    let strip =
        SHIPPED_PACKAGES.map(|package| format!("--config=profile.release.package.{package}.strip=true"));
    run(build(&SHIPPED).arg("--release").args(strip))?;
    for name in SHIPPED {
        let gathered = binary("dist", name)?;
        let bytes = fs::copy(binary("release", name)?, &gathered)?;
        println!("{} ({:.1} MiB)", gathered.display(), bytes as f64 / f64::from(1 << 20));
    }
    Ok(())
}

/// Selects the whole workspace, since other features for a small dependency would build wgpu again.
fn build(binaries: &[&str]) -> Command {
    let mut command = cargo(&["build", "--workspace"]);
    command.args(binaries.iter().map(|name| format!("--bin={name}")));
    command
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments).current_dir(checkout());
    command
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// Where cargo put this program, so that `CARGO_TARGET_DIR` and its like are followed.
fn target_folder() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).ok_or("xtask is not in cargo's target folder")?.into())
}

/// The folder `target/NAME`, which `make` fills unless it has already done so from the same `recipe`.
fn once(name: &str, recipe: &str, make: impl FnOnce(&Path) -> Result) -> Result<PathBuf> {
    let folder = target_folder()?.join(name);
    let stamp = folder.join("made-from");
    if !fs::read_to_string(&stamp).is_ok_and(|made| made == recipe) {
        eprintln!("setting up {}", folder.display());
        make(&emptied(&folder)?)?;
        fs::write(stamp, recipe)?;
    }
    Ok(folder)
}

fn emptied(folder: &Path) -> Result<PathBuf> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    Ok(folder.into())
}

fn binary(folder: &str, name: &str) -> Result<PathBuf> {
    Ok(target_folder()?.join(folder).join(name).with_extension(env::consts::EXE_EXTENSION))
}

fn run(command: &mut Command) -> Result {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| format!("cannot run {program}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed ({status})").into()) }
}

/// What a command prints, without the last line's end.
fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let ended = command.stderr(Stdio::inherit()).output();
    let ended = ended.map_err(|error| format!("cannot run {program}: {error}"))?;
    if !ended.status.success() {
        return Err(format!("{program} failed ({})", ended.status).into());
    }
    Ok(String::from_utf8(ended.stdout)?.trim_end().into())
}
