//! Whatever a model file or a setting says, the outcome is a result or an error, and never a panic.
//!
//! For a longer search, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.

use std::sync::LazyLock;

use dgm::adversarial::{GmmnConfig, MarkovGanConfig, Operator};
use dgm::ar::{MadeConfig, OrderlessNadeConfig};
use dgm::catalogue;
use dgm::core::{Config, ImageShape, ModelFile, Module, Rng, Support};
use dgm::flow::{NsfConfig, SplineLayers};
use dgm::latent::{SemiSupervisedConfig, VaeConfig, VqVaeConfig};
use dgm::{Fit, Fitted, Overrides};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::stored::{Case, cases};

/// Each case's tiny settings. Finding them builds the model at its full size.
static TINY: LazyLock<Vec<Overrides>> =
    LazyLock::new(|| cases().iter().map(Case::tiny_settings).collect());

/// The JSON pointer of every value within `value`, but for the middle of long lists.
fn pointers(value: &Value, path: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(list) => (list.iter().enumerate())
            .filter(|(index, _)| *index < 2 || index + 1 == list.len())
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    let below = |(key, child): (String, &Value)| {
        let path = format!("{path}/{}", key.replace('/', "~1"));
        pointers(child, &path).into_iter().chain([path])
    };
    children.into_iter().filter(|(key, _)| key != "checksums").flat_map(below).collect()
}

/// One of several wrong values, which is usually of the type of `old`, so that it gets past the parser.
fn wrong_value(old: &Value, choice: Index) -> Value {
    let options = match old {
        Value::Number(number) if number.is_u64() => json!([0, 1, 2, 5, 64, 1_u64 << 40, u64::MAX]),
        Value::Number(_) => json!([0.0, -1.0, 0.999, 3.0, 1e-320, 1e30, 1e308, -1e308]),
        Value::Bool(old) => json!([!old]),
        Value::String(_) => {
            json!(["", "é", "%", "%Y%", "\n", "real", "counts", "made", "bits", "id"])
        }
        Value::Array(list) => {
            json!([
                [],
                list[..list.len() / 2],
                ([&list[..], list].concat()),
                Vec::from_iter(list.iter().rev())
            ])
        }
        Value::Object(_) => json!([null, {}, "real", "id", {"levels": 0}, {"levels": 300}]),
        Value::Null => json!([0, 7, "", [], {"height": 2, "width": 2, "channels": 1}]),
    };
    choice.get(options.as_array().unwrap()).clone()
}

fn with_metadata(file: &[u8], edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, tensors) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut header: Value = serde_json::from_slice(header).unwrap();
    let mut metadata = header["__metadata__"]["dgm"].as_str().unwrap().parse().unwrap();
    edit(&mut metadata);
    // With its checksum, every change would be refused before it reached anything else.
    metadata["checksums"].as_object_mut().unwrap().remove("__metadata__");
    header["__metadata__"]["dgm"] = metadata.to_string().into();
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), tensors].concat()
}

#[test]
fn a_file_of_format_1_is_unfinished_if_it_lacks_the_calibration_that_it_should_have() {
    for case in cases() {
        let (file, mut was_calibrated) = (std::fs::read(case.path()).unwrap(), false);
        assert!(Fitted::from_bytes(&file).unwrap().is_finished(), "{}", case.name);
        let file = with_metadata(&file, |metadata| {
            let pipeline = metadata["pipeline"].as_object_mut().unwrap();
            pipeline.remove("finished");
            was_calibrated = pipeline.remove("calibration").is_some();
        });
        assert_eq!(
            Fitted::from_bytes(&file).unwrap().is_finished(),
            !was_calibrated,
            "{}",
            case.name
        );
    }
}

/// Whether a file of `config` opens once its setting `name` is `value`.
fn opens_with<C: Config>(config: C, name: &str, value: Value) -> bool {
    let weights = config.build(&mut Rng::seeded(0)).unwrap().weights();
    let mut file = ModelFile::new(&config, weights);
    *file.settings.get_mut(name).unwrap() = value;
    file.build::<C>().is_ok()
}

/// Checks that any value of the setting opens where it is `unused`, and is refused by name where it is `used`.
fn assert_checked_only_if_used<C: Config>(unused: C, used: C, name: &str, value: Value) {
    assert!(opens_with(unused, name, value.clone()), "{}: {name}", C::NAME);
    let mut settings = json!(used);
    settings[name] = value;
    let refusal = C::deserialize(settings).unwrap().build(&mut Rng::seeded(0)).err().unwrap();
    assert!(refusal.to_string().contains(&format!("`{name}`")), "{refusal}");
}

#[test]
fn settings_that_version_0_1_accepted_still_open() {
    let (real, image) = (Support::Real, ImageShape::square(16).unwrap());
    let (vae, vq) = (VaeConfig::new(2, real), VqVaeConfig::new(image, real));
    let (gmmn, chain) = (GmmnConfig::new(2, real), MarkovGanConfig::new(image, real));
    let nsf = NsfConfig::new(2);

    assert_checked_only_if_used(vae.clone(), vae.latents(vec![2, 2]), "between", json!([0]));
    assert_checked_only_if_used(vq.clone().channels(vec![2]), vq, "hidden", json!([0]));
    assert_checked_only_if_used(chain.clone().operator(Operator::Conv), chain, "hidden", json!(0));
    assert_checked_only_if_used(
        nsf.clone().kind(SplineLayers::Autoregressive),
        nsf,
        "levels",
        json!(0),
    );
    for (name, value) in [("autoencoder", json!([0])), ("dropout", json!(1.0))] {
        assert_checked_only_if_used(gmmn.clone(), gmmn.clone().features(2), name, value);
    }

    assert!(opens_with(MadeConfig::new(2, real), "support", json!("counts")));
    let deep = vec![1; 1025];
    assert!(opens_with(OrderlessNadeConfig::new(2).hidden(deep.clone()), "hidden", json!(deep)));
    assert!(opens_with(
        SemiSupervisedConfig::new(2, real, 2).hidden(deep.clone()),
        "hidden",
        json!(deep)
    ));
}

/// Sizes between a few hundred and the limits are valid, but too slow to try.
const TEXTS: &[&str] = &[
    "",
    "0",
    "1",
    "2",
    "7",
    "-1",
    "0.5",
    "0.999999",
    "1e-320",
    "1e30",
    "1e308",
    "1e999",
    "nan",
    "true",
    "false",
    "null",
    "[]",
    "0,0",
    "1,2,3",
    "[[1]]",
    "{}",
    ",",
    "\"",
    "99999999999",
    "18446744073709551615",
    "1,18446744073709551615",
    "relu",
    "none",
    "mmd",
    "cosine",
    "sgd",
    "categorical",
    "cd",
    "é\u{0}",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn a_file_with_wrong_metadata_is_refused_or_can_be_used(case: Index, place: Index, choice: Index) {
        let (cases, mut change) = (cases(), String::new());
        let case = case.get(&cases);
        let file = with_metadata(&std::fs::read(case.path()).unwrap(), |metadata| {
            let pointer = place.get(&pointers(metadata, "")).clone();
            let value = metadata.pointer_mut(&pointer).unwrap();
            *value = wrong_value(value, choice);
            change = format!("{}: {pointer} = {:.60}", case.name, value.to_string());
        });
        let try_everything = || {
            let Ok(fitted) = Fitted::from_bytes(&file) else { return };
            let _ = (fitted.info(), case.outputs(&fitted));
            let _ = Fit::new(&case.rows.data()).to(case.rows.other_domain().as_ref()).resume(fitted).epochs(3).run();
        };
        prop_assert!(std::panic::catch_unwind(try_everything).is_ok(), "{change}");
    }

    #[test]
    fn any_setting_trains_or_is_refused(case: Index, setting: Index, text in select(TEXTS)) {
        let cases = cases();
        let (case, tiny) = (case.get(&cases), case.get(&TINY));
        let name = setting.get(&catalogue::find(case.model).unwrap().setting_names()).to_string();
        // Any number of epochs is valid.
        prop_assume!(text.len() < 9 || !["pretrain", "critic_pretrain", "joint"].contains(&&*name));
        let fit = || case.fit(tiny.clone().set(&name, text)).map(|fitted| case.outputs(&fitted));
        prop_assert!(std::panic::catch_unwind(fit).is_ok(), "{}: {name}={text}", case.name);
    }

    #[test]
    fn any_text_is_a_number_or_is_named_in_the_error(text in "[-+0-9.,e\\[\\]\" a_é]{0,6}") {
        let case = &cases()[0];
        let settings = Overrides::default().set("hidden", "1").set("sample-steps", "1").set(" sparsity-cost", &text);
        match case.fit(settings) {
            Ok(fitted) => prop_assert_eq!(fitted.info().settings["sparsity_cost"].as_f64(), text.trim().parse().ok()),
            Err(error) => prop_assert!(error.to_string().contains("`sparsity_cost`") || text.trim().parse::<f64>().is_ok(), "{error}"),
        }
    }
}
