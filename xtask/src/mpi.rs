//! The target `mpi`, on this machine: under Open MPI's `mpirun`, MPICH's or Slurm.

use std::ffi::OsString;
use std::process::Command;

use crate::{
    NO_DISK_CACHE, Result, binary, build, cargo, checkout, debian, emptied, output, python, run,
    target_folder,
};

const USAGE: &str = "\
usage: cargo xtask mpi [TASK [ARGUMENT]...]

  (none)       `test`, and a short `conformance`
  test         the command's tests under mpirun; arguments go to the test harness. With --ignored, those that
               take 10 GiB and GNU time, or root and iproute2
  conformance  the suite on 1 to 4 ranks; arguments go to it, and must name a target such as mpi or mpi:opencl
  mpich        as `conformance`, with MPICH; a short run without arguments
  slurm        run the manual's batch script on a one-node Slurm; needs root
  scaling      measure latency, bandwidth, and weak and strong scaling on the cores here, and model more ranks";

/// For each number of ranks, the least size that is split. The suite's arrays are small, and with these it meets
/// uneven shares, more ranks than rows, and a mixture of split and whole arrays.
const SPLIT_BYTES: [(usize, &str); 4] = [(1, "1"), (2, "1"), (3, "100"), (4, "1")];

/// Seconds after which a job is taken to hang.
const PATIENCE: &str = "3600";

/// The feature makes a second copy of these packages, and the tests spend less time in them than optimising takes.
const QUICK_BUILD: [&str; 4] = [
    "--features=mpi",
    "--config=profile.dev.package.fusewire.opt-level=0",
    "--config=profile.dev.package.fusewire-cli.opt-level=0",
    "--config=profile.dev.package.fusewire-filter.opt-level=0",
];

const SHORT_RUN: [&str; 4] = ["--target=mpi", "--seed=3", "--cases=120", "--small"];

pub fn task(arguments: &[OsString]) -> Result {
    let Some((task, arguments)) = arguments.split_first() else {
        test(&[])?;
        return conformance(&SHORT_RUN.map(OsString::from));
    };
    match task.to_str() {
        Some("test") => test(arguments),
        Some("conformance") => conformance(arguments),
        Some("mpich") if arguments.is_empty() => mpich(&SHORT_RUN.map(OsString::from)),
        Some("mpich") => mpich(arguments),
        Some("slurm") if arguments.is_empty() => slurm(),
        Some("scaling") if arguments.is_empty() => scaling(),
        _ => Err(USAGE.into()),
    }
}

fn mpirun(ranks: usize) -> Command {
    let mut command = Command::new("mpirun");
    command
        .args(["--allow-run-as-root", "--timeout", PATIENCE, "-n", &ranks.to_string()])
        .envs(NO_DISK_CACHE);
    command.args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]);
    if ranks > cores() {
        command.args(["--oversubscribe", "--mca", "mpi_yield_when_idle", "1"]);
    } else {
        command.arg("--use-hwthread-cpus");
    }
    command
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn test(arguments: &[OsString]) -> Result {
    run(cargo(&["build", "--workspace", "--example=ranks"]).args(QUICK_BUILD))?;
    let mut tests = cargo(&["test", "--workspace", "--test=cli"]);
    run(tests.args(QUICK_BUILD).args(["--", "mpi::", "--test-threads=1"]).envs(NO_DISK_CACHE).args(arguments))
}

fn conformance(arguments: &[OsString]) -> Result {
    run(build(&["fusewire-conformance"]).args(QUICK_BUILD))?;
    run_suite(mpirun, arguments)
}

fn run_suite(launcher: impl Fn(usize) -> Command, arguments: &[OsString]) -> Result {
    let suite = binary("debug", "fusewire-conformance")?;
    SPLIT_BYTES.into_iter().try_for_each(|(ranks, bytes)| {
        run(launcher(ranks).env("FUSEWIRE_MPI_SPLIT_BYTES", bytes).arg(&suite).args(arguments))
    })
}

/// MPICH is unpacked, since installing it could change which MPI `mpicc` and `mpirun` belong to.
fn mpich(arguments: &[OsString]) -> Result {
    // UCX is named though the system may have it, or the links to it in the unpacked folder would dangle.
    let root = debian::unpacked("mpich", &["mpich", "libmpich12", "libmpich-dev", "libucx0"])?;
    let mut build = build(&["fusewire-conformance"]);
    build.env("MPI_PKG_CONFIG", debian::libraries(&root).join("pkgconfig/mpich.pc"));
    // Cargo does not know which MPI the bindings were made for. Another profile keeps these apart from Open MPI's.
    build.args(["--features=mpi", "--config=profile.dev.package.mpi-sys.opt-level=1"]);
    let libraries = debian::library_path(&root)?;
    run(build.env("PKG_CONFIG_SYSROOT_DIR", &root))?;
    // The bindings fall back on any MPI that they find, whose ranks would each run alone here, and pass.
    if !output(Command::new("ldd").arg(binary("debug", "fusewire-conformance")?))?.contains("libmpich") {
        return Err("the suite was not linked with MPICH".into());
    }
    let mpiexec = |ranks: usize| {
        let mut command = Command::new(root.join("usr/bin/mpiexec.hydra"));
        command.args(["-hosts", "localhost", "-n", &ranks.to_string()]).env("MPIEXEC_TIMEOUT", PATIENCE);
        command.env("LD_LIBRARY_PATH", &libraries).env("UCX_TLS", "self,sm").envs(NO_DISK_CACHE);
        command
    };
    run_suite(mpiexec, arguments)
}

fn slurm() -> Result {
    let root = debian::unpacked("slurm", &["slurmctld", "slurmd", "slurm-client", "munge", "iproute2"])?;
    let (package, python) = (python::build("dev")?, python::environment()?);
    run(build(&["fusewire"]).arg("--features=mpi"))?;
    let mut script = Command::new("bash");
    script
        .arg(checkout().join("xtask/slurm/run.sh"))
        .arg(&root)
        .arg(binary("debug", "fusewire")?)
        .arg(python);
    script.env("LD_LIBRARY_PATH", debian::library_path(&root)?).env("PYTHONPATH", package);
    run(script.current_dir(emptied(&target_folder()?.join("tmp/slurm"))?).envs(NO_DISK_CACHE))
}

/// The tests' profile will do, since nearly all the time is in generated code and in MPI.
fn scaling() -> Result {
    run(&mut cargo(&["build", "--workspace", "--features=mpi", "--example=scaling"]))?;
    let example = binary("debug/examples", "scaling")?;
    let counts = (0..=cores().ilog2()).map(|power| 1 << power).collect::<Vec<usize>>();
    for &threads in &counts {
        run(Command::new(&example).arg(format!("--threads={threads}")).envs(NO_DISK_CACHE))?;
    }
    counts.into_iter().try_for_each(|ranks| run(mpirun(ranks).args(["--bind-to", "hwthread"]).arg(&example)))
}
