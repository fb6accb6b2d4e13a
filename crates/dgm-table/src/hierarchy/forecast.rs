//! The next steps of sequences that are under way.

use dgm_core::ndarray::Array2;
use dgm_core::{Error, Result, Rng};
use dgm_data::{Data, Notation};

use super::history::{FARTHEST, Position};
use super::rollout::{Rolling, Rollout, together};
use super::rows::lay_out;
use super::{Hierarchical, Hierarchy, unusable};
use crate::tabular::Reach;

/// A best guess is from so many draws.
const DRAWS: usize = 101;

/// The median of some numbers, or the commonest of some levels; NaN if most of them are.
fn typical(cells: impl ExactSizeIterator<Item = f64>, notation: &Notation) -> f64 {
    let (count, mut present) = (cells.len(), Vec::from_iter(cells.filter(|cell| !cell.is_nan())));
    present.sort_by(f64::total_cmp);
    match notation {
        _ if 2 * present.len() <= count => f64::NAN,
        Notation::Category(_) => {
            present.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).expect("a level")[0]
        }
        _ => present[present.len() / 2],
    }
}

impl Hierarchy {
    /// The rows of each sequence of `data`, in their order.
    pub fn sequences(&self, data: &Data) -> dgm_data::Result<Vec<Vec<usize>>> {
        Ok(self.whole_levels(data)?.tables[0].1.each().map(Vec::from).collect())
    }

    /// The place of the column that orders the steps of a sequence, and those of the others that change from step to step.
    pub fn varying(&self) -> (Option<usize>, Vec<usize>) {
        let steps = &self.steps[0];
        (
            steps.order.first().copied(),
            steps.places.iter().copied().filter(|place| !steps.order.contains(place)).collect(),
        )
    }
}

impl Hierarchical<'_> {
    /// The next `count` rows of each sequence of `data`, given that it goes on: in each of so many `draws`, one after another.
    /// With no `draws`, each cell is the median or the commonest of many, as nearly as the rules allow.
    ///
    /// Unlike in other jobs, the rare values of `data` need not be pooled, and a sequence keeps any that are constant.
    /// It tells `observer` the fraction that is done.
    pub fn forecast(
        &self,
        data: &Data,
        count: usize,
        draws: Option<usize>,
        rng: &mut Rng,
        observer: &dyn Fn(f64),
    ) -> Result<Data> {
        let (hierarchy, steps) = (self.hierarchy, &self.hierarchy.steps[0]);
        if hierarchy.is_linked() {
            return Err(Error::Unsupported(
                "a forecast is of sequences, and the model is of linked tables".into(),
            ));
        }
        let pooled = Data::pooled_like(std::borrow::Cow::Borrowed(data), self.schema);
        let levels = hierarchy.levels(&pooled).map_err(unusable)?;
        let (summed, heads) =
            (self.summed(&levels, 0), hierarchy.heads(data, &levels.tables).map_err(unusable)?);
        let (rows, own, sequences) = (&summed.rows, steps.places.len(), heads.rows());
        let so_far = |sequence: usize| {
            let span = rows.grouping.span(sequence);
            let (sums, kept) = (
                summed.sums_before(span.end),
                (span.len().min(FARTHEST) + 1) * summed.history.width,
            );
            Rollout {
                previous: rows.as_previous(span.end - 1),
                sums: sums[sums.len() - kept..].into(),
                at: Position { index: span.len(), length: span.len() + count, is_placed: false },
                ..Rollout::new(rows.heads.row(sequence).to_vec(), 0, &summed.history)
            }
        };
        let how = Rolling {
            number: 0,
            schema: &rows.schema,
            may_end: false,

            reach: Reach::All,
            member: None,
            undated_from: 0,
        };
        let (each, tabular) =
            (draws.unwrap_or(DRAWS), self.steps(0, &rows.schema).of_steps(&[], true));
        let (mut paths, some) =
            (vec![Vec::new(); draws.unwrap_or(1)], together(count * own).div_ceil(each));
        for first in (0..sequences).step_by(some) {
            let starts = Vec::from_iter((first..sequences.min(first + some)).map(so_far));
            let mut rollouts =
                Vec::from_iter(starts.iter().flat_map(|start| vec![start.clone(); each]));
            // A draw keeps to one member, so that the draws differ by what the data leaves uncertain too.
            let members = self.table.members().min(each);
            for member in 0..members {
                let share = |done: usize| (member * count + done) as f64 / (members * count) as f64;
                let progress = |done: usize| {
                    observer((first as f64 + starts.len() as f64 * share(done)) / sequences as f64)
                };
                let own = rollouts
                    .chunks_mut(each)
                    .flat_map(|draws| draws.iter_mut().skip(member).step_by(members));
                self.roll(own, Rolling { member: Some(member), ..how }, rng, &progress);
            }
            for ((sequence, start), rollouts) in (first..).zip(&starts).zip(rollouts.chunks(each)) {
                let mut shared = vec![0.0; data.width()];
                data.copy_row(
                    rows.grouping.rows[rows.grouping.span(sequence).end - 1],
                    &mut shared,
                );
                let offset = steps.clock.as_ref().and_then(|clock| {
                    clock.offset_in(&shared, clock.offsets[0], data.schema()).ok()
                });
                heads.copy_row(sequence, &mut shared);
                let write = |cells: &[f64], out: &mut Vec<f64>| {
                    steps.write(cells, &shared, offset, data.schema(), out)
                };
                if draws.is_some() {
                    rollouts.iter().zip(&mut paths).for_each(|(rollout, out)| {
                        rollout.steps().for_each(|cells| write(cells, out))
                    });
                    continue;
                }
                let mut previous = start.previous.clone();
                for step in 0..count {
                    let cells = |place: usize| {
                        rollouts.iter().map(move |rollout| rollout.drawn[step * own + place])
                    };
                    let wanted =
                        Vec::from_iter((0..own).map(|place| {
                            typical(cells(place), &rows.schema.columns[place].notation)
                        }));
                    previous =
                        tabular.nearest_step(&lay_out(own, &[], &previous, &start.head), &wanted);
                    previous.truncate(own);
                    write(&previous, &mut paths[0]);
                }
            }
        }
        let shape = (paths.len() * sequences * count, data.width());
        let values = Array2::from_shape_vec(shape, paths.concat()).expect("whole rows");
        let forecast = Data::new("forecast", data.schema().clone(), values).map_err(unusable)?;
        let key = |keys: &[String], row: usize| {
            keys[rows.grouping.rows[rows.grouping.span(row / count % sequences).start]].clone()
        };
        let keys = data.labels().map(|keys| (0..shape.0).map(|row| key(keys, row)).collect());
        keys.into_iter().try_fold(forecast, Data::with_labels).map_err(unusable)
    }
}
