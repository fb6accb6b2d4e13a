//! WAV files, as 256 μ-law levels.

use std::io::{self, Cursor, Write};
use std::path::Path;

use dgm_core::memory;
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};

const MU: f64 = 255.0;
/// Silence between the clips of a file that we write.
const PAUSE_SECONDS: f64 = 0.1;

/// The level of an amplitude in [−1, 1]: sign(x) · ln(1 + μ|x|) / ln(1 + μ), on 0..=255.
fn compand(amplitude: f64) -> u8 {
    let companded = ((MU * amplitude.abs()).ln_1p() / MU.ln_1p()).copysign(amplitude);
    ((companded + 1.0) * 127.5).round() as u8
}

fn expand(level: u8) -> f64 {
    let companded = f64::from(level) / 127.5 - 1.0;
    ((companded.abs() * MU.ln_1p()).exp_m1() / MU).copysign(companded)
}

/// The sample rate, and the levels of the mean of the channels.
pub fn read(file: &Path) -> Result<(u32, Vec<u8>), Box<dyn std::error::Error>> {
    let unreadable = |cause| format!("it is not a PCM or floating-point WAV file ({cause})");
    let reader = WavReader::open(file).map_err(unreadable)?;
    let spec = reader.spec();
    let full_scale = 2_f64.powi(i32::from(spec.bits_per_sample) - 1);
    let amplitudes: Box<dyn Iterator<Item = hound::Result<f64>>> = match spec.sample_format {
        SampleFormat::Float => Box::new(reader.into_samples::<f32>().map(|x| x.map(f64::from))),
        SampleFormat::Int => {
            Box::new(reader.into_samples::<i32>().map(|x| Ok(f64::from(x?) / full_scale)))
        }
    };
    // A file has at least a byte for each level, whatever its header says.
    memory::claim(2 * file.metadata()?.len() as usize)?;
    let (mut levels, mut sum) = (Vec::new(), 0.0);
    for (amplitude, channel) in amplitudes.zip((1..=spec.channels).cycle()) {
        sum += amplitude.map_err(unreadable)?;
        if channel == spec.channels && sum.is_finite() {
            levels.push(compand(std::mem::take(&mut sum) / f64::from(channel)));
        }
    }
    if levels.is_empty() || spec.sample_rate == 0 || !sum.is_finite() {
        return Err("it holds no sound, or samples that are not numbers".into());
    }
    Ok((spec.sample_rate, levels))
}

/// Writes clips of these `lengths`, with short pauses between, as 16-bit mono.
pub fn write(
    levels: &[u8],
    lengths: &[usize],
    sample_rate: u32,
    mut out: impl Write,
) -> io::Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    let spec =
        WavSpec { channels: 1, sample_rate, bits_per_sample: 16, sample_format: SampleFormat::Int };
    let mut writer = WavWriter::new(&mut bytes, spec).map_err(io::Error::other)?;
    let mut samples = levels.iter().map(|&level| (expand(level) * 32768.0).round() as i16);
    for (index, &length) in lengths.iter().enumerate() {
        let pause = if index == 0 { 0 } else { (PAUSE_SECONDS * f64::from(sample_rate)) as usize };
        let mut clip = std::iter::repeat_n(0, pause).chain(samples.by_ref().take(length));
        clip.try_for_each(|sample| writer.write_sample(sample)).map_err(io::Error::other)?;
    }
    writer.finalize().map_err(io::Error::other)?;
    out.write_all(bytes.get_ref())
}
