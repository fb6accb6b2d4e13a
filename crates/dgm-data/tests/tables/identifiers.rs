//! Which columns identify people.

use std::collections::HashSet;

use dgm_core::Rng;
use dgm_data::StandIn;

use crate::{kinds, lines, read};

/// A made-up word for each number.
fn word(number: usize) -> String {
    let syllable =
        |place: u32| ["ka", "ro", "mi", "zu", "te", "qo"][number / 6_usize.pow(place) % 6];
    format!("X{}{}{}", syllable(0), syllable(1), syllable(2))
}

fn with_luhn(number: usize) -> String {
    let term = |(place, digit): (usize, u8)| {
        if place % 2 == 0 { digit * 2 % 10 + digit / 5 } else { digit }
    };
    let sum: u8 =
        number.to_string().bytes().rev().map(|digit| digit - b'0').enumerate().map(term).sum();
    format!("{number}{}", (10 - sum % 10) % 10)
}

/// The type of a column of 40 values that each recur eight times.
fn kind(header: &str, cell: impl Fn(usize) -> String) -> String {
    let both = kinds(&format!(
        "{header};n\n{}",
        lines(320, |row| format!("{};{}", cell(row % 40), row % 7))
    ));
    both.split(' ').next().unwrap().into()
}

#[test]
fn an_identifier_is_known_by_its_form_under_any_header() {
    let forms: [&dyn Fn(usize) -> String; 15] = [
        &|i| format!("{} {}", word(i), word(i + 50)),
        &|i| format!("1503{}-{:03}K", 50 + i, i * 7),
        &|i| format!("{}@post.test", word(i)),
        &|i| format!("+44 20 7946 {:04}", i * 37),
        &|i| format!("+3161234{:04}", i * 37),
        &|i| format!("(555) 010-{:04}", i * 37),
        &|i| format!("0171{:07}", i * 3701),
        &|i| format!("{}-45-{:04}", 100 + i, i * 37),
        &|i| (553_000_001 + i * 70_001).to_string(),
        &|i| format!("DE44 5001 0517 {:04} 3249 31", i * 37),
        &|i| with_luhn(411_111_111_111_100 + i * 37),
        &|i| format!("192.0.2.{i}"),
        &|i| format!("2001:db8::{i:x}"),
        &|i| format!("{} {}", ["Maria", "Xqo", "Peter"][i % 3], word(i)),
        &|i| format!("{} {} Road", i + 1, word(i)),
    ];
    for form in forms {
        assert_eq!(kind("zq", form), "id", "{}", form(1));
    }
}

#[test]
fn an_identifier_is_known_by_its_header_in_many_languages() {
    let names = "name,Full Name,surname,FirstName,customer,patient_name,Nachname,Kundenname,Prénom,nombre del cliente,\
                 cognome,achternaam,Фамилия,客户姓名,username,home address";
    for header in names.split(',') {
        assert_eq!(kind(header, word), "id", "{header}");
    }
    let keys = "id,patient,customer_id,CustomerID,userid,employee no,Kundennummer,numéro de compte,id_cliente,MRN,\
                Téléphone,account_number,subject_id,lot_id";
    for header in keys.split(',') {
        assert_eq!(kind(header, |i| (4_000_000 + i * 7).to_string()), "id", "{header}");
    }
}

#[test]
fn quantities_flags_and_things_are_no_identifiers() {
    let amounts = "amount_paid,phone_bill,account_balance,customer_age,number_of_user,emails sent,valid,Kontostand";
    for header in amounts.split(',') {
        assert_eq!(kind(header, |i| (50 + i * i * 7919).to_string()), "integer", "{header}");
        assert_eq!(kind(header, |i| format!("{}.25", 1_000_000 + i)), "real", "{header}");
    }
    for header in
        ["product", "product_name", "station name", "customer_city", "file_name", "Artikel"]
    {
        assert_eq!(
            kind(header, |i| format!("{} {}", word(i), word(i + 50))),
            "category",
            "{header}"
        );
    }
    for header in ["phone", "email", "member", "Street", "name", "customer"] {
        assert_eq!(kind(header, |i| ["yes", "no"][i % 2].into()), "category", "{header}");
    }
    assert_eq!(kind("zq", |i| format!("{} {}", word(i % 5), word(i / 5))), "category");
    assert_eq!(kind("at", |i| (1_700_000_000 + i * 3_600_001).to_string()), "integer");
    assert_eq!(
        kind("band", |i| format!("{}-{}", 25_000 + i * 1000, 25_999 + i * 1000)),
        "category"
    );
}

#[test]
fn stand_ins_keep_the_form_and_are_unique_where_the_column_was() {
    let line = |row: usize| {
        format!(
            "{},{},AB-{:05},{}@post.test,192.0.2.{row},{},1",
            row + 1,
            700_000_000 + row * 911,
            row * 7,
            word(row),
            word(row)
        )
    };
    let data = read(&format!("order_id,ssn,zq,zq2,zq3,name,n\n{}", lines(60, line)));
    let stand_ins = |place: usize| {
        let identity = data.schema().columns[place].identity.as_ref().unwrap();
        let numbers = identity.stand_in.draw(500, identity.unique, &mut Rng::seeded(1));
        HashSet::<_>::from_iter(
            numbers.into_iter().map(|number| data.schema().spell(place, number)),
        )
    };
    let forms: [&dyn Fn(&str) -> bool; 6] = [
        &|cell| cell.parse().is_ok_and(|number: u32| (10..510).contains(&number)),
        &|cell| cell.len() == 9 && cell.parse::<u32>().is_ok(),
        &|cell| cell.len() == 8 && cell.starts_with("XX-"),
        &|cell| cell.ends_with("@example.com"),
        &|cell| cell.parse().is_ok_and(|address: std::net::Ipv4Addr| address.octets()[0] >= 240),
        &|cell| cell.starts_with("new-"),
    ];
    for (place, form) in forms.into_iter().enumerate() {
        assert!(
            stand_ins(place).len() == 500 && stand_ins(place).iter().all(|cell| form(cell)),
            "{:?}",
            stand_ins(place)
        );
    }
    let repeated = StandIn::Pattern("#".into()).draw(20, false, &mut Rng::seeded(1));
    assert!(repeated.iter().all(|number| (1.0..=9.0).contains(number)));
}
