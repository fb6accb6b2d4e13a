//! Running `benches/peers/workloads.py`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const ENGINES: [&str; 3] = ["torch", "torch-compile", "jax"];

/// One engine's result on one workload.
#[derive(Serialize, Deserialize)]
pub struct PeerTime {
    pub engine: String,
    pub params: usize,
    pub ms: f64,
    pub peak_rss_mb: f64,
}

/// A Python that has the peers.
pub struct Peers {
    python: PathBuf,
}

impl Peers {
    /// The interpreter that `DGM_PEERS_PYTHON` names, or else one set up under `target`.
    pub fn install() -> Result<Self> {
        if let Some(python) = std::env::var_os("DGM_PEERS_PYTHON") {
            return Ok(Self { python: python.into() });
        }
        let folder = crate::root().join("target/peers");
        let python = folder.join("bin/python");
        let requirements = crate::root().join("benches/peers/requirements.txt");
        eprintln!("installing the peers in {}", folder.display());
        for command in [
            Command::new("python3").args(["-m", "venv"]).arg(&folder),
            Command::new(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(requirements),
        ] {
            ensure!(
                command.status().with_context(|| format!("running {command:?}"))?.success(),
                "{command:?} failed"
            );
        }
        Ok(Self { python })
    }

    /// The result of each engine that has the workload.
    pub fn time(&self, name: &str, threads: usize) -> Result<Vec<PeerTime>> {
        let mut times = Vec::new();
        for engine in ENGINES {
            let mut command = Command::new(&self.python);
            command.arg(crate::root().join("benches/peers/workloads.py"));
            let output = command
                .args(["--engine", engine, "--threads", &threads.to_string(), name])
                .output()?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            if output.status.success() {
                times.push(serde_json::from_slice(&output.stdout)?);
            } else if !complaint.contains(&format!("{engine} has no {name}")) {
                bail!("{engine} failed on {name}:\n{complaint}");
            }
        }
        Ok(times)
    }
}
