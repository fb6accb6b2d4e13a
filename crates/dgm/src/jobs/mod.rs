//! What users do with a model: fit it, sample it, score with it and so on. No job knows a medium or a type of model.

mod anomalies;
mod baseline;
mod calibration;
mod chains;
mod checkpoint;
mod classify;
mod codes;
mod compare;
pub mod demo;
mod evaluate;
mod fit;
mod fitted;
mod impute;
mod log;
mod metrics;
mod outline;
mod output;
mod paths;
mod predict;
mod preview;
mod sample;
mod score;
mod stream;
mod text;

pub use anomalies::{Anomalies, Scoring};
pub use checkpoint::resume_point;
pub use compare::{Comparing, Standing, compare};
pub use evaluate::Evaluation;
pub use fit::Fit;
pub use fitted::{Fitted, Info};
pub use impute::Imputing;
pub use metrics::{CopyCheck, SampleMetrics};
pub use outline::Outline;
pub use output::check_output;
pub use sample::Sampling;
pub use stream::{Destination, Imputed, Predicted, Scored};
