//! Files as people save them, and as they break.

use std::io::Write;

use dgm_core::ndarray::{Array, Array2, ArrayD, ShapeBuilder, array};
use dgm_data::{Columns, Data, ImageShape, Input, Label, Values, builtin};
use flate2::write::GzEncoder;
use ndarray_npy::{ReadNpyExt, WriteNpyExt};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(bytes: impl AsRef<[u8]>) -> Data {
    Data::from_reader("file", bytes.as_ref()).unwrap()
}

fn complaint(bytes: impl AsRef<[u8]>) -> String {
    Data::from_reader("file", bytes.as_ref()).unwrap_err().to_string()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn npy(array: &impl WriteNpyExt) -> Vec<u8> {
    let mut bytes = Vec::new();
    array.write_npy(&mut bytes).unwrap();
    bytes
}

fn text(data: &Data) -> String {
    let mut bytes = Vec::new();
    data.write_csv(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

const CLEAN: &str = "a,b\n1,-2.5\n300,4.25\n";

#[test]
fn every_way_of_saving_a_table_gives_the_same_rows() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        "\u{feff}a\tb\r\n1\t-2.5\r\n300\t4.25".encode_utf16().flat_map(bytes).collect()
    };
    let mut files: Vec<Vec<u8>> = [
        CLEAN,
        "\u{feff}a,b\r\n1,-2.5\r\n300,4.25\r\n",
        "a,b\r1,-2.5\r300,4.25\r",
        "\"a\";\"b\"\n1;-2.5\n300;4.25",
        "a;b\n1;-2,5\n300;4,25\n",
        "a\tb\n1\t-2,5\n300\t4,25\n",
        "a,b\n\"1\",\"-2,5\"\n300,\"4,25\"\n",
        "sep=;\na;b\n1;-2,5\n300;4,25\n",
        "Results\n\nby site,\na,b\n1,-2.5\n300,4.25\n",
        "\n a , b \n\n 1 ,\u{a0}−2.5\n,\n3e2,+4.25\n\n,\n",
        "a,b,,\n1,-2.5,,\n300,4.25,,\n",
    ]
    .map(Vec::from)
    .into();
    files.extend([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), gzip(CLEAN.as_bytes())]);
    for file in files {
        let data = read(&file);
        assert_eq!(
            data.to_array(),
            array![[1.0, -2.5], [300.0, 4.25]],
            "{}",
            String::from_utf8_lossy(&file)
        );
        assert_eq!(data.schema().names, Some(vec!["a".into(), "b".into()]));
    }
}

#[test]
fn a_first_line_of_numbers_is_data_and_years_can_be_names() {
    let data = read("0,1\n1,0\n");
    assert_eq!(
        (data.values(), &data.schema().names),
        (&Values::Bytes(array![[0, 1], [1, 0]].into()), &None)
    );
    assert_eq!(read("site,2019,2020\n1,2,3\n").rows(), 1);
    assert_eq!(read("x\n1.5\n2\n").column(0), [1.5, 2.0]);
}

#[test]
fn each_fault_is_named_with_its_place() {
    let cases: [(&[u8], &str); 15] = [
        (b"", "file: it is empty"),
        (b"\n \n", "no rows"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3\n", "line 3 has 1 cells, but the header has 2"),
        (b"1,2\n3,4\n5,6,7\n", "line 3 has 3 cells, but the first row has 2"),
        (b"a,b\n1,2\n3,cat\n", "line 3, column `b` is `cat`, which is not a number"),
        (b"1.5,cat\n3,4\n", "line 1, column 2 is `cat`"),
        (b"0,1,x,0\n0,1,1,0\n", "line 1, column 3 is `x`"),
        (b"a,b\n1,2\n1,inf\n", "`inf`"),
        (b"a;b\n1.5;2\n1,5;2\n", "both `1.5` (line 2, column `a`) and `1,5` (line 3, column `a`)"),
        (b"a,b\n\"1,234\",2\n", "decimals or thousands"),
        (b"x\n1,5\n2,5\n", "line 1 has 1 cells, but line 2 has 2"),
        (b"caf\xe9,b\n1,2\n", "line 1 is not UTF-8"),
        (b"PK\x03\x04", "zip archive"),
        (&gzip(CLEAN.as_bytes())[..20], "gzip data is damaged"),
    ];
    for (bytes, expected) in cases {
        assert!(complaint(bytes).contains(expected), "{expected}: {}", complaint(bytes));
    }
    assert!(Data::read("no/such.csv").unwrap_err().to_string().starts_with("no/such.csv: "));
    assert!(Data::read("@rings").unwrap_err().to_string().contains("@ring, "));
}

#[test]
fn rows_are_written_as_they_came() {
    for file in
        [CLEAN, "p;n\n1,50;3\n-2,00;4\n", "0\t1\n1\t0\n", "\"a,1\",b\n0.1234567890123,1e30\n"]
    {
        assert_eq!(text(&read(file)), file);
    }
}

#[test]
fn npy_arrays_of_any_type_and_order_are_read() {
    let expected = array![[1.0, 2.0, 3.0], [4.0, 5.0, 600.0]];
    let mut fortran = Array2::zeros((2, 3).f());
    fortran.assign(&expected);
    for file in [
        npy(&fortran),
        npy(&expected.mapv(|x| x as f32)),
        npy(&expected.mapv(|x| x as i16)),
        gzip(&npy(&expected.mapv(|x| x as i64))),
    ] {
        assert_eq!(read(file).to_array(), expected);
    }
    assert_eq!(read(npy(&array![true, false])).to_array(), array![[1.0], [0.0]]);
    assert_eq!(
        read(npy(&Array::<u8, _>::zeros((2, 4, 5, 3)))).schema().image,
        Some("4x5x3".parse().unwrap())
    );
    assert!(
        complaint(npy(&Array::<u8, _>::zeros((2, 5, 8, 8)))).contains("height × width × channels")
    );
    assert!(
        complaint(npy(&array![[1.0, f64::INFINITY]])).starts_with("file: row 1, column 2 is inf")
    );
    assert!(complaint(&npy(&expected)[..140]).contains("cut short"));
}

#[test]
fn idx_files_are_read_and_their_sizes_checked() {
    let images =
        [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 3][..], &[1, 2, 3, 4, 5, 255]].concat();
    let data = read(gzip(&images));
    assert_eq!(data.to_array(), array![[1.0, 2.0, 3.0], [4.0, 5.0, 255.0]]);
    assert_eq!(data.schema().image, Some(ImageShape { height: 1, width: 3, channels: 1 }));
    assert_eq!(read([0, 0, 0x0b, 1, 0, 0, 0, 1, 0xff, 0xfe]).column(0), [-2.0]);
    assert!(complaint(&images[..20]).contains("needs 6 bytes, and it has 4"));
    assert!(complaint([&images[..], &[0]].concat()).contains("more bytes"));
    assert!(complaint([0, 0, 8, 2, 255, 255, 255, 255, 255, 255, 255, 255]).contains("limit"));
}

#[test]
fn columns_are_matched_by_name() {
    let schema = read(CLEAN).schema().clone();
    assert_eq!(read("id, B ,a\n9,2,1\n").matching(&schema).unwrap().to_array(), array![[1.0, 2.0]]);
    assert_eq!(read("7,8\n").matching(&schema).unwrap().to_array(), array![[7.0, 8.0]]);
    for (file, expected) in [
        ("a,c\n1,2\n", "no column `b`"),
        ("1,2,3\n", "3 columns, but the model takes 2"),
        ("a,b,b\n1,2,3\n", "several"),
    ] {
        assert!(read(file).matching(&schema).unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn images_are_written_as_arrays_and_as_a_grid() {
    let folder = tempfile::tempdir().unwrap();
    let data = read("0,4,0,0,0,0\n0,0,0,0,0,2\n");
    assert_eq!(
        data.write(folder.path().join("a.png")).unwrap_err().remedies,
        [dgm_data::Remedy::Shape]
    );
    assert!(
        data.write(folder.path().join("a.txt")).is_err()
            && folder.path().read_dir().unwrap().count() == 0
    );
    let data = data.with_shape("2x3".parse().unwrap()).unwrap();
    data.write(folder.path().join("a.npy")).unwrap();
    let array =
        ArrayD::<u8>::read_npy(std::fs::File::open(folder.path().join("a.npy")).unwrap()).unwrap();
    assert_eq!((array.shape(), array[[1, 1, 2]]), (&[2, 2, 3][..], 2));
    data.write(folder.path().join("a.png")).unwrap();
    // Each pixel is 10 wide, and so is the margin around each image.
    let picture = image::open(folder.path().join("a.png")).unwrap().into_luma8();
    assert_eq!(
        [(15, 15), (25, 15), (25, 25), (75, 25)].map(|(x, y)| picture.get_pixel(x, y)[0]),
        [0, 255, 0, 128]
    );
}

#[test]
fn the_built_in_sets_are_as_described() {
    let digits = builtin::digits();
    assert_eq!((digits.rows(), digits.width(), digits.grey_levels()), (1797, 64, Some(17)));
    assert_eq!(digits.to_array().sum(), 561_718.0);
    let radii = Data::read("@ring")
        .unwrap()
        .to_array()
        .map_axis(dgm_core::ndarray::Axis(1), |p| p[0].hypot(p[1]));
    assert!((radii.mean().unwrap() - 2.0).abs() < 1e-3 && (radii.std(0.0) - 0.02).abs() < 1e-3);
    assert!(
        builtin::NAMES.iter().all(|name| Data::read(name).unwrap() == Data::read(name).unwrap())
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_text_is_read_survives_being_written(file in "[a-b0-9,;.e\t\n\" -]{0,30}") {
        if let Ok(data) = Data::from_reader("file", file.as_bytes()) {
            prop_assert!(data.to_array().iter().all(|value| !value.is_infinite()));
            if data.is_plain() && data.schema().names.is_none() && !data.schema().decimal_comma {
                prop_assert_eq!(read(text(&data)).to_array(), data.to_array());
            }
        }
    }

    #[test]
    fn an_idx_file_is_read_exactly_when_its_body_fills_its_shape(kind in 7..16_u8, shape in vec(prop_oneof![4 => 0..4_u32, 1 => any::<u32>()], 0..6), surplus in -1..2_isize, byte in 0..100_u8) {
        let size = match kind { 8 | 9 => 1, 11 => 2, 12 | 13 => 4, 14 => 8, _ => 0 };
        let cells = shape.iter().fold(1_usize, |cells, &length| cells.saturating_mul(length as usize));
        let mut file = vec![0, 0, kind, shape.len() as u8];
        file.extend(shape.iter().flat_map(|length| length.to_be_bytes()));
        file.extend(vec![byte; (cells.min(300) * size).saturating_add_signed(surplus)]);
        let is_audio = size > 0 && (1..=4).contains(&shape.len()) && (1..=300).contains(&cells) && surplus == 0;
        let found = Data::from_reader("file", &file[..]).ok().map(|data| (data.rows(), data.rows() * data.width()));
        prop_assert_eq!(found, is_audio.then(|| (shape[0] as usize, cells)));
    }

    #[test]
    fn a_damaged_array_gives_an_error_or_rows_it_could_hold(changes in vec((0..140_usize, any::<u8>()), 1..4), is_npy: bool) {
        let mut file = if is_npy { npy(&array![[1_i16, 2], [3, 4]]) } else { vec![0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 2, 1, 2, 3, 4] };
        let len = file.len();
        changes.iter().for_each(|&(at, byte)| file[at % len] = byte);
        if let Ok(data) = Data::from_reader("file", &file[..]) {
            prop_assert!(data.rows() * data.width() <= len);
        }
    }
}

fn file(folder: &tempfile::TempDir, name: &str, content: impl AsRef<[u8]>) -> std::path::PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

#[test]
fn a_large_array_has_its_cells_and_a_cut_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (270000, 1000)}";
    let path = file(&folder, "large.npy", raw_npy(header, &[]));
    let mut out = std::fs::File::options().append(true).open(&path).unwrap();
    let start = out.metadata().unwrap().len();
    out.write_all(&[7]).unwrap();
    out.set_len(start + 270_000_000 - 1).unwrap();
    assert!(Data::read(&path).unwrap_err().to_string().contains("it has 269999999"));
    out.write_all(&[9]).unwrap();
    let data = Data::read(&path).unwrap();
    assert_eq!([data.cell(0, 0), data.cell(0, 1), data.cell(269_999, 999)], [7.0, 0.0, 9.0]);
}

#[test]
fn line_numbers_count_blank_lines_and_any_line_end() {
    for text in ["a,b\r\n1,2\r\n\r\n3,x\r\n", "a,b\n1,2\n\n3,x\n", "a,b\r1,2\r0,0\r3,x"] {
        assert!(complaint(text).contains("line 4,"), "{}", complaint(text));
    }
}

#[test]
fn labels_come_from_a_column_or_a_file_and_go_back_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let table = "a,Kind,b\n1,cat,2\n3,,4\n";
    let path = file(&folder, "table.csv", table);
    let data =
        Data::read_with(&path, Columns { label: Label::Column("kind"), ..Columns::default() })
            .unwrap();
    assert_eq!(
        (data.to_array(), data.labels().unwrap()),
        (array![[1.0, 2.0], [3.0, 4.0]], &["cat".into(), String::new()][..])
    );
    assert_eq!(text(&data), table);
    assert!(
        Data::read_with(
            file(&folder, "plain.csv", CLEAN),
            Columns { label: Label::Column("kind"), ..Columns::default() }
        )
        .unwrap_err()
        .to_string()
        .contains("no column `kind`")
    );

    let labelled = |content: &[u8]| read(CLEAN).with_labels_from(file(&folder, "labels", content));
    for content in [
        b"7\n3\n".to_vec(),
        b"\xef\xbb\xbflabel\r\n7\r\n3\r\n\r\n".into(),
        npy(&array![7_i64, 3]),
        gzip(&[0, 0, 8, 1, 0, 0, 0, 2, 7, 3]),
    ] {
        assert_eq!(labelled(&content).unwrap().labels().unwrap(), ["7", "3"]);
    }
    assert!(
        labelled(b"1\n2\n3\n")
            .unwrap_err()
            .to_string()
            .contains("2 rows need as many labels, not 3")
    );
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// What is read whole, which must be what is read in parts.
fn read_with(content: impl AsRef<[u8]>, columns: Columns) -> dgm_data::Result<Data> {
    let folder = tempfile::tempdir().unwrap();
    let path = file(&folder, "file", content);
    let whole = Data::read_with(&path, columns)?;
    let part = Input::new(&path, columns).parts()?.next().unwrap()?.data;
    // NaN is not equal to itself.
    assert_eq!(format!("{whole:?}"), format!("{part:?}"));
    Ok(whole)
}

#[test]
fn an_npz_gives_its_training_rows_or_those_asked_for_with_their_labels() {
    // Each array holds its own place in the archive.
    let archive = |names: &str| {
        let arrays = names.split(' ').zip(0_u8..).map(|(name, place)| (name, npy(&array![place])));
        npz(&Vec::from_iter(arrays))
    };
    for (names, array, rows, labels, passed_over) in [
        ("arr_0", None, 0.0, None, None),
        ("y X", None, 1.0, Some("0"), None),
        ("y spectra", None, 1.0, Some("0"), None),
        ("data target", None, 0.0, Some("1"), None),
        ("x_test y_test", None, 0.0, Some("1"), None),
        ("x_test y_test x_train y_train", None, 2.0, Some("3"), Some("x_test, y_test")),
        ("x_test y_test x_train y_train", Some("X_test"), 0.0, Some("1"), Some("x_train, y_train")),
        ("val_images train_labels train_images", None, 2.0, Some("1"), Some("val_images")),
        ("testX trainX trainY", None, 1.0, Some("2"), Some("testX")),
        ("X y x_test", Some("x_test"), 2.0, None, Some("X, y")),
        ("X y", Some("y"), 1.0, None, Some("X")),
        ("a b b_labels", Some("b"), 1.0, Some("2"), Some("a")),
    ] {
        let data = read_with(archive(names), Columns { array, ..Columns::default() }).unwrap();
        assert_eq!(
            (data.column(0)[0], data.labels().map(|all| &*all[0])),
            (rows, labels),
            "{names}"
        );
        let noted = data.notes().first().map(|note| note.split_once("passed over: ").unwrap().1);
        assert_eq!(noted, passed_over, "{names}");
    }
    assert!(complaint(archive("a b")).contains("the arrays a, b"));
    let absent = read_with(archive("a b"), Columns { array: Some("c"), ..Columns::default() });
    assert!(absent.unwrap_err().to_string().contains("no array `c`; its arrays are a, b"));

    let mut workbook = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    workbook.start_file("sheet.xml", zip::write::SimpleFileOptions::default()).unwrap();
    assert!(complaint(workbook.finish().unwrap().into_inner()).contains(".xlsx"));
}

#[test]
fn one_hot_labels_are_classes() {
    let (rows, folder) = (npy(&array![0.5, 1.5, 2.5]), tempfile::tempdir().unwrap());
    let one_hot = npy(&array![[0_f32, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]);
    let data = read(npz(&[("X", rows.clone()), ("y", one_hot.clone())]));
    assert_eq!(data.labels().unwrap(), ["2", "0", "1"]);
    let labelled = |content: &[u8]| read(&rows).with_labels_from(file(&folder, "labels", content));
    for content in [&one_hot[..], b"a,b,c\n0,0,1\n1,0,0\n0,1,0\n", b"0.0 0.0 1.0\n1 0 0\n0 1e0 0\n"]
    {
        assert_eq!(labelled(content).unwrap().labels().unwrap(), ["2", "0", "1"]);
    }
    assert_eq!(labelled(b"1\n1\n1\n").unwrap().labels().unwrap(), ["1", "1", "1"]);
    let quoted = labelled(b"\"0\",\"1\"\r\r\"1\",\"0\"\r").unwrap();
    assert_eq!(quoted.labels().unwrap(), ["1", "", "0"]);
    assert_eq!(labelled(b",0,1\n1,0,0\n0,1,0\n").unwrap().labels().unwrap()[0], ",0,1");
    let two_hot = labelled(&npy(&array![[0, 1], [1, 1], [1, 0]])).unwrap_err().to_string();
    assert!(two_hot.contains("one-hot, which row 2 is not"), "{two_hot}");
}

#[test]
fn a_y_that_is_not_a_class_for_each_row_is_passed_over() {
    for (y, reason) in [
        (npy(&array![5.0, 0.5]), "real values"),
        (npy(&array![1, 2, 3]), "3 rows, not 2"),
        (npy(&array![[1, 1], [0, 1]]), "2 columns"),
        (npy(&dgm_core::ndarray::arr0(3)), "shape is []"),
        (raw_npy("{'descr': '|O', 'fortran_order': False, 'shape': (2,), }", b""), "type `|O`"),
    ] {
        let data = read(npz(&[("X", npy(&array![0.5, 1.5])), ("y", y)]));
        assert_eq!((data.column(0), data.labels()), (vec![0.5, 1.5], None));
        assert!(
            data.notes()[0].starts_with("`y` is passed over") && data.notes()[0].contains(reason)
        );
    }
}

/// A file of version 2.
fn raw_npy(header: &str, body: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x02\0", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), body].concat()
}

#[test]
fn npy_headers_are_read_however_they_are_spelt_and_written_as_others_read_them() {
    let header = "{\"shape\": (1L, 2L), \"fortran_order\": False, \"descr\": \">i2\"}\n";
    let data = read(raw_npy(header, &[0xff, 0xfe, 1, 0]));
    assert_eq!(data.to_array(), array![[-2.0, 256.0]]);
    let records = "{'descr': [('a', '<i2')], 'fortran_order': False, 'shape': (1,), }";
    assert!(complaint(raw_npy(records, &[0, 0])).contains("`records`"));
    assert!(complaint(raw_npy(&header.replace("1L", "-1"), b"")).contains("header is damaged"));
    assert!(complaint(&raw_npy(header, b"")[..30]).contains("header is cut short"));

    let folder = tempfile::tempdir().unwrap();
    data.write(folder.path().join("a.npy")).unwrap();
    let written = std::fs::read(folder.path().join("a.npy")).unwrap();
    assert_eq!(
        (Array2::read_npy(&written[..]).unwrap(), written.len()),
        (data.to_array(), 128 + 16)
    );
}

#[test]
fn channels_that_come_first_are_put_last() {
    let value = |(n, y, x, c)| (1000 * n + 100 * y + 10 * x + c) as f32;
    let last = read(npy(&Array::from_shape_fn((2, 5, 6, 3), value)));
    for is_fortran in [false, true] {
        let first = Array::from_shape_fn((2, 3, 5, 6).set_f(is_fortran), |(n, c, y, x)| {
            value((n, y, x, c))
        });
        let data = read(npy(&first));
        assert_eq!((data.values(), data.schema()), (last.values(), last.schema()));
        assert!(data.notes()[0].contains("channels first") && last.notes().is_empty());
    }
}

#[test]
fn marks_make_gaps_in_arrays_of_any_type_and_in_later_files() {
    let gaps = |data: &Data| Vec::from_iter(data.cells(0).map(f64::is_nan));
    let missing = ["-99.9".into(), " 7".into(), "?".into()];
    let marked = npy(&array![-99.9_f32, 7.0, -99.9, -99.8]);
    let first = read_with(&marked, Columns { missing: &missing, ..Columns::default() }).unwrap();
    assert_eq!(gaps(&first), [true, true, true, false]);
    assert_eq!(first.notes(), ["2 cells of `-99.9` are gaps", "1 cell of `7` is a gap"]);
    for later in [
        npy(&array![-99.9_f32, 1.0]),
        npy(&array![-99.9, f64::from(-99.9_f32)]),
        npy(&array![7_u8, 8]),
        npz(&[("X", npy(&array![7_i64, -99]))]),
    ] {
        assert_eq!(gaps(&read_with(later, Columns::like(first.schema())).unwrap()), [true, false]);
    }
    let again = read_with(&marked, Columns { missing: &missing, ..Columns::like(first.schema()) });
    assert_eq!(again.unwrap().schema(), first.schema());
}
