//! Compares a deep belief net's classifier with the same network started at random, with 1,000 labels and
//! with all of them, and draws the first layer's filters into `filters.png`.
//!
//!     cargo run --release -p dgm --example pretraining -- IMAGES LABELS TEST_IMAGES TEST_LABELS

use dgm::core::ndarray::{Array2, Axis};
use dgm::{Data, Fit, Fitted, Overrides};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome<()> {
    let paths = Vec::from_iter(std::env::args().skip(1));
    let [images, labels, test_images, test_labels] = &paths[..] else {
        return Err("give the files IMAGES LABELS TEST_IMAGES TEST_LABELS, such as MNIST's".into());
    };
    let train = Data::read(images)?.with_labels_from(labels)?;
    let test = Data::read(test_images)?.with_labels_from(test_labels)?;

    // An epoch has as many steps as all the rows make, so a thousand labels are seen many times in each.
    for (labelled, epochs) in [(Some(1000), 3), (None, 15)] {
        for (start, pretrain) in [("random", "0"), ("pretrained", "6")] {
            let settings = Overrides::default().set("pretrain", pretrain).set("schedule", "cosine");
            let fit = Fit::new(&train)
                .model("dbn")
                .settings(settings)
                .labelled(labelled)
                .epochs(epochs)
                .seed(1);
            let fitted = fit.run()?.0;
            let (count, percent) =
                (labelled.unwrap_or(train.rows()), 100.0 * error_rate(&fitted, &test)?);
            println!("{count:6} labels, {start:10}: {percent:.2}% wrong");
            if labelled.is_none() && start == "pretrained" {
                filters(&fitted)?.write("filters.png")?;
            }
        }
    }
    Ok(())
}

fn error_rate(fitted: &Fitted, test: &Data) -> Outcome<f64> {
    let guesses = fitted.classify(test)?;
    let pairs = guesses.labels().into_iter().flatten().zip(test.labels().into_iter().flatten());
    Ok(pairs.filter(|(guess, label)| guess != label).count() as f64 / test.rows() as f64)
}

/// The weights of the first hundred hidden units as pretraining left them, each with zero as mid-grey.
fn filters(fitted: &Fitted) -> Outcome<Data> {
    let weights = fitted.to_file().weights["layers.0.weight"].transpose();
    let mut filters: Array2<f64> =
        weights.slice(0, 0..weights.rows().min(100)).matrix().mapv(f64::from);
    for mut filter in filters.axis_iter_mut(Axis(0)) {
        filter /= filter.fold(f64::MIN_POSITIVE, |largest, weight| largest.max(weight.abs()));
    }
    Ok(Data::new("filters", fitted.schema().clone(), filters)?)
}
