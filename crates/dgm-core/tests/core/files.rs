use dgm_core::prelude::*;
use dgm_core::{ModelFile, Var};
use proptest::prelude::{prop_assert_eq, proptest};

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
        (edited(r#"format\":1"#, r#"format\":2"#), "later format 2"),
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
