//! Running the programs of `benches/peers`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// One engine's result on one workload.
#[derive(Serialize, Deserialize)]
pub struct PeerTime {
    pub engine: String,
    pub params: usize,
    pub ms: f64,
    pub peak_rss_mb: Option<f64>,
}

/// A program that times workloads in some engines.
pub struct Peers {
    /// The program, and its first arguments.
    command: Vec<PathBuf>,
    engines: &'static [&'static str],
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("running {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

impl Peers {
    /// PyTorch and JAX, in the interpreter that `DGM_PEERS_PYTHON` names, or else in one set up under `target`.
    pub fn python(bf16: bool) -> Result<Self> {
        let sources = crate::root().join("benches/peers");
        let python = match std::env::var_os("DGM_PEERS_PYTHON") {
            Some(python) => python.into(),
            None => {
                let folder = crate::root().join("target/peers");
                let python = folder.join("bin/python");
                eprintln!("installing the peers in {}", folder.display());
                run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
                let install = ["-m", "pip", "install", "--quiet", "-r"];
                run(Command::new(&python).args(install).arg(sources.join("requirements.txt")))?;
                python
            }
        };
        let command = vec![python, sources.join("workloads.py")];
        Ok(Self {
            command,
            engines: if bf16 { &["torch-bf16"] } else { &["torch", "torch-compile", "jax"] },
        })
    }

    /// candle and burn, built for this processor, as candle chooses its vector instructions when it is compiled.
    pub fn rust() -> Result<Self> {
        let target = crate::root().join("target/rust-peers");
        run(Command::new("cargo")
            .args(["build", "--release", "--target-dir"])
            .arg(&target)
            .env("RUSTFLAGS", "-C target-cpu=native")
            .current_dir(crate::root().join("benches/peers/rust")))?;
        Ok(Self { command: vec![target.join("release/rust-peers")], engines: &["candle", "burn"] })
    }

    /// The result of each engine that has the workload.
    pub fn time(&self, name: &str, threads: usize) -> Result<Vec<PeerTime>> {
        let mut times = Vec::new();
        for engine in self.engines {
            let output = Command::new(&self.command[0])
                .args(&self.command[1..])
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
