//! Files that are read as text.

use std::io::Write;

use dgm_data::{Columns, Data, Result, TextMode};

fn read(bytes: &[u8], mode: TextMode) -> Result<Data> {
    Data::from_reader_with("book", bytes, Columns { text: Some(mode), ..Columns::default() })
}

fn rows(data: &Data) -> Vec<&str> {
    data.text().unwrap().rows().collect()
}

#[test]
fn marks_line_ends_and_compression_change_no_character() {
    let windows = "\u{feff}a,\"b\r\n\r\n猫 🐈\r\nlast";
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    zipped.write_all(windows.as_bytes()).unwrap();
    let others = ["a,\"b\n\n猫 🐈\nlast", "a,\"b\r\r猫 🐈\rlast", windows].map(str::as_bytes);
    for bytes in others.into_iter().chain([&utf16[..], &zipped.finish().unwrap()]) {
        let lines = read(bytes, TextMode::Lines).unwrap();
        assert_eq!(rows(&lines), ["a,\"b", "", "猫 🐈", "last"]);
        assert_eq!((lines.rows(), lines.text().unwrap().characters()), (4, 15));
        assert_eq!(rows(&read(bytes, TextMode::Whole).unwrap()), ["a,\"b\n\n猫 🐈\nlast"]);
    }
}

#[test]
fn invalid_utf8_is_an_error_with_its_line() {
    for (bytes, expected) in [
        (&b"one\r\ntwo\r\ncaf\xe9\r\n"[..], "book: line 3 is not valid UTF-8, at the byte 0xE9"),
        (b"\xef\xbb\xbfone\n\xe7\x8c", "book: line 2 is not valid UTF-8, at the byte 0xE7"),
        (b"\xef\xbb\xbf", "book: it is empty"),
    ] {
        for mode in [TextMode::Lines, TextMode::Whole] {
            let message = read(bytes, mode).unwrap_err().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}

#[test]
fn text_is_written_plain_or_as_one_column() {
    let folder = tempfile::tempdir().unwrap();
    let written = |data: &Data, name| {
        data.write(folder.path().join(name))?;
        Result::<_>::Ok(std::fs::read_to_string(folder.path().join(name)).unwrap())
    };
    let lines = Data::from_text("lines", TextMode::Lines, ["a,b", "", "é"]).unwrap();
    assert_eq!(written(&lines.select_rows(&[2, 1, 0]), "a.txt").unwrap(), "é\n\na,b\n");
    let passages = Data::from_text("passages", TextMode::Whole, ["a\nb", "c\n"]).unwrap();
    assert_eq!(written(&passages, "b.txt").unwrap(), "a\nb\n\nc\n");
    assert_eq!(written(&passages, "b.csv").unwrap(), "text\n\"a\nb\"\n\"c\n\"\n");
    assert!(written(&lines, "a.png").unwrap_err().to_string().contains("write .txt"));
    assert!(Data::from_text("lines", TextMode::Lines, ["a\nb"]).is_err());
}

#[test]
fn copies_are_whole_lines_that_are_not_blank() {
    let training =
        Data::from_text("train", TextMode::Whole, ["to be\n\nor not\nto be\nend"]).unwrap();
    let samples = Data::from_text("new", TextMode::Whole, ["to be\nor\n\n", "end\nto be"]).unwrap();
    let found = samples.text().unwrap().copies_of(training.text().unwrap());
    assert_eq!((found.lines, found.copies), (4, 3));
}
