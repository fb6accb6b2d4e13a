//! Which columns are drawn before which.

use super::Rule;
use crate::layout::Stepping;

/// For each column, those that come before it. There is no cycle.
#[derive(Clone)]
pub struct Precedence {
    pub after: Vec<Vec<usize>>,
    /// Whether a rule computes the column.
    pub is_result: Vec<bool>,
    /// The columns from this one on are given, and so come after none.
    given: usize,
}

impl Precedence {
    pub fn new(width: usize) -> Self {
        Self { after: vec![Vec::new(); width], is_result: vec![false; width], given: width }
    }

    /// Likewise, but if the rows are `steps`, whether one is the last is settled last.
    pub fn of_steps(width: usize, steps: Option<&Stepping>) -> Self {
        let mut precedence = Self::new(width);
        if let Some(steps) = steps {
            precedence.given = steps.previous(0);
            precedence.is_result[precedence.given..].fill(true);
            precedence.after[steps.end()] = (0..steps.own).collect();
        }
        precedence
    }

    /// Whether any of `columns` is `earlier`, or must come after it.
    pub fn follows(&self, columns: &[usize], earlier: usize) -> bool {
        let (mut stack, mut is_seen) = (columns.to_vec(), vec![false; self.after.len()]);
        while let Some(column) = stack.pop() {
            if !std::mem::replace(&mut is_seen[column], true) {
                stack.extend(&self.after[column]);
            }
        }
        is_seen[earlier]
    }

    /// Puts `later` after the `earlier` columns, unless that would make a cycle.
    pub fn put(&mut self, later: usize, earlier: &[usize]) -> bool {
        let is_possible = later < self.given && !self.follows(earlier, later);
        if is_possible {
            self.after[later].extend(earlier);
            self.after[later].sort_unstable();
            self.after[later].dedup();
        }
        is_possible
    }

    /// Makes way for `rule`. It fails if the rule would compute a column that another computes, or that its operands
    /// depend on. So a rule that follows from those before it fails.
    pub fn add(&mut self, rule: &Rule) -> bool {
        let places = rule.places();
        let (&result, operands) = places.split_last().expect("a rule has a column");
        match rule {
            _ if rule.is_equation() || matches!(rule, Rule::Lookup(_)) => {
                let is_free = !self.is_result[result] && self.put(result, operands);
                self.is_result[result] |= is_free;
                is_free
            }
            Rule::Implication(implication) if implication.value.is_none() => {
                self.put(result, operands)
            }
            // An order can be kept from either end, so it is welcome even where its result must come first.
            Rule::Sum(_) => {
                self.put(result, operands);
                true
            }
            _ => true,
        }
    }
}
