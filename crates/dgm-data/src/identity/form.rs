//! Cells that show by their form that they identify someone.

use std::collections::{BTreeMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use super::StandIn;
use super::header::words_of;
use super::words::{self, listed};
use crate::notation::number;

/// A column's form is judged on this many different cells.
const EXAMINED: usize = 1000;
const LONGEST: usize = 256;

static GIVEN_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| words::GIVEN_NAMES.split(' ').collect());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Email,
    Iban,
    Ip,
    Mac,
    /// Or any other long number that is written in groups.
    Phone,
    Card,
    LongNumber,
    LongCode,
    Hash,
    Street,
    Name,
    GivenName,
}

impl Form {
    /// Of a trimmed cell that is no date.
    pub fn of(cell: &str) -> Option<Self> {
        if cell.len() > LONGEST {
            return None;
        }
        let digits =
            Vec::from_iter(cell.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0'));
        let only = |others: &str| cell.chars().all(|c| c.is_ascii_digit() || others.contains(c));
        let symbols = cell.bytes().filter(u8::is_ascii_alphanumeric).count();
        let is_hex = only("abcdefABCDEF-:") && symbols > digits.len();
        let is_quantity = number::parse_either(cell, false).is_some()
            && !cell.starts_with('+')
            && !number::is_code(cell);
        Some(match digits.len() {
            _ if is_email(cell) => Self::Email,
            _ if cell.len() > 6
                && (cell.parse::<IpAddr>().is_ok() || cell.parse::<SocketAddr>().is_ok()) =>
            {
                Self::Ip
            }
            _ if is_hex && symbols == 12 && cell.len() == 17 => Self::Mac,
            _ if is_hex && symbols >= 16 => Self::Hash,
            13..=19 if only(" -") && passes_luhn(&digits) && digits[0] > 1 => Self::Card,
            // Times since 1970, in seconds and in thousandths of them, begin with a 1 until 2033.
            10 | 13 | 16 | 19 if only("") && digits[0] == 1 => return None,
            9.. if only("") && digits[0] > 0 => Self::LongNumber,
            9..=20
                if only(" -.()+/x")
                    && !is_quantity
                    && !cell.starts_with(['-', '.'])
                    && !is_range(cell) =>
            {
                Self::Phone
            }
            10.. if is_iban(cell) => Self::Iban,
            _ if only(" -.,+") => return None,
            6.. if symbols >= 9
                && cell.bytes().all(|byte| {
                    byte.is_ascii_digit() || byte.is_ascii_uppercase() || b"-+".contains(&byte)
                }) =>
            {
                Self::LongCode
            }
            count => return of_words(&words_of(cell), count > 0),
        })
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Email => "e-mail addresses",
            Self::Iban => "bank account numbers",
            Self::Ip => "IP addresses",
            Self::Mac => "devices' addresses",
            Self::Phone => "phone or account numbers",
            Self::Card => "card numbers",
            Self::LongNumber => "long numbers of one length",
            Self::LongCode => "long codes",
            Self::Hash => "hashes",
            Self::Street => "street addresses",
            Self::Name | Self::GivenName => "people's names",
        }
    }
}

fn is_email(cell: &str) -> bool {
    cell.split_once('@').is_some_and(|(user, host)| {
        let domain = host.trim_end_matches('>').rsplit_once('.');
        !user.is_empty()
            && !user.ends_with(' ')
            && domain.is_some_and(|(_, top)| top.len() > 1 && top.chars().all(char::is_alphabetic))
    })
}

/// As in `25000-49999`.
fn is_range(cell: &str) -> bool {
    let ends = cell.split_once('-').map(|(low, high)| [low, high].map(str::trim));
    ends.is_some_and(|ends| {
        let is_round =
            |end: &str| end.ends_with("00") || end.ends_with("99") || end.ends_with("01");
        ends.iter().all(|end| !end.starts_with('0') && number::parse_either(end, false).is_some())
            && ends.into_iter().all(is_round)
    })
}

fn passes_luhn(digits: &[u8]) -> bool {
    let term = |(place, &digit): (usize, &u8)| {
        if place % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit }
    };
    digits.iter().rev().enumerate().map(term).map(u32::from).sum::<u32>() % 10 == 0
}

/// The check digits are not tested, so that mistyped and masked numbers count too.
fn is_iban(cell: &str) -> bool {
    let symbols = Vec::from_iter(cell.bytes().filter(|&byte| byte != b' '));
    (15..=34).contains(&symbols.len())
        && symbols[..2].iter().all(u8::is_ascii_uppercase)
        && symbols[2..4].iter().all(u8::is_ascii_digit)
        && symbols.iter().all(u8::is_ascii_alphanumeric)
}

fn of_words(words: &[String], has_digits: bool) -> Option<Form> {
    if has_digits {
        let ends =
            |word: &String| words::STREET_ENDINGS.split(' ').any(|ending| word.ends_with(ending));
        let is_street =
            words.iter().any(|word| listed(words::STREETS, word) && words.len() > 1 || ends(word));
        return is_street.then_some(Form::Street);
    }
    let is_given = |word: &String| GIVEN_NAMES.contains(&**word);
    match words {
        [only] => is_given(only).then_some(Form::GivenName),
        [first, ..] if words.len() <= 5 && listed(words::TITLES, first) => Some(Form::Name),
        // San Jose and St Louis are places.
        [first, ..] if listed("san santa santo sao st saint port fort lake mount", first) => None,
        [first, second, ..] => {
            (words.len() <= 5 && (is_given(first) || is_given(second))).then_some(Form::Name)
        }
        [] => None,
    }
}

/// The forms of a column's first different cells.
#[derive(Default)]
pub struct Forms {
    examined: usize,
    counts: BTreeMap<Form, usize>,
    /// How many have each number of digits, and how many are two or more words with capitals.
    digits: BTreeMap<usize, usize>,
    capitalised: usize,
    /// The different first words of those, and the different last ones.
    words: [HashSet<String>; 2],
    stand_ins: BTreeMap<StandIn, usize>,
}

impl Forms {
    pub fn push(&mut self, cell: &str) {
        if self.examined == EXAMINED {
            return;
        }
        let form = Form::of(cell);
        self.examined += 1;
        form.into_iter().for_each(|form| *self.counts.entry(form).or_default() += 1);
        let digits = cell.bytes().filter(u8::is_ascii_digit).count();
        *self.digits.entry(digits).or_default() += 1;
        // A script with no capitals has no small letters either.
        let capitals = Vec::from_iter(
            cell.split(' ')
                .filter(|word| word.starts_with(|c: char| c.is_alphabetic() && !c.is_lowercase())),
        );
        if let (0, &[first, .., last], ..=5) = (digits, &capitals[..], capitals.len()) {
            self.capitalised += 1;
            self.words
                .iter_mut()
                .zip([first, last])
                .for_each(|(words, word)| words.extend([word.into()]));
        }
        *self.stand_ins.entry(StandIn::like(cell, form)).or_default() += 1;
    }

    fn is_most(&self, count: usize) -> bool {
        2 * count > self.examined
    }

    /// The form of enough of the cells.
    pub fn usual(&self) -> Option<Form> {
        let count = |form| self.counts.get(&form).copied().unwrap_or(0);
        let is_enough = |&form: &Form| match form {
            // One number in ten passes for a card's by chance.
            Form::Card => 5 * count(form) > 4 * self.examined,
            Form::LongNumber => {
                self.is_most(count(form) + count(Form::Card)) && self.have_one_length()
            }
            // The list has only the commonest names.
            Form::Name | Form::GivenName => count(form) > 1 && 5 * count(form) >= self.examined,
            Form::Email | Form::Street => 3 * count(form) >= self.examined,
            Form::Phone => {
                self.is_most(count(form) + count(Form::LongNumber) + count(Form::LongCode))
                    && 10 * count(form) > self.examined
            }
            _ => self.is_most(count(form)),
        };
        self.counts.keys().copied().find(is_enough)
    }

    /// Whether nearly all have as many digits as each other.
    pub fn have_one_length(&self) -> bool {
        self.digits.values().any(|&count| 100 * count > 85 * self.examined)
    }

    /// Whether most have at least so many digits.
    pub fn have_digits(&self, least: usize) -> bool {
        self.is_most(self.digits.range(least..).map(|(_, count)| count).sum())
    }

    pub fn are_capitalised(&self) -> bool {
        self.is_most(self.capitalised)
    }

    /// Whether nearly all are a few words with capitals, which vary as those of names do. Some towns have one word,
    /// and products share theirs.
    pub fn are_like_names(&self) -> bool {
        10 * self.capitalised >= 9 * self.examined
            && self.words.iter().any(|words| 4 * words.len() >= self.examined)
    }

    /// What is most like the cells.
    pub fn stand_in(&self) -> StandIn {
        let commonest = self.stand_ins.iter().max_by_key(|&(_, count)| count);
        commonest.map(|(stand_in, _)| stand_in.clone()).unwrap_or_default()
    }
}
