//! Whose the rows are, and what is held back.

use dgm_data::{Columns, Data, Label};
use dgm_table::People;

fn read_with(text: &str, columns: Columns) -> dgm_data::Result<Data> {
    Data::from_reader_with("file", text.as_bytes(), columns)
}

fn read(text: &str) -> Data {
    read_with(text, Columns::default()).unwrap()
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|row| line(row) + "\n").collect()
}

/// A made-up word for each number.
fn word(number: usize) -> String {
    let syllable =
        |place: u32| ["ka", "ro", "mi", "zu", "te", "qo"][number / 6_usize.pow(place) % 6];
    format!("X{}{}{}", syllable(0), syllable(1), syllable(2))
}

/// 30 people with six rows each. One has a rare illness and a salary of their own, and five share another of each.
fn visits() -> String {
    let line = |row: usize| {
        let who = row % 30;
        let mail =
            if row.is_multiple_of(7) { String::new() } else { format!("{}@post.test", word(who)) };
        let illness = ["pox", "gout", "flu"][usize::from(who > 0) + usize::from(who > 5)];
        let (salary, level) = (30_000 + who * 1201, who % 3);
        format!(
            "{mail},Q{},{},{salary},{},{level},{illness}",
            100 + who,
            who + 1,
            ["low", "mid", "top"][level]
        )
    };
    format!("zq1,zq2,zq3,salary,grade,level,illness\n{}", lines(180, line))
}

#[test]
fn what_goes_one_to_one_with_an_identifier_is_one_too() {
    let data = read(&visits());
    let kinds = Vec::from_iter((0..7).map(|place| data.column_type(place).to_string()));
    assert_eq!(kinds.join(" "), "id id id integer category integer category");
    let (people, schema) = (People::of(&data), format!("{:?}", data.schema()));
    assert!(!schema.contains("Q10") && !schema.contains("post.test"));
    assert_eq!(people.groups().unwrap(), Vec::from_iter((0..180).map(|row| row % 30)));
    assert!(
        people.describe()[1].contains("`zq2` is an identifier, as it goes one to one with `zq1`")
    );
    let types = [("zq2".into(), "category".parse().unwrap())];
    let told = read_with(&visits(), Columns { types: &types, ..Columns::default() }).unwrap();
    assert_eq!(told.column_type(1).to_string(), "category");
}

#[test]
fn a_value_is_rare_by_its_people_and_not_by_its_rows() {
    let data = read(&visits());
    let protected = People::of(&data).protect(false);
    assert_eq!(protected.data.summary()[6].values, "flu, gout, (other)");
    assert!(
        protected.notes
            == [
                "column `illness` has 1 value that fewer than 5 people have, in 6 rows, pooled as `(other)`"
            ]
    );
    let may_keep = |place| People::of(&data).may_keep(data.cells(place));
    assert!(!may_keep(3)(30_000.0, 6) && may_keep(5)(2.0, 60));

    let schema = protected.data.schema();
    let later = read_with(
        "salary,grade,level,illness\n1,low,1,pox\n1,low,1,flu\n1,low,1,new\n",
        Columns::like(schema),
    )
    .unwrap();
    let matched = later.matching(schema).unwrap();
    assert!(matched.schema().spell(6, matched.column(6)[0]) == "pox");
    assert_eq!(Data::pooled_like(matched, schema).column(6), [2.0, 1.0, 2.0]);
}

#[test]
fn the_people_are_those_who_are_served_and_the_staff_keep_their_own_secrets() {
    let line = |row: usize| {
        let (patient, doctor) = (row % 100, row % 12);
        format!(
            "{patient},Dr {},{},{}",
            word(doctor),
            ["Ayr", "Rye"][usize::from(doctor > 0)],
            ["a", "b"][row % 2 * (row % 5 / 4)]
        )
    };
    let data = read(&format!("patient_id,doctor,zq,result\n{}", lines(600, line)));
    let protected = People::of(&data).protect(false).data;
    assert_eq!(People::of(&data).count(), 100);
    assert_eq!(
        [2, 3].map(|place| protected.summary()[place].values.clone()),
        ["Rye, (other)", "a, b"]
    );
}

#[test]
fn a_column_of_labels_can_identify_people_or_hold_rare_text() {
    let file = visits();
    let labelled = |name| {
        read_with(&file, Columns { label: Label::Column(name), ..Columns::default() }).unwrap()
    };
    assert!(
        People::of(&labelled("zq1")).are_named_by_labels()
            && People::of(&labelled("zq1")).count() == 30
    );
    let data = labelled("illness");
    assert_eq!(People::of(&data).protect(true).data.labels().unwrap()[..2], ["(other)", "gout"]);
}
