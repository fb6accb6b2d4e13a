//! Workbooks and Parquet files, against the same rows as CSV.

use std::path::Path;

use dgm_data::{Columns, Data, Format, Input, Notation, Writer};

/// Every kind of column, with gaps.
fn table(rows: usize) -> Data {
    let line = |i: usize| {
        let size = if i % 7 == 3 { String::new() } else { format!("{}.{}5", i % 13, i % 10) };
        let (kind, day, hour) = (["a", "b c", "NA", "DE"][i % 4], 1 + i % 28, i % 24);
        format!(
            "{},{size},{kind},2024-02-{day:02},2024-03-{day:02} {hour:02}:30:01,{}:05:09\n",
            i * 7 % 50,
            20 + i % 9
        )
    };
    let text = format!("count,size,kind,day,time,wait\n{}", String::from_iter((0..rows).map(line)));
    Data::from_reader("table", text.as_bytes()).unwrap()
}

fn names() -> Vec<&'static str> {
    ["a.xlsx"].into_iter().chain(cfg!(feature = "parquet").then_some("a.parquet")).collect()
}

fn bits(data: &Data) -> Vec<u64> {
    data.to_array().iter().map(|value| value.to_bits()).collect()
}

#[test]
fn rows_that_are_written_and_read_again_have_their_values_and_their_types() {
    let (folder, data) = (tempfile::tempdir().unwrap(), table(100));
    for name in names() {
        let path = folder.path().join(name);
        data.write(&path).unwrap();
        let again = Data::read(&path).unwrap();
        assert_eq!(bits(&again), bits(&data), "{name}");
        let kinds = |data: &Data| {
            Vec::from_iter(data.summary().into_iter().map(|own| (own.name, own.kind.to_string())))
        };
        assert_eq!(kinds(&again), kinds(&data), "{name}");
    }
}

/// Fills every gap with 0.25, a part at a time, and gives how many parts there were.
fn fill(input: &Path, like: &Data, output: &Path) -> usize {
    let (mut writer, mut bytes, mut parts) =
        (Writer::new(Format::of(output).unwrap()).unwrap(), Vec::new(), 0);
    for part in Input::new(input, Columns::like(like.schema())).parts().unwrap().map(Result::unwrap)
    {
        let filled = part
            .data
            .with_values(part.data.to_array().mapv(|own| if own.is_nan() { 0.25 } else { own }))
            .unwrap();
        for frame in part.filled_from(&filled, None).unwrap().frames().unwrap() {
            writer.add(&frame, &mut bytes).unwrap();
        }
        parts += 1;
    }
    writer.finish(&mut bytes).unwrap();
    std::fs::write(output, bytes).unwrap();
    parts
}

#[test]
fn gaps_are_filled_from_any_format_into_any_other() {
    let (folder, data) = (tempfile::tempdir().unwrap(), table(60));
    let expected = data
        .with_values(data.to_array().mapv(|own| if own.is_nan() { 0.25 } else { own }))
        .unwrap();
    for input in names().into_iter().chain(["a.csv"]).map(|name| folder.path().join(name)) {
        data.write(&input).unwrap();
        for output in names().into_iter().map(|name| folder.path().join(format!("filled-{name}"))) {
            fill(&input, &data, &output);
            assert_eq!(
                bits(&Data::read(&output).unwrap()),
                bits(&expected),
                "{input:?} to {output:?}"
            );
        }
    }
}

#[cfg(feature = "parquet")]
#[test]
fn a_long_parquet_file_goes_in_parts_and_loses_no_row() {
    let (folder, data) = (tempfile::tempdir().unwrap(), table(50_000));
    let [input, output] = ["a.parquet", "b.parquet"].map(|name| folder.path().join(name));
    data.write(&input).unwrap();
    assert_eq!(fill(&input, &data, &output), 3);
    assert_eq!(Data::read(&output).unwrap().column(4), data.column(4));
}

#[test]
fn a_formula_that_was_stored_as_text_stays_text() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), "x,note\n1,=1+1\n2,-\n3,-5\n4,ok\n");
    for path in names().into_iter().map(|name| folder.path().join(name)) {
        Data::from_reader("notes", rows.as_bytes()).unwrap().write(&path).unwrap();
        let (data, mut text) = (Data::read(&path).unwrap(), Vec::new());
        assert!(
            matches!(&data.schema().columns[1].notation, Notation::Category(levels) if levels.names[0] == "=1+1")
        );
        data.write_csv(&mut text).unwrap();
        assert_eq!(String::from_utf8(text).unwrap(), rows.replace('=', " ="));
    }
}

#[test]
fn a_file_that_is_cut_short_says_so_and_text_may_begin_as_parquet_does() {
    let folder = tempfile::tempdir().unwrap();
    for path in names().into_iter().map(|name| folder.path().join(name)) {
        table(50).write(&path).unwrap();
        let bytes = std::fs::read(&path).unwrap();
        for length in (6..bytes.len()).step_by(97) {
            let error = Data::from_reader("cut", &bytes[..length]).unwrap_err().to_string();
            assert!(error.contains("cut short"), "{error}");
        }
    }
    assert_eq!(Data::from_reader("genes", &b"PAR1,PAR2\n1.5,2\n"[..]).unwrap().width(), 2);
}

#[test]
fn a_workbook_that_unpacks_past_the_limit_is_refused_unread() {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("xl/workbook.xml", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut zip, b"<workbook/>").unwrap();
    let mut bytes = zip.finish().unwrap().into_inner();
    // The size that the index claims.
    let index = bytes.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
    bytes[index + 24..index + 28].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    assert!(
        Data::from_reader("bomb", &bytes[..]).unwrap_err().to_string().contains("unpacks to over")
    );
}
