//! Folders of images and of sound.

use std::fs;
use std::path::Path;

use dgm_data::Data;
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};
use image::{GrayImage, Rgb, RgbImage, Rgba, RgbaImage};

fn complaint(path: &Path) -> String {
    Data::read(path).unwrap_err().to_string()
}

#[test]
fn subfolders_are_labels_and_one_colour_image_makes_all_colour() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    assert!(complaint(root).contains("no PNG, JPEG or WAV"));
    ["cat", "dog/young"].iter().for_each(|name| fs::create_dir_all(root.join(name)).unwrap());
    GrayImage::from_raw(2, 1, vec![10, 200]).unwrap().save(root.join("cat/a.png")).unwrap();
    RgbaImage::from_pixel(2, 1, Rgba([0, 0, 0, 0])).save(root.join("dog/young/b.png")).unwrap();
    ["cat/._a.png", "notes.txt"].iter().for_each(|name| fs::write(root.join(name), "x").unwrap());
    let data = Data::read(root).unwrap();
    assert_eq!(
        (data.column(1), data.labels().unwrap()),
        (vec![200.0, 255.0], &["cat".into(), "dog".into()][..])
    );

    RgbImage::from_pixel(2, 1, Rgb([250, 0, 0])).save(root.join("z.jpg")).unwrap();
    let data = Data::read(root).unwrap();
    assert_eq!(
        (data.schema().image.unwrap().to_string(), &*data.labels().unwrap()[2]),
        ("1x2x3".into(), "")
    );
    assert_eq!(data.to_array().row(0).to_vec(), [10.0, 10.0, 10.0, 200.0, 200.0, 200.0]);
    assert!(data.column(0)[2] > 240.0 && data.column(1)[2] < 10.0);

    GrayImage::new(3, 3).save(root.join("dog/big.png")).unwrap();
    assert!(complaint(root).contains("big.png: it is 3x3, but"));
    fs::write(root.join("dog/big.png"), "not a picture").unwrap();
    assert!(complaint(root).contains("big.png: "));
}

fn write_wav(path: &Path, [rate, channels, bits]: [u32; 3], amplitudes: &[f64]) {
    let sample_format = if bits == 32 { SampleFormat::Float } else { SampleFormat::Int };
    let spec = WavSpec {
        channels: channels as u16,
        sample_rate: rate,
        bits_per_sample: bits as u16,
        sample_format,
    };
    let mut writer = WavWriter::create(path, spec).unwrap();
    for &amplitude in
        amplitudes.iter().flat_map(|amplitude| std::iter::repeat_n(amplitude, channels as usize))
    {
        match sample_format {
            SampleFormat::Float => writer.write_sample(amplitude as f32).unwrap(),
            SampleFormat::Int => {
                writer.write_sample((amplitude * f64::from(1 << (bits - 1))) as i32).unwrap()
            }
        }
    }
}

#[test]
fn any_kind_of_wav_gives_the_mu_law_levels_which_survive_being_written() {
    let folder = tempfile::tempdir().unwrap();
    let (root, amplitudes) = (folder.path(), [-1.0, -0.25, 0.0, 0.0625, 0.5]);
    for (name, format) in [
        ("a.wav", [8000, 1, 16]),
        ("b.WAV", [8000, 2, 24]),
        ("c.wav", [8000, 1, 32]),
        ("d.wav", [8000, 1, 8]),
    ] {
        write_wav(&root.join(name), format, &amplitudes);
    }
    let data = Data::read(root).unwrap();
    assert_eq!((data.clips(), data.schema().sample_rate), (Some(&[5; 4][..]), Some(8000)));
    assert_eq!(data.column(0), [0.0, 32.0, 128.0, 193.0, 239.0].repeat(4));

    let levels =
        Data::new("levels", data.schema().clone(), dgm_core::laws::all_rows(1, 256)).unwrap();
    levels.clone().with_clips(vec![256]).unwrap().write(root.join("a.wav")).unwrap();
    assert_eq!(Data::read(root.join("a.wav")).unwrap().column(0), levels.column(0));
    data.write(root.join("a.wav")).unwrap();
    assert_eq!(WavReader::open(root.join("a.wav")).unwrap().len(), 20 + 3 * 800);

    write_wav(&root.join("e.wav"), [16_000, 1, 16], &amplitudes);
    assert!(complaint(root).contains("e.wav: its sample rate is 16000 Hz"));
    let other =
        Data::read(root.join("e.wav")).unwrap().matching(data.schema()).unwrap_err().to_string();
    assert!(other.contains("e.wav") && other.contains("8000 Hz") && other.contains("wavenet"));
    fs::write(root.join("e.wav"), "RIFF").unwrap();
    assert!(complaint(root).contains("e.wav: it is not a PCM"));
}
