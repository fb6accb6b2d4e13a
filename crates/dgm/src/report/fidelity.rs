//! The checks of each column's distribution, and of how pairs of columns go together.

use dgm_core::Var;
use dgm_core::ndarray::{Array2, ArrayView1};
use dgm_data::{Data, Notation};
use dgm_table::{People, Variables};

use super::shares::{Shares, critical_square};
use super::verdict::Check;
use super::{counted, percent};

/// The largest differences that do not matter: in a share, as Cohen's h, and in a correlation.
const SHARE_TOLERANCE: f64 = 0.2;
const CORRELATION_TOLERANCE: f64 = 0.15;
/// A category's rarer values are counted together.
const LEVELS: usize = 32;
/// The most scores of one variable, and of all, that are correlated.
const SCORES_EACH: usize = 8;
const SCORES: usize = 1200;
/// The most multiplications in one matrix of correlations.
const WORK: usize = 3_000_000_000;

/// A number for each cell of a variable, with which others can be correlated.
#[derive(Clone, Copy)]
enum Score {
    Rank,
    /// How far the rank is from the middle, for a dependence that falls and then rises. It is the rank among both
    /// sides together, since ties near the middle would make each side's own differ by chance.
    Extremity,
    IsGap,
    IsLevel(usize),
}

struct Variable<'a> {
    name: String,
    sources: [usize; 2],
    /// A category's values.
    levels: Option<&'a [String]>,
    /// Its real cells, and its sampled ones.
    sides: [Vec<f64>; 2],
    /// Each score that varies on both sides, standardised on each.
    scores: Vec<(Score, [Vec<f32>; 2])>,
    /// How many independent rows each side is worth. It is fewer where a person's rows are alike.
    sizes: [f64; 2],
}

/// The outcome of one test among the many of a check.
struct Difference {
    /// Its size, as a multiple of the tolerance.
    size: f64,
    /// The square of its standard score.
    evidence: f64,
    /// The variables that it is of.
    subject: [usize; 2],
    what: What,
    /// The figure in real rows, and in samples.
    figures: [f64; 2],
}

#[derive(Clone, Copy)]
enum What {
    Gaps,
    Bin(usize),
    LowBins,
    Correlation([Score; 2]),
}

pub struct Comparison<'a> {
    variables: Vec<Variable<'a>>,
    people: &'a People<'a>,
}

fn sorted<'a>(cells: impl IntoIterator<Item = &'a f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(cells.into_iter().copied().filter(|cell| !cell.is_nan()));
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Each cell's rank, from −½ to ½; 0 for a gap.
pub fn ranks(cells: &[f64]) -> Vec<f64> {
    let mut order =
        Vec::from_iter(cells.iter().copied().zip(0..).filter(|(cell, _)| !cell.is_nan()));
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut below) = (vec![0.0; cells.len()], 0);
    for tied in order.chunk_by(|a, b| a.0 == b.0) {
        let rank = (2 * below + tied.len()) as f64 / (2 * order.len()) as f64 - 0.5;
        tied.iter().for_each(|&(_, row): &(f64, usize)| ranks[row] = rank);
        below += tied.len();
    }
    ranks
}

impl Score {
    /// With mean 0 and variance 1, unless it is constant. A gap has a number's mean score.
    fn of(self, cells: &[f64], ranks: &[f64]) -> Option<Vec<f32>> {
        let score = |(&cell, &rank): (&f64, &f64)| match self {
            Self::Rank => rank,
            Self::Extremity if cell.is_nan() => 0.25,
            Self::Extremity => rank.abs(),
            Self::IsGap => cell.is_nan().into(),
            Self::IsLevel(level) => (cell == level as f64).into(),
        };
        let scores = Vec::from_iter(cells.iter().zip(ranks).map(score));
        let view = ArrayView1::from(&scores);
        let (mean, std) = (view.mean()?, view.std(0.0));
        (std > 1e-9).then(|| scores.iter().map(|score| ((score - mean) / std) as f32).collect())
    }
}

/// Kish's design effect: how many times the variance of the mean of standardised `scores` is that of independent rows.
fn design_effect(scores: &[f32], people: &People) -> f64 {
    let Some(groups) = people.groups() else { return 1.0 };
    let mut sums = vec![0.0; people.count()];
    groups.iter().zip(scores).for_each(|(&person, &score)| sums[person] += f64::from(score));
    sums.iter().map(|sum| sum * sum).sum::<f64>() / scores.len() as f64
}

impl<'a> Variable<'a> {
    fn new(all: &'a Variables, index: usize, people: &[People; 2]) -> Self {
        let (schema, sides) =
            (all.sides[0].schema(), all.sides.each_ref().map(|rows: &Data| rows.column(index)));
        let levels = match &schema.columns[index].notation {
            Notation::Category(levels) => Some(&levels.names[..]),
            _ => None,
        };
        let is_varied = || sorted(&sides[0]).chunk_by(|a, b| a == b).count() > 8;
        let mut kinds = match levels {
            // The second of two levels says nothing more.
            Some(names) => (0..if names.len() == 2 { 1 } else { names.len().min(SCORES_EACH) })
                .map(Score::IsLevel)
                .collect(),
            None => Vec::from_iter(
                [Score::Rank].into_iter().chain(is_varied().then_some(Score::Extremity)),
            ),
        };
        kinds.insert(kinds.len().min(1), Score::IsGap);
        let (own, together) = (sides.each_ref().map(|cells| ranks(cells)), ranks(&sides.concat()));
        let together: [&[f64]; 2] = together.split_at(sides[0].len()).into();
        let score = |kind: Score, side: usize| match kind {
            Score::Extremity => kind.of(&sides[side], together[side]),
            _ => kind.of(&sides[side], &own[side]),
        };
        let scores = Vec::from_iter(
            kinds.into_iter().map(|kind| (kind, [0, 1].map(|side| score(kind, side)))),
        );
        let sizes = [0, 1].map(|side| {
            let effects = scores
                .iter()
                .filter_map(|(_, both)| Some(design_effect(both[side].as_ref()?, &people[side])));
            // A constant could be one for each person.
            effects.reduce(f64::max).map_or(people[side].count() as f64, |effect| {
                sides[side].len() as f64 / effect.max(1.0)
            })
        });
        let scores = scores
            .into_iter()
            .filter_map(|(kind, [real, sampled])| Some((kind, [real?, sampled?])))
            .collect();
        Self { name: schema.name(index), sources: all.sources[index], levels, sides, scores, sizes }
    }

    fn is_wait(&self) -> bool {
        self.sources[0] != self.sources[1]
    }

    /// The differences in the shares of its gaps, of each bin, and of all the bins up to each. A number's bins are the
    /// quantiles of both sides together and the ranges between them, so a value that is common has its own.
    fn differences(&self, index: usize) -> Vec<Difference> {
        let values = sorted(self.sides.iter().flatten());
        let quantiles = [1, 2].into_iter().chain((4..=60).step_by(4)).chain([62, 63]);
        let mut cuts =
            Vec::from_iter(quantiles.filter_map(|at| values.get(at * values.len() / 64).copied()));
        cuts.dedup();
        let bin = |cell: f64| match self.levels {
            Some(_) => (cell as usize).min(LEVELS),
            None => {
                cuts.partition_point(|&cut| cut < cell) + cuts.partition_point(|&cut| cut <= cell)
            }
        };
        let (mut gaps, mut bins) = ([0; 2], vec![[0; 2]; LEVELS.max(2 * cuts.len()) + 1]);
        for (side, cells) in self.sides.iter().enumerate() {
            cells.iter().for_each(|&cell| {
                if cell.is_nan() { gaps[side] += 1 } else { bins[bin(cell)][side] += 1 }
            });
        }
        let mut below = [0; 2];
        let of_bins =
            bins.into_iter().enumerate().filter(|(_, counts)| *counts != [0; 2]).flat_map(
                |(bin, counts)| {
                    below = [below[0] + counts[0], below[1] + counts[1]];
                    [(What::LowBins, below), (What::Bin(bin), counts)]
                },
            );
        let difference = |(what, counts): (What, [usize; 2])| {
            let figures = [0, 1].map(|side| counts[side] as f64 / self.sides[side].len() as f64);
            let shares = Shares { shares: figures, sizes: self.sizes };
            Difference {
                size: shares.effect() / SHARE_TOLERANCE,
                evidence: shares.evidence(),
                subject: [index; 2],
                what,
                figures,
            }
        };
        of_bins.chain([(What::Gaps, gaps)]).map(difference).collect()
    }
}

/// Keeps those of the `differences` that matter and are not chance, among so many `tests`, with the largest first.
fn faults(differences: impl Iterator<Item = Difference>, tests: usize) -> Vec<Difference> {
    let critical = critical_square(tests);
    let mut faults =
        Vec::from_iter(differences.filter(|own| own.size > 1.0 && own.evidence > critical));
    faults.reverse();
    faults.sort_by(|a, b| b.size.total_cmp(&a.size));
    faults
}

impl<'a> Comparison<'a> {
    /// `people` are those of the real rows, and of the samples.
    pub fn new(all: &'a Variables, people: &'a [People<'a>; 2]) -> Self {
        let variables = dgm_core::map_ranges(all.sources.len(), 1, |index| {
            Variable::new(all, index.start, people)
        });
        Self { variables, people: &people[0] }
    }

    /// The faults in the distributions of the waits, or of the other variables.
    fn distributions(&self, of_waits: bool) -> Vec<Difference> {
        let chosen = self.variables.iter().enumerate().filter(|(_, own)| own.is_wait() == of_waits);
        let all = Vec::from_iter(chosen.flat_map(|(index, own)| own.differences(index)));
        let tests = all.len();
        faults(all.into_iter(), tests)
    }

    pub fn columns(&self) -> Check {
        self.check(
            "columns",
            "column",
            &self.distributions(false),
            "Each column has the real rows' distribution",
        )
    }

    /// `None` for a table of one column.
    pub fn pairs(&self) -> Option<Check> {
        let first = self.variables.first()?.sources;
        self.variables.iter().find(|own| own.sources != first)?;
        let each = (SCORES / self.variables.len()).max(1);
        let scores =
            self.variables.iter().enumerate().flat_map(|(index, own)| {
                own.scores.iter().take(each).map(move |score| (index, score))
            });
        let scores = Vec::from_iter(scores.take(SCORES));
        let width = scores.len();
        let rows = self.variables[0]
            .sides
            .each_ref()
            .map(|cells| cells.len().min(WORK / width.max(1).pow(2)));
        // The mean of each product of two scores is their correlation, and the mean of its square gives the noise.
        let moments = [0, 1].map(|side| {
            let x = Var::<f32>::from(&Array2::from_shape_fn((width, rows[side]), |(at, row)| {
                scores[at].1.1[side][row]
            }));
            [x.square(), x].map(|x| {
                if width > 0 {
                    (x.matmul(&x.transpose()) / rows[side] as f64).to_matrix()
                } else {
                    Array2::zeros((0, 0))
                }
            })
        });
        let difference = |[a, b]: [usize; 2]| {
            let subject = [scores[a].0, scores[b].0];
            let [x, y] = subject.map(|index| &self.variables[index]);
            let figures = moments.each_ref().map(|[_, means]| f64::from(means[[a, b]]));
            // The larger of the two sides' variances, as a few rows may lack the rare cases that make it.
            let variance = [0, 1]
                .map(|side| f64::from(moments[side][0][[a, b]]) - figures[side].powi(2))
                .into_iter()
                .fold(1.0, f64::max);
            let noise = [0, 1]
                .map(|side| variance / x.sizes[side].min(y.sizes[side]).min(rows[side] as f64));
            let gap = (figures[0] - figures[1]).abs();
            (x.sources != y.sources).then(|| Difference {
                size: gap / CORRELATION_TOLERANCE,
                evidence: gap * gap / (noise[0] + noise[1]),
                subject,
                what: What::Correlation([scores[a].1.0, scores[b].1.0]),
                figures,
            })
        };
        let pairs = (0..width).flat_map(|b| (0..b).map(move |a| [a, b]));
        let mut found = self.distributions(true);
        found.extend(faults(pairs.filter_map(difference), width * width / 2));
        let compared = match self.variables.len() > SCORES {
            true => format!("The first {SCORES} columns go together as in real rows"),
            false => "Each pair of columns goes together as in real rows".into(),
        };
        Some(self.check("pairs", "pair", &found, &compared))
    }

    fn check(
        &self,
        name: &'static str,
        unit: &str,
        faults: &[Difference],
        otherwise: &str,
    ) -> Check {
        let Some(worst) = faults.first() else {
            return Check::made(
                name,
                true,
                format!(
                    "{otherwise}, as far as {} real rows can show.",
                    self.variables[0].sides[0].len()
                ),
            );
        };
        let mut subjects = Vec::from_iter(faults.iter().map(|fault| fault.subject));
        subjects.sort_unstable();
        subjects.dedup();
        let (count, lead) = (
            counted(subjects.len(), unit),
            if subjects.len() == 1 { "differs:" } else { "differ. The worst:" },
        );
        Check::made(name, false, format!("{count} {lead} {}.", self.describe(worst)))
    }

    /// It gives no number from the rows, which could be one person's.
    fn describe(&self, Difference { subject, what, figures, .. }: &Difference) -> String {
        let [x, y] = subject.map(|index| &self.variables[index]);
        let (name, [real, sampled]) = (&x.name, figures.map(percent));
        let part = match (*what, x.levels) {
            (What::Correlation([of_x, of_y]), _) => {
                let ([x, y], [real, sampled]) = ([self.name(x, of_x), self.name(y, of_y)], figures);
                return format!(
                    "{x} and {y} correlate at {real:.2} in real rows, but {sampled:.2} in samples"
                );
            }
            (What::Gaps, _) => self.name(x, Score::IsGap),
            (What::Bin(LEVELS), Some(_)) => format!("a rare value of `{name}`"),
            (What::Bin(level), Some(_)) => self.name(x, Score::IsLevel(level)),
            (What::LowBins, Some(_)) => format!("a set of values of `{name}`"),
            (What::Bin(_), None) => format!("one narrow range of `{name}`"),
            (What::LowBins, None) => format!("the low end of `{name}`"),
        };
        format!("{part} accounts for {real} of real rows, but {sampled} of samples")
    }

    /// A level is named only if enough real people have it.
    fn name(
        &self,
        Variable { name, levels, sides: [real, _], .. }: &Variable,
        score: Score,
    ) -> String {
        let is_common = |level: f64| {
            self.people.may_keep(real.iter().copied())(
                level,
                real.iter().filter(|&&cell| cell == level).count(),
            )
        };
        match (score, levels) {
            (Score::IsLevel(level), Some(names)) if is_common(level as f64) => {
                format!("`{name} = {}`", names[level])
            }
            (Score::IsLevel(_), _) => format!("one value of `{name}`"),
            (Score::IsGap, _) => format!("a gap in `{name}`"),
            (Score::Extremity, _) => format!("an extreme `{name}`"),
            (Score::Rank, _) => format!("`{name}`"),
        }
    }
}
