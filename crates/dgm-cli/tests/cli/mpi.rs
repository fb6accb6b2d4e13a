//! `mpirun … dgm fit`, on this machine alone.

use std::process::{Command, Stdio};

use crate::Folder;

impl Folder {
    /// `script` on each of so many `ranks`, which talk by TCP on the loopback interface.
    fn mpirun(&self, ranks: usize, script: &str) -> Command {
        let network = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo";
        let mut command = self.shell(&format!(
            "exec timeout 100 mpirun --allow-run-as-root --oversubscribe {network} -n {ranks} bash -c \"$EACH\""
        ));
        command.env("EACH", script);
        command
    }

    fn on_ranks(&self, ranks: usize, line: &str) -> String {
        let output = self.mpirun(ranks, &format!("dgm {line} --threads 1")).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn complaint_of_two(&self, script: &str) -> String {
        let output = self.mpirun(2, script).output().unwrap();
        assert!(![Some(0), Some(124)].contains(&output.status.code()), "{script}");
        String::from_utf8(output.stderr).unwrap()
    }
}

#[test]
fn ranks_give_the_weights_of_one_process_in_each_family() {
    let folder = Folder::new();
    let models = [
        "rbm --binarize --set temperatures=20",
        "made --set shards=3",
        "realnvp --set shards=4 --set layers=2",
        "vae --set shards=4",
        "dcgan",
        "wgan-gp --set shards=2",
        "flow-matching --set shards=4 --set channels=4 --set path_steps=2",
    ];
    for model in models {
        let fit = format!("fit @digits -m {model} --epochs 1 --seed 1 --json -o");
        folder.run(&format!("{fit} alone"));
        for ranks in [2, 4] {
            assert_eq!(folder.on_ranks(ranks, &format!("{fit} shared")).lines().count(), 1);
            assert!(folder.weights("shared") == folder.weights("alone"), "{model} on {ranks}");
        }
    }
}

#[test]
fn a_killed_rank_ends_all_and_any_number_go_on_from_the_checkpoint() {
    let folder = Folder::new();
    let fit = "fit bits.csv -m made --set hidden=8 --set shards=2 --seed 1 --threads 1";
    let each = format!("echo $$ >pid$OMPI_COMM_WORLD_RANK; exec dgm {fit} --epochs 99999999 -o m");
    let mut run = folder.mpirun(2, &each).stderr(Stdio::piped()).spawn().unwrap();
    folder.wait_for("m", &mut run);
    assert!(folder.shell("kill -9 $(cat pid1)").status().unwrap().success());
    let output = run.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("signal 9"));

    let epochs = folder.json("info m")["epochs"].as_u64().unwrap() + 2;
    folder.on_ranks(3, &format!("fit bits.csv --resume --epochs {epochs} -o m"));
    folder.run(&format!("{fit} --epochs {epochs} -o whole"));
    assert_eq!(folder.weights("m"), folder.weights("whole"));
}

#[test]
fn an_error_on_any_rank_ends_all_with_its_cause() {
    let folder = Folder::new();
    folder.write("0.csv", folder.read("bits.csv"));
    let own_file = "dgm fit $OMPI_COMM_WORLD_RANK.csv -m made --epochs 1 -o m";
    assert!(folder.complaint_of_two(own_file).contains("on rank 1, 1.csv"));
    folder.write("1.csv", [&b"1,1,1,1\n"[..], &folder.read("bits.csv")[8..]].concat());
    assert!(folder.complaint_of_two(own_file).contains("ranks 0 and 1 differ in their rows"));
    assert_eq!(folder.complaint_of_two("dgm fit absent.csv -o m").matches("absent.csv").count(), 1);
    assert!(!folder.path("m").exists());
}
