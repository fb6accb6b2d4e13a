//! `cargo xtask bench-commands`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use dgm::catalogue;

/// Time each model's `fit`, `sample`, `score`, `impute` and `report`, from process start to exit.
#[derive(clap::Args)]
pub struct Args {
    /// The rows. A model that refuses them is left out
    data: PathBuf,
    /// The same kind of rows with gaps, for `impute`
    #[arg(long)]
    gaps: Option<PathBuf>,
    /// The program to time
    #[arg(long, default_value = "dgm")]
    dgm: PathBuf,
    /// The models to time [default: all]
    #[arg(long, value_delimiter = ',')]
    models: Vec<String>,
    /// More arguments for `fit`
    #[arg(last = true)]
    fit: Vec<String>,
}

/// The seconds that `command` takes to write `output`, or else its complaint.
fn time(command: &mut Command, output: &Path) -> Result<Result<f64, String>> {
    let started = Instant::now();
    let ended = command.args(["--seed", "1", "--quiet", "--output"]).arg(output).output();
    let ended = ended.with_context(|| format!("running {command:?}"))?;
    Ok(match ended.status.success() {
        true => Ok(started.elapsed().as_secs_f64()),
        false => Err(String::from_utf8_lossy(&ended.stderr).trim().into()),
    })
}

pub fn run(args: &Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (model, file) = (folder.path().join("model.safetensors"), |name| folder.path().join(name));
    let is_array = args.data.extension().is_some_and(|extension| extension == "npy");
    let rows = if is_array { "rows.npy" } else { "rows.csv" };
    let named = args.models.iter().map(|name| catalogue::find(name));
    let entries = match named.collect::<Result<Vec<_>, _>>()? {
        none if none.is_empty() => catalogue::all().iter().collect(),
        named => named,
    };
    println!(
        "| Model | `fit` | `sample` | `score` | `impute` | `report` |\n|---|---|---|---|---|---|"
    );
    for entry in entries {
        let dgm = |job: &str| {
            let mut command = Command::new(&args.dgm);
            command.arg(job);
            command
        };
        let mut fit = dgm("fit");
        fit.arg(&args.data).args(["--model", entry.name]).args(&args.fit);
        let mut cells = match time(&mut fit, &model)? {
            Ok(seconds) => vec![format!("{seconds:.1}")],
            Err(complaint) => {
                eprintln!("{}: {complaint}", entry.name);
                continue;
            }
        };
        let jobs = [
            ("sample", entry.can.contains(&"sample").then_some(None), rows),
            ("score", entry.can.contains(&"score").then_some(Some(&args.data)), "scores.csv"),
            (
                "impute",
                args.gaps.as_ref().filter(|_| entry.can.contains(&"impute")).map(Some),
                rows,
            ),
            ("report", Some(Some(&args.data)), "report.html"),
        ];
        for (job, inputs, output) in jobs {
            let timed = inputs.map(|data| time(dgm(job).arg(&model).args(data), &file(output)));
            cells.push(match timed.transpose()? {
                Some(Ok(seconds)) => format!("{seconds:.1}"),
                Some(Err(complaint)) => {
                    eprintln!("{} {job}: {complaint}", entry.name);
                    "refused".into()
                }
                None => String::new(),
            });
        }
        println!("| `{}` | {} |", entry.name, cells.join(" | "));
    }
    Ok(())
}
