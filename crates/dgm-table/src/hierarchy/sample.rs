//! New sequences, and new linked tables.

use dgm_core::marginal::logit;
use dgm_core::ndarray::{Array1, Array2, Axis};
use dgm_core::{Context, Error, Result, Rng};
use dgm_data::{Data, Notation, Schema};

use super::history::History;
use super::rollout::{Rolling, Rollout, together};
use super::steps::{Ending, Steps};
use super::{Hierarchical, unusable};
use crate::Given;
use crate::tabular::Reach;

/// Makes up each identifier of `rows` whose place `is_wanted`.
fn make_up(
    rows: &mut Array2<f64>,
    schema: &Schema,
    is_wanted: impl Fn(usize) -> bool,
    rng: &mut Rng,
) {
    for (place, column) in schema.columns.iter().enumerate() {
        if column.notation == Notation::Id && is_wanted(place) {
            let own = column.identity.clone().unwrap_or_default();
            let numbers = own.stand_in.draw(rows.nrows(), true, rng);
            rows.column_mut(place).assign(&Array1::from(numbers));
        }
    }
}

impl Steps {
    /// Appends the row of `schema` with a step's `own` cells, and otherwise those of `shared`. Its clock is at `offset`.
    pub(super) fn write(
        &self,
        own: &[f64],
        shared: &[f64],
        offset: Option<f64>,
        schema: &Schema,
        out: &mut Vec<f64>,
    ) {
        let start = out.len();
        out.extend(shared);
        self.places.iter().zip(own).for_each(|(place, &cell)| out[start + place] = cell);
        if let Some(clock) = &self.clock {
            clock.fill(&mut out[start..], offset.unwrap_or(clock.offsets[0]), schema);
        }
    }
}

impl Hierarchical<'_> {
    /// `count` new sequences, one after another, or as many parents with their children. Keys and identifiers are made up.
    ///
    /// Each head has what is `given` of its places, as in [`Tabular::sample`](crate::Tabular::sample). A sequence has
    /// exactly any `length` that is asked for. It tells `observer` the fraction that is done.
    pub fn sample(
        &self,
        count: usize,
        (given, length): (&[(usize, Given)], Option<usize>),
        rng: &mut Rng,
        observer: &dyn Fn(f64),
    ) -> Result<Data> {
        let (hierarchy, width) = (self.hierarchy, self.schema.width());
        if length.is_some() && hierarchy.is_linked() {
            return Err(Error::Unsupported(
                "a parent's number of children is drawn with it, and is not a length".into(),
            ));
        }
        let head_schema = hierarchy.head_schema(self.schema);
        let mut heads = match self.heads(&head_schema) {
            Some(tabular) => tabular.sample(count, given, rng)?,
            None => Array2::from_elem((count, head_schema.width()), f64::NAN),
        };
        make_up(&mut heads, &head_schema, |_| true, rng);
        let keys = match &hierarchy.key {
            Some(form) => Vec::from_iter(
                form.draw(count, true, rng).into_iter().map(|number| form.spell(number)),
            ),
            None => Vec::from_iter((1..=count).map(|number| number.to_string())),
        };
        let table = |name: &str, schema: &Schema, values, keys: Vec<String>| {
            let rows = Data::new(name, schema.clone(), values)
                .and_then(|rows| rows.with_labels(keys))
                .map_err(unusable)?;
            Ok::<_, Error>(if schema.label_column.is_none() {
                rows.with_label_column("sequence")
            } else {
                rows
            })
        };
        let mut of_table = |number: usize, name: &str| {
            let progress =
                |share: f64| observer((number as f64 + share) / hierarchy.steps.len() as f64);
            let (values, owners) = self.sample_steps(number, &heads, length, rng, &progress);
            let keys = owners.into_iter().map(|head| keys[head].clone());
            table(name, hierarchy.step_schemas(number, self.schema).0, values, keys.collect())
        };
        let Some(name) = &hierarchy.name else { return of_table(0, "samples") };
        // A name may have dots of its own.
        let parents = table(
            &format!("{name}.csv"),
            self.schema,
            heads.slice_axis(Axis(1), (..width).into()).to_owned(),
            keys.clone(),
        )?;
        hierarchy.children.iter().enumerate().try_fold(parents, |parents, (number, (name, _))| {
            parents.with_child(of_table(number, &format!("{name}.csv"))?).map_err(unusable)
        })
    }

    /// The rows of the table of steps of this `number` for these `heads`, and the head of each.
    fn sample_steps(
        &self,
        number: usize,
        heads: &Array2<f64>,
        length: Option<usize>,
        rng: &mut Rng,
        observer: &dyn Fn(f64),
    ) -> (Array2<f64>, Vec<usize>) {
        let (hierarchy, steps) = (self.hierarchy, &self.hierarchy.steps[number]);
        let ((source, schema), history) = (
            hierarchy.step_schemas(number, self.schema),
            History::new(steps, self.network(number).marginals()),
        );
        let value_at = |own: usize, rank: f64| {
            let value = self
                .steps(number, &schema)
                .distribution(own)
                .map_or(f64::NAN, |own| own.value_at(logit(rank)));
            schema.columns[own].notation.round(value)
        };
        let (shares, has_start) =
            (Context::<f64>::new(heads.nrows(), rng).uniform(1), !steps.starts.is_empty());
        let start = |head: usize| {
            let mut cells = vec![f64::NAN; if has_start { steps.places.len() } else { 0 }];
            for &(own, [least, most]) in &steps.starts {
                cells[own] = value_at(own, least + shares.values()[head] * (most - least));
            }
            cells
        };
        let undated_from = match steps.ending {
            Ending::Open => 0,
            _ => length.map_or(usize::MAX, |_| 1),
        };
        let may_end = steps.ending == Ending::Drawn && length.is_none();
        let reach = match (steps.ending, length) {
            (Ending::Counted | Ending::Drawn, None) => Reach::None,
            (_, Some(length)) if length > steps.usual => Reach::All,
            _ => Reach::Dates,
        };
        let how = Rolling { number, schema: &schema, may_end, reach, member: None, undated_from };
        let most = length.unwrap_or(if steps.ending == Ending::Open {
            steps.usual
        } else {
            steps.longest
        });
        let rollout = |head: usize| {
            let length = if steps.ending == Ending::Counted {
                heads[[head, self.schema.width() + number]] as usize
            } else {
                most
            };
            let given = heads.row(head).select(Axis(0), hierarchy.given()).to_vec();
            let mut rollout =
                Rollout { next: start(head), ..Rollout::new(given, length, &history) };
            rollout.at.is_placed = reach != Reach::All;
            rollout
        };
        let (count, each) =
            (heads.nrows(), together(length.unwrap_or(steps.usual) * schema.width()));
        let (mut values, mut owners) = (Vec::new(), Vec::new());
        for first in (0..count).step_by(each) {
            let mut rollouts = Vec::from_iter((first..count.min(first + each)).map(rollout));
            let some = rollouts.len() as f64;
            let progress = |done: usize| {
                observer(
                    (first as f64 + some * (done as f64 / most as f64).min(1.0)) / count as f64,
                )
            };
            self.roll(&mut rollouts, how, rng, &progress);
            for (head, rollout) in (first..).zip(&rollouts) {
                let shared = if hierarchy.is_linked() {
                    vec![f64::NAN; source.width()]
                } else {
                    heads.row(head).to_vec()
                };
                rollout
                    .steps()
                    .for_each(|own| steps.write(own, &shared, None, source, &mut values));
                owners.resize(owners.len() + rollout.count, head);
            }
        }
        let mut values =
            Array2::from_shape_vec((owners.len(), source.width()), values).expect("whole rows");
        make_up(
            &mut values,
            source,
            |place| hierarchy.is_linked() || !hierarchy.constants.contains(&place),
            rng,
        );
        (values, owners)
    }
}
