//! Sequences and linked tables, from files to files.

use crate::Folder;

fn furnished() -> Folder {
    let folder = Folder::new();
    let sale =
        |row: usize| format!("{},2024-01-{:02},{}\n", 1 + row % 30, 1 + row / 30, row * 37 % 101);
    folder.write(
        "sales.csv",
        format!("shop,day,units\n{}", String::from_iter((0..300).rev().map(sale))),
    );
    let shop = |row: usize| format!("{},{}\n", ["town", "village"][row % 2], 1 + row);
    folder.write("shops.csv", format!("place,shop\n{}", String::from_iter((0..29).map(shop))));
    folder
}

#[test]
fn sequences_are_fitted_sampled_and_forecast() {
    let folder = furnished();
    let fit = folder.json("fit sales.csv --sequence shop --epochs 2 --seed 1 -o m");
    assert!(
        fit["model"] == "table" && fit["structure"][0] == "a sequence's rows are ordered by `day`"
    );
    assert_eq!(folder.json("fit sales.csv --resume --epochs 3 -o m")["epochs"], 3);
    assert_eq!(folder.run("sample m -n 2 --length 7").lines().count(), 15);
    let forecast = folder.run("forecast m sales.csv --steps 2 --draws 3 --seed 1");
    assert!(
        forecast.starts_with("draw,shop,day,units\n1,30,2024-01-11,")
            && forecast.lines().count() == 181,
        "{forecast}"
    );
    folder.run("forecast m sales.csv --steps 2 -o bands.png");
    assert_eq!(image::open(folder.path("bands.png")).unwrap().width(), 3 * 480);
    assert_eq!(folder.run("score m sales.csv --explain").lines().count(), 301);

    folder.write(
        "one.csv",
        format!("t,x\n{}", String::from_iter((0..40).map(|t| format!("{t},{}\n", t * t % 7)))),
    );
    folder.run("fit one.csv --column t=integer --epochs 2 -o one --sequence");
    assert!(folder.run("forecast one one.csv --steps 1").starts_with("t,x\n40,"));
    folder.fails("fit sales.csv --sequence shop -m vae -o v", 1, "cannot learn sequences");
    folder.fails("fit sales.csv --sequence store -o v", 1, "no column `store`");
    folder.run("fit sales.csv --epochs 1 -o rows");
    folder.fails("forecast rows sales.csv --steps 1", 1, "--sequence COLUMN");
}

#[test]
fn linked_tables_are_fitted_and_sampled_to_a_folder() {
    let folder = furnished();
    let fit = folder
        .json("fit shops.csv --child sales.csv --key shop --column units=real --epochs 2 -o m");
    assert!(fit["warnings"].to_string().contains("10 left out, the first at line 2"), "{fit}");
    folder.fails("sample m -n 3", 1, "-o FOLDER/");
    folder.run("sample m -n 3 -o new/");
    let [shops, sales] = ["shops", "sales"]
        .map(|name| String::from_utf8(folder.read(&format!("new/{name}.csv"))).unwrap());
    assert!(
        shops.lines().count() == 4
            && sales.lines().count() == 31
            && sales.starts_with("shop,day,units\n1,")
    );
    let [alone, whole] = ["", "--child sales.csv"]
        .map(|child| folder.json(&format!("eval m shops.csv {child}"))["nll"].as_f64().unwrap());
    assert!(whole > alone + 30.0);
    folder.fails(
        "fit shops.csv --child sales.csv --key place -o v",
        1,
        "sales.csv: it has no column `place`",
    );
    folder.fails(
        "fit sales.csv --child shops.csv --key shop -o v",
        1,
        "a parent's key must be its own",
    );
    folder.fails(
        "fit shops.csv --child sales.csv --key shop --column price=real -o v",
        1,
        "no column `price`",
    );
    folder.fails("fit shops.csv --child sales.csv -o v", 2, "--key");
}
