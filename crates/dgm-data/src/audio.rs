//! WAV files, as 256 μ-law levels.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use audioadapter_sample::readwrite::ReadSamples;
use audioadapter_sample::sample::{ALAW, F32_LE, F64_LE, I16_LE, I24_LE, I32_LE, MULAW, U8};
use dgm_core::memory;
use waveadapter::header::read_wav_header;
use waveadapter::{FmtChunk, SampleFormat, WavSpec, WavWriter};

const MU: f64 = 255.0;
/// Silence between the clips of a file that we write.
const PAUSE_SECONDS: f64 = 0.1;
/// Programs that write to a pipe cannot know the length, and give one of about 2³¹ or 2³² bytes.
const UNKNOWN_LENGTHS: [RangeInclusive<u64>; 2] =
    [0x7fff_0000..=0x8000_0000, 0xffff_0000..=0xffff_ffff];

use crate::error::Problem;
/// Reads one sample as an amplitude.
type Decoder = fn(&mut BufReader<File>) -> io::Result<f64>;

/// The level of an amplitude in [−1, 1]: sign(x) · ln(1 + μ|x|) / ln(1 + μ), on 0..=255.
pub fn compand(amplitude: f64) -> u8 {
    let companded = ((MU * amplitude.abs()).ln_1p() / MU.ln_1p()).copysign(amplitude);
    ((companded + 1.0) * 127.5).round() as u8
}

pub fn expand(level: u8) -> f64 {
    let companded = f64::from(level) / 127.5 - 1.0;
    ((companded.abs() * MU.ln_1p()).exp_m1() / MU).copysign(companded)
}

/// The audio in one file.
pub struct Clip {
    /// Samples in a second.
    pub rate: u32,
    /// The mean of the channels.
    pub levels: Vec<u8>,
    /// The largest amplitude in the file. If it is over 1, the others are divided by it.
    pub peak: f64,
}

pub fn read(path: &Path) -> Result<Clip, Problem> {
    let mut file = BufReader::new(File::open(path)?);
    let unreadable = |cause| format!("it is not a PCM or floating-point WAV file ({cause})");
    let header = read_wav_header(&mut file).map_err(|cause| unreadable(cause.to_string()))?;
    let FmtChunk { format_code, channels, sample_rate: rate, block_align, .. } = header.fmt;
    let decode = decoder(&header.fmt).ok_or_else(|| unreadable(format!("format {format_code}")))?;
    let (declared, found) = (header.data_length, path.metadata()?.len() - header.data_offset);
    if found < declared && !UNKNOWN_LENGTHS.iter().any(|lengths| lengths.contains(&declared)) {
        let lengths = format!("its header gives {declared} bytes of audio, and it has {found}");
        return Err(format!("it is cut short: {lengths}").into());
    }
    let frames = (declared.min(found) / u64::from(block_align)) as usize;
    if frames == 0 || rate == 0 {
        return Err("by its header, it holds no audio".into());
    }
    let mut read_scaled = |full_scale: f64| -> Result<Clip, Problem> {
        file.seek(SeekFrom::Start(header.data_offset))?;
        let (mut levels, mut peak) = (memory::vec_with_capacity(frames)?, 0_f64);
        for _ in 0..frames {
            let mut sum = 0.0;
            for _ in 0..channels {
                let amplitude = decode(&mut file)?;
                if !amplitude.is_finite() {
                    return Err("it holds samples that are not numbers".into());
                }
                peak = peak.max(amplitude.abs());
                sum += amplitude / full_scale;
            }
            levels.push(compand(sum / f64::from(channels)));
        }
        Ok(Clip { rate, levels, peak })
    };
    match read_scaled(1.0)? {
        loud if loud.peak > 1.0 => read_scaled(loud.peak),
        clip => Ok(clip),
    }
}

/// Samples that leave bits unused, such as 20 in 24, fill the top ones, so only their size counts.
fn decoder(format: &FmtChunk) -> Option<Decoder> {
    let code = |guid: [u8; 16]| u16::from_le_bytes([guid[0], guid[1]]);
    let whole_bytes = FmtChunk {
        format_code: format.sub_format().map_or(format.format_code, code),
        bits_per_sample: format.block_align.checked_div(format.channels)?.checked_mul(8)?,
        ..format.clone()
    };
    Some(match whole_bytes.sample_format()? {
        SampleFormat::U8 => ReadSamples::read_converted::<U8, f64>,
        SampleFormat::I16 => ReadSamples::read_converted::<I16_LE, f64>,
        SampleFormat::I24_3 => ReadSamples::read_converted::<I24_LE, f64>,
        SampleFormat::I24_4 | SampleFormat::I32 => ReadSamples::read_converted::<I32_LE, f64>,
        SampleFormat::F32 => ReadSamples::read_converted::<F32_LE, f64>,
        SampleFormat::F64 => ReadSamples::read_converted::<F64_LE, f64>,
        SampleFormat::ALAW => ReadSamples::read_converted::<ALAW, f64>,
        SampleFormat::MULAW => ReadSamples::read_converted::<MULAW, f64>,
    })
}

/// Writes clips of these `lengths`, with short pauses between, as 16-bit mono.
pub fn write(
    levels: &[u8],
    lengths: &[usize],
    sample_rate: u32,
    mut out: impl Write,
) -> io::Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    let spec = WavSpec::new(1, sample_rate as usize, SampleFormat::I16);
    let mut writer = WavWriter::new(&mut bytes, spec).map_err(io::Error::other)?;
    let mut samples = levels.iter().map(|&level| (expand(level) * 32768.0).round() as i16);
    for (index, &length) in lengths.iter().enumerate() {
        let pause = if index == 0 { 0 } else { (PAUSE_SECONDS * f64::from(sample_rate)) as usize };
        let clip = std::iter::repeat_n(0, pause).chain(samples.by_ref().take(length));
        let clip = Vec::from_iter(clip.flat_map(i16::to_le_bytes));
        writer.write_raw_interleaved(&clip).map_err(io::Error::other)?;
    }
    writer.finalize().map_err(io::Error::other)?;
    out.write_all(bytes.get_ref())
}
