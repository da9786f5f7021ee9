//! Other libraries, each in a Python process that runs `peers/main.py`, which describes the messages.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use bytemuck::cast_slice_mut;
use fusewire::DType;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use super::process::Caches;
use super::{Engine, Loaded, Sample};
use crate::case::Case;

/// Files with their paths from the repository's root, by which the scripts find one another.
macro_rules! embedded {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../../../", $path)))),*] };
}

const SCRIPT: &str = "benches/peers/main.py";
const SOURCES: &[(&str, &str)] = embedded![
    "benches/peers/applications/__init__.py",
    "benches/peers/applications/__main__.py",
    "benches/peers/applications/finance.py",
    "benches/peers/applications/fluids.py",
    "benches/peers/applications/imaging.py",
    "benches/peers/applications/networks.py",
    "benches/peers/applications/particles.py",
    "benches/peers/applications/sparse.py",
    "benches/peers/applications/stats.py",
    "benches/peers/arrays.py",
    "benches/peers/compilers.py",
    "benches/peers/factorisations.py",
    "benches/peers/fresh.py",
    "benches/peers/gradients.py",
    "benches/peers/harness/__init__.py",
    "benches/peers/harness/comparison.py",
    "benches/peers/harness/engines.py",
    "benches/peers/harness/library.py",
    "benches/peers/harness/limits.py",
    "benches/peers/harness/options.py",
    "benches/peers/harness/report.py",
    "benches/peers/harness/rows.py",
    "benches/peers/harness/trials.py",
    "benches/peers/iterated.py",
    "benches/peers/loops.py",
    "benches/peers/losses.py",
    "benches/peers/main.py",
    "benches/peers/operations.py",
    "benches/peers/ordinary/algebra.py",
    "benches/peers/ordinary/dynamic.py",
    "benches/peers/ordinary/finance.py",
    "benches/peers/ordinary/fluids.py",
    "benches/peers/ordinary/imaging.py",
    "benches/peers/ordinary/lattices.py",
    "benches/peers/ordinary/particles.py",
    "benches/peers/ordinary/signals.py",
    "benches/peers/ordinary/stats.py",
    "benches/peers/ordinary/waves.py",
    "benches/peers/package.py",
    "benches/peers/peer.py",
    "benches/peers/pipelines.py",
    "benches/peers/programs.py",
    "benches/peers/scientific.py",
    "benches/peers/spectral.py",
    "benches/peers/unchanged.py",
    "frontend/python/examples/lens.py",
    "frontend/python/examples/patterns.py",
    "frontend/python/examples/vortex_street.py",
];
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

pub struct Peer {
    installed: Installed,
    on_gpu: bool,
    process: RefCell<Process>,
    /// Holds the scripts.
    folder: Rc<TempDir>,
}

#[derive(Deserialize)]
struct Installed {
    name: String,
    version: String,
    python: PathBuf,
    /// Only Fusewire's own package has one.
    target: Option<String>,
}

impl Installed {
    fn command(&self, scripts: &TempDir, on_gpu: bool) -> Command {
        let mut command = Command::new(&self.python);
        command.arg(scripts.path().join(SCRIPT)).arg("serve").args(match &self.target {
            Some(target) => [Peer::PACKAGE, target.as_str()],
            None => [self.name.as_str(), if on_gpu { "gpu" } else { "cpu" }],
        });
        // These would keep OpenBLAS from the best code for this processor.
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        command
    }
}

fn scripts() -> Result<Rc<TempDir>> {
    let folder = TempDir::new()?;
    for (name, source) in SOURCES {
        let path = folder.path().join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, source)?;
    }
    Ok(Rc::new(folder))
}

fn package_python() -> PathBuf {
    env::var_os("FUSEWIRE_PYTHON").unwrap_or(PYTHON.into()).into()
}

impl Peer {
    /// Prints a table whose programs exist only in Python. One process there times and checks them.
    pub fn print_table(table: &str, target: &str, samples: usize, share: f64) -> Result<()> {
        let (folder, python) = (scripts()?, package_python());
        let mut command = Command::new(&python);
        command.arg(folder.path().join(SCRIPT)).args([
            table,
            target,
            &samples.to_string(),
            &share.to_string(),
        ]);
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        let status =
            command.status().with_context(|| format!("the table `{table}` needs {}", python.display()))?;
        ensure!(status.success(), "the table `{table}` failed");
        Ok(())
    }

    /// The engine `python/T` is Fusewire's own package on the target `T`.
    pub const PACKAGE: &str = "python";

    /// The package on a target. It is held to the same tolerances, and is no rival.
    pub fn start_package(target: &dyn Engine) -> Result<Peer> {
        let installed = Installed {
            name: format!("{}/{}", Peer::PACKAGE, target.name()),
            version: "the Python package".into(),
            python: package_python(),
            target: Some(target.name().into()),
        };
        let (folder, on_gpu) = (scripts()?, target.on_gpu());
        let process = Process::start(installed.command(&folder, on_gpu))
            .with_context(|| format!("--python needs {}", installed.python.display()))?;
        Ok(Peer { installed, on_gpu, process: RefCell::new(process), folder })
    }

    /// Finds or installs the peers for a kind of device: those that are named, or all if none is.
    pub fn start_all(on_gpu: bool, names: &[String]) -> Result<Vec<Peer>> {
        let venv = env::var_os("FUSEWIRE_PEERS_VENV")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("fusewire").join("peers")))
            .context("there is no cache folder for the peers; set FUSEWIRE_PEERS_VENV")?;
        let folder = scripts()?;
        let (script, device) = (folder.path().join(SCRIPT), if on_gpu { "gpu" } else { "cpu" });
        let output = Command::new(PYTHON)
            .arg(&script)
            .arg("install")
            .arg(venv)
            .arg(device)
            .args(names)
            .stderr(Stdio::inherit())
            .output();
        let output = output.with_context(|| format!("--peers needs {PYTHON}"))?;
        ensure!(output.status.success(), "the peers could not be installed");
        let installed: Vec<Installed> = serde_json::from_slice(&output.stdout)?;
        let peers = installed.into_iter().map(|installed| {
            let process = RefCell::new(Process::start(installed.command(&folder, on_gpu))?);
            Ok(Peer { installed, on_gpu, process, folder: folder.clone() })
        });
        peers.collect()
    }
}

impl Engine for Peer {
    fn name(&self) -> &str {
        &self.installed.name
    }

    fn description(&self) -> &str {
        &self.installed.version
    }

    fn on_gpu(&self) -> bool {
        self.on_gpu
    }

    fn is_peer(&self) -> bool {
        self.installed.target.is_none()
    }

    fn load<'a>(&'a self, workload: &str, case: &'a Case) -> Result<Option<Box<dyn Loaded + 'a>>> {
        Ok(self
            .process
            .borrow_mut()
            .load(workload, case)?
            .then(|| Box::new(Session { process: &self.process, case }) as _))
    }

    fn first_result(&self, workload: &str, case: &Case, caches: &Caches) -> Result<Option<Sample>> {
        let mut command = self.installed.command(&self.folder, self.on_gpu);
        caches.give_to(&mut command);
        let start = Instant::now();
        let mut process = Process::start(command)?;
        let sample = process.load(workload, case)?.then(|| process.sample(case, 0, 1, false)).transpose()?;
        Ok(sample.map(|sample| Sample { seconds: start.elapsed().as_secs_f64(), ..sample }))
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Process {
    fn start(mut command: Command) -> Result<Process> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Process { child, requests, replies: BufReader::new(replies) })
    }

    fn sample(&mut self, case: &Case, warm_ups: u32, calls: u32, transfers: bool) -> Result<Sample> {
        self.send(&json!({"warm_ups": warm_ups, "calls": calls, "transfers": transfers}))?;
        let mut sample: Sample = serde_json::from_str(&self.receive()?)?;
        for (output, at) in sample.outputs.iter_mut().zip(&case.expected) {
            output.values = vec![0.0; at.positions.len()];
            self.replies.read_exact(cast_slice_mut(&mut output.values))?;
        }
        Ok(sample)
    }

    fn load(&mut self, workload: &str, case: &Case) -> Result<bool> {
        let outputs = case
            .expected
            .iter()
            .map(|at| json!({"shape": at.shape, "positions": at.positions}))
            .collect_vec();
        let inputs = case.inputs.iter().map(|input| {
            let dtype = match input.dtype()? {
                DType::F32 => "float32",
                DType::I32 => "int32",
                DType::U8 => "uint8",
                other => bail!("no workload takes {other}"),
            };
            Ok(json!({"dtype": dtype, "shape": input.shape()?}))
        });
        let inputs: Vec<_> = inputs.try_collect()?;
        self.send(
            &json!({"workload": workload, "folder": case.files()?, "inputs": inputs, "outputs": outputs}),
        )?;
        Ok(serde_json::from_str(&self.receive()?)?)
    }

    fn send(&mut self, message: &serde_json::Value) -> Result<()> {
        self.requests.write_all(format!("{message}\n").as_bytes()).context("the Python process ended")
    }

    fn receive(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line)? > 0, "the Python process ended");
        Ok(line)
    }
}

struct Session<'a> {
    process: &'a RefCell<Process>,
    case: &'a Case,
}

impl Loaded for Session<'_> {
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample> {
        self.process.borrow_mut().sample(self.case, warm_ups, calls, false)
    }

    fn sample_with_transfers(&mut self) -> Result<Option<Sample>> {
        self.process.borrow_mut().sample(self.case, 1, 1, true).map(Some)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
