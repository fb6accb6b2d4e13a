#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! - [`People`] says whose the rows are, and which values enough of them have to be kept.
//! - [`Modelled`] picks the columns that a model learns, and fits each one's distribution.
//! - [`Ranks`] and [`Standardiser`] turn those columns into a model's inputs and back, with the log-Jacobian.
//! - [`Calibration`] turns anomaly scores into p-values, and [`Scale`] turns rows into points for measures of distance.

mod calibration;
mod groups;
mod modelled;
mod people;
mod protection;
mod ranks;
mod scale;
mod standard;

pub use calibration::Calibration;
pub use groups::Groups;
pub use modelled::{Gathered, Modelled};
pub use people::People;
pub use protection::Protected;
pub use ranks::Ranks;
pub use scale::Scale;
pub use standard::{Standardised, Standardiser};
