//! Dates, times of day and lengths of time.

use dgm_data::Columns;

use crate::{complaint, kinds, lines, read, read_with, written};

/// 2021-03-14 at midnight.
const DAY: f64 = 18_700.0 * 86_400.0;

#[test]
fn each_way_of_writing_a_time_is_a_date_and_comes_back_as_it_came() {
    for (cell, seconds) in [
        ("2021-03-14 01:02:03+00", 3723.0),
        ("2021-03-14 01:02:03-07", 28_923.0),
        ("2021-03-14T01:02:03+0100", 123.0),
        ("2021-03-14T06:32:03+05:30", 3723.0),
        ("2021-03-14 01:02:03 UTC", 3723.0),
        ("2021-03-14T01:02Z", 3720.0),
        ("20210314T010203Z", 3723.0),
        ("20210314", 0.0),
        ("2021-03-14 01:02:03.250", 3723.25),
        ("2021-03-14 01:02:03.000125", 3_723.000_125),
        ("Sun, 14 Mar 2021 01:02:03 GMT", 3723.0),
        ("14/Mar/2021:01:02:03 +0000", 3723.0),
        ("3/14/2021, 1:02:03 PM", 46_923.0),
        ("01:02:03", 3723.0 - DAY),
        ("1:02 PM", 46_920.0 - DAY),
        ("9999-12-31", 2_914_196.0 * 86_400.0),
        ("0001-01-01", -737_862.0 * 86_400.0),
    ] {
        let file = format!("date;n\n{cell};1\n");
        let data = read(&file);
        assert!(
            (data.column(0)[0] - DAY - seconds).abs() < 1e-6,
            "{cell}: {}",
            data.column(0)[0] - DAY
        );
        assert_eq!(written(&data), file);
    }
}

#[test]
fn months_are_evenly_spaced_and_any_fields_can_be_named() {
    let file = "m\n2023-12\n2024-01\n2024-02\n2024-03\n";
    let months = read(file).column(0);
    assert!(months.windows(2).all(|pair| pair[1] - pair[0] == months[1] - months[0]));
    assert_eq!(written(&read(file)), file);
    for (pattern, cells) in [
        ("%F %H", "2024-02-29 07\n2024-03-01 23\n"),
        ("%m.%y", "02.24\n11.23\n"),
        ("%Y", "1999\n2024\n"),
        ("%s", "1700000001\n86400\n"),
    ] {
        let (types, file) =
            ([("t".into(), format!("date:{pattern}").parse().unwrap())], format!("t\n{cells}"));
        assert_eq!(
            written(&read_with(&file, Columns { types: &types, ..Columns::default() }).unwrap()),
            file
        );
    }
}

#[test]
fn digits_are_dates_only_with_good_reason() {
    let column = |name: &str, first: usize| {
        kinds(&format!("{name}\n{}", lines(24, |row| (first + row % 12).to_string())))
    };
    assert_eq!([column("x", 20_240_101), column("period", 202_401)], ["date"; 2]);
    assert_eq!([column("amount", 20_240_125), column("amount", 202_401)], ["integer"; 2]);
    assert_eq!(kinds("ratio\n1:2\n16:9\n1:2\n"), "category");
}

#[test]
fn every_date_is_compared_before_day_and_month_are_settled() {
    let minutes = |days: &[&str]| {
        format!(
            "t\n{}",
            lines(days.len() * 1440, |row| format!(
                "{} {:02}:{:02}",
                days[row / 1440],
                row / 60 % 24,
                row % 60
            ))
        )
    };
    assert!(
        complaint(&minutes(&["05/05/2024", "05/06/2024"]))
            .contains("`05/06/2024 00:00` in column `t` could have")
    );
    let times = read(&minutes(&["05/05/2024", "05/13/2024"])).column(0);
    assert_eq!(times[1440] - times[0], 8.0 * 86_400.0);
}

#[test]
fn years_of_two_digits_stay_together() {
    for (name, years, expected) in
        [("d", 55..95, [1955, 1994]), ("d", 90..115, [1990, 2014]), ("dob", 35..110, [1935, 2009])]
    {
        let file = format!(
            "{name}\n{}",
            String::from_iter(years.map(|year| format!("28.02.{:02}\n", year % 100)))
        );
        let data = read(&file);
        assert_eq!(data.range().map(|seconds| (1970.0 + seconds / 31_556_952.0) as i32), expected);
        assert_eq!(
            data.summary()[0].values,
            format!("28.02.{} to 28.02.{}", expected[0], expected[1])
        );
        assert_eq!(written(&data), file);
        assert_eq!(
            read_with(&file, Columns::like(data.schema())).unwrap().column(0),
            data.column(0)
        );
    }
}

#[test]
fn a_time_is_written_in_the_offset_of_its_site_and_season() {
    let line = |row: usize| {
        let (site, month) = (["Lima", "Oslo", "Pune"][row % 3], row / 3 % 12 + 1);
        let offset =
            ["-05:00", if (4..=10).contains(&month) { "+02:00" } else { "+01:00" }, "+05:30"]
                [row % 3];
        format!("2023-{month:02}-15T12:{:02}:00{offset},{},{site}", row % 60, ["a", "b"][row % 2])
    };
    let file = format!("at,kind,site\n2023-06-15T12:00:00+09:00,a,Kobe\n{}", lines(360, line));
    let data = read(&file);
    assert_eq!(written(&data), file);
    let mut protected = data.clone();
    let common = (0..4).filter(|&level| data.schema().spell(2, level as f64) != "Kobe");
    protected.pool(2, &Vec::from_iter(common), true);
    assert!(
        written(&protected).ends_with(&lines(360, line))
            && !format!("{:?}", protected.schema()).contains("Kobe")
    );
}

#[test]
fn lengths_of_time_are_numbers_and_come_back_as_they_came() {
    for (cells, seconds) in [
        ("7:05:00|31:46:09|-0:00:30", [25_500.0, 114_369.0, -30.0]),
        ("07:05:00.50|131:46:09.25|00:00:30.00", [25_500.5, 474_369.25, 30.0]),
        ("0 days 07:05:00|1 days 07:46:09|-1 days +23:59:30", [25_500.0, 114_369.0, -30.0]),
        ("7:05:00|1 day, 7:46:09|2 days, 0:00:30", [25_500.0, 114_369.0, 172_830.0]),
        ("7:05|45:12|61:00", [425.0, 2712.0, 3660.0]),
        ("PT7H5M|PT31H46M9S|PT30S", [25_500.0, 114_369.0, 30.0]),
        ("7h 5m|2h|30m", [25_500.0, 7200.0, 1800.0]),
    ] {
        let file = format!("took;n\n{};1\n", cells.replace('|', ";1\n"));
        assert_eq!(
            (kinds(&file), read(&file).column(0)),
            ("duration constant".into(), seconds.into()),
            "{cells}"
        );
        assert_eq!(written(&read(&file)), file);
    }
    assert_eq!(kinds("depth\n5m\n10m\n5m\n"), "category");
}
