#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! - [`People`] says whose the rows are, and which values enough of them have to be kept.
//! - [`Rules`] are found in the rows: orders, sums, products, lookups, calendars and keys.
//! - A [`Layout`] gives a [`dgm_ar::Table`] the columns that suit those rules, and [`Tabular`] samples, imputes, predicts and scores whole rows with it.
//! - Rows that are steps of sequences, or children of another table's rows, have a [`Hierarchy`], and [`Hierarchical`] does those jobs for them, and forecasts.
//! - For other models, [`Modelled`] picks the columns that a model learns, and fits each one's distribution.
//! - [`Ranks`] and [`Standardiser`] turn those columns into a model's inputs and back, with the log-Jacobian.
//! - [`Calibration`] turns anomaly scores into p-values, and [`Scale`] turns rows into points for measures of distance.

mod calibration;
mod copies;
mod groups;
mod hierarchy;
mod layout;
mod modelled;
mod people;
mod protection;
mod ranks;
mod rules;
mod scale;
mod standard;
mod tabular;
mod twins;

pub use calibration::Calibration;
pub use dgm_ar::Prediction;
pub use groups::Groups;
pub use hierarchy::{Hierarchical, Hierarchy, Order};
pub use layout::{Blueprint, LaidOut, Layout};
pub use modelled::Modelled;
pub use people::People;
pub use protection::Protected;
pub use ranks::Ranks;
pub use rules::{RuleOptions, Rules, one_hot_groups};
pub use scale::{Scale, Variables};
pub use standard::{Standardised, Standardiser};
pub use tabular::{Filling, Given, Reference, Scores, Tabular};
pub use twins::filled_from_twins;
