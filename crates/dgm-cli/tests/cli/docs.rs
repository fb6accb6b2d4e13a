//! Every command in the READMEs, the docs and `--help` is run, on small made-up files of the names that they use.

use std::fs;
use std::path::Path;

use dgm::core::ndarray::Array2;
use dgm::data::{Data, Decimals, Schema, builtin};

use crate::Folder;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn furnished() -> Folder {
    let folder = Folder::new();
    let table = |names: &[&str], header: &str, line: &dyn Fn(usize) -> String| {
        let text = format!("{header}\n{}", String::from_iter((0..60).map(|row| line(row) + "\n")));
        names.iter().for_each(|name| folder.write(name, &text));
    };
    table(&["wine.csv", "train.csv", "test.csv"], "alcohol,acidity", &|i| {
        format!("{}.{},{}.5", 10 + i % 5, i % 7, i % 9)
    });
    table(&["penguins.csv", "later.csv"], "species,sex,mass", &|i| {
        let (species, sex) = (["Adelie", "Gentoo"][i % 2], ["female", "male", ""][i % 3]);
        format!("{species},{sex},{}", 3500 + i % 2 * 1500 + i % 7 * 25)
    });
    table(&["visits.csv"], "email,ref,illness", &|i| {
        format!("p{0}@post.test,R{0},{1}", i % 20, if i % 20 == 0 { "gout" } else { "flu" })
    });
    table(&["orders.csv", "next.csv"], "placed,shipped,service,count,total", &|i| {
        let (day, service) = (1 + i % 20, ["express", "standard"][i % 2]);
        format!("2025-03-{day:02},2025-03-{:02},{service},{},{}", day + 1 + i % 3, 1 + i % 4, 7 * i)
    });
    table(&["answers.csv"], "a,b,c", &|i| format!("{},{},{}", i % 2, i % 2, i / 2 % 2));
    table(&["gaps.csv"], "a,b,c", &|i| format!("{},,1", i % 2));
    table(&["survey.csv"], "postcode,age", &|i| format!("{},{}", 2116 + i % 3, 20 + i % 9));
    table(&["tunes.csv"], "tune,c,g", &|i| format!("{},{},{}", i / 6, i % 2, i % 3 / 2));

    table(&["weather.csv", "patchy.csv"], "origin,time_hour,temp", &|i| {
        format!(
            "{},2013-01-0{}T{:02}:00:00Z,{}",
            ["EWR", "JFK"][i % 2],
            1 + i / 48,
            i / 2 % 24,
            30 + i % 11
        )
    });
    table(&["purchases.csv"], "household_id,week,sales_value", &|i| {
        format!("{},{},{}.5", i % 20, i / 3, i % 7)
    });
    table(&["players.csv", "unseen-players.csv"], "playerID,bats", &|i| {
        format!("p{i},{}", ["L", "R"][i % 2])
    });
    table(&["fielding.csv", "unseen-fielding.csv"], "playerID,yearID,G", &|i| {
        format!("p{},{},{}", i / 2, 1950 + i, i % 9)
    });

    table(&["book.txt", "sequel.txt"], "ROMEO:", &|i| format!("Line {i} of the play."));
    table(&["names.txt", "new-names.txt"], "Maria", &|i| ["Ada", "Mark", "Kim"][i % 3].into());

    folder.write("words.txt", "yes\nno\n".repeat(10));
    fs::create_dir(folder.path("words")).unwrap();
    for index in 0..20 {
        let levels = Vec::from_iter((0..800).map(|time| (100 + time % (5 + index % 2)) as u8));
        let clip = Data::from_clips("clip", 8000, &[levels]).unwrap();
        clip.write(folder.path(&format!("words/{index:02}.wav"))).unwrap();
    }

    let digits = builtin::digits().select_rows(&Vec::from_iter(0..150));
    let labels =
        Vec::from_iter(digits.labels().unwrap().iter().map(|label| label.parse().unwrap()));
    let labels =
        Data::from_array("labels", Array2::from_shape_vec((150, 1), labels).unwrap()).unwrap();
    for (rows, names) in
        [(&digits, &["images", "new", "test"][..]), (&labels, &["labels", "test-labels"])]
    {
        names.iter().for_each(|name| rows.write(folder.path(&format!("{name}.npy"))).unwrap());
    }
    ["photos", "sketches", "recordings"]
        .iter()
        .for_each(|name| fs::create_dir(folder.path(name)).unwrap());
    let mut schema = Schema::plain(1, Decimals::Exactly(0));
    schema.sample_rate = Some(8000);
    for index in 0..4 {
        let shade = |x: u32, y: u32| image::Rgb([(x * 20 + index) as u8, (y * 20) as u8, 99]);
        image::RgbImage::from_fn(12, 12, shade)
            .save(folder.path(&format!("photos/{index}.png")))
            .unwrap();
        image::GrayImage::from_fn(24, 24, |x, y| [(x * y / 3 + index) as u8].into())
            .save(folder.path(&format!("sketches/{index}.jpg")))
            .unwrap();
        let levels =
            Array2::from_shape_fn((200, 1), |(time, _)| (100 + time % (5 + index as usize)) as f64);
        let clip =
            Data::new("clip", schema.clone(), levels).unwrap().with_clips(vec![200]).unwrap();
        clip.write(folder.path(&format!("recordings/{index}.wav"))).unwrap();
    }
    folder
}

/// Runs `line` as it is, but with little time to train.
fn run_briefly(folder: &Folder, line: &str) {
    let mut words = Vec::from_iter(line.split_whitespace());
    if let Some(flag) = words.iter().position(|word| *word == "--time") {
        words.drain(flag..flag + 2);
    }
    if ["fit", "compare"].contains(&words[1]) && !words.contains(&"--epochs") {
        words.extend(["--time", "0.2", "--seed", "1"]);
    }
    let output = folder.shell(&words.join(" ")).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The lines of `sh` blocks, and those after a prompt in `console` blocks, without their comments.
fn commands_in(page: &str) -> Vec<&str> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let lines = blocks.flat_map(|(language, text)| {
        text.lines().filter_map(move |line| match language {
            "sh" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        })
    });
    lines
        .filter_map(|line| line.split(" #").next())
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect()
}

#[test]
fn every_command_in_the_docs_runs() {
    let (root, mut count) = (Path::new(ROOT), 0);
    let within = |name| root.join(name).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let docs = within("docs").filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let readmes = within("crates").chain([root.into()]).map(|folder| folder.join("README.md"));
    let checks = String::from_iter(within(".ci").map(|path| fs::read_to_string(path).unwrap()));
    for page in docs.chain(readmes) {
        let (text, folder) = (fs::read_to_string(&page).unwrap(), furnished());
        for line in commands_in(&text) {
            count += 1;
            match Vec::from_iter(line.split_whitespace())[..] {
                // These have a test in `xtask`.
                ["cargo", "xtask", ..] => {}
                // These take minutes, and are left to CI's own scripts.
                ["cargo", task, ..] => {
                    assert!(checks.contains(&format!("cargo {task} ")), "{line}")
                }
                [tool @ ("pip" | "pytest"), ..] => {
                    assert!(checks.contains(&format!("{tool}\" ")), "{line}")
                }
                ["dgm", "demo", ..] => assert!(checks.contains("dgm\" demo")),
                ["dgm", ..] => run_briefly(&folder, line),
                // `mpi.rs` has the ranks.
                ["mpirun", "-n", _, ref each @ ..] => run_briefly(&folder, &each.join(" ")),
                _ => panic!("{page:?}: nothing runs `{line}`"),
            }
        }
    }
    assert!(count > 50, "only {count} commands were found");
}

#[test]
fn every_command_has_help_with_an_example_that_runs() {
    let folder = furnished();
    run_briefly(&folder, "dgm fit images.npy --labels labels.npy -m m2 -o digits.safetensors");
    run_briefly(&folder, "dgm fit survey.csv -o survey.safetensors");
    run_briefly(&folder, "dgm fit weather.csv --sequence origin -o weather.safetensors");
    run_briefly(&folder, "dgm fit images.npy --to test.npy -o colours.safetensors");
    let overview = folder.run("--help");
    let listed =
        overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands = Vec::from_iter(listed.filter_map(|line| line.split_whitespace().next()));
    assert!(commands.len() >= 15);
    for command in commands.into_iter().filter(|command| *command != "help") {
        let help = folder.run(&format!("{command} --help"));
        let example = help.split_once("Example: ").unwrap().1.trim();
        assert!(example.starts_with(&format!("dgm {command} ")), "{example}");
        if command != "demo" {
            run_briefly(&folder, example);
        }
    }
}

#[test]
fn bash_completes_commands_flags_and_models() {
    let folder = Folder::new();
    folder.write("dgm.bash", folder.run("completions bash"));
    let completed = |words: &str| {
        let script = format!(
            "source dgm.bash; COMP_WORDS=(dgm {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _dgm dgm ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[*]}}"
        );
        String::from_utf8(folder.shell(&script).output().unwrap().stdout).unwrap()
    };
    assert_eq!(
        [completed("im"), completed("fit --res"), completed("fit -m wg")],
        ["impute\n", "--resume\n", "wgan wgan-gp\n"]
    );
}
