//! Whose rows they are, and which values enough of them have.

use std::collections::{HashMap, HashSet};

use dgm_core::Rng;
use dgm_core::marginal::MIN_PEOPLE;
use dgm_data::{Data, Identifies, Keys};

/// With fewer values, a column of people may be of the staff, beside a less certain one of those whom they serve.
const CROWD: usize = 20;
/// One person may have so many phones or accounts.
const KEYS_EACH: usize = 4;

/// Which person each row is of. A person is a value of the column that identifies people, or else a row.
#[derive(Clone, Debug)]
pub struct People<'a> {
    pub(crate) data: &'a Data,
    /// The column, and each row's person, numbered from zero. `None` where nobody has two rows.
    recurring: Option<(&'a str, Vec<usize>)>,
    count: usize,
    /// Other columns of people who recur, as doctors do beside patients.
    others: Vec<&'a Keys>,
    pub(crate) keeps_rare: bool,
}

impl<'a> People<'a> {
    /// The same people, from whom nothing but identifiers is held back if `keep_rare`.
    #[must_use]
    pub fn keeping_rare(self, keep_rare: bool) -> Self {
        Self { keeps_rare: keep_rare, ..self }
    }

    /// Which person each row of `data` is of.
    pub fn of(data: &'a Data) -> Self {
        let sized = Vec::from_iter(data.keys().iter().map(|keys| (keys, keys.count())));
        let recurs = |&&(keys, size): &&(&Keys, usize)| {
            6 * size < 5 * keys.cells.iter().filter(|key| !key.is_nan()).count()
        };
        let sure = || sized.iter().filter(|(keys, _)| keys.identifies == Identifies::People);
        let most = sure().map(|&(_, size)| size).max().unwrap_or(0);
        let is_larger = |&&(_, size): &&(&Keys, usize)| most < CROWD && size > KEYS_EACH * most;
        let unsure = sized.iter().filter(recurs).filter(is_larger);
        let coarsest =
            sure().filter(|&&(_, size)| KEYS_EACH * size >= most).min_by_key(|&&(_, size)| size);
        let Some(&(subject, _)) = unsure.max_by_key(|&&(_, size)| size).or(coarsest) else {
            let (count, others) = (data.rows(), Vec::new());
            return Self { data, recurring: None, count, others, keeps_rare: false };
        };
        let is_same = |keys: &&Keys| subject.is_one_to_one_with(keys);
        let (same, others): (Vec<_>, Vec<_>) =
            sure().filter(recurs).map(|&(keys, _)| keys).partition(is_same);
        let name = &same.first().unwrap_or(&subject).name;
        let (of_rows, count) = components([subject].into_iter().chain(same), data.rows());
        let recurring = (count < data.rows()).then_some((&name[..], of_rows));
        Self { data, recurring, count, others, keeps_rare: false }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Each row's person, numbered from zero, if some have several rows and there are enough to hold some out.
    pub fn groups(&self) -> Option<&[usize]> {
        let (_, of_rows) = self.recurring.as_ref()?;
        (self.count >= MIN_PEOPLE).then_some(of_rows)
    }

    /// The places of about `count` rows that are those of whole people, and of the rest, each in random order.
    pub fn hold_out(&self, count: usize, rng: &mut Rng) -> [Vec<usize>; 2] {
        let rows = self.data.rows();
        if let Some(groups) = self.groups() {
            return rng.shuffle(rows).split_groups(|row| groups[row], count);
        }
        let mut order = rng.permutation(rows);
        let rest = order.split_off(count.min(rows));
        [order, rest]
    }

    /// Whether the column of labels identifies them.
    pub fn are_named_by_labels(&self) -> bool {
        self.data.keys().iter().any(|keys| keys.is_label)
    }

    /// Which columns are identifiers and why, and whose the rows are, in sentences for the user.
    pub fn describe(&self) -> Vec<String> {
        let schema = self.data.schema();
        let of_column = |place: usize| {
            let reason = &schema.columns[place].identity.as_ref()?.reason;
            let column = schema.describe_column(place);
            Some(format!("{column} is an identifier, as {reason}; none of its values is kept"))
        };
        let whose = self
            .recurring
            .iter()
            .map(|(name, _)| format!("the rows are of {} people, going by `{name}`", self.count));
        (0..schema.width()).filter_map(of_column).chain(whose).collect()
    }

    fn are_rows(&self) -> bool {
        self.recurring.is_none() && self.others.is_empty()
    }

    /// Whether at least five people have each of the first `levels` among a column's `cells`.
    pub(crate) fn common_levels(
        &self,
        cells: impl Iterator<Item = f64> + Clone,
        levels: usize,
    ) -> Vec<bool> {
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
            let everyone = keys.count();
            let (theirs, pairs) =
                held_by(cells.clone().zip(keys.cells.iter().copied()), least.min(everyone));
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
        move |value, count| match &common {
            Some(common) => common.contains(&(value + 0.0).to_bits()),
            None => count >= least,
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
