//! Signals, full disks, closed pipes, and input that would exhaust memory.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};

use crate::{Folder, check_failure};

impl Folder {
    fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Sends `signal` to an endless run once it has written `name`, and gives what the run printed.
    fn stop(&self, flags: &str, name: &str, signal: &str) -> std::process::Output {
        let mut command = self.command(&format!("{ENDLESS} {flags}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        self.wait_for(name, &mut child);
        send(signal, &child);
        child.wait_with_output().unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }
}

const ENDLESS: &str = "fit bits.csv -m made --set hidden=8 --threads 1 --epochs 99999999999";

fn send(signal: &str, child: &Child) {
    Command::new("kill").args(["-s", signal, &child.id().to_string()]).status().unwrap();
}

/// The command of a run that takes about `seconds`, up to its output, and its epochs.
fn run_of(folder: &Folder, seconds: f64) -> (String, u64) {
    let fit = "fit @moons -m made --set batch=4 --set hidden=8 --seed 1 --threads 1 --epochs";
    let probe = folder.json(&format!("{fit} 2 -o probe"));
    let epochs = (2.0 * seconds / probe["seconds"].as_f64().unwrap()).ceil() as u64 + 1;
    (format!("{fit} {epochs} -o"), epochs)
}

#[test]
fn a_run_that_is_interrupted_or_killed_at_any_moment_resumes_to_the_same_weights() {
    let folder = Folder::new();
    let (fit, epochs) = run_of(&folder, 4.0);
    folder.run(&format!("{fit} whole"));
    let resume = format!("fit @moons --resume --threads 1 --epochs {epochs} -o m");

    let child = folder.spawn(&format!("{fit} m"));
    while !folder.path("m").exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    send("INT", &child);
    let output = child.wait_with_output().unwrap();
    // On a machine that sped up since the probe, the run may be over before the signal.
    assert!(
        output.status.success() || String::from_utf8_lossy(&output.stderr).contains("--resume")
    );

    // While it starts, between checkpoints, and about when the first is written.
    for milliseconds in [0, 3, 10, 300, 1010, 1020, 1030] {
        let mut child = folder.spawn(&resume);
        std::thread::sleep(Duration::from_millis(milliseconds));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(folder.json("info m")["resumable"], true);
    }
    assert_eq!(folder.json(&resume)["epochs"], epochs);
    assert!(folder.weights("m") == folder.weights("whole"));
}

#[test]
fn a_finished_model_outlives_a_run_that_does_not_finish() {
    let folder = Folder::new();
    for signal in ["INT", "KILL"] {
        folder.run("fit bits.csv --epochs 1 --seed 1 -o m");
        fs::set_permissions(folder.path("m"), PermissionsExt::from_mode(0o600)).unwrap();
        let finished = folder.read("m");
        folder.stop("--seed 2 -o m", "m.checkpoint", signal);
        assert!(folder.read("m") == finished);
        let mode = folder.path("m.checkpoint").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);

        let checkpoint = folder.read("m.checkpoint");
        let output = folder.command("fit bits.csv --resume --time 0.1 -o m").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("going on from m.checkpoint"));
        let info = folder.json("info m");
        assert!(info["seed"] == 2 && info["finished"] == true, "{info}");
        assert!(!folder.path("m.checkpoint").exists());

        // As if a later run were killed between its last save and removing the checkpoint.
        folder.run("fit bits.csv --epochs 1 --seed 3 -o m");
        folder.write("m.checkpoint", checkpoint);
        assert_eq!(folder.json("fit bits.csv --resume --epochs 2 -o m")["seed"], 3);
    }
}

#[test]
fn every_command_says_that_a_model_is_unfinished() {
    let folder = Folder::new();
    let output = folder.stop("--json -o m", "m", "TERM");
    let fit: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(fit["finished"] == false && output.status.code() == Some(1));
    let info = folder.json("info m");
    assert!(info["finished"] == false && info["warnings"].to_string().contains("unfinished"));
    assert_eq!(folder.json("score m bits.csv -o scores.csv")["finished"], false);
    for line in
        ["info m", "sample m", "eval m bits.csv", "score m bits.csv", "report m bits.csv -o m.html"]
    {
        let output = folder.command(&format!("{line} --quiet")).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("m is unfinished"), "{line}");
    }
}

#[test]
fn under_nohup_a_run_goes_on_after_a_hang_up() {
    let folder = Folder::new();
    let mut child =
        folder.shell(&format!("trap '' HUP; exec dgm {ENDLESS} -q -o m")).spawn().unwrap();
    folder.wait_for("m", &mut child);
    send("HUP", &child);
    for _ in 0..2 {
        fs::remove_file(folder.path("m")).unwrap();
        folder.wait_for("m", &mut child);
    }
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
}

#[test]
fn a_full_disk_is_an_error_that_leaves_the_old_file_and_no_other() {
    let folder = Folder::new();
    folder.run("fit bits.csv --epochs 1 -o m");
    folder.write("out.csv", "old");
    let (model, names) = (folder.read("m"), folder.names());
    // A limit on the size of files makes writes fail as a full disk does.
    let full = "trap '' XFSZ; ulimit -f 1;";
    check_failure(
        folder.shell(&format!("{full} dgm fit bits.csv --epochs 2 -o m")),
        1,
        "m: File too large",
    );
    for line in ["sample m -n 5000 -o out.csv", "score m bits.csv -o out.csv"] {
        check_failure(folder.shell(&format!("{full} dgm {line}")), 1, "out.csv: File too large");
    }
    assert!(folder.read("m") == model && folder.read("out.csv") == b"old");
    assert_eq!(folder.names(), names);
}

#[test]
fn a_closed_pipe_is_an_error_of_one_line() {
    let folder = Folder::new();
    folder.run("fit bits.csv --epochs 1 -o m");
    for line in ["sample m -q", "score m bits.csv", "models", "info m --json", "completions bash"] {
        let (mut command, (_, closed)) = (folder.command(line), std::io::pipe().unwrap());
        let output = command.stdout(closed).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}");
        assert_eq!(output.stderr, b"error: standard output was closed before all was written\n");
    }
}

#[test]
fn an_output_that_must_not_be_written_is_found_before_training() {
    let folder = Folder::new();
    folder.run("fit bits.csv --epochs 1 -o locked");
    folder.shell("chmod a-w locked; mkdir folder").status().unwrap();
    symlink("bits.csv", folder.path("link")).unwrap();
    let refusals = [
        ("locked", "read-only"),
        ("folder", "is a directory"),
        ("bits.csv/m", "Not a directory"),
        ("link", "also an input"),
        ("folder/../bits.csv", "also an input"),
    ];
    for (output, expected) in refusals {
        folder.fails(&format!("fit bits.csv --epochs 99999999999 -o {output}"), 1, expected);
    }
    check_failure(folder.shell("dgm fit - --epochs 1 -o bits.csv < bits.csv"), 1, "also an input");
    check_failure(folder.shell("dgm score locked - -o bits.csv < bits.csv"), 1, "also an input");
    folder
        .shell("mkfifo pipe; cp locked m; chmod u+w m; echo notes > m.checkpoint")
        .status()
        .unwrap();
    for flags in ["-o table.csv", "-o pipe", "-o pipe --resume"] {
        folder.fails(&format!("fit bits.csv {flags}"), 1, "not a model file");
    }
    folder.fails("fit bits.csv -o m", 1, "m.checkpoint: checkpoints go here");
    folder.run("fit bits.csv --epochs 1 -o new");
    folder.shell("mv m new.checkpoint").status().unwrap();
    folder.fails("fit bits.csv -o new", 1, "new.checkpoint: checkpoints go here");
}

#[test]
fn an_output_goes_through_a_link_and_into_a_pipe() {
    let folder = Folder::new();
    folder.run("fit bits.csv --epochs 1 -o m");
    folder.write("target.csv", "old");
    symlink("target.csv", folder.path("link.csv")).unwrap();
    folder.run("sample m --seed 1 -o link.csv");
    assert_eq!(folder.read("target.csv"), folder.run("sample m --seed 1").as_bytes());
    let piped =
        folder.shell("mkfifo pipe.csv; dgm sample m --seed 1 -o pipe.csv & cat pipe.csv").output();
    assert_eq!(piped.unwrap().stdout, folder.read("target.csv"));
}

/// `start`, and then 300 MB of `unit` in a few hundred kilobytes.
fn bomb(start: &[u8], unit: u8) -> Vec<u8> {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    [gzip(start), gzip(&vec![unit; 1 << 20]).repeat(300)].concat()
}

fn idx_header(kind: u8, shape: &[u32]) -> Vec<u8> {
    let lengths = shape.iter().flat_map(|length| length.to_be_bytes());
    [0, 0, kind, shape.len() as u8].into_iter().chain(lengths).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn what_is_past_a_limit_or_past_the_memory_is_refused_under_a_cap() {
    let folder = Folder::new();
    folder.run("fit bits.csv -m made --epochs 1 -o m");
    folder.write("columns.csv", "0,".repeat(300_000));
    folder.write("levels.csv", String::from_iter((0..21_000).map(|i| format!("a{},1\n", i / 2))));
    folder.write("line.gz", bomb(b"a,b\n1,\"", b'x'));
    folder.write("cells.idx", idx_header(8, &[1 << 26, 1 << 11]));
    folder.write("row.idx", idx_header(8, &[1, 1 << 29]));
    folder.write("bytes.gz", bomb(&idx_header(8, &[1 << 19, 600]), 0));
    folder.write("reals.gz", bomb(&idx_header(9, &[1 << 20, 1000]), 0));
    image::GrayImage::new(2000, 1000).save(folder.path("large.png")).unwrap();
    image::RgbImage::new(1, 1).save(folder.path("vast.bmp")).unwrap();
    let mut vast = folder.read("vast.bmp");
    vast[18..26].copy_from_slice([20_000_u32.to_le_bytes(); 2].as_flattened());
    folder.write("vast.bmp", vast);
    fs::File::create(folder.path("huge")).unwrap().set_len(1 << 33).unwrap();
    let refusals = [
        ("dgm inspect columns.csv", "the most is 262144"),
        ("dgm inspect levels.csv --column 1=category", "10000 values"),
        ("dgm inspect line.gz", "a line of over"),
        ("dgm inspect cells.idx", "limit of 68719476736 cells"),
        ("dgm inspect row.idx", "limit of 1048576 values"),
        ("dgm inspect bytes.gz", "500 times its size"),
        ("TMPDIR=absent dgm inspect reals.gz", "could not be written in absent"),
        ("dgm score m large.png", "shrink the images"),
        ("dgm inspect vast.bmp", "limit of 268435456 pixels"),
        ("yes 1,2 | dgm inspect -", "not enough memory"),
        ("dgm info huge", "not a model file"),
        ("dgm fit bits.csv --config huge -o n", "over 1 MB"),
        ("dgm fit bits.csv -m made --set hidden=5000,5000 -o n", "not enough memory"),
        ("dgm fit @digits -m iwae --set k=4096 --set batch=2000 -o n", "not enough memory"),
        ("dgm sample m -n 60000000", "not enough memory"),
    ];
    for (line, expected) in refusals {
        check_failure(folder.shell(&format!("ulimit -v 800000; {line} --threads 2")), 1, expected);
    }
    let modest = "ulimit -v 800000; dgm fit @digits -m vae --epochs 1 --threads 2 -o n";
    assert!(folder.shell(modest).output().unwrap().status.success());
}

/// `ulimit -d` limits what a process allocates, and not the files that it maps.
#[cfg(target_os = "linux")]
#[test]
fn an_array_that_is_larger_than_the_memory_trains() {
    let folder = Folder::new();
    let header = idx_header(8, &[300_000, 32, 32]);
    let mut file = fs::File::create(folder.path("large.idx")).unwrap();
    file.write_all(&[&header[..], &[255]].concat()).unwrap();
    file.set_len(header.len() as u64 + 300_000 * 32 * 32).unwrap();
    let fit = "ulimit -d 200000; dgm fit large.idx -m gan --set steps=2 --threads 2 --json -o m";
    let output = folder.shell(fit).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(summary["train_rows"], 270_000);
}
