//! What a column's name says that it holds.

use std::collections::HashMap;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;

use super::words;

/// No longer word is divided into parts.
const LONGEST: usize = 48;

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Person,
    PersonByKey,
    Name,
    PartOfName,
    WhichName,
    Login,
    Phone,
    Address,
    Id,
    Number,
    Postcode,
    Qualifier,
    Thing,
    Record,
    Measure,
    Unknown,
}

static VOCABULARY: LazyLock<HashMap<&str, Word>> = LazyLock::new(|| {
    let lists = [
        (words::PEOPLE, Word::Person),
        (words::PEOPLE_BY_KEY, Word::PersonByKey),
        (words::NAMES, Word::Name),
        (words::PARTS_OF_NAMES, Word::PartOfName),
        (words::WHICH_NAME, Word::WhichName),
        (words::LOGINS, Word::Login),
        (words::PHONES, Word::Phone),
        (words::ADDRESSES, Word::Address),
        (words::IDS, Word::Id),
        (words::NUMBERS, Word::Number),
        (words::POSTCODES, Word::Postcode),
        (words::QUALIFIERS, Word::Qualifier),
        (words::THINGS, Word::Thing),
        (words::RECORDS, Word::Record),
        (words::MEASURES, Word::Measure),
    ];
    lists
        .into_iter()
        .flat_map(|(list, kind)| list.split(' ').map(move |word| (word, kind)))
        .collect()
});

/// What a header is about. The cells must bear it out: `phone` may be a yes or a no.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    /// `patient_id`; `patient_no`; `patient`.
    PersonId,
    PersonNumber,
    Person,
    Name,
    PartOfName,
    /// An e-mail address or a user name.
    Login,
    /// A phone, passport or other long number.
    Phone,
    Address,
    /// `id`; `lot_id`; `lot_name`.
    Id,
    UnknownKey,
    UnknownName,
    /// `order_id`; `product_id`; `product_name`.
    RecordKey,
    ThingKey,
    Thing,
    Postcode,
    /// `icd_code`.
    Code,
    /// A quantity, or an attribute that many people share.
    Measure,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub topic: Topic,
    /// Whether any of its words is known, and whether all are.
    pub is_familiar: bool,
    pub is_known: bool,
    /// Whether it mentions a phone, a birth, or a date.
    pub is_contact: bool,
    pub is_birth: bool,
    pub is_time: bool,
}

/// `text` in lower case and without accents, divided at whatever is not a letter and where a capital begins a word.
pub fn words_of(text: &str) -> Vec<String> {
    let letters = Vec::from_iter(text.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).nfc());
    let mut words = vec![String::new()];
    for (index, &letter) in letters.iter().enumerate() {
        let is_lowercase = |index: Option<usize>| {
            index.and_then(|index| letters.get(index)).is_some_and(|c| c.is_lowercase())
        };
        let begins = letter.is_uppercase()
            && (is_lowercase(index.checked_sub(1)) || is_lowercase(Some(index + 1)));
        if begins || !letter.is_alphabetic() {
            words.push(String::new());
        }
        words
            .last_mut()
            .expect("a word")
            .extend(letter.to_lowercase().filter(|c| c.is_alphabetic()));
    }
    words.retain(|word| !word.is_empty());
    words
}

/// The known words that `word` is made of, as `kundennummer` and `firstname` are.
fn parts_of(word: &str, depth: usize) -> Option<Vec<Word>> {
    if let Some(&kind) = VOCABULARY.get(word) {
        return Some(vec![kind]);
    }
    let ends = word.char_indices().rev().map(|(end, _)| end);
    // Shorter starts would be found in any word.
    ends.filter(|&end| end >= 3 && depth < 3 && word.len() <= LONGEST).find_map(|end| {
        let first = *VOCABULARY.get(&word[..end])?;
        let mut rests =
            ["", "s", "n", "en"].into_iter().filter_map(|joint| word[end..].strip_prefix(joint));
        Some([vec![first], rests.find_map(|rest| parts_of(rest, depth + 1))?].concat())
    })
}

impl Header {
    /// Whether it is known to be of something other than people.
    pub fn is_of_things(self) -> bool {
        matches!(self.topic, Topic::Thing | Topic::ThingKey | Topic::RecordKey)
    }
    pub fn of(name: &str) -> Self {
        let words = words_of(name);
        let kinds = Vec::from_iter(
            words.iter().flat_map(|word| parts_of(word, 0).unwrap_or(vec![Word::Unknown])),
        );
        let is_count = words
            .windows(2)
            .any(|pair| ["number", "no", "num"].contains(&&*pair[0]) && pair[1] == "of");
        let is_postcode = kinds.contains(&Word::Postcode)
            || words == ["post", "code"]
            || words == ["cp"]
            || words == ["cap"];
        let mentions =
            |list: &str| list.split(' ').any(|part| words.iter().any(|word| word.contains(part)));
        Self {
            topic: match () {
                () if is_count || words.iter().any(|word| words::listed(words::PERIODS, word)) => {
                    Topic::Measure
                }
                () if is_postcode => Topic::Postcode,
                () => topic_of(&kinds, words.last().is_some_and(|word| word == "code")),
            },
            is_familiar: kinds.iter().any(|kind| ![Word::Unknown, Word::Qualifier].contains(kind)),
            is_known: !kinds.is_empty() && !kinds.contains(&Word::Unknown),
            is_contact: kinds.contains(&Word::Phone),
            is_birth: mentions(words::BIRTHS),
            is_time: mentions(words::TIMES),
        }
    }
}

fn topic_of(words: &[Word], ends_in_code: bool) -> Topic {
    let has = |word| words.contains(&word);
    let (is_id, is_known) = (has(Word::Id), !has(Word::Unknown));
    let has_key = is_id || has(Word::Number);
    // In `store_manager` and `customer_order`, the last noun says what it is.
    let owners = [Word::Person, Word::PersonByKey, Word::Thing, Word::Record];
    let owner = words.iter().rev().copied().find(|word| owners.contains(word));
    let is_of_a_person = has(Word::Person) && owner != Some(Word::Thing);
    match owner {
        _ if has(Word::Measure) && (ends_in_code || words.last() == Some(&Word::Id)) => {
            Topic::ThingKey
        }
        _ if has(Word::Measure) => Topic::Measure,
        Some(Word::Thing) if has_key && !has(Word::Phone) => Topic::ThingKey,
        Some(Word::Thing) => Topic::Thing,
        _ if has(Word::PartOfName) || has(Word::Name) && has(Word::WhichName) => Topic::PartOfName,
        _ if has(Word::Phone) && (is_known || has_key || is_of_a_person) => Topic::Phone,
        _ if has(Word::Login) && is_known => Topic::Login,
        _ if has(Word::Address) && (is_known || is_of_a_person) => Topic::Address,
        _ if has(Word::Name) && (is_of_a_person || is_known && owner != Some(Word::Record)) => {
            Topic::Name
        }
        Some(Word::Record) if has_key => Topic::RecordKey,
        Some(Word::Record) => Topic::Thing,
        Some(_) if is_id => Topic::PersonId,
        Some(_) if has_key && is_known => Topic::PersonNumber,
        Some(Word::Person) if is_known => Topic::Person,
        _ if is_id && is_known => Topic::Id,
        _ if is_id => Topic::UnknownKey,
        _ if has(Word::Name) => Topic::UnknownName,
        _ if ends_in_code => Topic::Code,
        _ => Topic::Unknown,
    }
}
