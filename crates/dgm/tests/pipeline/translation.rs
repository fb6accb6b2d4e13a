//! Image to image, from people's own folders.

use std::path::Path;

use dgm::core::ndarray::{Array2, Axis};
use dgm::data::{Columns, Framing, ImageFiles, ImageShape};
use dgm::{Data, Fit, Fitted, Overrides, Sampling, catalogue};

use crate::stored::cases;

/// Images of smooth colours, each a little different.
fn colours(count: usize, shape: &str) -> Data {
    let shape: ImageShape = shape.parse().unwrap();
    let level = |(row, cell): (usize, usize)| {
        let [pixel, channel] = [cell / shape.channels, cell % shape.channels];
        (128.0
            + 120.0
                * ((row * row + channel * (row + 1)) as f64 + 0.2 * (pixel % shape.width) as f64)
                    .sin()) as u8
    };
    Data::from_images("colours", Array2::from_shape_fn((count, shape.cells()), level), shape)
        .unwrap()
}

/// Writes each of `images` under its name, and reads the folder.
fn folder(root: &Path, images: &[(&str, Data)]) -> Data {
    for (name, image) in images {
        let scratch = tempfile::tempdir().unwrap();
        image.write(scratch.path().join("")).unwrap();
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::copy(scratch.path().join("0001.png"), root.join(name)).unwrap();
    }
    Data::read(root).unwrap()
}

#[test]
fn partners_are_found_by_name_and_a_missing_one_is_named() {
    let (root, all) = (tempfile::tempdir().unwrap(), colours(3, "4x4x3"));
    let side = |side: &str, names: &[(&str, usize)]| {
        folder(
            &root.path().join(side),
            &Vec::from_iter(names.iter().map(|&(name, row)| (name, all.select_rows(&[row])))),
        )
    };
    // The extensions put these in different orders.
    let sources = side("a", &[("x.k.png", 0), ("x.png", 1)]);
    let targets = side("b", &[("x.jpg", 1), ("x.k.png", 0)]);
    assert!(
        targets.values() != sources.values()
            && targets.paired_with(&sources).unwrap().values() == sources.values()
    );
    let more = side("c", &[("x.png", 1), ("x.k.png", 0), ("deep/y.png", 2)]);
    for (data, to) in [(&sources, &more), (&more, &sources)] {
        let fault = Fit::new(data).to(to).run().err().unwrap().to_string();
        assert!(fault.contains("y.png has no partner"), "{fault}");
    }
    assert!(all.paired_with(&sources).unwrap_err().to_string().contains("paired in order"));
    assert!(
        Fit::new(&sources)
            .model("cyclegan")
            .run()
            .err()
            .unwrap()
            .to_string()
            .contains("to translate into")
    );
    assert!(
        Fit::new(&sources)
            .model("vae")
            .to(&targets)
            .run()
            .err()
            .unwrap()
            .to_string()
            .contains("pix2pix, cyclegan")
    );
}

#[test]
fn a_change_of_colours_is_learned_on_small_images_and_applied_to_files_of_any_size() {
    let rotated = |images: &Data| {
        let columns = Vec::from_iter((0..images.width()).map(|cell| cell / 3 * 3 + (cell + 1) % 3));
        images.with_values(images.to_array().select(Axis(1), &columns)).unwrap()
    };
    let (sources, settings) = (
        colours(160, "8x8x3"),
        Overrides::default()
            .set("channels", "2")
            .set("critic_channels", "2")
            .set("learning_rate", "0.005"),
    );
    let fitted = Fit::new(&sources)
        .to(&rotated(&sources))
        .settings(settings)
        .epochs(60)
        .seed(1)
        .run()
        .unwrap()
        .0;

    let root = tempfile::tempdir().unwrap();
    let (input, output) = (root.path().join("in"), root.path().join("out").join(""));
    let photos =
        [("a.png", colours(2, "5x230x3").select_rows(&[1])), ("deep/b.png", colours(1, "13x7x3"))];
    folder(&input, &photos);
    let translate =
        || fitted.translate_files(&input, Columns::like(fitted.schema()), &output, |_| ());
    assert_eq!(translate().unwrap().images, 2);
    for (name, photo) in &photos {
        let made = ImageFiles::at(&output.join(name))
            .unwrap()
            .unwrap()
            .read(0, true, fitted.schema())
            .unwrap();
        let error = (made.mapv(f64::from).into_flat() - rotated(photo).to_array().into_flat())
            .abs()
            .mean()
            .unwrap();
        assert!(error < 6.0, "{name}: {error}");
    }
    assert!(translate().unwrap_err().to_string().contains("no file in a folder is overwritten"));
    assert!(fitted.sample(1, 0).unwrap_err().to_string().contains("translates"));

    // A damaged file leaves nothing behind.
    std::fs::write(input.join("z.png"), "not an image").unwrap();
    let other = root.path().join("other").join("");
    let fault = fitted.translate_files(&input, Columns::default(), &other, |_| ()).unwrap_err();
    assert!(fault.to_string().contains("z.png") && !other.join("a.png").exists());
}

#[test]
fn photographs_are_cut_into_patches_or_kept_whole() {
    let (root, photo) = (tempfile::tempdir().unwrap(), colours(1, "72x256x3"));
    folder(root.path(), &[("a.png", photo.clone())]);
    let read = |name| {
        Data::read_with(
            root.path(),
            Columns { framing: catalogue::find(name).unwrap().framing, ..Columns::default() },
        )
        .unwrap()
    };
    let (patches, whole) = (read("srgan"), read("singan"));
    assert_eq!((patches.rows(), patches.cell(18, 0)), (2 * 17, photo.cell(0, (13 * 256 + 13) * 3)));
    assert_eq!(whole.schema().image, "36x128x3".parse().ok());
    let small =
        Columns { framing: Framing::Patches, size: "80".parse().ok(), ..Columns::default() };
    assert!(
        Data::read_with(root.path(), small)
            .unwrap_err()
            .to_string()
            .contains("smaller than a patch")
    );

    let settings = Overrides::default().set("pretrain", "1").set("channels", "2");
    let fitted = Fit::new(&whole).model("singan").settings(settings).epochs(1).run().unwrap().0;
    let sized = |size: &str| {
        fitted.sample_with(2, &Sampling::default().size(size.parse().ok()), 0).unwrap()
    };
    assert_eq!(sized("36x128").values(), fitted.sample(2, 0).unwrap().values());
    assert_eq!(sized("50x9").schema().image, "50x9x3".parse().ok());
    assert!(
        Fit::new(&patches).model("singan").run().err().unwrap().to_string().contains("one image")
    );
}

#[test]
fn every_translator_resumes_to_the_same_bits() {
    for case in cases()
        .into_iter()
        .filter(|case| catalogue::find(case.model).unwrap().can.contains(&"translate"))
    {
        let (data, to) = (case.rows.data(), case.rows.other_domain());
        let start = || {
            Fit::new(&data).to(to.as_ref()).model(case.model).settings(case.tiny_settings()).seed(3)
        };
        let begun =
            Fitted::from_bytes(&start().epochs(1).run().unwrap().0.to_file().to_bytes().unwrap())
                .unwrap();
        let [whole, resumed] = [start(), start().resume(begun)]
            .map(|fit| fit.epochs(3).run().unwrap().0.translate(&data).unwrap());
        assert_eq!(whole, resumed, "{}", case.name);
    }
}
