//! What may depend on what. Someone who wants one family compiles that family and the core, and nothing else of ours.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const FAMILIES: [&str; 6] =
    ["dgm-energy", "dgm-ar", "dgm-flow", "dgm-latent", "dgm-adversarial", "dgm-diffusion"];

#[test]
fn families_data_and_eval_depend_on_the_core_alone() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let dependencies = |name: &str| -> Vec<&str> {
        let package =
            metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == name);
        let all = package.unwrap()["dependencies"].as_array().unwrap().iter();
        all.filter(|dependency| dependency["kind"] != "dev")
            .map(|dependency| dependency["name"].as_str().unwrap())
            .collect()
    };
    let ours = |name| {
        Vec::from_iter(dependencies(name).into_iter().filter(|name| name.starts_with("dgm")))
    };
    for name in FAMILIES.into_iter().chain(["dgm-data", "dgm-eval"]) {
        assert_eq!(ours(name), ["dgm-core"], "{name}");
    }
    assert!(ours("dgm-core").is_empty());
    assert!(ours("dgm-table").iter().all(|name| ["dgm-core", "dgm-data", "dgm-ar"].contains(name)));
    for name in FAMILIES.into_iter().chain(["dgm-core"]) {
        assert!(
            !dependencies(name).iter().any(|name| ["csv", "image", "clap"].contains(name)),
            "{name}"
        );
    }
}

/// The path and the code, comments aside, of each Rust file under `folder`.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let of_path = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => sources(&path),
        Some(ending) if ending == "rs" => {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            vec![(path, Vec::from_iter(code).join("\n"))]
        }
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| of_path(entry.unwrap().path())).collect()
}

/// The first name of each path that starts at `crate::`.
fn imports(code: &str) -> Vec<&str> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let names = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => Vec::from_iter(list[..list.find('}').unwrap()].split(',')),
        None => vec![rest],
    });
    names
        .filter_map(|name| name.trim().split(|c| !is_part(c)).next())
        .filter(|name| !name.is_empty())
        .collect()
}

#[test]
fn imports_run_from_jobs_to_the_catalogue_to_the_codecs() {
    let of_codecs = ["codec", "Error", "Remedy", "Result"];
    let of_catalogue = [&of_codecs[..], &["catalogue", "recipe"]].concat();
    for (layer, allowed) in [("src/codec", &of_codecs[..]), ("src/catalogue", &of_catalogue)] {
        for (path, code) in sources(Path::new(layer)) {
            assert!(imports(&code).iter().all(|name| allowed.contains(name)), "{path:?}");
            assert!(!code.contains("super::super"), "{path:?}");
        }
    }
    for (path, code) in sources(Path::new("src/jobs")) {
        let of_report = ["report", "Report", "Reporting", "Check"];
        assert!(!imports(&code).iter().any(|name| of_report.contains(name)), "{path:?}");
    }
    assert_eq!(imports("use crate::{a::b, C}; crate::d::e()"), ["a", "C", "d"]);
}

#[test]
fn no_job_knows_a_family() {
    for (path, code) in
        ["src/jobs", "src/report"].into_iter().flat_map(|layer| sources(Path::new(layer)))
    {
        let crates = FAMILIES.map(|name| name.replace('-', "_"));
        assert!(
            !crates.iter().any(|name| code.contains(name)) && !code.contains("Family::"),
            "{path:?}"
        );
    }
}

#[test]
fn no_library_names_a_flag() {
    let crates = Path::new("..").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for (path, code) in
        crates.filter(|path| !path.ends_with("dgm-cli")).flat_map(|path| sources(&path.join("src")))
    {
        let is_flag = |rest: &str| rest.starts_with(|c: char| c.is_ascii_lowercase());
        assert!(!code.split("--").skip(1).any(is_flag), "{path:?}");
    }
}
