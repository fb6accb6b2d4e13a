//! Someone who wants one family compiles that family and the core, and nothing else of ours.

use std::process::Command;

use serde_json::Value;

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
    let families = ["dgm-energy", "dgm-ar", "dgm-flow", "dgm-latent", "dgm-adversarial"];
    for name in families.into_iter().chain(["dgm-data", "dgm-eval"]) {
        assert_eq!(ours(name), ["dgm-core"], "{name}");
    }
    assert!(ours("dgm-core").is_empty());
    for name in families.into_iter().chain(["dgm-core"]) {
        assert!(
            !dependencies(name).iter().any(|name| ["csv", "image", "clap"].contains(name)),
            "{name}"
        );
    }
}
