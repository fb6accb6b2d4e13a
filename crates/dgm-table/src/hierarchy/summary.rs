//! Tables that show what rows alone cannot: how one step follows another, and what whole sequences are like.

use dgm_core::ndarray::{Array2, aview1};
use dgm_data::{Column, Data, Decimals, Notation, Result, Schema};

use super::Hierarchy;
use super::steps::Ending;

/// Each column with its name and its cells.
fn table(source: &Data, columns: Vec<(String, Column, Vec<f64>)>, rows: &[usize]) -> Result<Data> {
    let values =
        Array2::from_shape_fn((rows.len(), columns.len()), |(row, place)| columns[place].2[row]);
    let (mut schema, (names, columns)) =
        (Schema::plain(0, Decimals::Any), columns.into_iter().map(|own| (own.0, own.1)).unzip());
    (schema.names, schema.columns) = (Some(names), columns);
    Ok(Data::new(source.source(), schema, values)?.with_keys_of(source, rows))
}

fn number(name: String, cells: impl Iterator<Item = f64>) -> (String, Column, Vec<f64>) {
    (name, Notation::from(Decimals::Any).into(), cells.collect())
}

impl Hierarchy {
    /// For each table of steps, each step beside its head, the categories of the step before and the change in each number, and labelled with its head's number. Dates
    /// are left out where the sequences are few.
    pub fn transitions(&self, data: &Data) -> Result<Vec<Data>> {
        let levels = self.whole_levels(data)?;
        let of_table = |(index, steps): (usize, &super::Steps)| {
            let (source, grouping) = &levels.tables[index];
            let (all, stepping) =
                (self.step_rows(&levels, index).all(source)?, steps.layout.stepping());
            let (schema, is_open) = (all.schema(), steps.ending == Ending::Open);
            let is_shown = |&place: &usize| {
                let is_earlier =
                    (stepping.previous(0)..stepping.previous(stepping.own)).contains(&place);
                let is_category = matches!(schema.columns[place].notation, Notation::Category(_));
                place != stepping.end()
                    && (!is_earlier || is_category)
                    && !(is_open
                        && (stepping.is_dated(crate::layout::Source::Cell(place))
                            || place > 2 * stepping.own))
            };
            let cells = (0..all.width()).filter(is_shown).map(|place| {
                (schema.name(place), schema.columns[place].clone(), all.column(place))
            });
            let numbers = (0..stepping.own)
                .filter(|&own| !matches!(schema.columns[own].notation, Notation::Category(_)));
            let changes = numbers.map(|own| {
                let pairs = all.cells(own).zip(all.cells(stepping.previous(own)));
                number(
                    format!("change in {}", schema.name(own)),
                    pairs.map(|(now, before)| Decimals::UpTo(6).round(now - before)),
                )
            });
            let heads = (0..all.rows()).map(|step| grouping.sequence_of(step).to_string());
            table(source, cells.chain(changes).collect(), &grouping.rows)?
                .with_labels(heads.collect())
        };
        self.steps.iter().enumerate().map(of_table).collect()
    }

    /// A row for each sequence or parent: its own cells, its `number of` rows, the `span of` its time, the `mean` and the
    /// `spread of` each number, and the `values of` each category.
    pub fn summaries(&self, data: &Data) -> Result<Data> {
        let levels = self.whole_levels(data)?;
        let (heads, schema) = (&levels.heads, levels.heads.schema());
        let mut columns = Vec::from_iter(self.given().iter().map(|&place| {
            (schema.name(place), schema.columns[place].clone(), heads.column(place))
        }));
        for (index, ((source, grouping), steps)) in
            levels.tables.iter().zip(&self.steps).enumerate()
        {
            if !self.is_linked() {
                columns.push(number(
                    "number of rows".into(),
                    grouping.each().map(|rows| rows.len() as f64),
                ));
            }
            for &place in &steps.places {
                let prefix = self
                    .children
                    .get(index)
                    .filter(|_| self.children.len() > 1)
                    .map(|child| format!("{}.", child.0));
                let name = prefix.unwrap_or_default() + &source.schema().name(place);
                let sorted = Vec::from_iter(grouping.each().map(|rows| {
                    let mut cells = Vec::from_iter(
                        rows.iter()
                            .map(|&row| source.cell(row, place))
                            .filter(|cell| !cell.is_nan()),
                    );
                    cells.sort_by(f64::total_cmp);
                    cells
                }));
                let mut add = |what: &str, figure: fn(&[f64]) -> f64| {
                    let figures = sorted
                        .iter()
                        .map(|cells| if cells.is_empty() { f64::NAN } else { figure(cells) });
                    columns.push(number(format!("{what} {name}"), figures));
                };
                if let Notation::Category(_) = source.schema().columns[place].notation {
                    add("values of", |cells| cells.chunk_by(|a, b| a == b).count() as f64);
                    continue;
                }
                add("mean", |cells| cells.iter().sum::<f64>() / cells.len() as f64);
                match steps.order.first() == Some(&place) {
                    true => add("span of", |cells| cells[cells.len() - 1] - cells[0]),
                    false => add("spread of", |cells| aview1(cells).std(0.0)),
                }
            }
        }
        table(heads, columns, &Vec::from_iter(0..heads.rows()))
    }
}
