use dgm_core::prelude::*;
use dgm_core::{ModelFile, Var};
use proptest::prelude::{prop_assert_eq, proptest};
use serde_json::{Value, json};

use crate::trainer::{Bell, bell};

fn bytes() -> Vec<u8> {
    bell::<f32>(3).to_file().unwrap().to_bytes().unwrap()
}

fn complaint(bytes: &[u8]) -> String {
    Bell::<f32>::from_bytes(bytes).err().expect("an error").to_string()
}

fn edited(from: &str, to: &str) -> Vec<u8> {
    let mut bytes = bytes();
    let at =
        bytes.windows(from.len()).position(|window| window == from.as_bytes()).expect("the text");
    bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
    bytes
}

#[test]
fn a_file_round_trips_and_opens_in_either_precision() {
    let folder = tempfile::tempdir().unwrap();
    let (model, path) = (bell::<f32>(3), folder.path().join("bell.safetensors"));
    model.save(&path).unwrap();
    let mean = &model.weights()["mean"];
    assert_eq!(Bell::<f32>::load(&path).unwrap().weights()["mean"].values(), mean.values());
    assert_eq!(
        Bell::<f64>::load(&path).unwrap().weights()["mean"].matrix(),
        mean.matrix().mapv(f64::from)
    );
}

#[test]
fn each_kind_of_damage_is_named() {
    let (whole, mut flipped) = (bytes(), bytes());
    *flipped.last_mut().unwrap() ^= 1;
    let mut huge = bell::<f32>(3).to_file().unwrap();
    huge.settings["width"] = (1_u64 << 40).into();
    let cases = [
        (Vec::new(), "empty"),
        (b"a,b\n1,2\n3,4\n".to_vec(), "not a model file"),
        (whole[..40].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (flipped, "checksum"),
        (edited("[1,3]", "[3,1]"), "`mean` has shape [3, 1]"),
        (edited("[1,3]", "[1,4]"), "shape does not match"),
        (edited(r#"width\":3"#, r#"width\":4"#), "has shape [3], but the model needs [4]"),
        (edited(r#"format\":2"#, r#"format\":3"#), "later format 3"),
        (edited(r#"format\":2"#, r#"format\":0"#), "metadata is damaged: its checksum"),
        (edited("checksums", "checksuns"), "unknown field `checksuns`"),
        (edited(r#"mean\":"#, r#"meal\":"#), "`meal` has a checksum, but no tensor"),
        (edited("bell", "bull"), "holds a `bull` model"),
        (edited("\"dgm\"", "\"abc\""), "not a dgm model"),
        (huge.to_bytes().unwrap(), "larger tensor shapes"),
    ];
    for (bytes, expected) in cases {
        assert!(complaint(&bytes).contains(expected), "{expected}: {}", complaint(&bytes));
    }
}

#[test]
fn a_model_with_nan_is_not_saved_and_the_old_file_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (mut model, path) = (bell::<f32>(3), folder.path().join("bell.safetensors"));
    model.save(&path).unwrap();
    *model.parameters_mut()[1] = Var::full([3], f64::NAN);
    assert!(model.save(&path).unwrap_err().to_string().contains("`log_std` holds NaN"));
    assert_eq!(std::fs::read(path).unwrap(), bytes());
}

#[test]
fn bare_weights_load_into_a_model_of_the_same_layout() {
    let mut source = bell::<f32>(3);
    *source.parameters_mut()[1] = Var::full([3], 2.0);
    let file = ModelFile::from_bytes(&ModelFile::of_weights(source.weights()).to_bytes().unwrap())
        .unwrap();
    let mut target = bell::<f32>(3);
    file.load_into(&mut target).unwrap();
    assert_eq!(target.weights()["log_std"].values(), [2.0; 3]);
    assert!(file.load_into(&mut bell(2)).is_err());
}

/// A file with a pipeline and the trainer's state.
fn resumable() -> Vec<u8> {
    let (mut model, rows) = (bell::<f32>(3), dgm_core::ndarray::Array2::<f32>::eye(3));
    let mut state = dgm_core::train::TrainState::new(model.train_settings(), 0);
    Trainer::new().epochs(2).resume(&mut model, &rows, &mut state).unwrap();
    let mut file = model.to_file().unwrap();
    (file.pipeline, file.training) = (json!({"scale": [0.25, 1e-7], "name": "é"}), Some(state));
    file.to_bytes().unwrap()
}

fn header_end(bytes: &[u8]) -> usize {
    8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize
}

#[test]
fn no_flipped_bit_of_the_header_changes_what_is_loaded() {
    let whole = resumable();
    for bit in 0..8 * header_end(&whole) {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let Ok(file) = ModelFile::<f32>::from_bytes(&bytes) else { continue };
        // A number has several spellings, such as `1e-7` and `1E-7`.
        let is_harmless = || file.to_bytes().unwrap() == whole;
        assert!(file.load_into(&mut bell(3)).is_err() || is_harmless(), "bit {bit}");
    }
}

#[test]
fn a_file_that_another_program_saved_again_is_still_a_model_file() {
    let (whole, folder) = (resumable(), tempfile::tempdir().unwrap());
    let (_, metadata) = safetensors::SafeTensors::read_metadata(&whole).unwrap();
    let mut header: Value = metadata.metadata().as_ref().unwrap()["dgm"].parse().unwrap();
    header.sort_all_objects();
    header["checksums"].as_object_mut().unwrap().remove("mean");
    let others = (0..20).map(|key| (format!("key {key}"), "text".into()));
    let metadata = others.chain([("dgm".into(), format!("{header:#}"))]);
    let tensors = safetensors::SafeTensors::deserialize(&whole).unwrap();
    let path = folder.path().join("bell.safetensors");
    let save = |keep: &dyn Fn(&str) -> bool| {
        let kept = tensors.iter().filter(|(name, _)| keep(name));
        let bytes = safetensors::serialize(kept, Some(metadata.clone().collect())).unwrap();
        std::fs::write(&path, bytes).unwrap();
        assert!(dgm_core::is_model_file(&path));
        Bell::<f32>::load(&path).map(drop)
    };
    save(&|_| true).unwrap();
    save(&|name| !name.starts_with("training/")).unwrap();
    let one = tensors.names().into_iter().find(|name| name.starts_with("training/")).unwrap();
    assert!(save(&|name| name != one).unwrap_err().to_string().contains("but no tensor"));
}

#[cfg(unix)]
#[test]
fn a_dangling_link_is_followed_and_a_loop_is_refused() {
    use std::os::unix::fs::symlink;

    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::create_dir(path("inner")).unwrap();
    for (target, link) in [("inner/next", "link"), ("../target", "inner/next"), ("loop", "loop")] {
        symlink(target, path(link)).unwrap();
    }
    ["link", "plain"].iter().for_each(|name| bell::<f32>(3).save(path(name)).unwrap());
    let [target, plain] = ["target", "plain"].map(|name| path(name).metadata().unwrap());
    assert!(path("link").is_symlink() && target.permissions() == plain.permissions());
    assert!(bell::<f32>(3).save(path("loop")).is_err() && path("loop").is_symlink());
}

#[cfg(unix)]
#[test]
fn a_file_of_another_user_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    dgm_core::check_writable(file.path()).unwrap();
    // Only the superuser can give a file away.
    if std::os::unix::fs::chown(&file, Some(54321), None).is_ok() {
        let error = bell::<f32>(3).save(&file).unwrap_err().to_string();
        assert!(error.contains("another user") && std::fs::read(&file).unwrap().is_empty());
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_changed_byte_gives_an_error_or_the_same_model(at in 0..bytes().len(), byte: u8) {
        let mut bytes = bytes();
        bytes[at] = byte;
        if let Ok(model) = Bell::<f32>::from_bytes(&bytes) {
            prop_assert_eq!(model.weights()["mean"].to_matrix(), bell::<f32>(3).weights()["mean"].to_matrix());
        }
    }
}
