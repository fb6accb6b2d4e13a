//! The report's verdict: real rows pass every check, and each check fails a synthesiser that is broken in its way.

use dgm::core::ndarray::Array2;
use dgm::core::{Context, ImageShape, Rng};
use dgm::data::{Columns, Label};
use dgm::{Check, Data, Fit, Reporting, Verdict};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    LongParcels,
    NoGaps,
    RareKindDropped,
    AnyWeekday,
    AnyHour,
    WeightIgnoresKind,
    WaitIgnoresDistance,
    WaitTooShort,
    NoZigzag,
    LateAtRandom,
    SomeEndFirst,
}

/// Deliveries in office hours, from a synthesiser with one `fault`.
fn text(count: usize, seed: u64, fault: Fault) -> String {
    let noise = Context::<f64>::new(count, &mut Rng::seeded(seed)).uniform(16).to_matrix();
    let line = |u: dgm::core::ndarray::ArrayView1<f64>| {
        let pick = |own: Fault, right: f64, wrong: f64| if fault == own { wrong } else { right };
        let kind = match u[0] {
            ..0.03 if fault != Fault::RareKindDropped => "<b>piano",
            ..0.5 => "box",
            _ => "letter",
        };
        let kg = u[1] + f64::from(pick(Fault::WeightIgnoresKind, u[0], u[2]) < 0.5);
        let cm = (10.0 + 50.0 * u[3]) * pick(Fault::LongParcels, 1.0, 1.15);
        let cm =
            if u[4] < pick(Fault::NoGaps, 0.05, 0.0) { String::new() } else { format!("{cm:.1}") };
        let day = 1 + 7 * (4.0 * u[5]) as u32 + (u[6] * pick(Fault::AnyWeekday, 5.0, 7.0)) as u32;
        let sent = 3600.0 * pick(Fault::AnyHour, 9.0 + 8.0 * u[7], 1.0 + 21.0 * u[7]);
        let wait = (300.0 + 2000.0 * pick(Fault::WaitIgnoresDistance, u[8], u[2]) + 200.0 * u[9])
            * pick(Fault::WaitTooShort, 1.0, 0.8);
        let wait = if fault == Fault::SomeEndFirst && u[2] < 0.008 { -wait } else { wait };
        let [sent, came] = [sent, sent + wait].map(|time| time as u32).map(|time| {
            format!("2024-04-{day:02} {:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60)
        });
        // Depots lie along a zigzag, so that x and y are dependent with no correlation.
        let x = u[10];
        let y = (2.0 * (2.0 * pick(Fault::NoZigzag, x, u[11])).fract() - 1.0).abs() + 0.1 * u[12];
        // Being late hangs on the kind and the distance together, and on neither alone.
        let is_hard = (u[0] < 0.5) == (u[8] < 0.5);
        let late = u[13] < pick(Fault::LateAtRandom, if is_hard { 0.75 } else { 0.25 }, 0.5);
        format!("{kind},{kg:.3},{cm},{sent},{came},{:.2},{x:.3},{y:.3},{late}\n", 20.0 * u[8])
    };
    format!("kind,kg,cm,sent,came,km,x,y,late\n{}", String::from_iter(noise.outer_iter().map(line)))
}

fn read(text: &str) -> Data {
    Data::from_reader("rows", text.as_bytes()).unwrap()
}

fn rows(count: usize, seed: u64) -> Data {
    read(&text(count, seed, Fault::None))
}

fn check<'a>(verdict: &'a Verdict, name: &str) -> &'a Check {
    verdict.checks.iter().find(|check| check.name == name).unwrap()
}

fn named(verdict: &Verdict, passed: Option<bool>) -> Vec<&str> {
    verdict.checks.iter().filter(|check| check.passed == passed).map(|check| check.name).collect()
}

/// Asserts that the check `name` fails with these `words`, and that no other does but those that `may` too.
fn assert_finds(fault: Fault, name: &str, words: &str, may: &[&str]) {
    let verdict =
        Verdict::of(&read(&text(1500, 2, fault)), &rows(1500, 1), Some(&rows(1500, 0))).unwrap();
    let mut failed = named(&verdict, Some(false));
    failed.retain(|own| !may.contains(own));
    assert!(failed == [name] && check(&verdict, name).detail.contains(words), "{verdict}");
    assert_eq!((verdict.fit_to_use(), verdict.fit_to_share()), (Some(false), Some(true)));
}

#[test]
fn real_rows_pass_every_check_at_any_size() {
    let sizes = [
        [100; 3],
        [100; 3],
        [100; 3],
        [100; 3],
        [100, 100, 2000],
        [2000, 100, 300],
        [100, 1000, 100],
        [1500; 3],
    ];
    for (seed, sizes) in (0..).step_by(3).zip(sizes) {
        let [train, real, samples] = [0, 1, 2].map(|at| rows(sizes[at], seed + at as u64));
        let verdict = Verdict::of(&samples, &real, Some(&train)).unwrap();
        assert_eq!(
            named(&verdict, Some(true)),
            ["rules", "columns", "pairs", "detector", "utility", "copying"],
            "{sizes:?}\n{verdict}"
        );
        assert!(
            verdict.to_string().starts_with("Fit to use.")
                && verdict.to_string().contains("\nFit to share.")
        );
    }
}

#[test]
fn real_rows_pass_when_people_recur_and_values_are_rare() {
    let visits = |seed: u64| {
        let [of_people, of_rows] = [40, 600].map(|count| {
            Context::<f64>::new(count, &mut Rng::seeded(seed + count as u64)).uniform(3).to_matrix()
        });
        let line = |row: usize| {
            let (own, u) = (of_people.row(row % 40), of_rows.row(row));
            let (age, height, town) =
                (18.0 + 60.0 * own[0], 150.0 + 40.0 * own[1], (25.0 * own[2]) as u32);
            format!(
                "p{seed}-{}@post.test,{age:.0},{height:.1},town {town},drug {},{:.1}\n",
                row % 40,
                (200.0 * u[0].powi(3)) as u32,
                age + 50.0 * u[1]
            )
        };
        read(&format!("to,age,height,town,drug,pulse\n{}", String::from_iter((0..600).map(line))))
    };
    for seed in [0, 3, 6] {
        let verdict =
            Verdict::of(&visits(seed), &visits(seed + 1), Some(&visits(seed + 2))).unwrap();
        assert_eq!(
            (verdict.fit_to_use(), verdict.fit_to_share()),
            (Some(true), Some(true)),
            "{verdict}"
        );
    }
}

#[test]
fn real_rows_pass_when_ties_lie_at_the_median() {
    // Half of the rows are at 9 or below, and two thirds of those are at 9.
    let schooling = |seed: u64| {
        let noise = Context::<f64>::new(600, &mut Rng::seeded(seed)).uniform(1).to_matrix();
        let years = noise.iter().map(|&u| match u {
            ..0.15 => (60.0 * u) as u32,
            ..0.47 => 9,
            ..0.7 => 10,
            _ => (20.0 * u) as u32 - 3,
        });
        let lines =
            years.map(|years| format!("{years},{}\n", if years == 9 { "school" } else { "other" }));
        read(&format!("years,last\n{}", String::from_iter(lines)))
    };
    for seed in 0..10 {
        let verdict = Verdict::of(&schooling(seed), &schooling(seed + 10), None).unwrap();
        assert_eq!(verdict.fit_to_use(), Some(true), "{verdict}");
    }
}

#[test]
fn a_few_rows_that_end_before_they_start_fail_the_check_of_rules() {
    assert_finds(Fault::SomeEndFirst, "rules", "came", &[]);
}

#[test]
fn a_key_is_held_to_as_many_samples_as_there_are_real_rows() {
    let sales = |cells: Vec<usize>| {
        let line = |cell: &usize| format!("shop {},2024-03-{:02}\n", cell % 12, 1 + cell / 12);
        read(&format!("shop,day\n{}", String::from_iter(cells.iter().map(line))))
    };
    let every = |seed| Rng::seeded(seed).permutation(360);
    let kept =
        |cells| check(&Verdict::of(&sales(cells), &sales(every(0)), None).unwrap(), "rules").passed;
    assert_eq!(kept([every(1), every(2)].concat()), Some(true));
    assert_eq!(kept([&every(1)[..180], &every(2)[..180]].concat()), Some(false));
}

#[test]
fn a_wrong_column_fails_the_check_of_columns() {
    assert_finds(Fault::LongParcels, "columns", "of `cm`", &[]);
    assert_finds(Fault::NoGaps, "columns", "a gap in `cm`", &[]);
    assert_finds(Fault::RareKindDropped, "columns", "`kind = <b>piano`", &[]);
}

#[test]
fn times_are_judged_by_their_weekday_their_hour_and_their_waits() {
    assert_finds(Fault::AnyWeekday, "columns", "weekday of", &["rules", "pairs"]);
    assert_finds(Fault::AnyHour, "columns", "hour of", &["rules", "pairs", "detector"]);
    assert_finds(
        Fault::WaitTooShort,
        "pairs",
        "minutes from sent to came",
        &["detector", "utility"],
    );
    assert_finds(
        Fault::WaitIgnoresDistance,
        "pairs",
        "`km` and `minutes from sent to came`",
        &["detector", "utility"],
    );
}

#[test]
fn a_lost_dependence_fails_the_check_of_pairs() {
    assert_finds(Fault::WeightIgnoresKind, "pairs", "and `kg` correlate", &["detector", "utility"]);
}

#[test]
fn a_pattern_with_no_correlation_fails_the_detector() {
    assert_finds(Fault::NoZigzag, "detector", "They go most by", &["utility"]);
}

#[test]
fn a_lost_interaction_fails_the_model_that_is_trained_on_samples() {
    assert_finds(Fault::LateAtRandom, "utility", "`late`", &[]);
}

#[test]
fn labels_are_judged_as_a_column() {
    let labelled = |seed, fault| {
        let columns = Columns { label: Label::Column("late"), ..Columns::default() };
        Data::from_reader_with("rows", text(1500, seed, fault).as_bytes(), columns).unwrap()
    };
    let verdict = Verdict::of(
        &labelled(2, Fault::LateAtRandom),
        &labelled(1, Fault::None),
        Some(&labelled(0, Fault::None)),
    )
    .unwrap();
    assert_eq!(named(&verdict, Some(false)), ["utility"], "{verdict}");
}

#[test]
fn copies_are_fit_to_use_and_not_to_share() {
    let (train, unseen) = (rows(400, 0), rows(400, 1));
    let mut disguised = train.to_array();
    disguised.column_mut(2).assign(&rows(400, 2).to_array().column(2));
    let disguised = train.with_values(disguised).unwrap();
    let overlapping = read(&text(600, 0, Fault::None));
    // Real rows that were trained on must not make copies look usual.
    for real in [&unseen, &train, &overlapping] {
        let verdict = Verdict::of(&disguised, real, Some(&train)).unwrap();
        assert_eq!(named(&verdict, Some(false)), ["copying"], "{verdict}");
        assert_eq!((verdict.fit_to_use(), verdict.fit_to_share()), (Some(true), Some(false)));
    }
    assert_eq!(Verdict::of(&unseen, &train, Some(&train)).unwrap().fit_to_share(), Some(true));

    let mut jittered = train.to_array();
    [1, 5, 6]
        .into_iter()
        .for_each(|place| jittered.column_mut(place).mapv_inplace(|cell| cell + 0.01));
    for real in [&unseen, &train] {
        let verdict =
            Verdict::of(&train.with_values(jittered.clone()).unwrap(), real, Some(&train)).unwrap();
        assert_eq!(verdict.fit_to_share(), Some(false), "{verdict}");
    }
}

#[test]
fn a_check_that_cannot_be_made_says_so() {
    let verdict = Verdict::of(&rows(200, 0), &rows(200, 1), None).unwrap();
    assert!(
        named(&verdict, None) == ["copying"]
            && check(&verdict, "copying").detail.contains("training rows")
    );
    assert_eq!((verdict.fit_to_use(), verdict.fit_to_share()), (Some(true), None));

    let verdict =
        Verdict::of(&rows(200, 0), &rows(200, 1).select_rows(&[0, 1, 2]), Some(&rows(200, 2)))
            .unwrap();
    assert!(
        verdict.checks.iter().all(|check| check.passed.is_none()) && verdict.fit_to_use().is_none()
    );
    assert!(
        verdict.to_string().contains("Not known to be fit to use")
            && verdict.to_string().contains("50 real rows, and has 3")
    );
    assert!(serde_json::to_value(&verdict.checks).unwrap()[0]["passed"].is_null());

    assert!(Verdict::of(&rows(9, 0).select_rows(&[]), &rows(9, 1), None).is_err());
    assert!(Verdict::of(&read("a,b\n1,2\n"), &rows(9, 1), None).is_err());
}

#[test]
fn odd_tables_get_a_verdict() {
    let table = |width: usize, cell: fn(usize, usize) -> f64| {
        Data::from_array(
            "odd",
            Array2::from_shape_fn((120, width), |(row, column)| cell(row, column)),
        )
        .unwrap()
    };
    let tables = [
        table(1, |row, _| row as f64),
        table(3, |_, _| 7.0),
        table(2, |row, column| if column == 0 { f64::NAN } else { row as f64 }),
        table(2, |row, column| (row + column) as f64 * 1e150),
    ];
    for rows in tables {
        let verdict = Verdict::of(&rows, &rows, None).unwrap();
        assert!(
            named(&verdict, Some(false)).is_empty() && !verdict.to_string().contains("NaN"),
            "{verdict}"
        );
    }
}

#[test]
fn one_broken_pair_is_found_among_five_hundred_columns() {
    let wide = |seed: u64, is_broken: bool| {
        let mut cells = Context::<f64>::new(200, &mut Rng::seeded(seed)).uniform(500).to_matrix();
        if !is_broken {
            let twin = &cells.column(123) + &cells.column(456) * 0.01;
            cells.column_mut(456).assign(&twin);
        }
        Data::from_array("wide", cells).unwrap()
    };
    let verdict = Verdict::of(&wide(0, true), &wide(1, false), None).unwrap();
    let detail = &check(&verdict, "pairs").detail;
    assert!(
        detail.starts_with("1 pair differs: `column 124` and `column 457`")
            && check(&verdict, "columns").passed == Some(true),
        "{verdict}"
    );
}

#[test]
fn images_get_the_detector_and_the_check_for_copying() {
    let images = |seed: u64, brightest: f64| {
        let cells = Context::<f64>::new(200, &mut Rng::seeded(seed)).uniform(16).to_matrix();
        let shape = ImageShape { height: 4, width: 4, channels: 1 };
        Data::from_array("images", (cells * brightest).floor()).unwrap().with_shape(shape).unwrap()
    };
    let (train, real) = (images(0, 256.0), images(1, 256.0));
    let of = |samples: &Data| Verdict::of(samples, &real, Some(&train)).unwrap();
    assert_eq!(named(&of(&images(2, 256.0)), Some(true)), ["detector", "copying"]);
    assert_eq!(named(&of(&images(2, 100.0)), Some(false)), ["detector"]);
    assert_eq!(named(&of(&train), Some(false)), ["copying"]);
}

#[test]
fn the_page_starts_with_the_verdict_and_shows_no_real_row_unless_asked() {
    let (train, real) = (rows(300, 0), rows(300, 1));
    let fit = Fit::new(&train).model("vae").epochs(1).seed(0);
    let model = fit.run().unwrap().0;
    let report =
        |show_rows| model.report_with(&real, Reporting { train: Some(&train), show_rows }).unwrap();
    let (hidden, shown) = (report(false), report(true));
    let (top, rest) = hidden.page.split_once("<h2>Columns</h2>").unwrap();
    assert!(
        top.contains("<h2>Not fit to use</h2>") && top.contains("<h2>Fit to share</h2>"),
        "{}",
        hidden.verdict
    );
    let text = top
        .replace("<code>", "`")
        .replace("</code>", "`")
        .replace("&lt;", "<")
        .replace("&gt;", ">");
    assert!(hidden.verdict.checks.iter().all(|check| text.contains(&check.detail)));
    assert!(
        rest.contains("minutes from sent to came")
            && rest.contains("&lt;b&gt;piano")
            && !hidden.page.contains("<b>piano")
    );
    assert!(
        check(&hidden.verdict, "rules").passed == Some(false) && top.contains("<h2>Rules</h2>")
    );
    let has_real_dots = |page: &str| page.contains(r#"<path class="real" d="M"#);
    assert!(!has_real_dots(&hidden.page) && has_real_dots(&shown.page));
}
