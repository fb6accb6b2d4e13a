//! Drawing one step after another, for many sequences at once.

use dgm_core::Rng;
use dgm_data::Schema;

use super::Hierarchical;
use super::history::{FARTHEST, History, Position};
use super::rows::lay_out;
use crate::tabular::Reach;

/// So many sequences are drawn together, or fewer if they would have more cells than this.
const TOGETHER: usize = 4096;
const MOST_CELLS: usize = 1 << 23;

/// How many sequences of about so many `cells` to draw together.
pub fn together(cells: usize) -> usize {
    (MOST_CELLS / cells.max(1)).clamp(1, TOGETHER)
}

/// A sequence that is being drawn.
#[derive(Clone)]
pub struct Rollout {
    /// The cells that its steps are given of their head.
    pub head: Vec<f64>,
    /// The own cells that its next step has already.
    pub next: Vec<f64>,
    /// The own cells of its last step, and the running sums of the features of the last few.
    pub previous: Vec<f64>,
    pub sums: Vec<i32>,
    /// That of its next step. It stops when the index reaches the length.
    pub at: Position,
    /// The own cells of the steps that have been drawn, and how many those are.
    pub drawn: Vec<f64>,
    pub count: usize,
}

impl Rollout {
    /// One that has no steps yet, and will have at most `length`.
    pub fn new(head: Vec<f64>, length: usize, history: &History) -> Self {
        let at = Position { index: 0, length, is_placed: false };
        Self {
            head,
            next: Vec::new(),
            previous: Vec::new(),
            sums: vec![0; history.width],
            at,
            drawn: Vec::new(),
            count: 0,
        }
    }

    /// The own cells of the steps that have been drawn.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        let own = self.drawn.len() / self.count.max(1);
        (0..self.count).map(move |step| &self.drawn[step * own..][..own])
    }
}

/// How steps are drawn.
#[derive(Clone, Copy)]
pub struct Rolling<'a> {
    /// The number of their table, and its columns as its network has them.
    pub number: usize,
    pub schema: &'a Schema,
    /// Whether a sequence may end before its length.
    pub may_end: bool,

    pub reach: Reach,
    /// The one member of the ensemble that draws every step, if each step does not pick its own.
    pub member: Option<usize>,
    /// The first index from which steps may come at any time.
    pub undated_from: usize,
}

impl Hierarchical<'_> {
    /// Takes each of the `rollouts` to its end. It tells `observer` how many steps each has drawn at most.
    pub(super) fn roll<'r>(
        &self,
        rollouts: impl IntoIterator<Item = &'r mut Rollout>,
        how: Rolling,
        rng: &mut Rng,
        observer: &dyn Fn(usize),
    ) {
        let steps = &self.hierarchy.steps[how.number];
        let (own, history) =
            (steps.places.len(), History::new(steps, self.network(how.number).marginals()));
        let (mut live, carried) = (Vec::from_iter(rollouts), steps.carried());
        for done in 0.. {
            live.retain(|rollout| rollout.at.index < rollout.at.length);
            let Some(first) = live.first() else { break };
            let (is_undated, mut conditions) = (first.at.index >= how.undated_from, Vec::new());
            let cells = Vec::from_iter(live.iter().map(|rollout| {
                history.condition(&rollout.sums, rollout.at, None, &mut conditions);
                lay_out(own, &rollout.next, &rollout.previous, &rollout.head)
            }));
            let tabular = self.steps(how.number, how.schema).of_steps(&conditions, is_undated);
            let tabular = tabular.reaching(if first.at.index == 0 && !is_undated {
                Reach::None
            } else {
                how.reach
            });
            for (rollout, cells) in
                live.iter_mut().zip(tabular.draw_steps(&cells, how.may_end, how.member, rng))
            {
                let (sums, kept) = (&mut rollout.sums, (FARTHEST + 1) * history.width);
                if sums.len() > 2 * kept {
                    sums.drain(..sums.len() - kept);
                }
                let start = sums.len();
                history.features(&cells, how.schema, sums);
                history.accumulate(sums, start);
                rollout.drawn.extend(&cells[..own]);
                (rollout.next, rollout.previous) = (Vec::new(), cells[..own].into());
                for &place in carried.iter().filter(|&&place| cells[place].is_nan()) {
                    rollout.previous[place] = cells[steps.layout.stepping().previous(place)];
                }
                (rollout.count, rollout.at.index) = (rollout.count + 1, rollout.at.index + 1);
                if cells[own] == 1.0 {
                    rollout.at.length = rollout.at.index;
                }
            }
            observer(done + 1);
        }
    }
}
