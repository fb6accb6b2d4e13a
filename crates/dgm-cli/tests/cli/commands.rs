//! Each command, and each mistake in giving one.

use std::fs;

use serde_json::json;

use crate::Folder;

#[test]
fn the_json_has_its_documented_keys() {
    let folder = Folder::new();
    let models = folder.json("models");
    let gan = models.as_array().unwrap().iter().find(|model| model["name"] == "wgan-gp").unwrap();
    assert_eq!((&gan["family"], &gan["likelihood"]), (&json!("adversarial"), &json!("none")));
    assert!(
        gan["data"].as_array().unwrap().contains(&json!("real"))
            && gan["can"].as_array().unwrap().contains(&json!("sample"))
    );
    assert_eq!(folder.json("models rbm")["settings"]["train"], "pcd");

    let fit = folder.json("fit bits.csv -m rbm --set hidden=3 --epochs 2 --seed 5 -o m");
    let info = folder.json("info m");
    assert_eq!(
        [&info["model"], &info["parameters"], &info["epochs"], &info["seed"]],
        [&json!("rbm"), &json!(19), &json!(2), &json!(5)]
    );
    assert!(
        ["model", "parameters", "epochs", "seconds", "seed"]
            .iter()
            .all(|key| fit[key] == info[key] && !fit[key].is_null())
    );
    let eval = folder.json("eval m bits.csv");
    assert_eq!(
        [&eval["rows"], &eval["kind"], &eval["measure"]],
        [&json!(300), &json!("exact"), &json!("mass")]
    );
    assert!(eval["stderr"].as_f64().unwrap() > 0.0 && eval["method"].is_string());

    let scores = folder.run("score m bits.csv");
    let mut lines = scores.lines();
    assert_eq!(lines.next(), Some("log_prob,p_value"));
    let mean =
        lines.map(|line| line.split_once(',').unwrap().0.parse::<f64>().unwrap()).sum::<f64>()
            / 300.0;
    assert!((mean + eval["nll"].as_f64().unwrap()).abs() < 1e-5);

    folder.run("fit bits.csv -m wgan-gp --epochs 1 -o g");
    let eval = folder.json("eval g bits.csv");
    assert!(eval["nll"].is_null() && eval["mmd"].is_number());
}

#[test]
fn rows_come_back_as_they_came_in() {
    let folder = Folder::new();
    folder.run("fit table.csv --epochs 5 -o m");
    let samples = folder.run("sample m -n 20 --seed 1");
    assert_eq!((samples.lines().next(), samples.lines().count()), (Some("price;count"), 21));
    for (price, count) in samples.lines().skip(1).map(|line| line.split_once(';').unwrap()) {
        assert!(
            price.split_once(',').unwrap().1.len() == 2 && count.parse::<u32>().is_ok(),
            "{samples}"
        );
    }
    folder.run("sample m -n 20 --seed 1 -o s.csv");
    assert_eq!(folder.read("s.csv"), samples.as_bytes());

    folder.write("a.csv", "price,count\n3.5,4\n");
    folder.write("b.csv", "Count\tprice\n4\t3.5\n");
    let from_input = folder
        .command("score m - --seed 9")
        .stdin(fs::File::open(folder.path("b.csv")).unwrap())
        .output()
        .unwrap();
    assert_eq!(from_input.stdout, folder.run("score m a.csv").as_bytes());
}

#[test]
fn a_seed_fixes_the_weights_on_any_number_of_threads() {
    let folder = Folder::new();
    let weights = |flags: &str| {
        folder.run(&format!("fit @digits -m vae --epochs 2 -o m {flags}"));
        folder.weights("m")
    };
    let expected = weights("--seed 1 --threads 1");
    assert!(
        weights("--seed 1 --threads 2") == expected && weights("--seed 1 --threads 7") == expected
    );
    assert!(weights("") != weights(""));
}

#[test]
fn settings_come_from_a_file_and_from_flags() {
    let folder = Folder::new();
    folder.write("settings.toml", "hidden = [7, 7]\nlearning_rate = 0.01\nactivation = \"tanh\"\n");
    folder.run("fit bits.csv -m made --config settings.toml --set hidden=5,6 --set batch=32 --set clip=.5 --epochs 1 -o m");
    let settings = &folder.json("info m")["settings"];
    let found =
        ["hidden", "learning_rate", "activation", "batch", "clip"].map(|key| settings[key].clone());
    assert_eq!(found, [json!([5, 6]), json!(0.01), json!("tanh"), json!(32), json!(0.5)]);
}

#[test]
fn each_mistake_gets_a_message_that_names_it() {
    let folder = Folder::new();
    folder.run("fit bits.csv -m made --epochs 2 --seed 1 -o m");
    let model = folder.read("m");
    let files: [(&str, &[u8]); 6] = [
        ("empty.csv", b""),
        ("ragged.csv", b"1,0\n1\n"),
        ("words.csv", b"a,b\n1,x\n2,3\n"),
        ("narrow.csv", b"1,0\n"),
        ("twos.csv", b"1,0,2,0\n"),
        ("cut", &model[..model.len() / 2]),
    ];
    files.iter().for_each(|(name, content)| folder.write(name, content));
    let failures = [
        ("fit none.csv -o m", "none.csv: No such file"),
        ("fit empty.csv -o m", "empty.csv: it is empty"),
        ("fit ragged.csv -o m", "line 2 has 1 cells"),
        ("fit words.csv -o m", "line 2, column `b` is `x`"),
        ("fit bits.csv -m vea -o m", "did you mean `vae`?"),
        (
            "fit bits.csv -m made --set hiden=3 -o m",
            "(did you mean `hidden`?); the settings are hidden, ",
        ),
        ("fit bits.csv -m made --set hidden=many -o m", "setting `hidden` cannot be \"many\""),
        ("fit bits.csv -m made --set hidden=0 -o m", "setting `hidden` is 0"),
        ("fit bits.csv -m made --set hidden=9000000,9000000 -o m", "smaller layers"),
        ("fit bits.csv -m made --set activation=swish -o m", "`relu`"),
        ("fit bits.csv --set learning_rate=-1 -o m", "`learning_rate` is -1"),
        ("fit bits.csv --config none.toml -o m", "none.toml"),
        ("fit bits.csv --shape 3x3 -o m", "has 9 values, but the rows have 4"),
        ("fit bits.csv --valid narrow.csv -o m", "narrow.csv: it has 2 columns"),
        (
            "fit table.csv -m rbm -o m",
            "table.csv: row 2, column `price` is 1.07, but `rbm` takes only 0 and 1; use `made`, or binarize grey levels (use --binarize)",
        ),
        ("fit table.csv --binarize -o m", "binarizing takes numbers from 0 to 1"),
        ("fit bits.csv -o bits.csv", "also an input"),
        ("fit bits.csv -o table.csv", "not a model file"),
        ("fit bits.csv -o none/m", "none/m: No such file"),
        ("fit bits.csv --resume -o none", "none: there is no such file to resume from"),
        ("fit twos.csv --resume -o m", "row 1, column 3 is 2"),
        ("fit bits.csv --resume --valid bits.csv -o m", "those that the run began with"),
        ("fit bits.csv --resume --set hidden=9 -o m", "cannot change"),
        ("fit bits.csv --resume --epochs 1 -o m", "the 2 already begun"),
        ("eval m narrow.csv", "it has 2 columns, but the model takes 4"),
        ("eval m twos.csv", "twos.csv: row 1, column 3 is 2"),
        ("eval cut bits.csv", "cut: it is cut short"),
        ("info bits.csv", "not a model file"),
        ("score m bits.csv -o bits.csv", "also an input"),
        ("sample m -o out.doc", ".csv, .tsv, .parquet, .xlsx, .txt, .npy, .png or .wav"),
        ("sample m -n 99999999999999", "too many"),
        ("sample m -o out.wav", "not audio"),
        ("sample m --given label=1", "not conditioned on labels"),
        ("impute m bits.csv", "these models can: rbm"),
        (
            "fit table.csv -m nade -o m",
            "table.csv: row 2, column `price` is 1.07, but `nade` takes only 0 and 1",
        ),
        (
            "fit table.csv -m pixelcnn -o m",
            "table.csv: `pixelcnn` takes images, and 2 columns are not a square; use `made`, or give their shape (use --shape",
        ),
        ("fit table.csv -m pixelcnn --shape 1x2 -o m", "takes whole numbers from 0 to 255"),
        ("fit bits.csv -m wavenet -o m", "bits.csv: `wavenet` takes WAV files"),
        ("fit table.csv -m made --label count -o m", "`made` makes no use of labels"),
        (
            "fit bits.csv -m gated-pixelcnn --labels narrow.csv -o m",
            "300 rows need as many labels, not 1",
        ),
        ("inspect table.csv --column cost=id", "no column `cost`"),
        ("fit table.csv --column price=id --column count=ignore -o m", "nothing to learn"),
        ("score m bits.csv --explain", "fit `table`"),
        ("compare table.csv -m table,nade", "`nade` takes only 0 and 1"),
        ("report m bits.csv -o bits.csv", "must end in .html"),
        ("models gann", "there is no model `gann`"),
    ];
    failures.iter().for_each(|(line, expected)| folder.fails(line, 1, expected));
    let misuses = [
        ("fit bits.csv", "--output"),
        ("sample m --json", "-o OUT"),
        ("fit bits.csv -o m --time nan", "seconds"),
        ("inspect bits.csv --column 1=text", "real, integer"),
        ("fit bits.csv -o m --set k", "KEY=VALUE"),
    ];
    misuses.iter().for_each(|(line, expected)| folder.fails(line, 2, expected));
    assert!(folder.read("m") == model, "a failed command changed its output");
}

#[test]
fn gaps_in_binary_rows_are_filled_from_the_other_cells() {
    let folder = Folder::new();
    folder.run("fit bits.csv -m orderless-nade --epochs 200 --seed 0 -o m");
    // The first two columns are always equal.
    folder.write("gaps.csv", "1,,0,1.0\nNA, 0 ,1,0\n");
    assert_eq!(folder.run("impute m gaps.csv"), "1,1,0,1.0\n0, 0 ,1,0\n");
    let draws = folder.run("impute m gaps.csv --draws 3 --seed 1");
    assert!(draws.lines().count() == 6 && draws.ends_with("3,0, 0 ,1,0\n"), "{draws}");
    assert_eq!(folder.json("impute m gaps.csv -o filled.csv")["gaps"], 2);
}

#[test]
fn a_row_of_empty_cells_keeps_its_place_among_the_results() {
    let folder = Folder::new();
    let rows = "cat,tea,a\ndog,milk,b\n,tea,a\ndog,,b\n".repeat(30);
    folder.write("pets.csv", format!("pet,drink,kind\n{rows}"));
    folder.run("fit pets.csv -m m2 --label kind --epochs 2 --seed 0 -o m");
    folder.write("clean.csv", "pet,drink\ncat,tea\ndog,milk\n");
    folder.write("padded.csv", "pet,drink\ncat,tea\n,\n\ndog,milk\n,\n,\n");
    for job in ["classify", "encode", "reconstruct"] {
        let [clean, padded] =
            ["clean", "padded"].map(|name| folder.run(&format!("{job} m {name}.csv")));
        let mut lines = Vec::from_iter(padded.lines());
        lines.remove(2);
        assert_eq!(lines, Vec::from_iter(clean.lines()), "{job}");
    }
}

#[test]
fn a_label_column_conditions_the_model_and_comes_back_in_samples() {
    let folder = Folder::new();
    folder
        .write("images.csv", format!("a,b,kind,c,d\n{}", "1,1,on,1,1\n0,0,off,0,0\n".repeat(200)));
    folder.run("fit images.csv -m gated-pixelcnn --label kind --epochs 40 --seed 0 -o m");
    assert_eq!(
        folder.run("sample m -n 2 --given label=on --seed 0"),
        "a,b,kind,c,d\n1,1,on,1,1\n1,1,on,1,1\n"
    );
    assert!(folder.json("eval m images.csv")["nll"].as_f64().unwrap() < 0.1);
    folder.fails("sample m --given label=7", 1, "the labels are off, on");
}

#[test]
fn codes_carry_their_conditions_and_decode_to_the_rows() {
    let folder = Folder::new();
    folder.run("fit table.csv -m maf --condition count --epochs 3 -o m");
    assert!(folder.run("encode m table.csv").starts_with("z1,count\n"));
    for codes in ["codes.csv", "codes.npy"] {
        assert_eq!(folder.json(&format!("encode m table.csv -o {codes}"))["rows"], 200);
        assert_eq!(folder.run(&format!("decode m {codes}")).into_bytes(), folder.read("table.csv"));
    }
    assert!(folder.run("sample m -n 2 --given count=7 --temperature 0.5").ends_with(";7\n"));
    folder.fails("sample m", 1, "--given count=VALUE");
    folder.fails("sample m --given count=many", 1, "must be a number");
    folder.fails("sample m --given count=1 --given price=2", 1, "`price` is not one");
    folder.fails("decode m table.csv", 1, "no column `z1`");
    folder.fails("encode m table.csv --json", 2, "-o");
    folder.fails("classify m table.csv", 1, "knows no labels");
    folder.fails("fit table.csv --condition cost -o n", 1, "no column `cost`");
    folder.fails("fit table.csv -m made --condition count -o n", 1, "takes no conditions");
}

#[test]
fn one_fit_pretrains_and_fine_tunes_a_classifier() {
    let folder = Folder::new();
    let rows = (0..300).map(|i| format!("{},{},{}\n", i % 2, ["even", "odd"][i % 2], i / 2 % 2));
    folder.write("parity.csv", format!("low,kind,high\n{}", String::from_iter(rows)));
    folder.write("new.csv", "high,low\n0,1\n1,0\n");
    folder.run("fit parity.csv -m dbn --label kind --labelled 40 --epochs 100 --set learning_rate=0.02 --seed 0 -o m");
    let evaluation = folder.json("eval m parity.csv");
    assert!(evaluation["error_rate"] == 0.0 && evaluation["kind"] == "bound");
    let labels = folder.run("classify m new.csv");
    assert_eq!(
        Vec::from_iter(labels.lines().map(|line| line.split(',').next().unwrap())),
        ["label", "odd", "even"]
    );
    folder.fails("classify m new.csv -o labels.npy", 1, ".csv, .tsv, .parquet or .xlsx");
}

#[test]
fn a_sequence_column_is_not_modelled_and_numbers_new_sequences() {
    let folder = Folder::new();
    let rows = (0..60).map(|i| format!("tune{},{},{}\n", i / 3, i % 2, i % 3 / 2));
    folder.write("tunes.csv", format!("tune,a,b\n{}", String::from_iter(rows)));
    assert_eq!(
        folder.json("fit tunes.csv --sequence tune --epochs 1 -o m")["model"],
        "conditional-rbm"
    );
    assert_eq!(folder.run("sample m -n 4 --length 5").lines().count(), 21);
    let samples = folder.run("sample m -n 2");
    assert_eq!(
        Vec::from_iter(samples.lines().map(|line| line.split(',').next().unwrap())),
        ["tune", "1", "1", "1", "2", "2", "2"]
    );
    assert_eq!(folder.json("eval m tunes.csv")["rows"], 60);
}

#[test]
fn a_model_with_no_likelihood_is_judged_by_its_samples_and_shows_its_chains() {
    let folder = Folder::new();
    let fit = folder.json("fit table.csv -m markov-gan --set sample_steps=3 --epochs 1 -o m");
    assert!(fit["diagnosis"]["coverage"].is_number());
    folder.fails("score m table.csv", 1, "no likelihood to score rows by; evaluating it judges its samples, and these models have one: rbm");
    let eval = folder.json("eval m table.csv --train table.csv");
    assert!(
        ["mmd", "frechet", "precision", "recall", "two_sample_p_value"]
            .iter()
            .all(|key| eval[key].is_number())
    );
    assert!(
        eval["two_sample_accuracy"].as_f64().unwrap() > 0.6
            && eval["copying"]["unseen_copies"] == 1.0
    );

    let chains = folder.run("sample m -n 2 --steps 0,1,7 --from table.csv");
    let lines = Vec::from_iter(chains.lines());
    assert_eq!(
        (lines.len(), lines[0], lines[1], lines[4]),
        (7, "step;price;count", "0;0,00;0", "0;1,07;2")
    );
    assert!(lines[3].starts_with("7;"));
    folder.fails("sample m --steps 3,1", 1, "rising");
    folder.fails("sample m --steps 1 --from table.csv -o table.csv", 1, "table.csv");

    folder.run("fit bits.csv --epochs 30 -o made");
    folder.fails("sample made --steps 1", 1, "`markov-gan` and `gsn` have");
    let eval = folder.json("eval made bits.csv --metrics");
    assert!(eval["nll"].is_number() && eval["mmd"].as_f64().unwrap() < 0.02);
    folder.fails(
        "fit bits.csv -m wgan-gp --set critic_batch_norm=true -o g",
        1,
        "depends on the other rows",
    );
}

#[test]
fn one_model_of_a_table_fills_it_scores_it_and_is_reported_on() {
    let folder = Folder::new();
    let rows = (0..200).map(|i| {
        format!(
            "{},{},{}\r\n",
            i + 1,
            ["cat", "dog"][i % 2],
            if i % 9 == 0 { -99 } else { (i % 2 * 30 + i % 5) as i32 }
        )
    });
    folder.write("pets.csv", format!("id,kind,=kg\r\n{}", String::from_iter(rows)));
    let columns = &folder.json("inspect pets.csv --missing -99")["columns"];
    assert_eq!(
        [&columns[0]["type"], &columns[1]["name"], &columns[2]["missing"]],
        [&json!("id"), &json!("kind"), &json!(23)]
    );
    assert_eq!(
        folder.json("fit pets.csv --missing -99 --set steps=300 --seed 0 -o m")["model"],
        "table"
    );

    folder.write("new.csv", "Kind;=kg;note\n dog ;-99;keep \"this\"\n;2;\ncat;900;\n");
    assert_eq!(
        folder.run("impute m new.csv"),
        "Kind;=kg;note\n dog ;32;keep \"this\"\ncat;2;\ncat;900;\n"
    );
    let scores = folder.run("score m new.csv --explain");
    assert!(
        scores.starts_with("log_prob,p_value,blame\n") && scores.ends_with(",'=kg\n"),
        "{scores}"
    );
    assert_eq!(folder.json("score m new.csv -o scores.npy")["kind"], "estimate");

    // A fault in a later part leaves the output as it was.
    folder.write("long.csv", format!("kind,=kg\n{}dog,heavy\n", "cat,1\n".repeat(70_000)));
    folder.write("out.csv", "old");
    folder.fails("impute m long.csv -o out.csv", 1, "line 70002");
    assert_eq!(folder.read("out.csv"), b"old");

    folder.run("report m pets.csv -o pets.html");
    assert!(
        String::from_utf8(folder.read("pets.html")).unwrap().contains("They are the training rows")
    );
    let ranked = &folder.json("compare pets.csv --missing -99 -m made --seed 0")["models"];
    assert!(
        ranked[0]["model"] != "independent"
            && ranked[3]["rank"] == 4
            && ranked[3]["measure"] == "mass",
        "{ranked}"
    );
}

#[test]
fn the_json_of_a_fit_holds_every_warning_that_is_shown() {
    let folder = Folder::new();
    let lines = (0..200).map(|i| format!("k{i}x,{},{}\n", i % 7, i % 3));
    folder.write("keyed.csv", format!("key,a,b\n{}", String::from_iter(lines)));
    let fit = "fit keyed.csv --column key=id -m made --epochs 1 --set learning_rate=1e-30 --seed 1 -o m --json";
    let output = folder.command(fit).output().unwrap();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let shown = String::from_utf8(output.stderr).unwrap();
    let shown = Vec::from_iter(shown.lines().filter_map(|line| line.strip_prefix("warning: ")));
    assert!(shown.iter().any(|line| line.contains("identifier")), "{shown:?}");
    assert_eq!(json["warnings"], serde_json::json!(shown));
    assert_eq!(json["finished"], true);
}

#[test]
fn what_is_held_back_is_said_and_real_rows_are_shown_only_on_request() {
    let folder = Folder::new();
    let line = |i: usize| {
        let allergy = if i == 30 { "Kiwi" } else { ["None", "Latex"][i % 2] };
        format!(
            "p{i}@post.test,{allergy},{}\n",
            if i == 7 { "None".into() } else { (20 + i % 50).to_string() }
        )
    };
    folder.write(
        "a.csv",
        format!("# export\nto,allergy,age\n{}", String::from_iter((0..100).map(line))),
    );
    let held_back = folder.json("inspect a.csv")["held_back"].to_string();
    assert!(
        held_back.contains("`to` is an identifier, as its cells are e-mail")
            && held_back.contains("`allergy` has 1 value")
    );
    let warnings = folder.json("fit a.csv --epochs 30 --seed 0 -o m")["warnings"].to_string();
    assert!(
        warnings.contains("`None` in 1 cell")
            && warnings.contains("`(other)`")
            && !warnings.contains("sharing")
    );

    assert_eq!(folder.json("impute m a.csv -o b.csv")["marks"], json!({"None": 1}));
    let [before, after] =
        ["a.csv", "b.csv"].map(|name| String::from_utf8(folder.read(name)).unwrap());
    assert_eq!(before.lines().skip(1).zip(after.lines()).filter(|(a, b)| a != b).count(), 1);

    let page = |flags: &str| {
        let checks = folder.json(&format!("report m a.csv -o r.html {flags}"))["checks"].clone();
        (checks, String::from_utf8(folder.read("r.html")).unwrap())
    };
    let (checks, hidden) = page("");
    assert!(checks.as_array().unwrap().iter().all(|check| check["passed"] == true), "{checks}");
    assert!(
        hidden.contains("<td>33</td>")
            && !hidden.contains("Kiwi")
            && page("--show-rows").1.contains("Kiwi")
    );

    assert!(
        folder.json("fit a.csv --keep-rare --epochs 1 -o m")["warnings"]
            .to_string()
            .contains("not for sharing")
    );
    assert!(folder.json("info m")["warnings"].to_string().contains("not for sharing"));
    assert_eq!(folder.json("report m a.csv -o r.html")["fit_to_share"], false);
    let printed = folder.command("report m a.csv -o r.html").output().unwrap().stdout;
    assert!(String::from_utf8(printed).unwrap().contains("Not fit to share."));
}

#[test]
fn rules_are_listed_stated_and_kept_and_a_column_is_predicted() {
    let folder = Folder::new();
    let line = |i: usize| (i * 37 % 101, i * i % 13, ["cash", "card"][i / 7 % 2]);
    let lines =
        (0..200).map(line).map(|(net, tip, paid)| format!("{net},{tip},{},{paid}\n", net + tip));
    folder.write("a.csv", format!("net,tip,total,paid\n{}", String::from_iter(lines)));
    assert_eq!(folder.json("inspect a.csv")["rules"], serde_json::json!(["total = net + tip"]));
    let fit = folder.json("fit a.csv -o m --epochs 2 --rule net>=tip");
    assert_eq!(fit["rules"], serde_json::json!(["net >= tip", "total = net + tip"]));
    assert!(fit["warnings"].to_string().contains("`net >= tip` is broken in"));
    for line in folder.run("sample m -n 200 --given total>=50 --given tip<3").lines().skip(1) {
        let cells = Vec::from_iter(line.split(',').filter_map(|cell| cell.parse::<u32>().ok()));
        assert!(cells[0] + cells[1] == cells[2] && cells[2] >= 50 && cells[1] < 3, "{line}");
    }
    folder.write("b.csv", "paid,total,net\ncard,47,40\n");
    assert_eq!(folder.run("predict m b.csv --target tip"), "mean,low,high\n7,7,7\n");
    assert!(
        folder
            .run("predict m a.csv --target paid")
            .starts_with("label,probability,p_cash,p_card\n")
    );
    folder.fails("predict m b.csv --target paid", 1, "no column `tip`");
    folder.fails("fit a.csv -o n --rule net>=tips", 1, "no column `tips`");
    folder.fails("fit a.csv -o m --resume --no-rules", 1, "other rules");
    assert_eq!(folder.json("fit a.csv -o n --epochs 1 --no-rules")["rules"], serde_json::json!([]));
}
