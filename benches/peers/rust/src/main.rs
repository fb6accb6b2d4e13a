//! `vae`, `conv-vae` and `realnvp` of `../workloads.py`, in candle and in burn, with that program's
//! arguments and output: `--engine candle|burn --threads N NAME`.

mod with_burn;
mod with_candle;

use std::time::Instant;

const LEARNING_RATE: f64 = 1e-4;
/// Steps cycle through this many batches.
const BATCHES: usize = 16;

/// The number of parameters, and the step on the batch of each index.
type Workload = (usize, Box<dyn FnMut(usize)>);

/// The median milliseconds of `step`, over about `seconds`.
fn median_ms(seconds: f64, step: &mut dyn FnMut(usize)) -> f64 {
    let (started, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || started.elapsed().as_secs_f64() < seconds {
        let before = Instant::now();
        step(times.len() % BATCHES);
        times.push(1e3 * before.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [_, engine, _, threads, name] = &arguments[..] else {
        return Err("usage: --engine candle|burn --threads N NAME".into());
    };
    // SAFETY: no other thread has started.
    unsafe { std::env::set_var("RAYON_NUM_THREADS", threads) };
    let workload = match engine.as_str() {
        "candle" => with_candle::workload(name)?,
        "burn" => with_burn::workload(name),
        _ => None,
    };
    let (params, mut step) = workload.ok_or(format!("{engine} has no {name}"))?;
    median_ms(0.3, &mut step);
    let ms = median_ms(1.5, &mut step);
    println!(r#"{{"name": "{name}", "engine": "{engine}", "params": {params}, "ms": {ms}}}"#);
    Ok(())
}
