//! Taking in the rules that a user states.

use dgm_data::Result;

use super::Found;
use super::lookups::tabulated;
use super::sums::solutions;
use crate::rules::{Relation, Rule, Rules, Sum, text};

/// The one-hot group that `sum` states, if it does.
fn as_one_hot(sum: &Sum, found: &Found) -> Option<Rule> {
    let weight = sum.terms[0].1;
    let is_bit = |&(place, own): &(usize, f64)| {
        own == weight
            && found
                .evidence
                .data
                .cells(place)
                .all(|cell| cell == 0.0 || cell == 1.0 || cell.is_nan())
    };
    let is_optional = sum.relation == Relation::AtLeast && weight < 0.0;
    let is_group = sum.terms.len() > 1
        && sum.constant == -weight
        && (is_optional || sum.relation == Relation::Equal);
    let places = sum.terms.iter().map(|term| term.0).collect();
    (is_group && sum.terms.iter().all(is_bit)).then_some(Rule::OneHot { places, is_optional })
}

/// The forms that a rule may take, best first, with its tolerance or its entries from the rows.
fn forms(rule: Rule, is_alone: bool, found: &Found) -> Vec<Rule> {
    let evidence = found.evidence;
    match rule {
        Rule::Sum(sum) => {
            if let Some(group) = as_one_hot(&sum, found).filter(|_| is_alone) {
                return vec![group];
            }
            // What stands alone on its side is the result, and otherwise the greater side of an order.
            let is_lone = |sum: &Sum| {
                let weight = sum.terms[sum.terms.len() - 1].1;
                let alike = sum.terms.iter().filter(|term| term.1 * weight > 0.0).count();
                alike == 1 && (weight > 0.0 || sum.terms.len() > 2)
            };
            let mut sums = solutions(&sum, evidence);
            let is_date = |sum: &Sum| evidence.pattern(sum.terms[sum.terms.len() - 1].0).is_some();
            sums.sort_by_key(|sum| {
                (sum.relation == Relation::Equal && is_date(sum), !is_lone(sum))
            });
            let with_tolerance = |mut sum: Sum| {
                let each = sum
                    .terms
                    .iter()
                    .map(|&(place, weight)| weight.abs() * evidence.profile(place).rounding());
                let (own, all) =
                    (each.clone().next_back().unwrap_or(0.0), each.clone().sum::<f64>());
                sum.tolerance =
                    if sum.relation == Relation::Equal { own } else { each.fold(all, f64::min) };
                let wide = Sum { tolerance: all, choices: (all / own).round(), ..sum.clone() };
                let is_kept =
                    |sum: &Sum| evidence.tally(&Rule::Sum(sum.clone()), super::MISTAKES).is_some();
                Rule::Sum(if sum.relation == Relation::Equal && !is_kept(&sum) && is_kept(&wide) {
                    wide
                } else {
                    sum
                })
            };
            sums.into_iter().map(with_tolerance).collect()
        }
        Rule::Product(mut product) => {
            product.tolerance = evidence.profile(product.places[2]).rounding();
            vec![Rule::Product(product)]
        }
        Rule::Lookup(lookup) => {
            vec![Rule::Lookup(tabulated(lookup.keys, lookup.result, evidence).0)]
        }
        rule => vec![rule],
    }
}

pub(super) fn add(found: &mut Found, texts: &[String]) -> Result<()> {
    let evidence = found.evidence;
    let fault =
        |text: &str, problem: &str| evidence.data.error(format!("the rule `{text}`: {problem}"));
    let read =
        |text: &String| text::read(text, evidence.schema).map_err(|problem| fault(text, &problem));
    let rules = texts.iter().map(read).collect::<Result<Vec<_>>>()?;
    let named = Vec::from_iter(rules.iter().flat_map(Rule::places));
    for (rule, text) in rules.into_iter().zip(texts) {
        let places = rule.places();
        if let Some(&place) = places.iter().find(|&&place| evidence.try_profile(place).is_none()) {
            return Err(fault(
                text,
                &format!("{} is not modelled", evidence.schema.describe_column(place)),
            ));
        }
        if matches!(rule, Rule::Key(_))
            && found.list.iter().any(|other| matches!(other, Rule::Key(_)))
        {
            return Err(fault(text, "a table can have only one key"));
        }
        let is_alone = named.iter().filter(|place| places.contains(place)).count() == places.len();
        if !forms(rule, is_alone, found).into_iter().any(|rule| found.insist(rule)) {
            return Err(fault(text, "its columns are all fixed by the rules before it"));
        }
        let rule = &found.list[found.list.len() - 1];
        let rules = Rules { list: vec![rule.clone()], sentinels: evidence.sentinels.clone() };
        if rules.breaches(evidence.data)[0] == evidence.data.rows() {
            return Err(fault(text, "no row keeps it"));
        }
    }
    Ok(())
}
