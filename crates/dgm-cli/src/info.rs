//! `dgm info`.

use std::path::Path;

use anyhow::Result;
use dgm::{Fitted, Info, Outline};
use serde_json::json;

use crate::console::{Console, Warnings, plain, table};
use crate::input;

pub fn run(console: Console, file: &Path) -> Result<()> {
    let (outline, mut warnings) = (Outline::read(file)?, Warnings::new(console));
    if !outline.is_served {
        return of_any_model(console, &outline);
    }
    let info = input::model_by(|path| Fitted::load(path), file, &mut warnings)?.info();
    warnings.extend(&info.warnings);
    let mut lines = summary(&info);
    let shape = info.shape.map_or(String::new(), |shape| format!(", as images of {shape}"));
    let resized = if info.resized { ", to which others are resized" } else { "" };
    lines.push(["columns".into(), format!("{}{shape}{resized}", info.columns)]);
    lines.extend((!info.labels.is_empty()).then(|| ["labels".into(), info.labels.join(", ")]));
    lines.extend(
        (!info.conditions.is_empty()).then(|| ["conditions".into(), info.conditions.join(", ")]),
    );
    for (name, holds) in [("finished", info.finished), ("resumable", info.resumable)] {
        lines.push([name.into(), if holds { "yes" } else { "no" }.into()]);
    }
    let settings =
        table(info.settings.iter().map(|(name, value)| [format!("  {name}"), plain(value)]));
    let mut json = json!(info);
    json["warnings"] = warnings.to_json();
    console.result(&json, &format!("{}settings\n{settings}", table(lines)))
}

pub fn summary(info: &Info) -> Vec<[String; 2]> {
    let rules = info.rules.iter().map(|rule| ["rule".into(), rule.replace(char::is_control, " ")]);
    let facts = [
        ["model".into(), info.model.into()],
        ["parameters".into(), info.parameters.to_string()],
        ["epochs".into(), info.epochs.to_string()],
        ["seconds".into(), format!("{:.1}", info.seconds)],
        ["seed".into(), info.seed.to_string()],
    ];
    let structure =
        info.structure.iter().map(|line| ["structure".into(), line.replace(char::is_control, " ")]);
    facts.into_iter().chain(structure).chain(rules).collect()
}

/// A model that was saved from a family's crate, or by a program with a model of its own.
fn of_any_model(console: Console, outline: &Outline) -> Result<()> {
    console.note("only the program that built this model can use it");
    let lines =
        [["model".into(), outline.model.clone()], ["weights".into(), outline.weights.to_string()]];
    let settings = outline.settings.iter().map(|(name, value)| [format!("  {name}"), plain(value)]);
    let tensors =
        outline.tensors.iter().map(|(name, shape)| [format!("  {name}"), format!("{shape:?}")]);
    let text = format!("{}settings\n{}tensors\n{}", table(lines), table(settings), table(tensors));
    console.result(&json!(outline), &text)
}
