//! A model file that was once saved must open, whole, for ever.
//!
//! `tests/stored` has a tiny file of each model and of each way that data reaches one, and what each gave when it
//! was saved. Never replace one. To add those of new [`cases`], run this module's ignored test.

use std::fs;
use std::path::PathBuf;

use dgm::catalogue::{self, DataKind, Family};
use dgm::core::Ranks;
use dgm::core::ndarray::Array2;
use dgm::data::{Decimals, Framing, Schema, TextMode};
use dgm::{Data, Fit, Fitted, Forecasting, Overrides, Sampling, Scoring};
use serde_json::{Map, Value, json};

use crate::sequences::keyed;

/// What a stored model was trained on.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Bits,
    Greys,
    BinarizedGreys,
    Colours,
    /// One of those.
    Photo,
    /// Those, and another domain for them.
    Translated,
    Reals,
    /// The last column is a condition.
    Conditioned,
    Mixed,
    /// That table, with a label for each row.
    LabelledMixed,
    /// A table with a rule of each kind.
    Ruled,
    Sequences,
    /// Sequences of a table's rows, with a time and a constant: a few long ones, or many short ones.
    Steps {
        count: usize,
    },
    Linked,
    Sound,
    Speech,
    Text(TextMode),
}

pub struct Case {
    pub name: String,
    pub model: &'static str,
    pub rows: Rows,
    settings: &'static str,
}

/// Enough for weights that start at zero to leave it, so that every layer shows in the outputs.
const MANY_STEPS: &str = "batch=2 warmup=0 learning_rate=0.05";

/// Settings that give a model other tensors, and data that gives it another pipeline.
const VARIANTS: &[(&str, &str, Rows, &str)] = &[
    ("rbm", "annealed", Rows::Mixed, "hidden=40"),
    ("rbm", "nce", Rows::BinarizedGreys, "train=nce"),
    ("dbn", "up-down", Rows::Mixed, "fine_tune=up-down"),
    ("dbm", "greys", Rows::Greys, ""),
    ("conditional-rbm", "sequences", Rows::Sequences, ""),
    ("rbm", "cast", Rows::Bits, "train=cast"),
    ("dbm", "tempered", Rows::Bits, "train=tempered-transitions"),
    ("conv-dbn", "greys", Rows::Greys, ""),
    ("draw", "plain", Rows::Greys, "window=0"),
    ("conv-draw", "greys", Rows::Greys, ""),
    ("multiscale-pixelcnn", "colours", Rows::Colours, ""),
    ("vae-gan", "conv", Rows::Greys, "channels=2"),
    ("adgm", "regularised", Rows::Bits, "normalise=true"),
    ("m2", "consistent", Rows::Bits, "consistency=1"),
    ("aae", "regularised", Rows::Bits, ""),
    ("m1-m2", "binned", Rows::Bits, "anchor_bins=4"),
    ("adgm", "mixed", Rows::LabelledMixed, ""),
    ("aae", "mixed", Rows::LabelledMixed, ""),
    ("infinite-vae", "mixed", Rows::LabelledMixed, ""),
    ("nade", "untied", Rows::Bits, "weights=untied"),
    ("made", "masks", Rows::Reals, "masks=2 shuffle=true direct=true"),
    ("table", "mixed", Rows::Mixed, ""),
    ("table", "rules", Rows::Ruled, "members=2"),
    ("table", "series", Rows::Steps { count: 2 }, MANY_STEPS),
    ("table", "sequences", Rows::Steps { count: 20 }, MANY_STEPS),
    ("table", "linked", Rows::Linked, "batch=4 warmup=0 learning_rate=0.02"),
    ("pixelcnn", "greys", Rows::Greys, "output=categorical embedding=2"),
    ("glow", "greys", Rows::Greys, ""),
    ("iresnet", "series", Rows::Reals, "exact_up_to=0"),
    ("glow", "whitened", Rows::Colours, ""),
    ("vae", "refiner", Rows::Colours, ""),
    ("nsf", "conditioned", Rows::Conditioned, "kind=autoregressive"),
    ("vae", "conv", Rows::Greys, "channels=2"),
    ("vae", "iaf", Rows::Mixed, "posterior=iaf"),
    ("vae", "planar", Rows::Reals, "posterior=planar"),
    ("vq-vae", "pixelcnn", Rows::Greys, "prior=pixelcnn channels=2"),
    ("aae", "embedding", Rows::Greys, "mode=embedding posterior=universal"),
    ("dcgan", "greys", Rows::Greys, "critic_batch_norm=true minibatch=true constraint=none"),
    ("biggan", "deep", Rows::Colours, "deep=true latents=6 truncation=1"),
    ("markov-gan", "normed", Rows::Greys, "operator=conv batch_norm=true"),
    ("markov-gan", "conv", Rows::Greys, "operator=conv"),
    ("flow-matching", "unet", Rows::Colours, "channels=2,3 autoguidance=0.2"),
    ("flow-matching", "reflow", Rows::Reals, "reflow=3 pretrain=1"),
    ("ddpm", "mixed", Rows::Mixed, "solver=ancestral prediction=noise noise_schedule=linear"),
    ("rtrbm", "sequences", Rows::Sequences, ""),
    ("seqgan", "gumbel", Rows::Text(TextMode::Lines), "gradient=gumbel"),
    ("transformer", "whole", Rows::Text(TextMode::Whole), MANY_STEPS),
];

pub fn cases() -> Vec<Case> {
    let plain = catalogue::all().iter().map(|entry| {
        let rows = match entry.data {
            [DataKind::Audio] if entry.labels.takes_labels() => Rows::Speech,
            [DataKind::Audio] => Rows::Sound,
            [DataKind::Text] => Rows::Text(TextMode::Lines),
            _ if entry.pairing.is_some() => Rows::Translated,
            _ if entry.framing == Framing::Whole => Rows::Photo,
            _ if entry.framing == Framing::Patches => Rows::Colours,
            _ => Rows::Bits,
        };
        let settings = if matches!(rows, Rows::Text(_) | Rows::Speech) { MANY_STEPS } else { "" };
        Case { name: entry.name.into(), model: entry.name, rows, settings }
    });
    let variants = VARIANTS.iter().map(|&(model, variant, rows, settings)| Case {
        name: format!("{model}.{variant}"),
        model,
        rows,
        settings,
    });
    plain.chain(variants).collect()
}

impl Rows {
    pub fn other_domain(self) -> Option<Data> {
        (self == Self::Translated).then(|| Self::Greys.data())
    }

    /// Whole-number arithmetic, so that every machine has the very rows that a run began with.
    pub fn data(self) -> Data {
        let noise =
            |row: usize, column: usize| (row * 31 + column * 17 + row * row * (column + 3)) % 97;
        let cells = |width, cell: &dyn Fn(usize) -> f64| {
            let values =
                Array2::from_shape_fn((24, width), |(row, column)| cell(noise(row, column)));
            Data::from_array("rows", values).unwrap()
        };
        let labelled = |data: Data, label: fn(usize) -> usize| {
            data.with_labels((0..24).map(|row| label(row).to_string()).collect()).unwrap()
        };
        let bits = || cells(4, &|noise| (noise % 2) as f64);
        match self {
            Self::Bits => {
                labelled(bits().with_shape("2x2".parse().unwrap()).unwrap(), |row| row % 2)
            }
            Self::Sequences => labelled(bits(), |row| row / 4),
            Self::Greys | Self::BinarizedGreys => {
                let images = cells(16, &|noise| (noise % 5) as f64);
                images.with_shape("4x4".parse().unwrap()).unwrap()
            }
            Self::Photo => Self::Colours.data().select_rows(&[0]),
            Self::Colours | Self::Translated => cells(243, &|noise| noise as f64 * 2.0)
                .with_shape("9x9x3".parse().unwrap())
                .unwrap(),
            Self::Reals | Self::Conditioned => cells(3, &|noise| noise as f64 / 8.0 - 5.0),
            Self::Mixed => {
                let line = |row| {
                    let price =
                        if row % 5 == 4 { "NA".into() } else { format!("${},50", noise(row, 0)) };
                    let (pet, day) = (["cat", "dog", "eel"][row % 3], noise(row, 1) % 28 + 1);
                    format!("{};{pet};{price};2024-03-{day:02}\n", row + 1)
                };
                let text = format!("id;pet;price;day\n{}", String::from_iter((0..24).map(line)));
                Data::from_reader("rows", text.as_bytes()).unwrap()
            }
            Self::LabelledMixed => labelled(Self::Mixed.data(), |row| row % 2),
            Self::Ruled => {
                let line = |row: usize| {
                    let (price, count, day) =
                        (9 + noise(row, 0), 1 + row % 3, 1 + row / 4 * 7 % 20 + row / 40);
                    let (tip, shop) = (noise(row, 1) % 7, ["north,1,0", "south,0,1"][row % 2]);
                    let (start, end) =
                        (format!("2024-03-{day:02}"), format!("2024-03-{:02}", day + row % 4));
                    let end = if row.is_multiple_of(5) { "9999-12-31".into() } else { end };
                    format!(
                        "{shop},{start},{end},{price},{count},{},{tip},{}\n",
                        price * count,
                        price * count + tip
                    )
                };
                let text = format!(
                    "shop,n,s,start,end,price,count,net,tip,total\n{}",
                    String::from_iter((0..60).map(line))
                );
                Data::from_reader("rows", text.as_bytes()).unwrap()
            }
            Self::Steps { count } => {
                let line = |row: usize| {
                    let (day, hour) = (1 + row / count + noise(row, 0) % 2, noise(row, 1) % 24);
                    let (kind, level) = (["a", "b"][row % count % 2], 9 * row + noise(row, 2) % 9);
                    let (month, day) = (3 + day / 29, 1 + day % 29);
                    format!(
                        "{},{kind},2024-{month:02}-{day:02} {hour:02}:30,{day},{level}\n",
                        row % count
                    )
                };
                keyed(
                    "rows",
                    "key",
                    &format!("key,kind,at,day,level\n{}", String::from_iter((0..80).map(line))),
                )
            }
            Self::Linked => {
                let parent =
                    |row: usize| format!("{row},{},{}\n", ["a", "b"][row % 2], noise(row, 0));
                let child = |row: usize| {
                    format!(
                        "{},{},{}\n",
                        row % 23,
                        2000 + row / 3,
                        row % 23 % 2 * 5 + noise(row, 2) % 3
                    )
                };
                let parents = keyed(
                    "rows",
                    "key",
                    &format!("key,kind,size\n{}", String::from_iter((0..24).map(parent))),
                );
                parents
                    .with_child(keyed(
                        "parts",
                        "key",
                        &format!("key,year,count\n{}", String::from_iter((0..40).map(child))),
                    ))
                    .unwrap()
            }
            Self::Text(mode) => {
                let letter = |row, place| ['a', 'b', 'é', '猫'][(noise(row, 0) % 2 + place) % 4];
                let word =
                    |row| String::from_iter((0..row % 5 + 1).map(|place| letter(row, place)));
                Data::from_text("rows", mode, (0..24).map(word)).unwrap()
            }
            Self::Speech => crate::speech::whistles(12, 400),
            Self::Sound => {
                let mut schema = Schema::plain(1, Decimals::Exactly(0));
                schema.sample_rate = Some(8000);
                let levels =
                    Array2::from_shape_fn((60, 1), |(time, _)| (80 + noise(time, 0)) as f64);
                Data::new("rows", schema, levels).unwrap().with_clips(vec![6; 10]).unwrap()
            }
        }
    }
}

impl Case {
    pub fn path(&self) -> PathBuf {
        format!("tests/stored/{}.safetensors", self.name).into()
    }

    /// Every size is made small, and every list short.
    pub fn tiny_settings(&self) -> Overrides {
        let entry = catalogue::find(self.model).unwrap();
        let [own, _] = entry.settings().unwrap();
        let shrunk = |value: &Value| value.as_u64().map(|count| count.min(3).to_string());
        let tiny = own.iter().filter_map(|setting| {
            let text = match &setting.value {
                _ if setting.name == "channels" && entry.family == Family::Diffusion => "3".into(),
                _ if setting.name == "channels" && entry.name == "transformer" => "6".into(),
                Value::Array(list) => {
                    format!(
                        "[{}]",
                        Vec::from_iter(list.iter().take(2).filter_map(shrunk)).join(",")
                    )
                }
                Value::Number(_) if setting.name == "layers" => "2".into(),
                Value::Number(_) if setting.name == "classes" => return None,
                value => shrunk(value)?,
            };
            Some((setting.name, text))
        });
        let all = tiny.fold(Overrides::default(), |all, (name, text)| all.set(name, &text));
        let pairs = self.settings.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.fold(all, |all, (name, text)| all.set(name, text))
    }

    pub fn fit(&self, settings: Overrides) -> dgm::Result<Fitted> {
        self.fit_on(Ranks::ALONE, settings)
    }

    pub fn fit_on(&self, ranks: Ranks, settings: Overrides) -> dgm::Result<Fitted> {
        let (data, to) = (self.rows.data(), self.rows.other_domain());
        let fit = Fit::new(&data).to(to.as_ref()).model(self.model).settings(settings);
        let fit = fit.ranks(ranks).seed(1).epochs(2);
        let fit = match self.rows {
            Rows::BinarizedGreys => fit.binarize(true),
            Rows::Sequences | Rows::Steps { .. } => fit.sequences(true),
            Rows::Conditioned => fit.condition("3"),
            Rows::Ruled => {
                let rules = [
                    "n + s = 1",
                    "end >= start",
                    "shop = f(weekday(start), count)",
                    "tip = 0 if price <= 12",
                    "day(start) in 1..21",
                    "unique(start, price)",
                ];
                rules.into_iter().fold(fit, Fit::rule)
            }
            _ => fit,
        };
        Ok(fit.run()?.0)
    }

    /// Whatever the model can be asked for, by name.
    pub fn outputs(&self, fitted: &Fitted) -> Map<String, Value> {
        let data = self.rows.data();
        let few = if data.clips().is_some() || data.rows() == 1 {
            data
        } else {
            data.select_rows(&[0, 1])
        };
        let mut gapped = few.to_array();
        gapped.column_mut(few.width() - 1).fill(f64::NAN);
        let sampling = match self.rows {
            Rows::Conditioned => Sampling::default().given("3", "1.5"),
            Rows::Text(_) => Sampling::default().prompt("é").length(6),
            _ => Sampling::default(),
        };
        let outputs = [
            ("sample", fitted.sample_with(2, &sampling, 0)),
            ("score", fitted.anomalies(&few, Scoring::default()).and_then(|all| all.to_data())),
            (
                "impute",
                few.with_values(gapped).map_err(Into::into).and_then(|rows| fitted.impute(&rows)),
            ),
            ("forecast", fitted.forecast(&few, Forecasting::steps(2).draws(1), 0)),
            ("encode", fitted.encode(&few)),
            ("decode", fitted.encode(&few).and_then(|codes| fitted.decode(&codes))),
            ("translate", fitted.translate(&few)),
            ("classify", fitted.classify(&few)),
            ("predict", fitted.predict(&few, "label")),
        ];
        let text = |(name, rows): (&str, dgm::Result<Data>)| {
            let mut text = Vec::new();
            let rows = rows.ok()?;
            let children =
                rows.children().iter().filter(|_| name == "sample").map(|child| &**child);
            [&rows]
                .into_iter()
                .chain(children)
                .for_each(|rows| rows.write_text(&mut text, true, Some('|')).unwrap());
            Some((name.into(), json!(String::from_utf8(text).unwrap())))
        };
        outputs.into_iter().filter_map(text).collect()
    }
}

const OUTPUTS: &str = "tests/stored/outputs.json";

fn expected_outputs() -> Map<String, Value> {
    serde_json::from_slice(&fs::read(OUTPUTS).unwrap()).unwrap()
}

/// Text must be the same, and numbers as near as another processor's rounding leaves them.
fn is_alike(found: &Value, expected: &Value) -> bool {
    let [found, expected] = [found, expected]
        .map(|text| Vec::from_iter(text.as_str().unwrap_or_default().split(['|', '\n'])));
    let is_near = |(a, b): (&&str, &&str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() <= 1.1e-3 + 1e-4 * b.abs(),
        _ => a == b,
    };
    found.len() == expected.len() && found.iter().zip(&expected).all(is_near)
}

#[test]
fn every_stored_model_gives_what_it_gave_and_goes_on_training() {
    let (cases, expected) = (cases(), expected_outputs());
    assert_eq!(expected.len(), cases.len(), "a stored model has no case, or a case no model");
    for case in cases {
        let (fitted, name) = (Fitted::load(case.path()).unwrap(), &case.name);
        let found = Value::from(case.outputs(&fitted));
        for (command, expected) in expected[name].as_object().unwrap() {
            let found = &found[command];
            assert!(is_alike(found, expected), "{name}, {command}: {found}, and not {expected}");
        }
        let (resumed, history) = Fit::new(&case.rows.data())
            .to(case.rows.other_domain().as_ref())
            .resume(fitted)
            .epochs(3)
            .run()
            .unwrap();
        assert!(resumed.info().epochs == 3 && history.recoveries == 0, "{name}");
    }
}

#[test]
#[ignore = "it writes files"]
fn store_the_models_that_are_missing() {
    let mut outputs = expected_outputs();
    for case in cases().into_iter().filter(|case| !case.path().exists()) {
        let fitted =
            case.fit(case.tiny_settings()).unwrap_or_else(|e| panic!("{}: {e}", case.name));
        fitted.save(case.path()).unwrap();
        outputs.insert(case.name.clone(), case.outputs(&fitted).into());
        fs::write(OUTPUTS, format!("{:#}\n", json!(outputs))).unwrap();
    }
}
