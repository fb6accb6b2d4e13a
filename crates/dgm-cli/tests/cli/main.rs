//! The command, as a user runs it.

mod commands;
#[cfg(unix)]
mod docs;
mod images;
#[cfg(feature = "mpi")]
mod mpi;
mod own_model;
mod sequences;
#[cfg(unix)]
mod survival;
mod text;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use assert_cmd::assert::OutputAssertExt;
use dgm::Fitted;
use serde_json::Value;
use tempfile::TempDir;

/// A folder with `table.csv` and `bits.csv` in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let table: String = (0..200)
            .map(|i| format!("{},{:02};{}\n", i % 17, i * 7 % 100, i % 17 + i % 5))
            .collect();
        folder.write("table.csv", format!("price;count\n{table}"));
        folder.write(
            "bits.csv",
            (0..300)
                .map(|i| format!("{},{},{},{}\n", i % 2, i % 2, i / 2 % 2, i % 3 / 2))
                .collect::<String>(),
        );
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dgm"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    /// A script, in which `dgm` is the command under test.
    fn shell(&self, script: &str) -> Command {
        let ours = Path::new(env!("CARGO_BIN_EXE_dgm")).parent().unwrap().display();
        let path = format!("{ours}:{}", std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.current_dir(self.0.path()).env("PATH", path).args(["-c", script]);
        command
    }

    fn run(&self, line: &str) -> String {
        String::from_utf8(self.command(line).assert().success().get_output().stdout.clone())
            .unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn fails(&self, line: &str, status: i32, expected: &str) {
        check_failure(self.command(line), status, expected);
    }

    fn wait_for(&self, name: &str, child: &mut Child) {
        while !self.path(name).exists() {
            assert!(child.try_wait().unwrap().is_none(), "it ended without writing {name}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn weights(&self, name: &str) -> Vec<f32> {
        let file = Fitted::load(self.path(name)).unwrap().to_file();
        file.weights.values().flat_map(|var| var.values().to_vec()).collect()
    }
}

fn check_failure(mut command: Command, status: i32, expected: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    let is_as_expected = output.status.code() == Some(status) && message.contains(expected);
    assert!(is_as_expected && output.stdout.is_empty(), "{:?}: {message}", command.get_args());
}
