//! Other domains that are made from images, and how well a model translates.

use std::path::Path;

use anyhow::{Context as _, Result};
use dgm::adversarial::{DrGanConfig, resized};
use dgm::core::ndarray::{Array2, Axis};
use dgm::core::{ImageShape, Layout, Neighbours, Pose, Var};
use dgm::data::{Columns, Framing, ImageFiles};
use dgm::eval::Features;
use dgm::{Data, Fitted, Overrides};
use serde::Deserialize;

use super::data::Splits;
use super::measure::Figure;
use super::samples::{classes, judge, shades};

/// A step of so many grey levels to the next pixel is an edge.
const EDGE: f64 = 60.0;
/// The colours of a negative.
const PAPER: [f64; 3] = [250.0, 230.0, 140.0];
const INK: [f64; 3] = [20.0, 40.0, 150.0];

/// A second domain, for grey images.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// From their edges, in pairs.
    FromEdges,
    /// From half of them, to the negatives in colour of the other half.
    ToNegatives,
}

fn shape_of(images: &Data) -> Result<ImageShape> {
    images.schema().image.context("not images")
}

fn of_levels(levels: &Array2<f64>, shape: ImageShape) -> Result<Data> {
    Ok(Data::from_images("images", levels.mapv(|level| level.round() as u8), shape)?)
}

fn edges(images: &Data) -> Result<Data> {
    let (shape, levels) = (shape_of(images)?, images.to_array());
    let edges = Array2::from_shape_fn(levels.dim(), |(row, pixel)| {
        let (right, below) =
            (pixel + usize::from((pixel + 1) % shape.width > 0), pixel + shape.width);
        let step =
            |other: usize| levels.get((row, other)).map_or(0.0, |next| next - levels[[row, pixel]]);
        255.0 * f64::from(step(right).hypot(step(below)) > EDGE)
    });
    of_levels(&edges, shape)
}

impl Task {
    /// The sources and the targets to train on.
    pub fn domains(self, images: &Data) -> Result<[Data; 2]> {
        let Self::ToNegatives = self else { return Ok([edges(images)?, images.clone()]) };
        let [sources, others] = [0, 1]
            .map(|half| images.select_rows(&Vec::from_iter((half..images.rows()).step_by(2))));
        let (ink, shape) = (shades(&others), ImageShape { channels: 3, ..shape_of(images)? });
        let colour = |(row, cell): (usize, usize)| {
            PAPER[cell % 3] + (INK[cell % 3] - PAPER[cell % 3]) * ink[[row, cell / 3]]
        };
        Ok([
            sources,
            of_levels(&Array2::from_shape_fn((others.rows(), shape.cells()), colour), shape)?,
        ])
    }

    pub fn measure(self, fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
        let (share, text) = match self {
            Self::FromEdges => {
                let [known, asked] = [edges(&splits.train)?, edges(&splits.test)?];
                let distances = Neighbours::new(&Var::from(&shades(&known).mapv(|x| x as f32)))
                    .squared_distances(&Var::from(&shades(&asked).mapv(|x| x as f32)));
                let nearest = distances
                    .values()
                    .chunks_exact(known.rows())
                    .filter_map(|row| (0..row.len()).min_by(|&a, &b| row[a].total_cmp(&row[b])));
                let guesses =
                    [fitted.translate(&asked)?, splits.train.select_rows(&Vec::from_iter(nearest))];
                let [own, of_nearest] = guesses.map(|images| {
                    (shades(&images) - shades(&splits.test)).abs().mean().unwrap_or(f64::NAN)
                });
                let gain = 100.0 * (1.0 - own / of_nearest);
                (gain, format!("absolute error {own:.4}, {gain:.0}% below the nearest pair's ↑"))
            }
            Self::ToNegatives => {
                let colours = fitted.translate(&splits.test)?.to_array();
                // Red alone tells ink from paper.
                let red = colours.select(Axis(1), &Vec::from_iter((0..colours.ncols()).step_by(3)));
                let found = judge(&splits.train)?
                    .predict(((red - PAPER[0]) / (INK[0] - PAPER[0])).clamp(0.0, 1.0).view())?;
                let share = agreement(&found, &classes(&splits.test)?);
                (share, format!("{share:.1}% keep their digit ↑"))
            }
        };
        Ok(Figure { rank: -share, text, meets_floor: share >= floor })
    }
}

/// In percent.
fn agreement(found: &[usize], wanted: &[usize]) -> f64 {
    100.0 * found.iter().zip(wanted).filter(|(found, wanted)| found == wanted).count() as f64
        / wanted.len() as f64
}

/// How many of the test digits, each in some pose, keep their digit and take each pose that is asked for. One classifier names both.
pub fn poses(fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
    let (config, shape) = (DrGanConfig::default(), shape_of(&splits.test)?);
    let posed = |images: &Data| {
        let postures =
            Vec::from_iter((0..images.rows()).map(|row| config.posture(row % config.poses)));
        of_levels(&Pose::apply(&postures, &Var::from(&images.to_array()), shape).to_matrix(), shape)
    };
    let named = |images: &Data, pose: &dyn Fn(usize) -> usize| {
        anyhow::Ok(Vec::from_iter(
            classes(images)?
                .into_iter()
                .enumerate()
                .map(|(row, digit)| digit * config.poses + pose(row)),
        ))
    };
    let (own_pose, sources) = (|row| row % config.poses, posed(&splits.test)?);
    let judge = Features::of_classifier(
        shades(&posed(&splits.train)?).view(),
        Layout::images(shape),
        &named(&splits.train, &own_pose)?,
    )?;
    let (of_real, mut share) = (
        agreement(&judge.predict(shades(&sources).view())?, &named(&splits.test, &own_pose)?),
        0.0,
    );
    let saved = tempfile::NamedTempFile::new()?.into_temp_path();
    fitted.save(&saved)?;
    for pose in 0..config.poses {
        let turner = Fitted::load(&saved)?
            .with_sampler(&Overrides::default().set("pose", &pose.to_string()))?;
        let found = judge.predict(shades(&turner.translate(&sources)?).view())?;
        share += agreement(&found, &named(&splits.test, &|_| pose)?) / config.poses as f64;
    }
    Ok(Figure {
        rank: -share,
        text: format!("{share:.1}% keep their digit and take the pose ↑; real ones {of_real:.1}%"),
        meets_floor: share >= floor,
    })
}

/// Patches of these photographs in `folder`.
pub fn patches(folder: &Path, names: &[String]) -> Result<Data> {
    let chosen = tempfile::tempdir()?;
    for (number, name) in names.iter().enumerate() {
        std::fs::copy(folder.join(name), chosen.path().join(format!("{number}.png")))?;
    }
    Ok(Data::read_with(chosen.path(), Columns { framing: Framing::Patches, ..Columns::default() })?)
}

/// The gain in PSNR over bicubic interpolation, on the photograph that the test data was read from, once it is shrunk four times.
pub fn enlargement(fitted: &Fitted, test: &Data, floor: f64) -> Result<Figure> {
    let photo = ImageFiles::at(test.source().as_ref())?.context("not a photograph")?.read(
        0,
        true,
        fitted.schema(),
    )?;
    let small = [photo.dim().0 / 4, photo.dim().1 / 4];
    let size = small.map(|length| 4 * length);
    let sharp = Var::from(&photo.mapv(f64::from).insert_axis(Axis(0)))
        .slice(1, 0..size[0])
        .slice(2, 0..size[1]);
    let bytes = resized(&sharp, small)
        .view()
        .mapv(|level| level.round() as u8)
        .into_shape_with_order([small[0], small[1], 3])?;
    let [own, small] = [fitted.translate_image(bytes.view())?, bytes]
        .map(|image| Var::from(&image.mapv(f64::from).insert_axis(Axis(0))));
    let [own, bicubic] = [own, resized(&small, size).clamp(0.0, 255.0)]
        .map(|image| 10.0 * (255_f64.powi(2) / (image - &sharp).square().mean().item()).log10());
    let gain = own - bicubic;
    Ok(Figure {
        rank: -gain,
        text: format!("{own:.2} dB, which is bicubic {gain:+.2} ↑"),
        meets_floor: gain >= floor,
    })
}

/// How far samples are from each other and from the one training image, as shares of the distance between that and a shuffle of its pixels.
pub fn diversity(fitted: &Fitted, photo: &Data, floor: f64) -> Result<Figure> {
    let (samples, real) = (fitted.sample(32, 0)?.to_array(), photo.to_array());
    let channels = shape_of(photo)?.channels;
    let variance = real.to_shape((real.len() / channels, channels))?.var_axis(Axis(0), 0.0).mean();
    let squares =
        [samples.var_axis(Axis(0), 1.0) * 2.0, (&samples - &real).pow2().sum_axis(Axis(0)) / 32.0];
    let [apart, away] = squares.map(|squares| {
        squares
            .mean()
            .zip(variance)
            .map_or(f64::NAN, |(mean, variance)| (mean / (2.0 * variance)).sqrt())
    });
    Ok(Figure {
        rank: -apart,
        text: format!("{apart:.2} from each other, {away:.2} from the photo ↑"),
        meets_floor: apart.min(away) >= floor,
    })
}
