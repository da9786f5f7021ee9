//! Other libraries, each in a Python process that runs `peers/main.py`, which describes the messages.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use bytemuck::cast_slice;
use fusewire::DType;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use super::{Engine, Loaded, Sample};
use crate::case::Case;

const SCRIPT: &str = "main.py";
const SOURCES: [(&str, &str); 6] = [
    (SCRIPT, include_str!("../../peers/main.py")),
    ("peer.py", include_str!("../../peers/peer.py")),
    ("arrays.py", include_str!("../../peers/arrays.py")),
    ("compilers.py", include_str!("../../peers/compilers.py")),
    ("loops.py", include_str!("../../peers/loops.py")),
    ("pipelines.py", include_str!("../../peers/pipelines.py")),
];
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

pub struct Peer {
    installed: Installed,
    on_gpu: bool,
    process: RefCell<Process>,
    /// Holds the scripts.
    _folder: Rc<TempDir>,
}

#[derive(Deserialize)]
struct Installed {
    name: String,
    version: String,
    python: PathBuf,
}

impl Peer {
    /// Finds or installs the peers for a kind of device: those that are named, or all if none is.
    pub fn start_all(on_gpu: bool, names: &[String]) -> Result<Vec<Peer>> {
        let venv = env::var_os("FUSEWIRE_PEERS_VENV")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("fusewire").join("peers")))
            .context("there is no cache folder for the peers; set FUSEWIRE_PEERS_VENV")?;
        let folder = Rc::new(TempDir::new()?);
        SOURCES.iter().try_for_each(|(name, source)| fs::write(folder.path().join(name), source))?;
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
            let mut child = Command::new(&installed.python)
                .arg(&script)
                .args(["serve", &installed.name, device])
                // These would keep OpenBLAS from the best code for this processor.
                .env_remove("OPENBLAS_CORETYPE")
                .env_remove("OPENBLAS_L2_SIZE")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
            let process = RefCell::new(Process { child, requests, replies: BufReader::new(replies) });
            Ok(Peer { installed, on_gpu, process, _folder: folder.clone() })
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
        true
    }

    fn load<'a>(&'a self, workload: &str, case: &'a Case) -> Result<Option<Box<dyn Loaded + 'a>>> {
        Ok(self.process.borrow_mut().load(workload, case)?.then(|| Box::new(&self.process) as _))
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Process {
    fn load(&mut self, workload: &str, case: &Case) -> Result<bool> {
        let outputs = case
            .expected
            .iter()
            .map(|at| json!({"shape": at.shape, "positions": at.positions}))
            .collect_vec();
        self.send(&json!({"workload": workload, "inputs": case.inputs.len(), "outputs": outputs}))?;
        for input in &case.inputs {
            let (dtype, bytes) = match input.dtype()? {
                DType::F32 => ("float32", cast_slice(&input.typed::<f32>().to_vec()?).to_vec()),
                DType::I32 => ("int32", cast_slice(&input.typed::<i32>().to_vec()?).to_vec()),
                DType::U8 => ("uint8", input.typed::<u8>().to_vec()?),
                other => bail!("no workload takes {other}"),
            };
            self.send(&json!({"dtype": dtype, "shape": input.shape()?}))?;
            self.requests.write_all(&bytes)?;
        }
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

impl Loaded for &RefCell<Process> {
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample> {
        let mut process = self.borrow_mut();
        process.send(&json!({"warm_ups": warm_ups, "calls": calls, "transfers": false}))?;
        Ok(serde_json::from_str(&process.receive()?)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
