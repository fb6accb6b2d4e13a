//! The flags behind the library's remedies.

use dgm::Remedy;
use dgm::data::Remedy as Reading;

/// What to add to the message of `error`, if some flag may mend it.
pub fn of(error: &anyhow::Error) -> String {
    let remedies =
        match (error.downcast_ref::<dgm::Error>(), error.downcast_ref::<dgm::data::Error>()) {
            (Some(error), _) => error.remedies(),
            (_, Some(error)) => error.remedies.iter().cloned().map(Remedy::Reading).collect(),
            _ => Vec::new(),
        };
    match Vec::from_iter(remedies.iter().map(flag)).join(" or ") {
        flags if flags.is_empty() => flags,
        flags => format!(" (use {flags})"),
    }
}

fn flag(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Reading(Reading::Array) => "--array NAME".into(),
        Remedy::Reading(Reading::Sheet) => "--sheet NAME".into(),
        Remedy::Reading(Reading::ColumnType { column, kind }) => {
            format!("--column '{column}={kind}'")
        }
        Remedy::Reading(Reading::GapMark(mark)) => format!("--missing '{mark}'"),
        Remedy::Reading(Reading::Shape) => "--shape HxWxC".into(),
        Remedy::Reading(Reading::Text) => "--text lines or --text whole".into(),
        Remedy::Binarize => "--binarize".into(),
        Remedy::Sequence => "`dgm fit -m table --sequence COLUMN`".into(),
        Remedy::OtherDomain => "--to DATA".into(),
        Remedy::KeepRare => "--keep-rare".into(),
        Remedy::Labels => "--labels or --label".into(),
        Remedy::ValidationLabels => "--valid-labels".into(),
        Remedy::Given(column) => format!("--given {column}=VALUE"),
        Remedy::Condition(column) => format!("--condition {column}"),
    }
}
