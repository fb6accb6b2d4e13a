//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, value_parser};
use dgm::Sampling;
use dgm::data::{ColumnType, ImageShape, Size, TextMode};

const DATA_HELP: &str = "DATA is a CSV, TSV, Parquet, .xlsx, .npy, .npz or IDX file, gzipped or not; a folder of \
    Parquet files; one of images or WAV files, whose subfolders are labels; text, with --text; `-` for standard input; \
    or a built-in set: @digits, @moons, @ring, @grid, @spiral.";

/// Deep generative models: fit, evaluate, score and sample.
#[derive(Parser)]
#[command(name = "dgm", version, after_help = DATA_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Print one JSON value and nothing else; rows then need -o
    #[arg(long, global = true)]
    pub json: bool,
    /// Fix all randomness [default: a fresh seed, which is reported]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// Threads to use; results do not depend on it [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Show no progress or notes
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train one model of each family on built-in digits; print a table and draw samples
    #[command(after_help = "Example: dgm demo -o pictures")]
    Demo {
        /// The folder for the pictures
        #[arg(short, long, value_name = "DIR", default_value = "dgm-demo")]
        output: PathBuf,
    },
    /// List the models, or one model's settings and their defaults
    #[command(after_help = "Example: dgm models vae")]
    Models {
        /// The model to describe
        name: Option<String>,
    },
    /// Show how a file is read: its rows, each column's type and gaps, its rules, and what a model would hold back
    #[command(after_help = "Example: dgm inspect survey.csv --column postcode=category")]
    Inspect {
        #[command(flatten)]
        rows: TableArgs,
        /// Size images as `fit` would with this budget
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        time: Option<Duration>,
    },
    /// Train a model
    #[command(after_help = format!("{DATA_HELP}\n\nExample: dgm fit wine.csv -m realnvp --time 30 -o wine.safetensors"))]
    Fit(Box<FitArgs>),
    /// Show what a model file holds
    #[command(after_help = "Example: dgm info wine.safetensors")]
    Info {
        /// A model file
        file: PathBuf,
    },
    /// Give the mean negative log-likelihood of some rows, with its standard error, or judge samples against them
    #[command(after_help = "Example: dgm eval wine.safetensors test.csv")]
    Eval(EvalArgs),
    /// Give the log-probability of each row, and its p-value as an anomaly
    #[command(after_help = "Example: dgm score wine.safetensors test.csv -o scores.csv")]
    Score {
        #[command(flatten)]
        rows: ScoreArgs,
        /// Add the column that is most to blame for each row
        #[arg(long)]
        explain: bool,
        /// A .csv, .tsv, .parquet, .xlsx or .npy file [default: CSV on standard output]
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
    },
    /// Make new rows, sequences, linked tables, images, audio or text
    #[command(after_help = "Example: dgm sample digits.safetensors -n 64 -o digits.png")]
    Sample(SampleArgs),
    /// Fill in the gaps: empty cells, `?`, `NA` and the like, or an image's transparent pixels
    #[command(after_help = "Example: dgm impute survey.safetensors survey.csv -o filled.csv")]
    Impute(ImputeArgs),
    /// Predict one column from the others: a category's probabilities, or a number's mean and 90% interval
    #[command(
        after_help = "Example: dgm predict survey.safetensors survey.csv --target age -o ages.csv"
    )]
    Predict {
        #[command(flatten)]
        rows: RowArgs,
        /// The column to predict; DATA may lack it
        #[arg(long, value_name = "COLUMN")]
        target: String,
    },
    /// Give the next rows of each sequence, or a picture of their bands
    #[command(
        after_help = "Example: dgm forecast weather.safetensors weather.csv --steps 24 -o tomorrow.csv"
    )]
    Forecast(ForecastArgs),
    /// Give the latent code of each row
    #[command(after_help = "Example: dgm encode wine.safetensors test.csv -o codes.csv")]
    Encode(RowArgs),
    /// Make the row of each latent code
    #[command(after_help = "Example: dgm decode wine.safetensors codes.csv -o rows.csv")]
    Decode(RowArgs),
    /// Take each row through its latent code and back
    #[command(
        after_help = "Example: dgm reconstruct digits.safetensors new.npy -o reconstructed.png"
    )]
    Reconstruct(RowArgs),
    /// Go from the first row to the second, and so on, through the latent codes
    #[command(after_help = "Example: dgm interpolate digits.safetensors new.npy -n 8 -o paths.png")]
    Interpolate {
        #[command(flatten)]
        rows: RowArgs,
        /// The rows in each path, its ends included; a .png has a path on each line
        #[arg(short = 'n', value_name = "STEPS", default_value_t = 8, value_parser = value_parser!(u32).range(2..))]
        steps: u32,
    },
    /// Take images of any size to the other domain, to a higher resolution or to another pose
    #[command(after_help = "Example: dgm translate colours.safetensors new.npy -o translated/")]
    Translate {
        #[command(flatten)]
        rows: RowArgs,
        /// `reverse=true` for a cyclegan, or the `pose` of a dr-gan
        #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
        set: Vec<(String, String)>,
    },
    /// Give the most probable label of each row, and its probability
    #[command(after_help = "Example: dgm classify digits.safetensors new.npy -o labels.csv")]
    Classify(RowArgs),
    /// Fit several models and simple baselines, and rank them on held-out rows
    #[command(after_help = "Example: dgm compare wine.csv -m table,nsf --time 60")]
    Compare(CompareArgs),
    /// Write one self-contained page on how good a model is
    #[command(
        after_help = "Example: dgm report wine.safetensors test.csv --train wine.csv -o wine.html"
    )]
    Report(ReportArgs),
    /// Print a script that completes commands, flags and models in your shell
    #[command(after_help = "Example: dgm completions bash > dgm.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether it writes rows to standard output.
    pub fn prints_rows(&self) -> bool {
        match self {
            Self::Score { output, .. }
            | Self::Sample(SampleArgs { output, .. })
            | Self::Forecast(ForecastArgs { output, .. }) => output.is_none(),
            Self::Impute(ImputeArgs { rows, .. })
            | Self::Predict { rows, .. }
            | Self::Encode(rows)
            | Self::Decode(rows)
            | Self::Reconstruct(rows)
            | Self::Interpolate { rows, .. }
            | Self::Translate { rows, .. }
            | Self::Classify(rows) => rows.output.is_none(),
            _ => false,
        }
    }
}

#[derive(Args, Clone)]
pub struct TableArgs {
    /// The rows
    pub data: PathBuf,
    /// Overrule a column's type: real, integer, category, date, date:PATTERN, duration, id or ignore; repeatable
    #[arg(long = "column", value_name = "NAME=TYPE", value_parser = name_and_type)]
    pub types: Vec<(String, ColumnType)>,
    /// What marks a gap, besides an empty cell; repeatable [default: ?, NA, NaN, null and the like]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub missing: Vec<String>,
    /// Take flat rows as images of this shape
    #[arg(long, value_name = "HxWxC")]
    pub shape: Option<ImageShape>,
    /// Resize and centre-crop images, in files or an array, to this [default: for large or mixed photos, 32, 48 or 64, by --time]
    #[arg(long, value_name = "N|HxW", conflicts_with = "shape")]
    pub size: Option<Size>,
    /// DATA is text: an example on each line, or one long stream
    #[arg(long, value_name = "lines|whole", conflicts_with_all = ["types", "missing", "shape", "size", "array", "sheet"])]
    pub text: Option<TextMode>,
    /// Rows with one value in this column are the steps of one sequence; with no COLUMN, all the rows are
    #[arg(long, value_name = "COLUMN", num_args = 0..=1, conflicts_with_all = ["label-source", "text"])]
    pub sequence: Option<Option<String>>,
    /// Another table, whose rows belong to those of DATA by --key; repeatable
    #[arg(long, value_name = "DATA", requires = "key", conflicts_with_all = ["label-source", "text", "sequence"])]
    pub child: Vec<PathBuf>,
    /// The column that names each row of DATA, and a child's parent
    #[arg(long, value_name = "COLUMN", requires = "child")]
    pub key: Vec<String>,
    /// The column that puts a sequence's rows or a parent's children in order, or `none` for the file's order [default: the table's time]
    #[arg(long, value_name = "COLUMN")]
    pub order_by: Option<String>,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct CompareArgs {
    #[command(flatten)]
    pub rows: TableArgs,
    /// Names from `dgm models` [default: a few that suit the data]
    #[arg(short, long = "model", value_name = "A,B,…", value_delimiter = ',')]
    pub models: Vec<String>,
    /// A budget for the whole command
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub time: Option<Duration>,
}

#[derive(Args)]
pub struct ReportArgs {
    /// A model file
    pub file: PathBuf,
    /// The rows to judge it on; best of all, ones that it has not seen
    pub data: PathBuf,
    /// The page to write
    #[arg(short, long, value_name = "OUT.html")]
    pub output: PathBuf,
    /// Print the cells of real rows, and real images [default: they are named by line]
    #[arg(long)]
    pub show_rows: bool,
    /// The training rows, to check that samples do not copy them [default: DATA, if it is those]
    #[arg(long, value_name = "DATA")]
    pub train: Option<PathBuf>,
    /// The children of those, for linked tables; repeatable
    #[arg(long, value_name = "DATA", requires = "train")]
    pub train_child: Vec<PathBuf>,
    #[command(flatten)]
    pub children: Children,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct Children {
    /// For linked tables, the children of DATA, in the order in which they were fitted; repeatable
    #[arg(long, value_name = "DATA")]
    pub child: Vec<PathBuf>,
    /// The column that links them [default: as in training]
    #[arg(long, value_name = "COLUMN", requires = "child", overrides_with = "key")]
    pub key: Option<String>,
}

#[derive(Args)]
pub struct ForecastArgs {
    /// A `table` that was fitted with --sequence
    pub file: PathBuf,
    /// The sequences so far
    pub data: PathBuf,
    /// The sheet of a workbook that holds them [default: the first]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// How many rows to add to each
    #[arg(long, value_name = "N")]
    pub steps: NonZeroUsize,
    /// Draw this many continuations, numbered in a first column, in place of the median
    #[arg(long, value_name = "M")]
    pub draws: Option<NonZeroUsize>,
    /// A .csv, .tsv, .parquet or .xlsx file, or a .png of the bands [default: CSV on standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct FitArgs {
    #[command(flatten)]
    pub rows: TableArgs,
    /// The model file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// A name from `dgm models` [default: one that suits the data]
    #[arg(short, long)]
    pub model: Option<String>,
    /// The images to translate DATA into: paired by file name or by order for pix2pix, and any number for cyclegan
    #[arg(long, value_name = "DATA", conflicts_with = "valid")]
    pub to: Option<PathBuf>,
    /// Rows for early stopping [default: a random part of DATA]
    #[arg(long, value_name = "DATA", conflicts_with = "child")]
    pub valid: Option<PathBuf>,
    /// Train for exactly this many epochs in all
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub epochs: Option<u64>,
    /// A budget for the whole command
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub time: Option<Duration>,
    /// One setting of the model or the trainer, from `dgm models NAME`; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub set: Vec<(String, String)>,
    /// Settings from a file; --set overrules it
    #[arg(long, value_name = "FILE.toml")]
    pub config: Option<PathBuf>,
    /// Write a line of losses at each validation
    #[arg(long, value_name = "FILE.csv")]
    pub log: Option<PathBuf>,
    /// Redraw a grid of samples at each validation, from the same noise
    #[arg(long, value_name = "FILE.png")]
    pub preview: Option<PathBuf>,
    /// Go on from the model file, or from FILE.checkpoint beside it, with the same data
    #[arg(long)]
    pub resume: bool,
    /// Treat grey levels as probabilities, and draw fresh bits each epoch
    #[arg(long)]
    pub binarize: bool,
    /// Keep values that fewer than 5 people have; the model and its samples are then not for sharing
    #[arg(long)]
    pub keep_rare: bool,
    /// A rule that every sample of a `table` keeps, besides those that are found, such as 'end >= start'; repeatable
    #[arg(long, value_name = "RULE", allow_hyphen_values = true)]
    pub rule: Vec<String>,
    /// Look for no rules or calendars in a table
    #[arg(long)]
    pub no_rules: bool,
    /// Keep this many labels, balanced over the classes; take the other rows as unlabelled
    #[arg(long, value_name = "N", conflicts_with = "sequence")]
    pub labelled: Option<usize>,
    /// Model the other columns given this one; repeatable
    #[arg(long, value_name = "COLUMN")]
    pub condition: Vec<String>,
    /// The labels of the --valid rows
    #[arg(long, value_name = "FILE", requires = "valid", conflicts_with = "sequence")]
    pub valid_labels: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub struct ReadingArgs {
    /// The array of an .npz file that holds the rows
    #[arg(long, value_name = "NAME")]
    pub array: Option<String>,
    /// The sheet of a workbook that holds the rows [default: the first]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// A label for each row: .npy, IDX, or text with one a line; an empty one means unlabelled
    #[arg(long = "labels", value_name = "FILE", group = "label-source")]
    pub label_file: Option<PathBuf>,
    /// The column that holds the labels
    #[arg(long = "label", value_name = "COLUMN", group = "label-source")]
    pub label_column: Option<String>,
}

#[derive(Args)]
pub struct RowArgs {
    /// A model file
    pub file: PathBuf,
    /// The rows; their columns are matched by name
    pub data: PathBuf,
    /// A .csv, .tsv, .parquet, .xlsx or .npy file; for images also a .png, or a FOLDER/ for a file of each [default: CSV on standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct ImputeArgs {
    #[command(flatten)]
    pub rows: RowArgs,
    /// Draw this many completions, numbered in a first column, in place of the best guess
    #[arg(long, value_name = "M")]
    pub draws: Option<NonZeroUsize>,
    /// Fill every gap, even one that seems to mean "does not apply"
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct ScoreArgs {
    /// A model file
    pub file: PathBuf,
    /// The rows; their columns are matched by name
    pub data: PathBuf,
    /// Importance samples or annealing chains behind an estimate
    #[arg(long, value_name = "K")]
    pub samples: Option<NonZeroUsize>,
    #[command(flatten)]
    pub children: Children,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct EvalArgs {
    #[command(flatten)]
    pub rows: ScoreArgs,
    /// Judge samples too, as is always done for a model with no likelihood
    #[arg(long)]
    pub metrics: bool,
    /// The training rows, to check that samples do not copy them
    #[arg(long, value_name = "DATA")]
    pub train: Option<PathBuf>,
}

#[derive(Args)]
pub struct SampleArgs {
    /// A model file
    pub file: PathBuf,
    /// How many rows, images, clips, whole sequences or parents
    #[arg(short = 'n', value_name = "N", default_value_t = 100)]
    pub count: usize,
    /// A .csv, .tsv, .parquet, .xlsx, .txt, .npy, .png or .wav file, or a FOLDER/ for a file of each image, clip or linked table [default: CSV, or text, on standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Any cell of a `table`, or a range such as 'tenure>60'; a column that another model is conditioned on; or label=K; repeatable
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = given)]
    pub given: Vec<String>,
    /// The start of each sample of text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "steps")]
    pub prompt: Option<String>,
    /// The rows in a sequence, the samples in a clip, the characters in a passage with its prompt, or the most in a line [default: as in training; 500 past a prompt]
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    pub length: Option<usize>,
    /// Scale the noise of a flow or a diffusion, or soften a model of text; below 1, samples are more typical and less varied
    #[arg(long, value_name = "T")]
    pub temperature: Option<f64>,
    /// Add the pixel noise to a VAE's grey or colour images, which otherwise are the decoder's means; =false leaves it out
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub noise: Option<bool>,
    /// The size of each image, for a model that can draw any, as singan can
    #[arg(long, value_name = "N|HxW", conflicts_with_all = ["steps", "shape"])]
    pub size: Option<Size>,
    /// A setting of the sampler: a diffusion's solver, sample_steps, guidance or autoguidance, or biggan's truncation; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub set: Vec<(String, String)>,
    /// Show each of N Markov chains after these numbers of steps; 0 is its start
    #[arg(long, value_name = "A,B,…", value_delimiter = ',', conflicts_with_all = ["given", "temperature", "noise"])]
    pub steps: Vec<usize>,
    /// Begin those chains at the first N of these rows, and not at noise
    #[arg(long, value_name = "DATA", requires = "steps")]
    pub from: Option<PathBuf>,
    /// The array of an .npz file that holds those rows
    #[arg(long, value_name = "NAME", requires = "from")]
    pub array: Option<String>,
    /// The sheet of a workbook that holds them
    #[arg(long, value_name = "NAME", requires = "from")]
    pub sheet: Option<String>,
    /// Take the rows as images of this shape; a square needs no flag
    #[arg(long, value_name = "HxWxC")]
    pub shape: Option<ImageShape>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (1e-3..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "give a number of seconds from 0.001 to 1e9".into())
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn given(text: &str) -> dgm::Result<String> {
    Sampling::default().condition(text).map(|_| text.into())
}

fn name_and_type(text: &str) -> Result<(String, ColumnType), String> {
    let (name, kind) = text.rsplit_once('=').ok_or("write it as NAME=TYPE")?;
    Ok((name.into(), kind.parse()?))
}
