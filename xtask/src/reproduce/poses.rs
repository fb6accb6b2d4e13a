//! Images in known poses, and how well a model finds those.

use anyhow::{Context as _, Result};
use dgm::core::ndarray::{Array2, Axis};
use dgm::core::{Context, Neighbours, Pose, Var};
use dgm::latent::DcIgnConfig;
use dgm::{Data, Fitted};
use nalgebra::{DMatrix, DVector};

use super::data::Splits;
use super::measure::Figure;

/// The rows that the process on pixels is given.
const LABELLED: usize = 1000;

/// The `images` in random poses up to `most`, and the four factors of each, from −1 to 1.
fn posed(images: &Data, most: Pose, seed: u64) -> Result<(Data, Array2<f64>)> {
    let factors = Context::<f64>::at(seed, 0..images.rows()).uniform(4).affine(2.0, -1.0);
    let poses = Vec::from_iter(factors.values().as_chunks().0.iter().map(|&own| most.times(own)));
    let shape = images.schema().image.context("not images")?;
    let moved = Pose::apply(&poses, &Var::from(&images.to_array()), shape);
    Ok((images.with_values(moved.to_matrix().round())?, factors.to_matrix()))
}

/// The `images`, each turned by up to `most` degrees, and labelled with its angle.
pub fn turned(images: &Data, most: f64, seed: u64) -> Result<Data> {
    let (images, factors) = posed(images, Pose { turn: most, ..Pose::default() }, seed)?;
    Ok(images
        .with_labels(factors.column(0).iter().map(|own| format!("{:.1}", most * own)).collect())?)
}

pub fn factors(fitted: &Fitted, images: &Data, floor: f64, others: f64) -> Result<Figure> {
    let DcIgnConfig { turn, shift, scale, .. } = DcIgnConfig::default();
    let (images, factors) = posed(images, Pose { turn, shift: [shift; 2], log_scale: scale }, 0)?;
    let [codes, factors] = [fitted.encode(&images)?.to_array(), factors].map(|columns| {
        (&columns - columns.sum_axis(Axis(0)) / images.rows() as f64)
            / columns.std_axis(Axis(0), 0.0)
    });
    let mut correlations = codes.t().dot(&factors).abs() / images.rows() as f64;
    let own = [0, 1, 2, 3].map(|factor| std::mem::take(&mut correlations[[factor, factor]]));
    let (least, most) =
        (own.into_iter().fold(1.0, f64::min), correlations.fold(0.0, |most: f64, &r| most.max(r)));
    let [turn, right, down, scale] = own;
    let text = format!(
        "turn {turn:.2}, shifts {right:.2} and {down:.2}, scale {scale:.2} ↑; others at most {most:.2}"
    );
    Ok(Figure { rank: -least, text, meets_floor: least > floor && most < others })
}

pub fn angles(fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
    let own = fitted.evaluate(&splits.test, None)?;
    let (rank, coverage) = own.rmse.zip(own.coverage).context("the model predicts no number")?;
    let of_pixels =
        error_on_pixels(&splits.train.select_rows(&Vec::from_iter(0..LABELLED)), &splits.test)?;
    Ok(Figure {
        rank,
        text: format!(
            "{rank:.1}°, against {of_pixels:.1}° on pixels; bands cover {:.0}%",
            100.0 * coverage
        ),
        meets_floor: rank <= floor * of_pixels && (0.85..=0.95).contains(&coverage),
    })
}

/// The RMS error of an exact Gaussian process with a squared-exponential kernel, whose length and noise are the best of a grid by their evidence.
fn error_on_pixels(train: &Data, test: &Data) -> Result<f64> {
    let angles = |images: &Data| {
        let labels =
            images.labels().context("the images need angles")?.iter().map(|label| label.parse());
        anyhow::Ok(DVector::from_vec(labels.collect::<Result<Vec<f64>, _>>()?))
    };
    let (known, pixels) = (angles(train)?, Var::from(&train.to_array()));
    let [among, across] = [train, test].map(|rows| {
        let distances = Neighbours::new(&pixels).squared_distances(&Var::from(&rows.to_array()));
        DMatrix::from_row_slice(rows.rows(), LABELLED, distances.values())
    });
    let grid = [0.25, 0.5, 1.0, 2.0]
        .into_iter()
        .flat_map(|spread| [0.01, 0.05, 0.2].map(|noise| (spread * among.mean(), noise)));
    let fits = grid.filter_map(|(spread, noise)| {
        let kernel = among.map(|distance| (-distance / spread).exp())
            + DMatrix::identity(LABELLED, LABELLED) * noise;
        let factor = kernel.cholesky()?;
        let weights = factor.solve(&known);
        // −2 ln of the evidence, up to a constant, at the best amplitude.
        Some((
            LABELLED as f64 * weights.dot(&known).ln() + factor.ln_determinant(),
            spread,
            weights,
        ))
    });
    let (_, spread, weights) =
        fits.min_by(|a, b| a.0.total_cmp(&b.0)).context("no kernel is positive definite")?;
    let errors = across.map(|distance| (-distance / spread).exp()) * weights - angles(test)?;
    Ok(errors.norm() / (test.rows() as f64).sqrt())
}
