//! Which columns identify someone: by the form of their cells, by their header, or by going one to one with such a column.

mod form;
mod header;
mod keys;
mod link;
mod stand_in;
mod words;

use serde::{Deserialize, Serialize};

pub(crate) use form::{Form, Forms};
pub(crate) use header::{Header, Topic};
pub use keys::Keys;
pub(crate) use keys::key_of;
pub(crate) use link::link;
use link::{are_one_to_one, count_different};
pub use stand_in::StandIn;

/// So many different values are more than a flag or a short list has.
const VARIED: usize = 5;
const MANY: usize = 10;
/// With fewer values, a key of something unknown is taken for a category.
const CROWD: usize = 20;

/// What an identifier's values stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Identifies {
    /// Rows, orders or other records.
    #[default]
    Records,
    /// People, though perhaps not one each, as first names and IP addresses do.
    Groups,
    /// One person each.
    People,
}

/// What is kept of an identifier, in place of its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// What its values stand for.
    pub identifies: Identifies,
    /// Why it is taken for an identifier, as in "its cells are e-mail addresses".
    pub reason: String,
    /// What samples have in its place.
    pub stand_in: StandIn,
    /// Whether no value occurred twice.
    pub unique: bool,
}

/// What a column's cells show, beside its header.
pub(crate) struct Cells<'a> {
    pub forms: &'a Forms,
    /// How many are not gaps, and how many of those differ.
    pub count: usize,
    pub different: usize,
    /// Whether they are all numbers, and whether those are whole and have no sign or unit.
    pub are_numbers: bool,
    pub are_codes: bool,
}

/// What the column identifies, and why, if its form or its header shows that it is an identifier.
pub(crate) fn identify(header: &Header, cells: &Cells) -> Option<(Identifies, String)> {
    if cells.count == 0 || cells.are_numbers && !cells.are_codes {
        return None;
    }
    let of_header =
        by_header(header, cells).map(|what| (what, "its header names an identifier".into()));
    let of_form = cells.forms.usual().and_then(|form| {
        Some((by_form(form, header, cells)?, format!("its cells are {}", form.plural())))
    });
    let are_like_names =
        header.topic == Topic::Unknown && cells.different >= CROWD && cells.forms.are_like_names();
    let of_form = of_form
        .or(are_like_names
            .then(|| (Identifies::Groups, "its cells are like people's names".into())));
    match (of_form, of_header) {
        (Some((by_form, reason)), by_header) => {
            Some((by_header.map_or(by_form, |(what, _)| what.max(by_form)), reason))
        }
        (None, by_header) => by_header,
    }
}

fn by_form(form: Form, header: &Header, cells: &Cells) -> Option<Identifies> {
    let is_of_a_thing = matches!(header.topic, Topic::Thing | Topic::ThingKey);
    let is_other = is_of_a_thing
        || matches!(header.topic, Topic::Measure | Topic::Postcode | Topic::RecordKey);
    Some(match form {
        Form::Email | Form::Iban | Form::Ip | Form::Mac if is_of_a_thing => Identifies::Records,
        Form::Email | Form::Iban => Identifies::People,
        Form::Ip | Form::Mac => Identifies::Groups,
        Form::Phone if is_of_a_thing && header.is_contact => Identifies::Records,
        _ if is_other => return None,
        Form::Phone => Identifies::People,
        _ if cells.different < VARIED && form != Form::Name => return None,
        Form::Card | Form::Name => Identifies::People,
        Form::LongCode if header.topic == Topic::Code => return None,
        Form::LongNumber | Form::LongCode | Form::Hash | Form::GivenName | Form::Street => {
            Identifies::Groups
        }
    })
}

fn by_header(header: &Header, cells: &Cells) -> Option<Identifies> {
    let Cells { forms, count, different, are_numbers, .. } = *cells;
    let (is_unique, is_text) = (different == count && count > 1, !are_numbers);
    let is_varied = different >= VARIED || is_unique;
    let are_names = is_text && forms.are_capitalised();
    let are_codes = forms.have_digits(if is_text { 1 } else { 3 });
    let (what, holds) = match header.topic {
        Topic::PersonId => (Identifies::People, true),
        Topic::PersonNumber => (Identifies::People, different >= MANY || are_codes),
        Topic::Person => (
            Identifies::People,
            different >= MANY || is_varied && are_names || is_text && are_codes,
        ),
        Topic::Name => (Identifies::People, is_text && (is_varied || are_names)),
        Topic::PartOfName => (Identifies::Groups, is_text),
        Topic::Login => (Identifies::People, is_text && is_varied),
        Topic::Phone => {
            (Identifies::People, forms.have_digits(7) || is_text && is_varied && are_codes)
        }
        Topic::Address => (Identifies::Groups, is_text && is_varied),
        Topic::Id => (Identifies::Groups, is_varied),
        Topic::UnknownKey => (Identifies::Groups, is_unique || different >= CROWD),
        Topic::UnknownName => (Identifies::Groups, are_names && different >= CROWD),
        Topic::RecordKey => (Identifies::Records, is_unique || different >= CROWD),
        Topic::ThingKey => (Identifies::Records, is_unique),
        _ => return None,
    };
    holds.then_some(what)
}
