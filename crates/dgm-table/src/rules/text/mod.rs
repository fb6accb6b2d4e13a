//! Rules in words.

mod read;
mod tokens;
mod write;

use dgm_data::Field;

pub use read::read;
pub use write::write;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const FIELDS: [(&str, Field); 6] = [
    ("year", Field::Year),
    ("month", Field::Month),
    ("day", Field::Day),
    ("week", Field::Week),
    ("weekday", Field::Weekday),
    ("hour", Field::Hour),
];
