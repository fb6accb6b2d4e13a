//! Whose rows they are, and holding back what fewer than five people have.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use dgm_core::Rng;
use dgm_core::marginal::MIN_PEOPLE;

use crate::identity::{Identifies, are_one_to_one, count_different};
use crate::{Data, Levels, Notation, OTHER, Schema, Values};

/// With fewer values, a column of people may be of the staff, beside a less certain one of those whom they serve.
const CROWD: usize = 20;
/// One person may have so many phones or accounts.
const KEYS_EACH: usize = 4;

/// A hash of each cell of a column that identifies people, or NaN for a gap.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    pub name: String,
    pub identifies: Identifies,
    pub is_label: bool,
    pub cells: Vec<f64>,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.cells.iter().map(|key| key.to_bits()).eq(other.cells.iter().map(|key| key.to_bits()))
    }
}

/// Which person each row is of. A person is a value of the column that identifies people, or else a row.
#[derive(Clone, Debug)]
pub struct People<'a> {
    /// The column, and each row's person, numbered from zero. `None` where nobody has two rows.
    recurring: Option<(&'a str, Vec<usize>)>,
    count: usize,
    /// Other columns of people who recur, as doctors do beside patients.
    others: Vec<&'a [f64]>,
    keeps_rare: bool,
}

impl<'a> People<'a> {
    /// The same people, from whom nothing but identifiers is held back if `keep_rare`.
    #[must_use]
    pub fn keeping_rare(self, keep_rare: bool) -> Self {
        Self { keeps_rare: keep_rare, ..self }
    }

    fn of(data: &'a Data) -> Self {
        let sized =
            Vec::from_iter(data.keys.iter().map(|keys| (keys, count_different(&keys.cells))));
        let recurs = |&&(keys, size): &&(&Keys, usize)| {
            6 * size < 5 * keys.cells.iter().filter(|key| !key.is_nan()).count()
        };
        let sure = || sized.iter().filter(|(keys, _)| keys.identifies == Identifies::People);
        let most = sure().map(|&(_, size)| size).max().unwrap_or(0);
        let unsure = sized
            .iter()
            .filter(recurs)
            .filter(|&&(_, size)| most < CROWD && size > KEYS_EACH * most);
        let coarsest =
            sure().filter(|&&(_, size)| KEYS_EACH * size >= most).min_by_key(|&&(_, size)| size);
        let Some(&(subject, _)) = unsure.max_by_key(|&&(_, size)| size).or(coarsest) else {
            return Self {
                recurring: None,
                count: data.rows(),
                others: Vec::new(),
                keeps_rare: false,
            };
        };
        let is_same = |keys: &&Keys| are_one_to_one(&subject.cells, &keys.cells, 0);
        let (same, others): (Vec<_>, Vec<_>) =
            sure().filter(recurs).map(|&(keys, _)| keys).partition(is_same);
        let name = &same.first().unwrap_or(&subject).name;
        let (of_rows, count) = components([subject].into_iter().chain(same), data.rows());
        Self {
            recurring: (count < data.rows()).then_some((name, of_rows)),
            count,
            others: others.into_iter().map(|keys| &keys.cells[..]).collect(),
            keeps_rare: false,
        }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Each row's person, numbered from zero, if some have several rows and there are enough to hold some out.
    pub fn groups(&self) -> Option<&[usize]> {
        self.recurring
            .as_ref()
            .filter(|_| self.count >= MIN_PEOPLE)
            .map(|(_, of_rows)| &of_rows[..])
    }

    fn are_rows(&self) -> bool {
        self.recurring.is_none() && self.others.is_empty()
    }

    /// Whether at least five people have each of the first `levels` among a column's `cells`.
    fn common_levels(&self, cells: impl Iterator<Item = f64> + Clone, levels: usize) -> Vec<bool> {
        if self.are_rows() {
            let mut counts = vec![0; levels];
            cells.filter(|cell| !cell.is_nan()).for_each(|level| counts[level as usize] += 1);
            return counts.into_iter().map(|count| count >= MIN_PEOPLE).collect();
        }
        let common = self.common(cells, MIN_PEOPLE);
        (0..levels).map(|level| common.contains(&(level as f64).to_bits())).collect()
    }

    /// The bits of those of a column's `cells` that at least `least` people have.
    fn common(&self, cells: impl Iterator<Item = f64> + Clone, least: usize) -> HashSet<u64> {
        let person = |row: usize| self.recurring.as_ref().map_or(row, |(_, of_rows)| of_rows[row]);
        let mut common =
            held_by(cells.clone().enumerate().map(|(row, cell)| (cell, person(row) as f64)), least)
                .0;
        for keys in &self.others {
            let everyone = count_different(keys);
            let (theirs, pairs) =
                held_by(cells.clone().zip(keys.iter().copied()), least.min(everyone));
            // With one value for each of them, the column says something of those people too.
            if 10 * pairs <= 11 * everyone {
                common.retain(|value| theirs.contains(value));
            }
        }
        common
    }

    /// Whether a number among a column's `cells`, which so many of them have, may be stored. Where there are fewer
    /// than five people, it may if they all have it, unless they are one.
    pub fn may_keep<I: Iterator<Item = f64> + Clone>(
        &self,
        cells: I,
    ) -> impl Fn(f64, usize) -> bool + use<I> {
        let least = if self.keeps_rare { 0 } else { self.count.clamp(2, MIN_PEOPLE) };
        let common = (least > 0 && !self.are_rows()).then(|| self.common(cells, least));
        move |value, count| {
            common
                .as_ref()
                .map_or(count >= least, |common| common.contains(&(value + 0.0).to_bits()))
        }
    }
}

/// The bits of the values that go with at least `least` holders, and how many different pairs there are.
fn held_by(pairs: impl Iterator<Item = (f64, f64)>, least: usize) -> (HashSet<u64>, usize) {
    let present = pairs.filter(|(value, holder)| !value.is_nan() && !holder.is_nan());
    let mut pairs =
        Vec::from_iter(present.map(|(value, holder)| [value + 0.0, holder].map(f64::to_bits)));
    pairs.sort_unstable();
    pairs.dedup();
    let common = pairs.chunk_by(|a, b| a[0] == b[0]).filter(|holders| holders.len() >= least);
    (common.map(|holders| holders[0][0]).collect(), pairs.len())
}

/// Numbers the sets of rows that are joined by any of the `keys`, and counts them.
fn components<'a>(keys: impl Iterator<Item = &'a Keys>, rows: usize) -> (Vec<usize>, usize) {
    fn root(parents: &mut [usize], mut row: usize) -> usize {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    }
    let mut parents = Vec::from_iter(0..rows);
    for keys in keys {
        let mut firsts = HashMap::new();
        for (row, key) in keys.cells.iter().enumerate().filter(|(_, key)| !key.is_nan()) {
            let [a, b] = [row, *firsts.entry(key.to_bits()).or_insert(row)]
                .map(|row| root(&mut parents, row));
            parents[a.max(b)] = a.min(b);
        }
    }
    // A row's parent comes before it, and so has its number already.
    let mut count = 0;
    for row in 0..rows {
        let is_root = parents[row] == row;
        parents[row] = if is_root { count } else { parents[parents[row]] };
        count += usize::from(is_root);
    }
    (parents, count)
}

/// Rows of which a model may keep any text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Protected<'a> {
    /// The rows, with [`OTHER`] in place of each rare value.
    pub data: Cow<'a, Data>,
    /// What was pooled, in sentences for the user.
    pub notes: Vec<String>,
}

impl Data {
    /// Which person each row is of.
    pub fn people(&self) -> People<'_> {
        People::of(self)
    }

    /// The places of about `count` rows that are those of whole people, and of the rest, each in random order.
    pub fn hold_out(&self, count: usize, rng: &mut Rng) -> [Vec<usize>; 2] {
        if let Some(groups) = self.people().groups() {
            return rng.shuffle(self.rows()).split_groups(|row| groups[row], count);
        }
        let mut order = rng.permutation(self.rows());
        let rest = order.split_off(count.min(self.rows()));
        [order, rest]
    }

    /// Whether the column of labels identifies people.
    pub fn labels_identify(&self) -> bool {
        self.keys.iter().any(|keys| keys.is_label)
    }

    /// Which columns are identifiers and why, and whose the rows are, in sentences for the user.
    pub fn identifiers(&self, people: &People) -> Vec<String> {
        let of_column = |place: usize| {
            let reason = &self.schema.columns[place].identity.as_ref()?.reason;
            Some(format!(
                "{} is an identifier, as {reason}; none of its values is kept",
                self.schema.describe_column(place)
            ))
        };
        let whose = people
            .recurring
            .iter()
            .map(|(name, _)| format!("the rows are of {} people, going by `{name}`", people.count));
        (0..self.width()).filter_map(of_column).chain(whose).collect()
    }

    /// The rows with each text that fewer than five `people` have pooled into [`OTHER`]. That goes for a table's
    /// labels too, if the model keeps `labels`.
    pub fn protected(&self, people: &People, labels: bool) -> Protected<'_> {
        let mut protected = Protected { data: Cow::Borrowed(self), notes: Vec::new() };
        if people.keeps_rare {
            return protected;
        }
        let note = |place: String, rare: usize, cells: usize| {
            let values = if rare == 1 { "value" } else { "values" };
            let rows = if cells == 1 { "row" } else { "rows" };
            format!(
                "{place} has {rare} {values} that fewer than {MIN_PEOPLE} people have, in {cells} {rows}, pooled as `{OTHER}`"
            )
        };
        for (place, column) in self.schema.columns.iter().enumerate() {
            let Notation::Category(levels) = &column.notation else { continue };
            let common = people.common_levels(self.cells(place), levels.names.len());
            if !common.contains(&false) {
                continue;
            }
            let kept = Vec::from_iter(
                (0..levels.names.len())
                    .filter(|&level| common[level] && levels.names[level] != OTHER),
            );
            let rare =
                Vec::from_iter(self.cells(place).filter(|&cell| {
                    !cell.is_nan() && kept.binary_search(&(cell as usize)).is_err()
                }));
            protected.data.to_mut().pool(place, &kept, !rare.is_empty());
            let described = self.schema.describe_column(place);
            protected.notes.extend(
                (!rare.is_empty()).then(|| note(described, count_different(&rare), rare.len())),
            );
        }
        // The classes of pictures, and the numbers of classes in a file of their own, are nobody's text.
        let is_text =
            |label: &String| self.schema.label_column.is_some() || label.parse::<i64>().is_err();
        if let Some(labels) = self.labels.as_ref().filter(|_| labels && self.schema.image.is_none())
        {
            let mut numbers = HashMap::new();
            let cells = Vec::from_iter(labels.iter().map(|label| {
                let next = numbers.len() as f64;
                if label.is_empty() || !is_text(label) {
                    f64::NAN
                } else {
                    *numbers.entry(label).or_insert(next)
                }
            }));
            let common = people.common_levels(cells.iter().copied(), numbers.len());
            let rare = Vec::from_iter(
                (0..cells.len())
                    .filter(|&row| !cells[row].is_nan() && !common[cells[row] as usize]),
            );
            for &row in &rare {
                protected.data.to_mut().labels.as_mut().expect("labels")[row] = OTHER.into();
            }
            let count = common.iter().filter(|&&is_common| !is_common).count();
            protected.notes.extend(
                (count > 0).then(|| note("the column of labels".into(), count, rare.len())),
            );
        }
        protected
    }

    /// Leaves a category with the levels that are `kept`, which are in order, and then one for any `others`.
    fn pool(&mut self, place: usize, kept: &[usize], others: bool) {
        let name = self.schema.name(place);
        for (own, column) in self.schema.columns.iter_mut().enumerate() {
            match &mut column.notation {
                Notation::Category(levels) if own == place => {
                    let names = kept.iter().map(|&level| levels.names[level].clone());
                    let names = names.chain(others.then(|| OTHER.into())).collect();
                    *levels = Levels { names, pooled: others, ..*levels };
                }
                Notation::Date(pattern) => {
                    for (_, lists) in
                        pattern.offsets.sites.iter_mut().filter(|(site, _)| *site == name)
                    {
                        *lists = kept
                            .iter()
                            .map(|&level| lists.get(level).cloned().unwrap_or_default())
                            .collect();
                    }
                }
                _ => {}
            }
        }
        self.values.renumber(place, |level| kept.binary_search(&level).unwrap_or(kept.len()));
    }

    /// Rows that [match](Self::matching) `schema`, with [`OTHER`] for each value that it has pooled, or has never seen
    /// where it pools any.
    pub fn pooled_like<'a>(mut rows: Cow<'a, Self>, schema: &Schema) -> Cow<'a, Self> {
        for (place, column) in schema.columns.iter().enumerate() {
            if let Notation::Category(levels @ Levels { pooled: true, .. }) = &column.notation
                && rows.schema.columns[place].notation != column.notation
            {
                let rows = rows.to_mut();
                rows.schema.columns[place].notation.clone_from(&column.notation);
                rows.values
                    .renumber(place, |level| level.min(levels.names.len().saturating_sub(1)));
            }
        }
        rows
    }
}

impl Values {
    /// Changes each level in a column to another that is no higher than the highest.
    pub(crate) fn renumber(&mut self, place: usize, new: impl Fn(usize) -> usize) {
        match self {
            Self::Bytes(bytes) => {
                bytes.column_mut(place).mapv_inplace(|level| new(level.into()) as u8)
            }
            Self::Reals(reals) => reals.column_mut(place).mapv_inplace(|level| {
                if level.is_nan() { level } else { new(level as usize) as f64 }
            }),
        }
    }
}
