//! Whitened patches of images, and how well their codes classify the images, as in Coates, Lee and Ng (2011).

use anyhow::{Context as _, Result};
use dgm::core::ndarray::{Array2, Axis};
use dgm::core::nn::Dense;
use dgm::core::{Activation, Adam, ImageShape, Init, Rng, Var};
use dgm::{Data, Fitted};
use nalgebra::DMatrix;

use super::data::Splits;
use super::measure::Figure;
use super::samples::classes;

const SIDE: usize = 8;
const STRIDE: usize = 4;
/// The training patches come from so many images.
const SAMPLED: usize = 2000;
/// Added to a patch's variance, in grey levels, and to each eigenvalue, so that noise is not blown up.
const FLATNESS: f64 = 10.0;
const RIDGE: f64 = 0.1;
const STEPS: usize = 300;
const DECAY: f64 = 0.01;

/// Labelled images, and the zero-phase whitening of their patches.
pub struct Patches {
    pub images: Data,
    shape: ImageShape,
    whitening: Var,
}

impl Patches {
    pub fn of(images: Data) -> Result<Self> {
        let shape = images.schema().image.context("not images")?;
        let size = SIDE * SIDE * shape.channels;
        let raw = Self { images, shape, whitening: Var::identity(size) };
        let some = raw.cut(&raw.images, 0..SAMPLED);
        let moments = some.outer_sum(&some) / some.rows() as f64;
        let mut eigen =
            DMatrix::from_row_slice(size, size, moments.values()).cast::<f64>().symmetric_eigen();
        eigen.eigenvalues.apply(|value| *value = (*value + RIDGE).powf(-0.5));
        let whitening = eigen.recompose();
        Ok(Self { whitening: Var::from_fn([size, size], |i| whitening[i]), ..raw })
    }

    /// The rows to train on.
    pub fn sample(&self) -> Result<Data> {
        as_data(&self.cut(&self.images, 0..SAMPLED))
    }

    /// How many patches fit down an image, and across it.
    fn grid(&self) -> [usize; 2] {
        [self.shape.height, self.shape.width].map(|length| (length - SIDE) / STRIDE + 1)
    }

    /// The patches of these `rows` of `images`, each at one brightness and contrast, and whitened.
    fn cut(&self, images: &Data, rows: std::ops::Range<usize>) -> Var {
        let pixels =
            images.select_rows(&Vec::from_iter(rows)).to_array().mapv(|level| level as f32);
        let [down, across] = self.grid();
        let places = |count| (0..count * SIDE).map(|i| i / SIDE * STRIDE + i % SIDE).collect();
        let (count, channels) = (pixels.nrows(), self.shape.channels);
        let tiles = self
            .shape
            .unflatten(&Var::from(&pixels))
            .select(1, &places(down))
            .select(2, &places(across));
        let patches =
            tiles.reshape([count * down, SIDE, across, SIDE * channels]).permute([0, 2, 1, 3]);
        patches
            .reshape([count * down * across, SIDE * SIDE * channels])
            .standardise(FLATNESS)
            .matmul(&self.whitening)
    }

    /// The sum of the codes of the patches in each quarter of each image.
    fn features(&self, fitted: &Fitted, images: &Data) -> Result<Var> {
        let [down, across] = self.grid();
        let quarter =
            |place: usize| 2 * (2 * (place / across) / down) + 2 * (place % across) / across;
        let pooling = Var::from_fn([down * across, 4], |i| f64::from(quarter(i / 4) == i % 4));
        let of_part = |start: usize| {
            let rows = start..images.rows().min(start + 500);
            let codes = fitted.encode(&as_data(&self.cut(images, rows.clone()))?)?.to_array();
            let codes = Var::from(&codes.mapv(|code| code as f32)).reshape([
                rows.len(),
                down * across,
                codes.ncols(),
            ]);
            Ok(codes.permute([0, 2, 1]).matmul(&pooling).flatten_rows())
        };
        Ok(Var::concat_all(
            (0..images.rows()).step_by(500).map(of_part).collect::<Result<Vec<_>>>()?,
            0,
        ))
    }
}

fn as_data(patches: &Var) -> Result<Data> {
    Ok(Data::from_array("patches", patches.matrix().mapv(f64::from))?)
}

fn one_hot(images: &Data) -> Result<Var> {
    Ok(Var::from(&Array2::eye(10).select(Axis(0), &classes(images)?)))
}

pub fn accuracy(fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
    let patches = splits.patches.as_ref().context("the data set has no patches")?;
    let (train, test) =
        (patches.features(fitted, &patches.images)?, patches.features(fitted, &splits.test)?);
    let mean = train.sum_axis(0) / train.rows() as f64;
    let deviation = ((&train - &mean).square().sum_axis(0) / train.rows() as f64 + 1e-8).sqrt();
    let [train, test] = [train, test].map(|features| (features - &mean) / &deviation);
    let mut line =
        Dense::new(train.columns(), 10, Activation::Identity, &mut Init::new(&mut Rng::seeded(0)))?;
    let (labels, mut adam) = (one_hot(&patches.images)?, Adam::new(2e-3));
    for _ in 0..STEPS {
        adam.step(&mut line, |line| {
            line.weight.square().sum() * DECAY
                - (line.apply(&train).log_softmax(1) * &labels).sum_each_row()
        })?;
    }
    let share = 100.0
        * (line.apply(&test).one_hot_largest() * one_hot(&splits.test)?)
            .sum_each_row()
            .mean()
            .item();
    Ok(Figure { rank: -share, text: format!("{share:.1}% right ↑"), meets_floor: share > floor })
}
