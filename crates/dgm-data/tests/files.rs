//! Files as people save them, and as they break.

use std::io::Write;

use dgm_core::ndarray::{Array, Array2, ArrayD, ShapeBuilder, array};
use dgm_data::{Columns, Data, ImageShape, Label, Values, builtin};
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
        (&Values::Bytes(array![[0, 1], [1, 0]]), &None)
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
        complaint(npy(&Array::<u8, _>::zeros((2, 3, 8, 8)))).contains("height × width × channels")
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
    assert!(data.write(folder.path().join("a.png")).unwrap_err().to_string().contains("--shape"));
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
        let is_sound = size > 0 && (1..=4).contains(&shape.len()) && (1..=300).contains(&cells) && surplus == 0;
        let found = Data::from_reader("file", &file[..]).ok().map(|data| (data.rows(), data.rows() * data.width()));
        prop_assert_eq!(found, is_sound.then(|| (shape[0] as usize, cells)));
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

#[test]
fn an_npz_gives_its_rows_and_labels() {
    let archive = |names: &[&str]| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for name in names {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&npy(&array![[name.len() as f64], [0.5]])).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    assert_eq!(read(archive(&["arr_0.npy"])).column(0), [9.0, 0.5]);
    assert_eq!(read(archive(&["y.npy", "X.npy"])).labels().unwrap(), ["5", "0.5"]);
    assert!(complaint(archive(&["a.npy", "b.npy"])).contains("the arrays a, b"));
    assert!(complaint(archive(&["sheet.xml"])).contains(".xlsx"));
}
