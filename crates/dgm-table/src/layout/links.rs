//! What the network is told of the rules.

use dgm_ar::Links;

use super::{Layout, Source, Stepping};
use crate::rules::{Precedence, Rule};

/// In a longer sum, training seldom shows all the terms but one.
const MOST_TERMS: usize = 8;

impl Layout {
    /// The order in which the table's `width` columns are drawn.
    pub(super) fn precedence(&self, width: usize) -> Precedence {
        let mut precedence = Precedence::of_steps(width, self.steps.as_ref());
        for rule in &self.rules.list {
            precedence.add(rule);
        }
        // Where a result is given, the last of its operands must make it come out. So the freest one is drawn last.
        for rule in self.rules.list.iter().filter(|rule| rule.is_equation()) {
            let places = rule.places();
            let operands = places[..places.len() - 1].iter().copied();
            let (computed, free): (Vec<_>, Vec<_>) =
                operands.partition(|&place| precedence.is_result[place]);
            for &place in &free {
                precedence.put(place, &computed);
            }
            if let (Rule::Product(_), &[fine, coarse]) = (rule, &free[..]) {
                precedence.put(fine, &[coarse]);
            }
        }
        precedence
    }

    /// The links of each of the network's columns, or none if there are none.
    pub(crate) fn links(&self) -> Vec<Links> {
        let width =
            self.modelled.places().iter().copied().chain(self.steps.as_ref().map(Stepping::end));
        let width = width.max().map_or(0, |last| last + 1);
        let (columns, precedence) = (self.columns_by_place(width), self.precedence(width));
        let numbers =
            |places: &[usize]| Vec::from_iter(places.iter().filter_map(|&place| columns[place]));
        let mut links = Vec::from_iter(self.sources.iter().map(|&source| match source {
            Source::Cell(place) => {
                Links { after: numbers(&precedence.after[place]), ..Links::default() }
            }
            Source::OneHot(_) => Links::default(),
            _ => Links { sources: numbers(&self.places_of(source)), ..Links::default() },
        }));
        for (links, &source) in links.iter_mut().zip(&self.sources) {
            links.is_given = self.places_of(source).into_iter().all(|place| self.is_given(place));
            links.is_partial = matches!(source, Source::Repeats(_) | Source::Days(_));
        }
        for terms in self
            .rules
            .list
            .iter()
            .filter(|rule| rule.is_equation())
            .map(|rule| numbers(&rule.places()))
        {
            for &term in
                terms.iter().rev().take(if terms.len() > MOST_TERMS { 1 } else { MOST_TERMS })
            {
                links[term]
                    .determined_by
                    .push(terms.iter().copied().filter(|&other| other != term).collect());
            }
        }
        if links.iter().all(|own| *own == Links::default()) { Vec::new() } else { links }
    }
}
