//! A real cell is never taken for a gap, or for another value.

use dgm_data::{Columns, Data};

use crate::{kinds, lines, read, read_with, types, written};

#[test]
fn a_word_that_marks_gaps_among_numbers_is_a_value_among_text() {
    for mark in ["None", "-", "NaT", "—", "Nan", "Null"] {
        let file = format!("kind,n\n{mark},{mark}\n{}", format!("Oak,1\n{mark},2\n").repeat(5));
        let data = read(&file);
        assert_eq!(types(&data), "category 0, integer 1", "{mark}");
        assert_eq!(data.notes(), [format!("taken for gaps: `{mark}` in 1 cell")]);
        assert_eq!(written(&data), file);
    }
}

#[test]
fn na_is_a_value_wherever_it_may_be_one() {
    let gaps = |values: &str, numbers: &str| {
        let rows = values.split(' ').map(|value| format!("{value},1\n").repeat(10));
        read(&format!("a,n\n{}x1,{numbers}\n", String::from_iter(rows))).summary()[0].missing
    };
    for values in ["NA LATAM EMEA", "Na K Cl", "na mg fe", "NA Europe Asia"] {
        assert_eq!(gaps(values, "2"), 0, "{values}");
    }
    // One gap among the numbers does not account for a third of the regions.
    assert_eq!([gaps("NA LATAM EMEA", "NA"), gaps("Na K Cl", "NA")], [0, 0]);
    assert_eq!(
        [gaps("NA Oak Birch", "NA"), gaps("NA oak birch", "2"), gaps("NA Yes No", "2")],
        [10; 3]
    );
    let marks = ["NA".into()];
    let told =
        read_with("e,n\nNa,1\nNA,2\nFe,na\n", Columns { missing: &marks, ..Columns::default() });
    assert_eq!(types(&told.unwrap()), "category 1, integer 1");
}

#[test]
fn spellings_that_are_each_common_stay_apart_and_a_stray_one_joins() {
    let rows = ["Mb,Paris\n".repeat(40), "MB,Paris\n".repeat(8), "Mb,PARIS\nMB,Rome\n".into()];
    let data = read(&format!("unit,town\n{}", rows.concat()));
    let values =
        |data: &Data| Vec::from_iter(data.summary().into_iter().map(|column| column.values));
    assert_eq!(values(&data), ["Mb, MB", "Paris, Rome"]);
    assert!(data.notes()[0].starts_with("column `town` has a stray use of capitals in 1 cell"));
    let later = read_with("unit,town\nMB,ROME\nMb,paris\n", Columns::like(data.schema())).unwrap();
    assert_eq!(written(&later), "unit,town\nMB,Rome\nMb,Paris\n");
    assert_eq!(data.schema().parse(0, "MB"), Ok(1.0));
}

#[test]
fn codes_are_categories_and_quantities_are_not() {
    let column = |name: &str, value: &dyn Fn(usize) -> usize| {
        kinds(&format!("{name}\n{}", lines(300, |row| value(row % 30).to_string())))
    };
    let scattered = |place: usize| 10_007 + place * 2_903;
    for name in ["zip", "PLZ", "Code postal", "customer_postcode", "product_id", "icd_code", "x"] {
        assert_eq!(column(name, &scattered), "category", "{name}");
    }
    assert_eq!(
        [column("salary", &scattered), column("x", &|place| 20_000 + place * 2_500)],
        ["integer"; 2]
    );
}

#[test]
fn a_point_before_three_digits_is_read_for_what_it_is_or_refused() {
    let range = |file: &str| {
        read_with(file, Columns::default()).map(|data| data.summary()[1].values.clone())
    };
    assert_eq!(range("Ort;n\nx;640\ny;21.300\nx;4.075\n").unwrap(), "640 to 21.300");
    assert_eq!(read("Ort;n\nx;640\ny;21.300\n").column(1), [640.0, 21_300.0]);
    assert_eq!(range("a,n\nx,1.250\ny,21.300\n").unwrap(), "1.250 to 21.300");
    for file in ["a;n\nx;1.250\ny;21.300\n", "a,n\nx,640\ny,21.300\n", "a;n\nx;640\ny;21,300\n"] {
        assert!(range(file).unwrap_err().contains("could mark decimals or thousands"), "{file}");
    }
    let types = [("n".into(), "integer".parse().unwrap())];
    let told = read_with("a;n\nx;1.250\n", Columns { types: &types, ..Columns::default() });
    assert_eq!(told.unwrap().column(1), [1250.0]);
}

#[test]
fn a_minus_at_the_end_is_a_sign_only_after_decimals() {
    let data = read("sum,grade,price\n\"1,200.50-\",2-,12.-\n0.25,3-,9.-\n7.75-,2-,12.-\n");
    assert_eq!(types(&data), "real 0, category 0, category 0");
    assert_eq!(data.column(0), [-1200.5, 0.25, -7.75]);
}
