//! Labelled clips of audio.

use dgm::data::{Columns, Data};
use dgm::{Fit, Fitted, Overrides};

/// Whistles that rise or fall, of several lengths and volumes, in turn.
pub fn whistles(count: usize, rate: u32) -> Data {
    let clip = |index: usize| {
        let (length, mut phase) = (rate as usize * (8 + index % 5) / 100, 0);
        let level = |time: usize| {
            let progress = if index.is_multiple_of(2) { time } else { length - time };
            phase = (phase + 50 + 300 * progress / length) % 1000;
            (128 - 60 - index % 3 * 20 + phase.abs_diff(500) * (120 + index % 3 * 40) / 500) as u8
        };
        Vec::from_iter((0..length).map(level))
    };
    let data = Data::from_clips("whistles", rate, &Vec::from_iter((0..count).map(clip))).unwrap();
    data.with_labels((0..count).map(|index| ["up", "down"][index % 2].into()).collect()).unwrap()
}

#[test]
fn words_are_learned_from_subfolders_classified_and_spoken() {
    let (folder, made) = (tempfile::tempdir().unwrap(), whistles(20, 4000));
    for (index, (clip, label)) in
        made.clip_levels().unwrap().iter().zip(made.labels().unwrap()).enumerate()
    {
        std::fs::create_dir_all(folder.path().join(label)).unwrap();
        let clip = Data::from_clips("clip", 4000, &[clip.to_vec()]).unwrap();
        clip.write(folder.path().join(format!("{label}/{index}.wav"))).unwrap();
    }
    let train = Data::read_with(folder.path(), Columns::default()).unwrap();
    let settings =
        Overrides::default().set("hidden", "16").set("states", "3").set("learning_rate", "0.02");
    let fit = |epochs| {
        Fit::new(&train).model("dbn-hmm").settings(settings.clone()).epochs(epochs).seed(1)
    };
    let reload =
        |fitted: Fitted| Fitted::from_bytes(&fitted.to_file().to_bytes().unwrap()).unwrap();
    let fitted = reload(fit(20).resume(reload(fit(5).run().unwrap().0)).run().unwrap().0);

    let test = whistles(6, 4000);
    let evaluation = fitted.evaluate(&test, None).unwrap();
    assert_eq!((evaluation.rows, evaluation.error_rate, evaluation.nll), (6, Some(0.0), None));
    assert_eq!(fitted.classify(&test).unwrap().labels(), test.labels());
    let samples = fitted.sample(3, 0).unwrap();
    assert_eq!((samples.examples(), samples.schema().sample_rate), (3, Some(4000)));
    assert!(fitted.report(&test, None).is_ok() && fitted.score(&test, None).is_err());

    let refusal =
        |data: &Data| Fit::new(data).model("dbn-hmm").run().map(drop).unwrap_err().to_string();
    assert!(refusal(&test.clone().without_labels()).contains("a label for each clip"));
    assert!(refusal(&Data::read("@moons").unwrap()).contains("takes WAV files"));
    let long = Data::from_clips("long", 4000, &[vec![128; 130_000]]).unwrap();
    assert!(fitted.classify(&long).unwrap_err().to_string().contains("over 30 seconds"));
    assert!(test.with_labels(vec!["up".into()]).unwrap_err().to_string().contains("6 clips"));
}
