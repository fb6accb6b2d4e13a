//! Tables of mixed columns, as people save them.

mod blocks;
mod identifiers;
mod layout;
mod times;
mod values;

use std::path::PathBuf;

use dgm_data::{ColumnType, Columns, Data, Input, Part};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read_with(text: &str, columns: Columns) -> Result<Data, String> {
    Data::from_reader_with("file", text.as_bytes(), columns).map_err(|error| error.to_string())
}

fn read(text: &str) -> Data {
    read_with(text, Columns::default()).unwrap()
}

fn complaint(text: &str) -> String {
    read_with(text, Columns::default()).unwrap_err()
}

fn written(data: &Data) -> String {
    let mut bytes = Vec::new();
    data.write_csv(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Each column's type and gaps.
fn types(data: &Data) -> String {
    Vec::from_iter(
        data.summary().iter().map(|column| format!("{} {}", column.kind, column.missing)),
    )
    .join(", ")
}

/// Each column's type.
fn kinds(text: &str) -> String {
    Vec::from_iter(read(text).summary().iter().map(|column| column.kind.to_string())).join(" ")
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|row| line(row) + "\n").collect()
}

fn parts(text: &str, columns: Columns) -> Vec<Part> {
    let folder = tempfile::tempdir().unwrap();
    let path: PathBuf = folder.path().join("rows.csv");
    std::fs::write(&path, text).unwrap();
    Input::new(&path, columns).parts().unwrap().map(Result::unwrap).collect()
}

#[test]
fn every_way_of_saving_a_mixed_table_gives_the_same_values() {
    let clean = read("kind,price,day\nred wine,1234.5,2024-03-14\nBeer,,2024-01-02\nBeer,-2.25,\n");
    assert_eq!(
        (types(&clean), clean.column(2)[0]),
        ("category 0, real 1, date 1".into(), 19_796.0 * 86_400.0)
    );
    for file in [
        "\u{feff}Sales, 2024\r\n\r\n Kind ;PRICE;day\r\nred wine;1.234,5;14.03.2024\r\n;;\r\nBeer;NA;2.1.2024\r\nbeer ;-2,25;NA\r\n",
        "kind, price, day\n \"Red  Wine\",\"$1,234.50\",3/14/2024\nBEER,?,1/2/2024\nkind, price, day\nBeer,($2.25),\n",
        "kind,price,day\nred wine,1234.50,2024-03-14\nBeer,,2024-01-02\nBeer,2.25-,\n",
        "kind;price;day\nred wine;1.234,50;2024-03-14\nBeer;;2024-01-02\nBeer;2,25-;\n",
        "What,,\nkind,price,day,,\nred wine,1234.5,2024/03/14\nBeer,,2024/01/02\nBeer,-2.25,\n",
        "kind|price|day\nred wine|1 234,50 €|14 March 2024\nBeer|-|2 January 2024\nBeer|−2,25 €|null\n",
        "red wine,1234.5,2024-03-14T01:00:00+01:00\nBeer,,2024-01-02T00:00:00+00:00\nBeer,-2.25,\n",
    ] {
        let data = read(file);
        assert_eq!(
            format!("{}", data.matching(clean.schema()).unwrap().to_array()),
            format!("{}", clean.to_array()),
            "{file}"
        );
    }
}

#[test]
fn an_accent_is_the_same_whether_or_not_it_is_a_character_of_its_own() {
    let first =
        Data::from_reader("file", "café,n\nthé,1\nthe\u{301},2\nthé,2\nthe,1\nthe,1\n".as_bytes())
            .unwrap();
    assert_eq!(first.column(0), [0.0, 0.0, 0.0, 1.0, 1.0]);
    assert_eq!(first.schema().find("cafe\u{301}"), Ok(0));
}

#[test]
fn cells_are_written_as_they_came() {
    for file in [
        "zip,price,share,when\n02116,\"$1,200.50\",45%,3/14/2024 9:05\n90210,-$3.00,5%,12/1/2024 17:30\n02116,NA,NA,NA\n",
        "wer;wieviel;wann\n\"a;b\";1.234,50 €;01.02.2024\n=1+1;2,00 €;\n =2+2;3,00 €;31.12.1969\n",
    ] {
        assert_eq!(written(&read(file)), file);
    }
}

#[test]
fn one_odd_cell_never_turns_numbers_into_categories() {
    let with = |cell: &str, decimals: &str| {
        format!("x,y\n{}{cell},1\n", lines(1000, |row| format!("{}{decimals},1", row % 500)))
    };
    assert_eq!(types(&read(&with("n/a", ".5"))), "real 1, constant 0");
    for (cell, decimals, expected) in [
        ("\"1,5\"", ".5", "`1,5` (line 1002, column `x`)"),
        ("\"1,234\"", ".5", "`1,234` (line 1002, column `x`)"),
        ("\"1,234\"", "", "could mark decimals or thousands"),
        ("1,5", "", "line 1002 has 3 cells"),
        ("unknown", "", "line 1002, column `x` is `unknown`, which is not a number"),
        ("5%", " €", "other numbers are in `€`"),
    ] {
        assert!(
            complaint(&with(cell, decimals)).contains(expected),
            "{}",
            complaint(&with(cell, decimals))
        );
    }
    let marks = ["unknown".into(), "499".into()];
    assert_eq!(
        types(
            &read_with(&with("unknown", ""), Columns { missing: &marks, ..Columns::default() })
                .unwrap()
        ),
        "integer 3, constant 0"
    );
    assert_eq!(types(&read(&format!("doors\n{}", "2\n4\n5+\n".repeat(9)))), "category 0");
}

#[test]
fn na_is_a_country_unless_the_file_shows_it_to_be_a_gap() {
    for (file, expected) in [
        ("country,n\nNA,1\nDE,2\n", "category 0, integer 0"),
        ("country,n\nNA,\nDE,2\n,3\nUS,4\n", "category 1, integer 1"),
        ("country,n\nNA,NA\nDE,2\nUS,3\n", "category 1, integer 1"),
        ("sex,cover\nNA,None\nmale,Full\nfemale,?\n", "category 1, category 1"),
    ] {
        assert_eq!(types(&read(file)), expected, "{file}");
    }
}

#[test]
fn identifiers_are_recognised_and_not_kept() {
    let file = lines(300_000, |row| {
        format!("{},Person {row},{},{}", row + 1, row * 7919 % 300_007, row * 7919 % 300_007)
    });
    let data = read(&format!(",name,order_id,amount\n{file}"));
    assert_eq!(types(&data), "id 0, id 0, id 0, integer 0");
    assert!(
        !format!("{:?}", data.schema()).contains("Person")
            && written(&data).starts_with(",name,order_id,amount\n,,,0\n")
    );
    let later = read_with("amount\n5\n", Columns::like(data.schema())).unwrap();
    assert_eq!(
        later.matching(data.schema()).unwrap().to_array().row(0).to_vec(),
        [0.0, 0.0, 0.0, 5.0]
    );
}

#[test]
fn an_ambiguous_date_is_refused_until_its_pattern_is_known() {
    let file = "day\n01/02/2024\n03/04/2024\n";
    assert!(
        complaint(file)
            .contains("`01/02/2024` in column `day` could have its day or its month first")
    );
    let types = [("Day".into(), "date:%d/%m/%Y".parse().unwrap())];
    let told = read_with(file, Columns { types: &types, ..Columns::default() }).unwrap();
    assert_eq!(told.column(0), read("day\n2024-02-01\n2024-04-03\n").column(0));
    assert_eq!(read_with(file, Columns::like(told.schema())).unwrap().column(0), told.column(0));
    assert!(
        complaint("day\n2024-01-01\n2024-01-02\n2024-01-03\n2024-02-30\n")
            .contains("line 5, column `day` is `2024-02-30`, which is not a date")
    );
    assert!("date:today".parse::<ColumnType>().is_err());
}

#[test]
fn a_later_file_is_read_as_the_first_was() {
    let first = read("grade,n\nA,1\nb,2\n7,3\nA,4\n");
    let later = read_with("n,GRADE,note\n1,7.0,x\n2,B,y\n3,new,z\n", Columns::like(first.schema()))
        .unwrap();
    assert_eq!(later.matching(first.schema()).unwrap().column(0), [2.0, 1.0, 3.0]);
    assert_eq!(read("grade,n\n7,1\n").matching(first.schema()).unwrap().column(0), [2.0]);
    assert!(
        read_with("grade,n\nA,many\n", Columns::like(first.schema()))
            .unwrap_err()
            .contains("line 2, column `n` is `many`")
    );
}

#[test]
fn filling_gaps_keeps_every_other_byte() {
    let completion = read("a,b\n\"x;y\",6.5\nz,8.5\nz,4.5\n");
    let file = "b;\"a\";note\r\n 1,0 ;NA;5\" pipe\r\n?;\"q\"\"r;\";\r\n;;\r\n";
    let [part] = &parts(file, Columns::like(completion.schema()))[..] else { panic!() };
    let filled = |draw, header| {
        let mut bytes = Vec::new();
        part.filled_from(&completion, draw).unwrap().write_text(&mut bytes, header, None).unwrap();
        String::from_utf8(bytes).unwrap()
    };
    assert_eq!(
        filled(None, true),
        "b;\"a\";note\r\n 1,0 ;\"x;y\";5\" pipe\r\n8,5;\"q\"\"r;\";\r\n4,5;z;\r\n"
    );
    assert!(
        filled(Some(1), true).starts_with("draw;b;")
            && filled(Some(2), false).starts_with("2; 1,0 ;")
    );
}

#[test]
fn parts_hold_the_rows_of_the_whole_and_a_row_of_gaps_counts() {
    let file =
        format!("a,b\n{}", lines(150_000, |row| format!("{},{}", row % 977, ["x", "y"][row % 2])));
    let whole = read(&file);
    let all = Vec::from_iter(
        parts(&file, Columns::like(whole.schema())).into_iter().map(|part| part.data),
    );
    assert!(all.len() == 3 && all[1].describe_row(0) == "row 65537");
    assert_eq!(Data::concatenate(&all).unwrap().to_array(), whole.to_array());
    for (text, rows) in [(",\n1,\n,\n", 3), (",\n", 1), (",\na,b\n,\n", 1), ("\n1,0\n\n", 1)] {
        let data = &parts(text, Columns::default())[0].data;
        assert_eq!((data.rows(), data.width()), (rows, 2), "{text:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_table_is_refused_or_reads_the_same_under_its_own_schema(file in "((NA|1|02|7[.,]5|é|\\$|%|\"|-| |1/2/2024|2024-01-31){0,2}[,;\n]){1,14}") {
        if let Ok(data) = read_with(&file, Columns::default()) {
            prop_assert_eq!(data.summary().len(), data.width());
            let again = read_with(&file, Columns::like(data.schema())).unwrap();
            prop_assert_eq!(format!("{}", again.to_array()), format!("{}", data.to_array()));
        }
    }
}
