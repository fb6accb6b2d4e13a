//! Writing a rule.

use dgm_data::{Field, Notation, Schema};

use super::{FIELDS, WEEKDAYS};
use crate::rules::{Operand, Relation, Rule, Sum, Test};

/// `text` as one token.
fn quoted(text: &str, is_name: bool) -> String {
    let is_word = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    match is_word && !(is_name && text.parse::<f64>().is_ok()) {
        true => text.into(),
        false => format!("\"{}\"", text.replace('"', "\"\"")),
    }
}

fn name(place: usize, schema: &Schema) -> String {
    quoted(&schema.name(place), true)
}

fn value(place: usize, value: f64, schema: &Schema) -> String {
    match schema.columns[place].notation {
        Notation::Number(_) => value.to_string(),
        _ => quoted(&schema.spell(place, value), false),
    }
}

fn operand(operand: Operand, schema: &Schema) -> String {
    let name = name(operand.place, schema);
    match FIELDS.iter().find(|own| Some(own.1) == operand.field) {
        Some((field, _)) => format!("{field}({name})"),
        None => name,
    }
}

/// One side of a sum, with what is added before what is taken away.
fn side(terms: impl Iterator<Item = (usize, f64)>, constant: f64, schema: &Schema) -> String {
    let mut terms = Vec::from_iter(terms.map(|(place, weight)| match weight.abs() {
        1.0 => (weight < 0.0, name(place, schema)),
        size => (weight < 0.0, format!("{size} * {}", name(place, schema))),
    }));
    terms.sort_by_key(|term| term.0);
    terms.extend(
        (constant != 0.0 || terms.is_empty()).then(|| (constant < 0.0, constant.abs().to_string())),
    );
    let signed = terms.into_iter().enumerate().map(|(index, (is_negative, text))| {
        format!("{}{text}", [["", "-"], [" + ", " - "]][index.min(1)][usize::from(is_negative)])
    });
    signed.collect()
}

fn sum(sum: &Sum, schema: &Schema) -> String {
    let (result, weight) = sum.terms[sum.terms.len() - 1];
    let relation = match (sum.relation, weight > 0.0) {
        (Relation::Equal, _) => "=",
        (Relation::AtLeast, true) => ">=",
        (Relation::AtLeast, false) => "<=",
        (Relation::Above, true) => ">",
        (Relation::Above, false) => "<",
    };
    if sum.terms.len() == 1 {
        return format!(
            "{} {relation} {}",
            name(result, schema),
            value(result, 0.0 - sum.constant / weight, schema)
        );
    }
    // The parts of a whole stand together, and any other result stands alone.
    let is_whole = sum.terms.iter().all(|term| term.1 * weight > 0.0);
    let mut terms =
        Vec::from_iter(sum.terms.iter().map(|&(place, own)| (place, own * weight.signum())));
    terms.sort_by_key(|term| term.0);
    let (left, right): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|term| is_whole || term.0 == result);
    let right = side(
        right.into_iter().map(|(place, own)| (place, -own)),
        -sum.constant * weight.signum(),
        schema,
    );
    format!("{} {relation} {right}", side(left.into_iter(), 0.0, schema))
}

pub fn write(rule: &Rule, schema: &Schema) -> String {
    let name = |place: usize| name(place, schema);
    let names = |places: &[usize]| Vec::from_iter(places.iter().copied().map(name));
    match rule {
        Rule::OneHot { places, is_optional } => {
            format!("{} {} 1", names(places).join(" + "), if *is_optional { "<=" } else { "=" })
        }
        Rule::Sum(own) => sum(own, schema),
        Rule::Product(product) => {
            let [a, b, result] = product.places.map(name);
            let scale =
                if product.scale == 1.0 { String::new() } else { format!("{} * ", product.scale) };
            format!("{result} = {scale}{a} {} {b}", if product.divides { '/' } else { '*' })
        }
        Rule::Lookup(lookup) => {
            let keys = Vec::from_iter(lookup.keys.iter().map(|&key| operand(key, schema)));
            format!("{} = f({})", name(lookup.result), keys.join(", "))
        }
        Rule::Implication(own) => {
            let then = own.value.map_or("is empty".into(), |own_value| {
                format!("= {}", value(own.result, own_value, schema))
            });
            let test = match own.test {
                Test::Is => "=",
                Test::AtMost => "<=",
                Test::AtLeast => ">=",
            };
            format!(
                "{} {then} if {} {test} {}",
                name(own.result),
                name(own.key),
                value(own.key, own.threshold, schema)
            )
        }
        Rule::Calendar(calendar) => {
            let word = |value: u8| match WEEKDAYS.get(usize::from(value)) {
                Some(&day) if calendar.part.field == Some(Field::Weekday) => day.into(),
                _ => value.to_string(),
            };
            let runs =
                calendar.values.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(
                    |run| match *run {
                        [first, .., last] => format!("{}..{}", word(first), word(last)),
                        _ => word(run[0]),
                    },
                );
            format!("{} in {}", operand(calendar.part, schema), Vec::from_iter(runs).join(", "))
        }
        Rule::Key(places) => format!("unique({})", names(places).join(", ")),
    }
}
