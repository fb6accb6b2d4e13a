//! Folders of images and of audio.

use std::fs;
use std::path::Path;

use dgm_data::ndarray::Array2;
use dgm_data::{Columns, Data, Input, Size};
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};
use image::{Frame, GrayImage, ImageBuffer, Luma, Rgb, Rgb32FImage, RgbImage, Rgba, RgbaImage};

fn complaint(path: &Path) -> String {
    Data::read(path).unwrap_err().to_string()
}

#[test]
fn subfolders_are_labels_and_one_colour_image_makes_all_colour() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    assert!(complaint(root).contains("no PNG, JPEG, BMP, GIF, TIFF, WebP or WAV"));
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
    let later = Data::read_with(root, Columns::like(data.schema()));
    assert!(later.unwrap_err().to_string().contains("big.png: it is 3x3, but"));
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

fn colours() -> RgbImage {
    RgbImage::from_fn(16, 12, |x, y| Rgb([x * 16, y * 20, x * y].map(|value| value as u8)))
}

#[test]
fn every_common_format_is_read_and_other_files_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let root = &folder.path().join(".hidden root");
    fs::create_dir_all(root.join(".cache")).unwrap();
    for name in ["a.png", "b.bmp", "c.gif", "d.TIF", "e.webp", ".cache/f.png"] {
        colours().save(root.join(name)).unwrap();
    }
    ["g.heic", "notes"].iter().for_each(|name| fs::write(root.join(name), "x").unwrap());
    let data = Data::read(root).unwrap();
    let expected = Vec::from_iter(colours().iter().map(|&value| f64::from(value)));
    assert_eq!(data.to_array().into_raw_vec_and_offset().0, expected.repeat(5));
    assert!(data.notes().len() == 1 && data.notes()[0].starts_with("3 files are passed over"));

    let frames = [0, 255].map(|grey| Frame::new(RgbaImage::from_pixel(2, 2, Rgba([grey; 4]))));
    let file = fs::File::create(root.join("c.gif")).unwrap();
    image::codecs::gif::GifEncoder::new(file).encode_frames(frames).unwrap();
    assert!(Data::read(root.join("c.gif")).unwrap().notes()[0].contains("first of several frames"));
    Rgb32FImage::from_pixel(1, 1, Rgb([0.5, 300.0, 0.5])).save(root.join("d.TIF")).unwrap();
    assert!(complaint(&root.join("d.TIF")).contains("the value 300"));
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_a_loop_or_to_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let link = |to: &str, name: &str| std::os::unix::fs::symlink(to, root.join(name)).unwrap();
    colours().save(root.join("a.png")).unwrap();
    link("a.png", "b.png");
    link("nothing", "latest");
    let data = Data::read(root).unwrap();
    assert!(data.rows() == 2 && data.notes()[0].starts_with("1 file is passed over"));
    link(".", "loop");
    assert!(complaint(root).contains("loop: it is a link to a folder that holds it"));
    link("nothing", "c.png");
    assert!(complaint(root).contains("c.png: "));
}

#[test]
fn a_cut_image_is_an_error_unless_it_has_all_its_pixels() {
    let folder = tempfile::tempdir().unwrap();
    for format in ["jpg", "png", "bmp", "gif", "tif", "webp"] {
        let path = folder.path().join(format!("a.{format}"));
        colours().save(&path).unwrap();
        let (bytes, whole) = (fs::read(&path).unwrap(), Data::read(&path).unwrap());
        for length in (0..bytes.len()).rev().step_by(17) {
            fs::write(&path, &bytes[..length]).unwrap();
            match Data::read(&path) {
                Ok(data) => assert_eq!(data, whole, "{length} bytes"),
                Err(error) => {
                    assert!(length < 20 || error.problem.contains("cut short"), "{error}")
                }
            }
        }
    }
}

#[test]
fn deep_images_are_scaled_by_the_depth_of_their_folder_or_of_their_model() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, values: [u16; 2]| {
        let path = folder.path().join(name);
        ImageBuffer::<Luma<u16>, _>::from_raw(2, 1, values.to_vec()).unwrap().save(&path).unwrap();
        path
    };
    let dark = save("a.png", [0, 819]);
    save("b.tif", [1365, 4000]);
    let data = Data::read(folder.path()).unwrap();
    assert_eq!((data.column(0), data.column(1)), (vec![0.0, 85.0], vec![51.0, 249.0]));
    assert!(data.schema().white == Some(4095) && data.notes()[0].contains("4095 becomes 255"));
    assert_eq!(Data::read(&dark).unwrap().schema().white, Some(1023));

    let later = |path: &Path| {
        Input::new(path, Columns::like(data.schema()))
            .parts()
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .data
    };
    assert_eq!(later(&dark).column(1), [51.0]);
    let bright = save("c.png", [1365, 51_400]);
    assert_eq!(later(&bright).to_array().into_raw_vec_and_offset().0, [85.0, 255.0]);
    assert!(
        later(&bright).notes()[0].contains("51400, are rescaled to 8: 4095, and all above it,")
    );
    assert_eq!(Data::read(&bright).unwrap().column(1), [200.0]);
}

#[test]
fn a_colour_model_takes_grey_images_but_a_grey_one_refuses_colour() {
    let folder = tempfile::tempdir().unwrap();
    let read = |pixels: Vec<u8>| {
        let path = folder.path().join("a.png");
        RgbImage::from_raw(pixels.len() as u32 / 3, 1, pixels).unwrap().save(&path).unwrap();
        Data::read(path).unwrap()
    };
    let (grey, colour) = (read(vec![0, 0, 0, 9, 9, 9]), read(vec![1, 2, 3, 4, 5, 6]));
    let matched = grey.matching(colour.schema()).unwrap();
    assert_eq!(matched.to_array().row(0).to_vec(), [0.0, 0.0, 0.0, 9.0, 9.0, 9.0]);
    assert_eq!(matched.schema(), colour.schema());
    assert!(colour.matching(grey.schema()).unwrap_err().problem.contains("they are in colour"));
    assert!(read(vec![0; 18]).matching(colour.schema()).unwrap_err().problem.contains("resize"));
}

fn sized(path: &Path, size: &str) -> Data {
    Data::read_with(path, Columns { size: size.parse().ok(), ..Columns::default() }).unwrap()
}

#[test]
fn photos_of_any_size_are_cropped_to_their_middle_without_aliasing_and_so_are_later_ones() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    // A square of the finest checks, between red margins.
    let checks = |x: u32, y: u32| match x {
        100..500 => Rgb([255 * ((x + y) % 2) as u8; 3]),
        _ => Rgb([255, 0, 0]),
    };
    RgbImage::from_fn(600, 400, checks).save(root.join("a.png")).unwrap();
    GrayImage::from_pixel(40, 90, Luma([70])).save(root.join("b.png")).unwrap();
    RgbaImage::from_pixel(8, 8, Rgba([0, 0, 0, 0])).save(root.join("c.png")).unwrap();
    RgbImage::from_pixel(50, 50, Rgb([1, 2, 3])).save(root.join("d.png")).unwrap();
    let data = Data::read(root).unwrap();
    assert_eq!(data.notes(), ["4 images of various sizes are resized and centre-cropped to 32x32"]);
    let rows = data.to_array();
    assert!(rows.row(0).iter().all(|value| (value - 127.5).abs() < 8.0), "{}", rows.row(0));
    assert!(
        rows.row(1).iter().all(|&grey| grey == 70.0)
            && rows.row(2).iter().all(|&white| white == 255.0)
    );
    assert_eq!(rows.row(3).to_vec(), [1.0, 2.0, 3.0].repeat(32 * 32));

    let later = Data::read_with(root.join("c.png"), Columns::like(data.schema())).unwrap();
    assert_eq!(later.matching(data.schema()).unwrap().to_array().row(0), rows.row(2));
    assert_eq!(sized(root, "5x7").schema().image.unwrap().to_string(), "5x7x3");
    assert!(["0", "3x", "2x2x3", "2000"].iter().all(|text| text.parse::<Size>().is_err()));
}

#[test]
fn cmyk_progressive_and_rotated_jpegs_are_the_same_upright_picture() {
    // Each is 48 by 32, red above and blue below.
    let folder = Path::new("tests/photos");
    assert_eq!(Data::read(folder).unwrap().schema().image.unwrap().to_string(), "48x32x3");
    for image in sized(folder, "12x4").to_array().outer_iter() {
        let ends = image.iter().take(3).chain(image.iter().skip(12 * 4 * 3 - 3));
        let expected = [200.0, 40.0, 40.0, 40.0, 40.0, 200.0];
        assert!(ends.zip(expected).all(|(found, value)| (found - value).abs() < 6.0), "{image}");
    }
}

#[test]
fn an_array_is_resized_only_on_request_and_keeps_its_scale_and_its_gaps() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("ramp.npy");
    let ramp = |(_, cell): (usize, usize)| {
        if cell < 20 * 100 { f64::NAN } else { (cell % 100) as f64 - 50.25 }
    };
    let rows = Data::from_array("ramp", Array2::from_shape_fn((1, 80 * 100), ramp)).unwrap();
    assert!(
        rows.clone()
            .resized("8".parse().unwrap())
            .unwrap_err()
            .problem
            .contains("only files and arrays of images")
    );
    rows.with_shape("80x100".parse().unwrap()).unwrap().write(path).unwrap();
    assert_eq!(Data::read(path).unwrap().width(), 80 * 100);
    let small = sized(path, "8");
    let values = small.to_array().into_shape_with_order((8, 8)).unwrap();
    assert!(values.indexed_iter().all(|((y, _), value)| value.is_nan() == (y < 2)));
    assert!(
        (2..6).all(|x| (values[[5, x]] - (10.0 * x as f64 + 14.5 - 50.25)).abs() < 1e-3),
        "{values}"
    );
    assert_eq!(Data::read_with(path, Columns::like(small.schema())).unwrap().width(), 64);
}

#[test]
fn transparent_pixels_can_be_gaps_that_lend_their_neighbours_no_colour() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("a.png");
    let pixel = |x, _| Rgba(if x < 20 { [255, 0, 0, 100] } else { [90, 90, 90, 200] });
    RgbaImage::from_fn(40, 40, pixel).save(path).unwrap();
    for side in [40, 4] {
        let columns = Columns {
            size: Size::new(side, side),
            transparent_is_missing: true,
            ..Columns::default()
        };
        let values = Data::read_with(path, columns).unwrap().to_array();
        let is_right = |(cell, value): (usize, &f64)| {
            if cell % side < side / 2 { value.is_nan() } else { (value - 90.0).abs() <= 1.0 }
        };
        assert!(values.len() == side * side && values.iter().enumerate().all(is_right), "{values}");
    }
}

#[test]
fn a_folder_gets_a_file_for_each_image_or_clip_and_loses_none_that_it_had() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir_all(at("in/cat")).unwrap();
    GrayImage::from_pixel(2, 3, Luma([9])).save(at("in/cat/a.bmp")).unwrap();
    GrayImage::from_pixel(2, 3, Luma([5])).save(at("in/b.png")).unwrap();
    let data = Data::read(at("in")).unwrap();
    data.write(at("out/deep/")).unwrap();
    let copy = Data::read(at("out/deep")).unwrap();
    assert!(
        copy.values() == data.values()
            && copy.labels() == data.labels()
            && at("out/deep/cat/a.png").exists()
    );
    assert!(data.write(at("in/")).unwrap_err().to_string().contains("b.png: it exists"));
    assert!(!at("in/cat/a.png").exists());
    // A file stands where the second image's subfolder would.
    fs::write(at("out/cat"), "mine").unwrap();
    assert!(data.write(at("out/")).is_err() && !at("out/b.png").exists());

    write_wav(&at("a.wav"), [8000, 1, 16], &[0.5, 0.0, -0.25]);
    Data::read(at("a.wav")).unwrap().with_clips(vec![1, 2]).unwrap().write(at("clips/")).unwrap();
    assert_eq!(Data::read(at("clips/0002.wav")).unwrap().column(0), [128.0, 32.0]);
    let table = Data::from_array("table", Array2::zeros((2, 4))).unwrap();
    assert!(
        table.write(at("rows/")).unwrap_err().problem.contains("none of those")
            && !at("rows").exists()
    );
}

/// A mono file with a chunk of odd length, in the extensible form if `bits` do not fill `size` bytes.
fn raw_wav(code: u16, [size, bits]: [u16; 2], declared: Option<u32>, samples: &[u8]) -> Vec<u8> {
    let mut words = vec![code, 1, 8000, 0, 8000 * size, 0, size, 8 * size];
    if bits != 8 * size {
        words[0] = 0xfffe;
        words.extend([22, bits, 4, 0, code, 0, 0, 0x10, 0x80, 0xaa00, 0x3800, 0x719b]);
    }
    let format = Vec::from_iter(words.into_iter().flat_map(u16::to_le_bytes));
    let chunk = |tag: &[u8], length: Option<u32>, body: &[u8]| {
        let length = length.unwrap_or(body.len() as u32).to_le_bytes();
        [tag, &length, body, &[0][..body.len() % 2]].concat()
    };
    let chunks = [chunk(b"fmt ", None, &format), chunk(b"note", None, b"odd")].concat();
    chunk(b"RIFF", declared, &[&b"WAVE"[..], &chunks, &chunk(b"data", declared, samples)].concat())
}

#[test]
fn odd_wav_files_read_as_plain_ones_and_cut_ones_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, amplitudes) = (folder.path().join("a.wav"), [-1.0, -0.25, 0.0625, 0.5]);
    let top = |size: usize| {
        let bytes = |x: f64| ((x * 2_f64.powi(31)) as i32).to_le_bytes()[4 - size..].to_vec();
        amplitudes.map(bytes).concat()
    };
    for file in [
        raw_wav(1, [2, 16], None, &top(2)),
        raw_wav(1, [2, 16], Some(u32::MAX), &top(2)),
        raw_wav(1, [2, 16], Some(0x7fff_f000), &top(2)),
        raw_wav(1, [2, 12], None, &top(2)),
        raw_wav(1, [3, 20], None, &top(3)),
        raw_wav(1, [4, 24], None, &top(4)),
        raw_wav(3, [8, 64], None, &amplitudes.map(f64::to_le_bytes).concat()),
    ] {
        fs::write(&path, file).unwrap();
        let data = Data::read(&path).unwrap();
        assert_eq!((data.column(0), data.notes()), (vec![0.0, 32.0, 193.0, 239.0], &[][..]));
    }
    for (file, expected) in [
        (raw_wav(1, [2, 16], Some(10), &top(2)), "cut short: its header gives 10 bytes"),
        (raw_wav(1, [2, 16], None, &[]), "no audio"),
        (raw_wav(2, [1, 4], None, &top(2)), "not a PCM"),
        (raw_wav(3, [4, 32], None, &f32::NAN.to_le_bytes()), "not numbers"),
    ] {
        fs::write(&path, file).unwrap();
        assert!(complaint(&path).contains(expected), "{}", complaint(&path));
    }
}

#[test]
fn floats_beyond_one_are_rescaled_by_their_peak() {
    let folder = tempfile::tempdir().unwrap();
    write_wav(&folder.path().join("a.wav"), [8000, 2, 32], &[-800.0, -200.0, 50.0, 400.0]);
    write_wav(&folder.path().join("b.wav"), [8000, 1, 32], &[0.5]);
    let data = Data::read(folder.path()).unwrap();
    assert_eq!(data.column(0), [0.0, 32.0, 193.0, 239.0, 239.0]);
    assert!(data.notes()[0].starts_with("1 file is rescaled") && data.notes()[0].contains(" 800:"));
}
