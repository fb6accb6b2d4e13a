//! `cargo xtask bench-all`.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use dgm::core::Rng;
use dgm::core::kernels::{self, Precision};
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde_json::json;

use crate::peers::Peers;
use crate::{gemm, workloads};

/// Time each workload's warm step.
#[derive(clap::Args)]
pub struct Args {
    /// Threads for each workload but `gemm`, which has one [default: all cores]
    #[arg(long)]
    threads: Option<usize>,
    /// Print one JSON line for each workload
    #[arg(long)]
    json: bool,
    /// Also time PyTorch, torch.compile and JAX, and print how many times as fast we are
    #[arg(long)]
    peers: bool,
    /// The same with candle and burn, which have vae, conv-vae and realnvp
    #[arg(long, conflicts_with = "peers")]
    rust_peers: bool,
    /// Take dense products in bfloat16, and with --peers compare with PyTorch's autocast alone
    #[arg(long, conflicts_with = "rust_peers")]
    bf16: bool,
    /// The workloads to run [default: all]
    names: Vec<String>,
}

/// The median time of a call, over about `seconds` after a fifth of that to warm up.
pub fn median_seconds(seconds: f64, mut step: impl FnMut()) -> f64 {
    let mut run = |seconds: f64| {
        let (started, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || started.elapsed().as_secs_f64() < seconds {
            let before = Instant::now();
            step();
            times.push(before.elapsed().as_secs_f64());
        }
        times
    };
    run(seconds / 5.0);
    let mut times = run(seconds);
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

#[derive(serde::Deserialize)]
struct Measured {
    params: usize,
    ms: f64,
    /// Only Linux tells.
    peak_rss_mb: Option<u64>,
}

fn measure(build: workloads::Builder, pool: &ThreadPool, precision: Precision) -> Result<Measured> {
    let workloads::Workload { params, step } = build(&mut Rng::seeded(0), None)?;
    let ms = 1e3 * pool.install(|| precision.apply(|| median_seconds(1.5, step)));
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
    let peak_rss_mb = kilobytes
        .and_then(|text| text.parse::<u64>().ok())
        .map(|kilobytes| kilobytes.div_ceil(1024));
    Ok(Measured { params, ms, peak_rss_mb })
}

/// In a process of its own, as each peer is, so that the peak memory is that workload's.
fn measure_apart(name: &str, threads: usize, bf16: bool) -> Result<Measured> {
    let arguments = ["bench-all", "--json", "--threads", &threads.to_string(), name];
    let output = Command::new(std::env::current_exe()?)
        .args(arguments)
        .args(bf16.then_some("--bf16"))
        .output()?;
    ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn run(args: &Args) -> Result<()> {
    let all = || workloads::TRAINING.iter().chain(workloads::INFERENCE);
    let known: Vec<&str> = all().map(|(name, _)| *name).chain(["gemm"]).collect();
    if let Some(name) = args.names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no workload `{name}`; there are {}", known.join(", "));
    }
    let wanted =
        |name: &str| args.names.is_empty() || args.names.iter().any(|wanted| wanted == name);
    let pool = ThreadPoolBuilder::new().num_threads(args.threads.unwrap_or(0)).build()?;
    let threads = pool.current_num_threads();
    let precision = if args.bf16 { Precision::Bf16 } else { Precision::Full };
    ensure!(precision.is_available(), "--bf16 needs a processor with AVX-512 BF16");
    let peers = args
        .peers
        .then(|| Peers::python(args.bf16))
        .or(args.rust_peers.then(Peers::rust))
        .transpose()?;
    eprintln!("{} kernels, {threads} threads", kernels::instruction_set());

    let mut training_ratios = Vec::new();
    for (name, build) in all().filter(|(name, _)| wanted(name)) {
        let theirs =
            peers.as_ref().map(|peers| peers.time(name, threads)).transpose()?.unwrap_or_default();
        let ours = if args.names.len() == 1 {
            measure(*build, &pool, precision)?
        } else {
            measure_apart(name, threads, args.bf16)?
        };
        let Measured { params, ms, peak_rss_mb } = ours;
        ensure!(
            theirs.iter().all(|peer| peer.params == params),
            "{name}: the peers' model has another size"
        );
        let mut row = json!({"name": name, "threads": threads, "params": params, "ms": ms, "peak_rss_mb": peak_rss_mb});
        let memory = peak_rss_mb.map_or(String::new(), |megabytes| format!(" {megabytes:>4} MB"));
        let mut line = format!("{name:16} {params:>9} parameters {ms:>9.3} ms{memory}");
        if let Some(fastest) = theirs.iter().map(|peer| peer.ms).reduce(f64::min) {
            let times: Vec<_> =
                theirs.iter().map(|peer| format!("{} {:.3}", peer.engine, peer.ms)).collect();
            line += &format!(" {:>7.2}× as fast  ({})", fastest / ms, times.join(", "));
            (row["peers"], row["ratio"]) = (json!(theirs), json!(fastest / ms));
            if workloads::TRAINING.iter().any(|(training, _)| training == name) {
                training_ratios.push(fastest / ms);
            }
        }
        println!("{}", if args.json { row.to_string() } else { line });
    }
    if !training_ratios.is_empty() && !args.json {
        training_ratios.sort_by(f64::total_cmp);
        let count = training_ratios.len();
        println!(
            "training steps against the fastest peer: geometric mean {:.2}×, median {:.2}×, least {:.2}×",
            geometric_mean(&training_ratios),
            training_ratios[(count - 1) / 2].midpoint(training_ratios[count / 2]),
            training_ratios[0]
        );
    }
    if wanted("gemm") {
        report_products(
            &ThreadPoolBuilder::new().num_threads(1).build()?.install(gemm::measure),
            args.json,
        );
    }
    Ok(())
}

fn report_products(shapes: &[gemm::Products], as_json: bool) {
    let shares =
        |products: &gemm::Products| products.gflops.map(|speed| speed / products.peak_gflops);
    let dense =
        geometric_mean(&shapes[..gemm::DENSE_SHAPES].iter().flat_map(shares).collect::<Vec<_>>());
    if as_json {
        let ms: f64 = shapes.iter().map(|products| products.ms).sum();
        let row = json!({"name": "gemm", "threads": 1, "params": 0, "ms": ms, "share_of_peak": dense, "shapes": shapes});
        return println!("{row}");
    }
    println!("gemm, one thread: GFLOP/s of x·w, g·wᵀ and xᵀ·g, and their share of the peak");
    for products in shapes {
        let ([m, k, n], peak) = (products.shape, products.peak_gflops);
        let cells =
            products.gflops.map(|speed| format!("{speed:5.0} {:3.0}%", 100.0 * speed / peak));
        println!("{m:>6} × {k:>4} × {n:>4}  {}   peak {peak:.0}", cells.join("  "));
    }
    println!("dense shapes, geometric mean: {:.0}% of the peak", 100.0 * dense);
}
