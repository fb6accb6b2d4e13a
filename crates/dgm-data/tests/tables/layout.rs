//! Quotes, comments, separators and headers.

use dgm_data::Columns;

use crate::{complaint, kinds, lines, parts, read};

#[test]
fn a_quotation_mark_that_is_never_closed_is_an_error_that_names_its_line() {
    let file = |cells: &[(usize, &str)]| {
        let cell = |row| cells.iter().find(|cell| cell.0 == row).map_or("nut", |cell| cell.1);
        format!("n,part\n{}", lines(100, |row| format!("{},{}", row % 3, cell(row))))
    };
    for others in [(0, "nut"), (9, "\"pin"), (60, "6\" nail"), (60, "12\"")] {
        let message = complaint(&file(&[(7, "\"bolt"), others]));
        assert!(message.contains("line 9 has a quotation mark that is never closed"), "{message}");
    }
    assert!(complaint("n,part\n1,nut\n2,\"bolt").contains("line 3 has a quotation mark"));
    let audio = read(
        &file(&[(7, "\"two\nlines, \"\"quoted\"\"\""), (8, "6\" nail")]).replace('\n', "\r\n"),
    );
    assert_eq!((audio.rows(), [7, 8].map(|row| audio.line_of(row))), (100, [Some(9), Some(11)]));
}

#[test]
fn comments_spaces_and_a_named_separator_give_the_clean_rows() {
    let expected = read("a,b\n100,200\n300,450\n").to_array();
    let long = format!("{}a,b\n100,200\n300,450\n", "# it says \"so, and; so\n".repeat(80));
    for file in [
        "# made today\n#\na,b\n100,200\n300,450\n",
        "# one, two\na,b\n100,200\n300,450\n",
        "# a,b\n100,200\n300,450\n",
        "# a b\n100 200\n300 450\n",
        "100 200\n300 450\n",
        "   a     b\n 100   200\n 300   450  \n",
        "sep=:\na:b\n100:200\n300:450\n",
        "\"sep=^\"\r\na^b\r\n100^200\r\n300^450\r\n",
        &long,
    ] {
        assert_eq!(read(file).to_array(), expected, "{file}");
    }
    assert_eq!(read("sep=,\na;x,b\n1,2\n").width(), 2);
    assert_eq!(read("n\n1 050\n12 300\n").column(0), [1050.0, 12_300.0]);
    assert_eq!(read("#,colour\n1,#ff0000\n2,#00ff00\n").rows(), 2);
}

#[test]
fn filling_a_gap_among_spaces_keeps_the_other_cells() {
    let completion = read("1.5,2.5\n3.5,4.5\n");
    let [part] = &parts("  1.50   nan\n  3.50  4.50\n", Columns::like(completion.schema()))[..]
    else {
        panic!()
    };
    let mut bytes = Vec::new();
    part.filled_from(&completion, None).unwrap().write_text(&mut bytes, true, None).unwrap();
    assert_eq!(bytes, b"  1.50 2.5\n  3.50  4.50\n");
}

#[test]
fn pandas_numbers_are_a_header_and_its_index_is_an_identifier() {
    let rows = |index: bool| {
        lines(30, |row| {
            format!(
                "{}{row}.5,{row}.25,7.5",
                if index { format!("{},", row * 7 % 31) } else { String::new() }
            )
        })
    };
    assert_eq!(kinds(&format!(",0,1,2\n{}", rows(true))), "id real real constant");
    assert_eq!(kinds(&format!("Unnamed: 0,a,b,c\n{}", rows(true))), "id real real constant");
    assert_eq!(read(&format!("0,1,2\n{}", rows(false))).rows(), 30);
    assert_eq!([read("0,1,2\n3,4,5\n6,7,8\n").rows(), read(",0,1\n1,1,0\n1,0,0\n").rows()], [3, 3]);
}

#[test]
fn a_first_line_that_is_like_the_others_is_a_row() {
    let name = |row: usize| {
        format!(
            "Q{}ro Z{}ki",
            ["a", "e", "i", "o", "u"][row % 5],
            ["a", "e", "i", "o", "u", "y"][row / 5]
        )
    };
    let others: [&dyn Fn(usize) -> String; 5] = [
        &|row| format!("q{row}@mail.test"),
        &|row| (1950 + row).to_string(),
        &|row| format!("2020-01-{:02}", row + 1),
        &|row| ["gout", "flu"][row % 2].into(),
        &|row| if row == 0 { "leprosy" } else { ["gout", "flu"][row % 2] }.into(),
    ];
    for other in others {
        let rows = lines(30, |row| format!("{},{}", name(row), other(row)));
        assert_eq!((read(&rows).rows(), &read(&rows).schema().names), (30, &None), "{rows}");
        for header in ["who,what", "Full Name,Zqx Value", "Nimi,Tieto"] {
            assert_eq!(read(&format!("{header}\n{rows}")).rows(), 30, "{header}\n{rows}");
        }
    }
    let answers =
        lines(30, |row| format!("{},{}", ["married", "single"][row % 2], ["m", "f"][row / 2 % 2]));
    assert_eq!(read(&format!("married,sex\n{answers}")).rows(), 30);
}
