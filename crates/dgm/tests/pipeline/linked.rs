//! Parents, and their children in other tables.

use std::collections::HashMap;
use std::sync::LazyLock;

use approx::assert_abs_diff_eq;
use dgm::core::Rng;
use dgm::{Comparing, Data, Fit, Fitted, Reporting, Sampling};

use crate::sequences::{Noise, date, keyed, reloaded, small, written};

/// Accounts, of which a large one has four orders of about 100 and a small one up to one of about 10, each after it was opened.
/// Every third account has a ticket.
fn accounts(count: usize, seed: u64) -> Data {
    let noise = &mut Noise(Rng::seeded(seed));
    let mut texts =
        ["account_id,name,size,opened\n", "placed,account_id,total\n", "account_id,topic\n"]
            .map(String::from);
    for account in 0..count {
        let (key, is_large, opened) =
            (70_000 + 7 * account, account % 2 == 0, (300.0 * noise.uniform()) as usize);
        texts[0] += &format!(
            "{key},Mara Quill{account},{},{}\n",
            if is_large { "large" } else { "small" },
            date(opened)
        );
        for _ in 0..if is_large { 4 } else { usize::from(noise.uniform() < 0.5) } {
            let total = if is_large { 100.0 } else { 10.0 } + 2.0 * noise.normal();
            texts[1] += &format!(
                "{},{key}.0,{total:.2}\n",
                date(opened + (60.0 * noise.uniform()) as usize)
            );
        }
        if account % 3 == 0 {
            texts[2] += &format!(
                "{key},{}\n",
                if account == 0 { "lost my parrot" } else { ["bill", "login"][account % 2] }
            );
        }
    }
    let [accounts, orders, tickets] =
        [("accounts.csv", 0), ("data/orders.2021.tsv.gz", 1), ("tickets", 2)]
            .map(|(name, text)| keyed(name, "account_id", &texts[text]));
    accounts.with_child(orders).unwrap().with_child(tickets).unwrap()
}

static ACCOUNTS: LazyLock<Fitted> =
    LazyLock::new(|| reloaded(Fit::new(&accounts(480, 0)).settings(small("600"))));

#[test]
fn every_key_resolves_and_children_follow_from_their_parent() {
    let samples = ACCOUNTS.sample(600, 1).unwrap();
    let parents =
        HashMap::<_, _>::from_iter(written(&samples).into_iter().map(|row| (row[0].clone(), row)));
    let [orders, tickets] = [0, 1].map(|child| written(&samples.children()[child]));
    assert!(parents.len() == 600 && tickets.iter().all(|ticket| parents.contains_key(&ticket[0])));
    assert_abs_diff_eq!(tickets.len() as f64, 200.0, epsilon = 50.0);
    let (mut counts, mut fitting) = (HashMap::<&str, usize>::new(), 0);
    for order in &orders {
        let parent = &parents[&order[1]];
        assert!(order[0] >= parent[3], "{order:?} is before {parent:?}");
        fitting += usize::from((order[2].parse::<f64>().unwrap() > 50.0) == (parent[2] == "large"));
        *counts.entry(&order[1]).or_default() += 1;
    }
    let has_its_count =
        |parent: &&Vec<String>| (counts.get(&*parent[0]) == Some(&4)) == (parent[2] == "large");
    assert!(
        parents.values().filter(has_its_count).count() >= 588 && 100 * fitting >= 97 * orders.len()
    );

    let large = ACCOUNTS.sample_with(50, &Sampling::default().given("size", "large"), 0).unwrap();
    assert_abs_diff_eq!(large.children()[0].rows() as f64, 200.0, epsilon = 8.0);
}

#[test]
fn linked_tables_are_written_to_a_folder_and_keep_nothing_of_a_person() {
    let (folder, samples) = (tempfile::tempdir().unwrap(), ACCOUNTS.sample(200, 0).unwrap());
    assert!(
        samples
            .write(folder.path().join("all.csv"))
            .unwrap_err()
            .to_string()
            .contains("a file each")
    );
    samples.write(folder.path().join("new/")).unwrap();
    let read = |name: &str| std::fs::read_to_string(folder.path().join("new").join(name)).unwrap();
    let [accounts, orders, tickets] = ["accounts.csv", "orders.2021.csv", "tickets.csv"].map(read);
    assert!(
        accounts.starts_with("account_id,name,size,opened\n")
            && orders.starts_with("placed,account_id,total\n")
    );
    let file = String::from_utf8_lossy(&ACCOUNTS.to_file().to_bytes().unwrap()).into_owned();
    assert!(
        [accounts, tickets, file]
            .iter()
            .all(|text| !text.contains("Quill") && !text.contains("parrot"))
    );
}

#[test]
fn a_parent_is_scored_with_its_children() {
    let unseen = accounts(60, 1);
    let (whole, orders) = (ACCOUNTS.score(&unseen, None).unwrap(), &unseen.children()[0]);
    // The first order is now before its account was opened.
    let mut values = orders.to_array();
    values[[0, 0]] = unseen.cell(0, 2) - 86_400.0;
    let alone = || unseen.clone().without_children();
    let changed = alone()
        .with_child(orders.with_values(values).unwrap())
        .unwrap()
        .with_child((*unseen.children()[1]).clone());
    let loss = &whole.log_prob - &ACCOUNTS.score(&changed.unwrap(), None).unwrap().log_prob;
    assert!(loss[0] > 15.0 && loss.iter().skip(1).all(|loss| loss.abs() < 1e-3), "{loss}");
    assert!(ACCOUNTS.score(&alone(), None).unwrap().nll() < whole.nll() - 5.0);
}

#[test]
fn a_report_and_a_comparison_look_at_the_links() {
    let (train, unseen) = (accounts(480, 0), accounts(200, 2));
    let links = |model: &Fitted, real: &Data| {
        let report =
            model.report_with(real, Reporting { train: Some(&train), show_rows: false }).unwrap();
        report.verdict.checks.into_iter().find(|check| check.name == "links").unwrap()
    };
    let (untrained, alone) =
        (reloaded(Fit::new(&train).settings(small("1"))), unseen.clone().without_children());
    let checks = [links(&ACCOUNTS, &unseen), links(&untrained, &unseen), links(&ACCOUNTS, &alone)];
    assert!(
        checks.iter().map(|check| check.passed).eq([Some(true), Some(false), None]),
        "{checks:?}"
    );
    let standings = dgm::compare(&accounts(90, 3), &Comparing::default(), |_, _| ()).unwrap();
    assert_eq!(Vec::from_iter(standings.iter().map(|own| own.model)), ["table", "independent"]);
}

#[test]
fn a_run_is_the_same_when_it_is_resumed_and_refuses_other_children() {
    let rows = accounts(60, 0);
    let fit = |rows, epochs: u64| {
        Fit::new(rows).settings(small("100").set("schedule", "constant")).seed(0).epochs(epochs)
    };
    let (half, whole) = (|| fit(&rows, 2).run().unwrap().0, fit(&rows, 4).run().unwrap().0);
    let weights = |model: Fitted| {
        Vec::from_iter(model.to_file().weights.values().flat_map(|own| own.values().to_vec()))
    };
    assert_eq!(weights(fit(&rows, 4).resume(half()).run().unwrap().0), weights(whole));
    let [orders, tickets] = [0, 1].map(|child| (*rows.children()[child]).clone());
    let other = rows
        .clone()
        .without_children()
        .with_child(orders.select_rows(&[0, 1]))
        .unwrap()
        .with_child(tickets)
        .unwrap();
    assert!(
        fit(&other, 4).resume(half()).run().err().unwrap().to_string().contains("cannot resume")
    );
}

#[test]
fn keys_that_do_not_link_are_named() {
    let link = |parents: &str, children: &str| {
        keyed("parents", "id", &format!("id,x\n{parents}")).with_child(keyed(
            "children",
            "id",
            &format!("id,y\n{children}"),
        ))
    };
    let linked = link("a,1\nb,2\n", "b,1\nc,2\n,3\na,4\n").unwrap();
    assert_eq!(linked.children()[0].column(0), [1.0, 4.0]);
    assert!(
        linked.notes().last().unwrap().ends_with("2 left out, the first at line 3"),
        "{:?}",
        linked.notes()
    );
    let fault = |parents, children| link(parents, children).unwrap_err().to_string();
    assert!(fault("a,1\nb,2\na,3\n", "a,1\n").contains("line 2 and line 4 both have the `id` `a`"));
    assert!(fault("a,1\n,2\n", "a,1\n").contains("line 3 has no `id`"));
    assert!(fault("a,1\nb,2\n", "c,1\n").contains("none of its rows has any `id`"));
    assert!(
        Fit::new(&linked).model("vae").run().err().unwrap().to_string().contains("takes one table")
    );
}
