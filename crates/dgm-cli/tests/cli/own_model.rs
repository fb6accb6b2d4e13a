//! A program that registers a model of its own gets every job for it.

use std::path::Path;
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use dgm::ar::MadeConfig;
use dgm::core::ModelFile;
use dgm::prelude::*;
use serde_json::{Value, json};

use crate::Folder;

/// Runs the example, which `cargo test` builds beside the command.
fn run(folder: &Folder, line: &str) -> String {
    let program = Path::new(env!("CARGO_BIN_EXE_dgm")).with_file_name("examples").join("own_model");
    let mut command = Command::new(program);
    let done = command.current_dir(folder.0.path()).args(line.split_whitespace()).assert();
    String::from_utf8(done.success().get_output().stdout.clone()).unwrap()
}

#[test]
fn a_registered_model_is_fitted_saved_sampled_and_scored() {
    let folder = Folder::new();
    let patterns = ["1,1,0,0\n", "0,0,1,1\n", "0,0,1,1\n", "0,0,1,1\n"];
    folder.write("two.csv", format!("a,b,c,d\n{}", patterns.concat().repeat(200)));
    let entry: Value = serde_json::from_str(&run(&folder, "models mixture --json")).unwrap();
    assert_eq!(entry["can"], json!(["fit", "info", "eval", "sample", "score"]));

    run(
        &folder,
        "fit two.csv --valid two.csv -m mixture --set components=2 --epochs 300 --seed 1 -o m",
    );
    let scores = run(&folder, "score m two.csv");
    for (line, probability) in scores.lines().skip(1).zip([0.25, 0.75]) {
        let log_prob: f64 = line.split(',').next().unwrap().parse().unwrap();
        assert!((log_prob.exp() - probability).abs() < 0.01, "{line}");
    }
    let samples = run(&folder, "sample m -n 4000 --seed 2");
    let share = |pattern| samples.matches(pattern).count() as f64 / 4000.0;
    assert!(samples.starts_with("a,b,c,d\n"));
    assert!((share(patterns[0]) - 0.25).abs() < 0.025 && (share(patterns[1]) - 0.75).abs() < 0.025);

    // The ordinary command can say what the file is, and why it cannot use it.
    let info = folder.json("info m");
    assert_eq!((&info["model"], &info["settings"]["components"]), (&json!("mixture"), &json!(2)));
    folder.fails("sample m", 1, "there is no model `mixture`");
}

#[test]
fn info_opens_a_file_from_a_familys_crate_and_one_of_bare_weights() {
    let folder = Folder::new();
    let made =
        MadeConfig::new(3, Support::BINARY).hidden(vec![5]).build(&mut Rng::seeded(1)).unwrap();
    made.save(folder.path("made")).unwrap();
    ModelFile::of_weights(made.weights()).write(folder.path("bare")).unwrap();
    let [made, bare] = ["info made", "info bare"].map(|line| folder.json(line));
    assert_eq!((&made["model"], &made["settings"]["hidden"]), (&json!("made"), &json!([5])));
    assert_eq!(
        (&bare["model"], &bare["weights"]),
        (&json!("custom"), &json!(3 * 5 + 5 + 5 * 3 + 3))
    );
}
