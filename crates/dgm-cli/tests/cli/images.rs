//! From a folder of photos to files of images.

use std::fs;
use std::io::Write;

use image::{Rgb, RgbImage, Rgba, RgbaImage};
use serde_json::json;

use crate::Folder;

fn with_photos() -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path("photos")).unwrap();
    for index in 0..12 {
        let shade = |x: u32, y: u32| Rgb([(2 * x) as u8, (2 * y) as u8, 20 * index as u8]);
        let photo = RgbImage::from_fn(70 + 3 * index, 100 - 3 * index, shade);
        photo.save(folder.path(&format!("photos/{index:02}.jpg"))).unwrap();
    }
    folder
}

#[test]
fn photos_are_sized_by_the_budget_or_the_flag_and_later_ones_by_the_model() {
    let folder = with_photos();
    let side =
        |flags: &str| folder.json(&format!("inspect photos {flags}"))["shape"]["width"].clone();
    assert_eq!(["", "--time 900", "--time 3600", "--size 6x5"].map(side), [32, 48, 64, 5]);
    folder.fails("inspect photos --size 0", 2, "such as 32x48");
    folder.fails("inspect table.csv --size 8", 1, "only files and arrays of images");

    let fit = "fit photos --valid photos -m vae -o m --log log.csv --preview preview.png";
    let fitted = folder.json(&format!("{fit} --size 4 --set flip=true --epochs 1"));
    assert!(fitted["warnings"][0].as_str().unwrap().ends_with("centre-cropped to 4x4"));
    let resumed = folder.json(&format!("{fit} --resume --epochs 2"));
    assert!(resumed["resized"] == true && resumed["settings"]["flip"] == true);
    assert_eq!(folder.json("models vae")["settings"]["flip"], false);
    assert_eq!(folder.json("inspect log.csv")["rows"], 3);
    assert_eq!(image::image_dimensions(folder.path("preview.png")).unwrap(), (178, 178));
    assert_eq!(folder.json("score m photos -o scores.csv")["rows"], 12);

    folder.run("reconstruct m photos -o again/");
    assert_eq!(image::image_dimensions(folder.path("again/11.png")).unwrap(), (4, 4));
    let paths = folder.json("interpolate m photos -n 3 -o paths.png");
    assert_eq!([&paths["paths"], &paths["rows"]], [&json!(11), &json!(33)]);
    assert_eq!(
        image::image_dimensions(folder.path("paths.png")).unwrap(),
        (10 + 3 * 42, 10 + 11 * 42)
    );
    folder.run("sample m -n 2 --seed 1 -o means/");
    folder.run("sample m -n 2 --seed 1 --noise -o noisy/");
    assert_ne!(folder.read("means/0002.png"), folder.read("noisy/0002.png"));

    folder.fails("sample m -n 3 -o means/", 1, "0001.png: it exists");
    folder.fails("sample m -o log.csv/", 1, "not a folder");
    folder.fails("reconstruct m again -o again/", 1, "also an input");
    folder.fails("reconstruct m again -o again/00.png", 1, "also an input");
    folder.fails("encode m again -o codes/", 1, "codes are not images");
    folder.fails("fit table.csv -o n --log table.csv", 1, "also an input");
}

#[test]
fn impute_paints_in_what_is_transparent_and_changes_nothing_else() {
    let folder = with_photos();
    folder.run("fit photos --size 4 -m pixelcnn --epochs 1 --seed 1 -o m");
    let pixel = |x: u32, y: u32| Rgba([x as u8, y as u8, 9, if y < 2 { 255 } else { 0 }]);
    RgbaImage::from_fn(4, 4, pixel).save(folder.path("hole.png")).unwrap();
    let summary = folder.json("impute m hole.png -o filled.png");
    assert!(summary["gaps"] == 24 && summary["left"] == 0);
    folder.run("impute m hole.png --draws 2 --seed 1 -o draws/");
    for name in ["filled.png", "draws/hole-1.png", "draws/hole-2.png"] {
        let filled = image::open(folder.path(name)).unwrap().into_rgba8();
        assert!(filled.enumerate_pixels().all(|(x, y, found)| (*found == pixel(x, y)) == (y < 2)));
    }
    assert_ne!(folder.read("draws/hole-1.png"), folder.read("draws/hole-2.png"));
    folder.run("impute m hole.png -o filled.npy");
    assert_eq!(folder.run("score m filled.npy"), folder.run("score m filled.png"));
}

#[test]
fn the_images_of_an_archive_are_chosen_by_name_and_can_be_resized() {
    let folder = with_photos();
    let mut archive = zip::ZipWriter::new(fs::File::create(folder.path("sets.npz")).unwrap());
    for (name, data) in [("shades.npy", folder.path("photos")), ("digits.npy", "@digits".into())] {
        dgm::Data::read(data).unwrap().write(folder.path(name)).unwrap();
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&folder.read(name)).unwrap();
    }
    archive.finish().unwrap();
    folder.fails("inspect sets.npz", 1, "--array NAME");
    assert_eq!(folder.json("inspect sets.npz --array digits")["rows"], 1797);
    assert_eq!(folder.json("inspect sets.npz --array shades --size 5")["shape"]["width"], 5);
}

#[test]
fn the_default_model_keeps_no_folders_name_and_its_sampler_can_change() {
    let folder = Folder::new();
    for index in 0..12 {
        let name = ["Anna Smith", "Bo Jones"][index % 2];
        std::fs::create_dir_all(folder.path(&format!("album/{name}"))).unwrap();
        let shade = |x: u32, y: u32| image::Rgb([(x * 20) as u8, (y * 20) as u8, 20 * index as u8]);
        let path = folder.path(&format!("album/{name}/{index}.png"));
        image::RgbImage::from_fn(9, 9, shade).save(path).unwrap();
    }
    let fit = "fit album --epochs 2 --set channels=4,4 --set path_steps=2 --seed 1";
    let [default, named] =
        ["-o m", "-m flow-matching -o labelled"].map(|rest| folder.json(&format!("{fit} {rest}")));
    assert!(default["model"] == "flow-matching" && named["labels"][0] == "Anna Smith");
    assert!(!String::from_utf8_lossy(&folder.read("m")).contains("Anna"));

    let sample = |settings| folder.run(&format!("sample m -n 1 --seed 1 {settings}"));
    assert!(
        sample("") == sample("--set solver=multistep")
            && sample("") != sample("--set solver=ancestral")
    );
    folder.fails("sample m --set patch=3", 1, "the settings are solver, sample_steps");
    folder.fails("sample m --set guidance=-1", 1, "`guidance` is -1");
}
