//! Text, from a file to samples.

use crate::Folder;

#[test]
fn text_is_fitted_scored_and_sampled_by_lines_and_whole() {
    let folder = Folder::new();
    folder.write("pets.txt", format!("\u{feff}{}", "chat\r\n猫, dog\r\n".repeat(30)));
    for mode in ["lines", "whole"] {
        let fit = folder.json(&format!("fit pets.txt --text {mode} --epochs 2 --seed 1 -o m"));
        assert!(fit["model"] == "transformer" && fit["warnings"].to_string().contains("may quote"));
        assert_eq!(folder.json("fit pets.txt --resume --epochs 3 -o m")["epochs"], 3);
        let eval = folder.json("eval m pets.txt");
        let bits = eval["nll"].as_f64().unwrap() / 6.0 / std::f64::consts::LN_2;
        assert!(eval["rows"] == 60 && (eval["bits_per_dim"].as_f64().unwrap() - bits).abs() < 1e-9);
        assert_eq!(folder.run("score m pets.txt").lines().count(), 61);

        let sample = "sample m -n 2 --prompt 猫, --length 2 --seed 1";
        assert_eq!(folder.run(sample), if mode == "lines" { "猫,\n猫,\n" } else { "猫,\n\n猫,\n" });
        assert_eq!(folder.json(&format!("{sample} -o new.txt"))["rows"], 2);
        assert_eq!(folder.read("new.txt"), folder.run(sample).as_bytes());
        folder.fails("sample m --prompt 犬", 1, "'犬' (U+72AC)");
    }
    let inspected = folder.json("inspect pets.txt --text lines");
    assert!(inspected["rows"] == 60 && inspected["columns"][0]["type"] == "text");
    folder.write("latin.txt", b"one\ncaf\xe9\n");
    folder.fails("fit latin.txt --text lines -o m", 1, "latin.txt: line 2 is not valid UTF-8");
    folder.fails("fit pets.txt -m transformer -o m", 1, "--text lines or --text whole");
    folder.run("fit bits.csv --epochs 1 -o bits");
    folder.fails("sample bits --prompt a", 1, "for text");
}
