//! The rows that the model finds least likely.

use dgm_data::Data;
use maud::{Markup, html};

use super::columns::COLUMNS;
use super::{figure, percent, picture};
use crate::{Anomalies, Fitted, Result};

const LISTED: usize = 16;

impl Fitted {
    /// `anomalies` are those of the rows of `data` at `scored`. Their cells appear only with `show_rows`.
    pub(super) fn anomalies_section(
        &self,
        data: &Data,
        scored: &[usize],
        anomalies: &Anomalies,
        show_rows: bool,
    ) -> Result<Markup> {
        let (log_prob, p_values) = (&anomalies.likelihood.log_prob, &anomalies.p_values);
        let mut worst = Vec::from_iter(0..scored.len());
        worst.sort_by(|&a, &b| {
            p_values[a].total_cmp(&p_values[b]).then(log_prob[a].total_cmp(&log_prob[b]))
        });
        worst.truncate(LISTED);
        let rows = data.select_rows(&Vec::from_iter(worst.iter().map(|&index| scored[index])));
        let blamed = match self.manifest.pipeline.rows_are_independent() {
            true => self.blame(&rows)?,
            false => self
                .blame(data)?
                .map(|all| worst.iter().map(|&index| all[scored[index]].clone()).collect()),
        };
        let pictures = (show_rows && self.schema().image.is_some())
            .then(|| picture("In the order of the table", &self.matched(&rows)?, LISTED));
        let rows = rows.matching(self.schema())?;
        let (schema, values) = (rows.schema(), rows.to_array());
        let is_shown = |&place: &usize| {
            show_rows
                && self.schema().image.is_none()
                && schema.columns[place].notation.has_values()
        };
        let places = Vec::from_iter((0..rows.width()).filter(is_shown).take(COLUMNS));
        let alarms = p_values.iter().filter(|&&p_value| p_value <= 0.05).count() as f64
            / scored.len() as f64;
        Ok(html! {
            h2 { "The least likely rows" }
            p {
                @if scored.len() < data.rows() { "A random part of the rows was scored. " }
                @if self.is_finished() { (percent(alarms)) " of " (scored.len()) " rows have a p-value of 0.05 or less, as 5% of fresh rows should." }
                @else { "The model is unfinished, so it gives no p-values." }
                @if !show_rows { " Real cells are left out unless they are asked for." }
                @else if blamed.is_some() { " The cell that is " mark { "most to blame" } " is marked." }
            }
            @if let Some(picture) = pictures.transpose()? { (picture) }
            div.scroll { table {
                tr {
                    th { @if data.line_of(0).is_some() { "line" } @else { "row" } }
                    @if self.is_finished() { th { "p-value" } }
                    th { "log p" }
                    @if blamed.is_some() { th { "most to blame" } }
                    @for &place in &places { th { (schema.name(place)) } }
                }
                @for (line, &index) in worst.iter().enumerate() { tr {
                    td { (data.line_of(scored[index]).unwrap_or(scored[index] as u64 + 1)) }
                    @if self.is_finished() { td { (figure(p_values[index])) } }
                    td { (figure(log_prob[index])) }
                    @if let Some(names) = &blamed { td { (names[line]) } }
                    @for &place in &places {
                        @let cell = schema.spell_in(place, &values.row(line).to_vec());
                        td { @if blamed.as_ref().is_some_and(|names| names[line] == schema.name(place)) { mark { (cell) } } @else { (cell) } }
                    }
                } }
            } }
        })
    }
}
