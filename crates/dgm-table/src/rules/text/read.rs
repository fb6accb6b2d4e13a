//! Reading a rule.

use dgm_data::{Field, Notation, Schema};

use super::tokens::Token::{self, Quoted, Symbol, Word};
use super::tokens::tokens;
use super::{FIELDS, WEEKDAYS};
use crate::rules::{Calendar, Implication, Lookup, Operand, Product, Relation, Rule, Sum, Test};

const FORMS: &str = "write it like `end >= start`, `total = net + tip`, `net = price * count`, `aisle = f(product)`, \
    `spouse is empty if married = no`, `weekday(day) in Mon..Fri` or `unique(shop, day)`";

type Result<T> = std::result::Result<T, String>;

fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Word(own) if own.eq_ignore_ascii_case(word))
}

fn column(token: &Token, schema: &Schema) -> Result<usize> {
    let (Word(name) | Quoted(name)) = token else { return Err(FORMS.into()) };
    schema.find(name)
}

/// A cell of the column at `place`.
fn value(tokens: &[Token], place: usize, schema: &Schema) -> Result<f64> {
    let words = tokens.iter().map(|token| match token {
        Word(text) | Quoted(text) => format!("{text} "),
        Symbol(symbol) => symbol.to_string(),
    });
    schema.parse(place, &String::from_iter(words))
}

fn operand(tokens: &[Token], schema: &Schema) -> Result<Operand> {
    match tokens {
        [name] => Ok(column(name, schema)?.into()),
        [field, Symbol("("), name, Symbol(")")] => {
            let (place, field) =
                (column(name, schema)?, FIELDS.iter().find(|own| is_word(field, own.0)));
            let field =
                field.ok_or("the parts of a date are year, month, day, week, weekday and hour")?.1;
            match schema.columns[place].notation {
                Notation::Date(_) => Ok(Operand { place, field: Some(field) }),
                _ => Err(format!("{} is not a date", schema.describe_column(place))),
            }
        }
        _ => Err(FORMS.into()),
    }
}

fn list(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    tokens.split(|token| *token == Symbol(","))
}

fn calendar(part: Operand, runs: &[Token]) -> Result<Rule> {
    let limits = Calendar::FIELDS.into_iter().find(|own| Some(own.0) == part.field);
    let (field, first, last) =
        limits.ok_or("`in` takes the weekday, hour, day or month of a date")?;
    let read = |token: &Token| {
        let (value, expected) = match (field, token) {
            (Field::Weekday, _) => (
                WEEKDAYS.iter().position(|day| is_word(token, day)).map(|day| day as u8),
                WEEKDAYS.join(", "),
            ),
            (_, Word(text)) => (text.parse().ok(), format!("{first} to {last}")),
            _ => return Err(FORMS.to_string()),
        };
        value
            .filter(|value| (first..=last).contains(value))
            .ok_or(format!("its values must be among {expected}"))
    };
    let mut values = Vec::new();
    for run in list(runs) {
        let ([from, Symbol(".."), to] | [from @ to]) = run else { return Err(FORMS.into()) };
        // A run may wrap round, as a night shift does.
        let (from, to) = (read(from)?, read(to)?);
        values.extend((first..=last).filter(|&own| {
            if from <= to { (from..=to).contains(&own) } else { own >= from || own <= to }
        }));
    }
    values.sort_unstable();
    values.dedup();
    Ok(Rule::Calendar(Calendar { part, values }))
}

fn implication(then: &[Token], premise: &[Token], schema: &Schema) -> Result<Rule> {
    let ([result, rest @ ..], [key, Symbol(test), threshold @ ..]) = (then, premise) else {
        return Err(FORMS.into());
    };
    let (result, key) = (column(result, schema)?, column(key, schema)?);
    let own = match rest {
        [is, empty] if is_word(is, "is") && is_word(empty, "empty") => None,
        [Symbol("="), own @ ..] => Some(value(own, result, schema)?),
        _ => return Err(FORMS.into()),
    };
    let threshold = value(threshold, key, schema)?;
    let (test, threshold) = match *test {
        "=" => (Test::Is, threshold),
        _ if matches!(schema.columns[key].notation, Notation::Category(_)) => {
            return Err(not_a_number(key, schema));
        }
        "<=" => (Test::AtMost, threshold),
        ">=" => (Test::AtLeast, threshold),
        "<" => (Test::AtMost, threshold.next_down()),
        ">" => (Test::AtLeast, threshold.next_up()),
        _ => return Err(FORMS.into()),
    };
    Ok(Rule::Implication(Implication { key, test, threshold, result, value: own }))
}

fn not_a_number(place: usize, schema: &Schema) -> String {
    format!("{} is a category, and has no order or arithmetic", schema.describe_column(place))
}

/// A number times some columns, each with whether it divides.
type Term = (f64, Vec<(usize, bool)>);

fn terms(tokens: &[Token], schema: &Schema) -> Result<Vec<Term>> {
    let (mut terms, mut rest): (Vec<Term>, _) = (Vec::new(), tokens);
    while !rest.is_empty() || terms.is_empty() {
        let (operator, factor, later) = match rest {
            [Symbol(operator), factor, later @ ..] => (*operator, factor, later),
            [factor, later @ ..] if terms.is_empty() => ("+", factor, later),
            _ => return Err(FORMS.into()),
        };
        match operator {
            "+" | "-" => terms.push((if operator == "-" { -1.0 } else { 1.0 }, Vec::new())),
            "*" | "/" => {}
            _ => return Err(FORMS.into()),
        }
        let (weight, columns) = terms.last_mut().ok_or(FORMS)?;
        match (
            if let Word(text) = factor { text.parse::<f64>().ok() } else { None },
            operator == "/",
        ) {
            (Some(number), divides) => *weight *= if divides { number.recip() } else { number },
            (None, divides) => {
                let place = column(factor, schema)?;
                if let Notation::Category(_) = schema.columns[place].notation {
                    return Err(not_a_number(place, schema));
                }
                columns.push((place, divides));
            }
        }
        rest = later;
    }
    Ok(terms)
}

fn arithmetic(left: &[Token], sign: &str, right: &[Token], schema: &Schema) -> Result<Rule> {
    let (relation, side) = match sign {
        "=" => (Relation::Equal, 1.0),
        ">=" | "<=" => (Relation::AtLeast, if sign == ">=" { 1.0 } else { -1.0 }),
        _ => (Relation::Above, if sign == ">" { 1.0 } else { -1.0 }),
    };
    let left = terms(left, schema)?;
    // A bound may be written as its column's cells are.
    let bound = match &left[..] {
        [(_, columns)] if columns.len() == 1 => value(right, columns[0].0, schema).ok(),
        _ => None,
    };
    let is_quoted_name = matches!(right, [Quoted(name)] if schema.find(name).is_ok());
    let right = bound
        .filter(|_| !is_quoted_name)
        .map_or_else(|| terms(right, schema), |bound| Ok(vec![(bound, Vec::new())]))?;
    let all = left.into_iter().map(|(weight, columns)| (side * weight, columns));
    let mut all = Vec::from_iter(
        all.chain(right.into_iter().map(|(weight, columns)| (-side * weight, columns))),
    );
    if all
        .iter()
        .any(|(weight, columns)| !weight.is_finite() || *weight == 0.0 && !columns.is_empty())
    {
        return Err("its numbers must be finite, and no column may be multiplied by 0".into());
    }
    all.sort_by_key(|term| term.1.len());
    if let ([(own, result), (weight, factors)], Relation::Equal) = (&all[..], relation)
        && let ([(result, false)], [(a, false), (b, divides)]) = (&result[..], &factors[..])
    {
        return Ok(Rule::Product(Product {
            places: [*a, *b, *result],
            divides: *divides,
            scale: -weight / own,
            tolerance: 0.0,
        }));
    }
    let mut sum = Sum::new(Vec::new(), 0.0, relation);
    for (weight, columns) in all {
        match columns[..] {
            [] => sum.constant += weight,
            [(place, false)] => sum.terms.push((place, weight)),
            _ => {
                return Err(
                    "a product or a quotient must be of two columns, and equal a third".into()
                );
            }
        }
    }
    if sum.terms.is_empty() {
        return Err(
            "it names no column; put a name that is a number in double quotation marks".into()
        );
    }
    sum.terms.sort_by_key(|term| term.0);
    Ok(Rule::Sum(sum))
}

fn any(tokens: &[Token], schema: &Schema) -> Result<Rule> {
    if let Some(at) = tokens.iter().skip(1).position(|token| is_word(token, "if")) {
        return implication(&tokens[..=at], &tokens[at + 2..], schema);
    }
    match tokens {
        [unique, Symbol("("), names @ .., Symbol(")")] if is_word(unique, "unique") => {
            let place = |name: &[Token]| {
                if let [name] = name { column(name, schema) } else { Err(FORMS.into()) }
            };
            Ok(Rule::Key(list(names).map(place).collect::<Result<_>>()?))
        }
        [_, Symbol("("), _, Symbol(")"), word, runs @ ..] if is_word(word, "in") => {
            calendar(operand(&tokens[..4], schema)?, runs)
        }
        [result, Symbol("="), f, Symbol("("), keys @ .., Symbol(")")] if is_word(f, "f") => {
            let keys = list(keys).map(|key| operand(key, schema)).collect::<Result<_>>()?;
            Ok(Rule::Lookup(Lookup { keys, result: column(result, schema)?, entries: Vec::new() }))
        }
        _ => {
            let mut signs = tokens.iter().enumerate().filter_map(|(at, token)| match token {
                Symbol(sign @ ("=" | ">=" | "<=" | ">" | "<")) => Some((at, *sign)),
                _ => None,
            });
            let (at, sign) = signs.next().filter(|_| signs.next().is_none()).ok_or(FORMS)?;
            arithmetic(&tokens[..at], sign, &tokens[at + 1..], schema)
        }
    }
}

/// The rule that `text` states, without its tolerance or its entries, or else the reason why it states none.
pub fn read(text: &str, schema: &Schema) -> Result<Rule> {
    let rule = any(&tokens(text, schema)?, schema)?;
    let places = rule.places();
    match (1..places.len()).find(|&index| places[..index].contains(&places[index])) {
        Some(index) => Err(format!("it names {} twice", schema.describe_column(places[index]))),
        None => Ok(rule),
    }
}
