//! Tables that are long enough to be parsed in several blocks, on several threads.

use super::*;

/// Several blocks, and two parts, of a table of four columns.
const ROWS: usize = 40_000;

/// A table with some `odd` cells, each at a row and a column.
fn table(odd: &[(usize, usize, &str)]) -> String {
    let line = |row: usize| {
        let mut cells = [
            ["ash", "elm", "oak"][row * 3 / ROWS].into(),
            format!("{}.5", row % 977),
            (row % 7).to_string(),
            if row.is_multiple_of(1000) { "NA".into() } else { format!("-{}.25", row % 31) },
        ];
        for &(_, column, cell) in odd.iter().filter(|odd| odd.0 == row) {
            cells[column] = cell.into();
        }
        cells.join(",")
    };
    format!("tree,a,b,c\n{}", lines(ROWS, line))
}

#[test]
fn every_cell_keeps_its_place() {
    let text = table(&[]);
    let data = read(&text);
    assert_eq!(types(&data), "category 0, real 0, integer 0, real 40");
    assert_eq!(written(&data), text);
    let parts = parts(&text, Columns::like(data.schema()));
    let column = Vec::from_iter(parts.iter().flat_map(|part| part.data.column(1)));
    assert_eq!((parts.len(), column), (2, data.column(1)));
}

#[test]
fn the_first_bad_cell_in_the_file_is_the_one_that_is_named() {
    for (odd, expected) in [
        ([(9_001, 1, "x"), (9_000, 3, "y")], "line 9002, column `c` is `y`"),
        ([(9_000, 3, "y"), (9_000, 1, "x")], "line 9002, column `a` is `x`"),
        ([(39_999, 1, "x"), (8_191, 3, "y")], "line 8193, column `c` is `y`"),
        ([(30_000, 1, "1,2"), (20_000, 3, "1,2")], "line 20002 has 5 cells"),
    ] {
        let complaint = complaint(&table(&odd));
        assert!(complaint.contains(expected), "{complaint}");
    }
}

#[test]
fn a_last_row_of_totals_is_refused_unless_training_had_that_level() {
    assert!(complaint("a,b\nx,1\ny,2\nTotal,3\n").contains("line 4 looks like a total"));
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("rows.csv"), table(&[(ROWS - 1, 0, "Total")]));
    std::fs::write(&path, &text).unwrap();
    let with_level = table(&[(5, 0, "total"), (6, 0, "total")]);
    for (training, is_refused) in [(table(&[]), true), (with_level, false)] {
        let training = read(&training);
        let columns = Columns::like(training.schema());
        let in_parts = Input::new(&path, columns).parts().unwrap().find_map(Result::err);
        for error in [in_parts.map(|error| error.to_string()), read_with(&text, columns).err()] {
            let is_named = error.map(|error| error.contains("line 40001 looks like a total"));
            assert_eq!(is_named, is_refused.then_some(true));
        }
    }
}
