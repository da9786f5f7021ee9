//! Other libraries, each in a Python process that runs `peers.py`, which describes the messages.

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

const SCRIPT: &str = "peers.py";
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

pub struct Peer {
    installed: Installed,
    /// Holds the script.
    folder: Rc<TempDir>,
}

#[derive(Deserialize)]
struct Installed {
    name: String,
    version: String,
    on_gpu: bool,
    python: PathBuf,
}

impl Peer {
    /// Finds or installs every peer.
    pub fn install_all() -> Result<Vec<Peer>> {
        let venv = env::var_os("FUSEWIRE_PEERS_VENV")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("fusewire").join("peers")))
            .context("there is no cache folder for the peers; set FUSEWIRE_PEERS_VENV")?;
        let folder = Rc::new(TempDir::new()?);
        let script = folder.path().join(SCRIPT);
        fs::write(&script, include_str!("../../peers.py"))?;
        let output =
            Command::new(PYTHON).arg(script).arg("install").arg(venv).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("--peers needs {PYTHON}"))?;
        ensure!(output.status.success(), "the peers could not be installed");
        let installed: Vec<Installed> = serde_json::from_slice(&output.stdout)?;
        Ok(installed.into_iter().map(|installed| Peer { installed, folder: folder.clone() }).collect())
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
        self.installed.on_gpu
    }

    fn is_peer(&self) -> bool {
        true
    }

    fn load<'a>(&self, workload: &str, case: &'a Case) -> Result<Box<dyn Loaded + 'a>> {
        let mut child = Command::new(&self.installed.python)
            .arg(self.folder.path().join(SCRIPT))
            .args(["serve", self.name(), workload])
            // These would keep OpenBLAS from the best code for this processor.
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut process = Process { child, requests, replies: BufReader::new(replies) };
        process.upload(case)?;
        Ok(Box::new(process))
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Process {
    fn upload(&mut self, case: &Case) -> Result<()> {
        let positions = case.expected.iter().map(|expected| &expected.positions).collect_vec();
        self.send(&json!({"inputs": case.inputs.len(), "positions": positions}))?;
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
        self.receive().map(drop)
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

impl Loaded for Process {
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample> {
        self.send(&json!({"warm_ups": warm_ups, "calls": calls}))?;
        Ok(serde_json::from_str(&self.receive()?)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
