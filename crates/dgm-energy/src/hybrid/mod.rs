//! Mohamed, Dahl and Hinton, "Acoustic modeling using deep belief networks" (2012), for isolated words.

mod hmm;

use std::f64::consts::PI;
use std::ops::Range;

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Buffer, Classify, Config, Context, Dataset, Domain, Error, Init, Initialised, Model, Real,
    Result, Sample, Subset, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::classifier::Classifier;
use crate::machine::Machine;
use hmm::Hmm;

settings! {
    /// The settings of a [`DbnHmm`].
    pub struct DbnHmmConfig(
        /// Numbers in a frame, such as log-mel energies.
        features: usize => COUNT,
        /// The most frames in a sequence.
        longest: usize => COUNT,
        /// Classes to tell apart, such as words.
        classes: usize => COUNT,
    ) {
        /// States in each class's left-to-right hidden Markov model (HMM).
        states: usize = 8 => 1..=1024,
        /// The Gaussian HMM sees this many of a frame's lowest cosine coefficients.
        cepstra: usize = 13 => COUNT,
        /// Rounds of alignment and estimation that train the Gaussian HMM.
        realignments: usize = 8 => 0..=1000,
        /// The network sees this many frames on each side of the one whose state it predicts.
        neighbours: usize = 5 => 0..=1024,
        /// Units in each hidden layer.
        hidden: Vec<usize> = vec![256, 256] => List(1..=64, COUNT),
        /// Epochs of greedy pretraining for each layer, before the main training.
        pretrain: u64 = 5,
        /// The network's dropout rate.
        dropout: f64 = 0.1 => FRACTION,
    }
}

/// A hybrid of a deep belief net and hidden Markov models, which classifies sequences of frames.
///
/// A Gaussian HMM for each class is fitted first, and its forced alignment gives each frame a state s. A stack of RBMs, the
/// first with Gaussian units, is pretrained on windows of frames, and fine-tuned to predict those states. Its posteriors over
/// their priors are then the emissions,
///
/// p(xₜ | s) ∝ p(s | xₜ₋ₖ … xₜ₊ₖ) / p(s),
///
/// and a class's score is that of its Viterbi path. Classes are taken to be equally likely. Samples come from the Gaussian HMM.
#[derive(Clone, Debug)]
#[doc(alias = "DNN-HMM")]
pub struct DbnHmm<T: Real = f32> {
    config: DbnHmmConfig,
    /// Of each feature.
    mean: Buffer<T>,
    deviation: Buffer<T>,
    hmm: Hmm<T>,
    layers: Vec<Machine<T>>,
    network: Classifier<T>,
    initialised: Initialised,
}
module!(DbnHmm {
    mean: "mean",
    deviation: "deviation",
    hmm: "hmm",
    layers: "layers",
    network: "network",
    initialised: "initialised"
});
persist!(DbnHmm: DbnHmmConfig);

impl Config for DbnHmmConfig {
    type Model<T: Real> = DbnHmm<T>;
    const NAME: &str = "dbn-hmm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<DbnHmm<T>> {
        let Self { features, classes, states, dropout, .. } = *self;
        let sizes = [&[(2 * self.neighbours + 1) * features], &self.hidden[..]].concat();
        Ok(DbnHmm {
            config: self.clone(),
            mean: init.state([features], 0.0)?,
            deviation: init.state([features], 1.0)?,
            hmm: Hmm::new(classes, states, self.cepstra.min(features), init)?,
            layers: sizes
                .windows(2)
                .map(|pair| Machine::new(pair[0], pair[1], init))
                .collect::<Result<_>>()?,
            network: Classifier::new(sizes[0], &self.hidden, classes * states, dropout, init)?
                .expect("some states"),
            initialised: Initialised::default(),
        })
    }
}

/// Where each sequence's frames are, among those of a batch without its padding.
fn spans<T: Real>(context: &Context<T>) -> Vec<Range<usize>> {
    let (lengths, mut end) = (context.lengths().expect("a batch of sequences"), 0);
    let span = |&length: &usize| {
        end += length;
        end - length..end
    };
    lengths.iter().map(span).collect()
}

impl<T: Real> DbnHmm<T> {
    /// Each standardised frame of a batch, without the padding, between its `neighbours`. The first and the last frame of a
    /// sequence stand in for those beyond them.
    fn windows(&self, x: &Var<T>, neighbours: usize, context: &Context<T>) -> Var<T> {
        let (steps, mut places) = (x.shape()[1], Vec::new());
        for (row, span) in spans(context).into_iter().enumerate() {
            let place =
                |time: usize| row * steps + time.saturating_sub(neighbours).min(span.len() - 1);
            places.extend((0..span.len()).flat_map(|time| time..=time + 2 * neighbours).map(place));
        }
        let frames =
            ((x - &*self.mean) / &*self.deviation).reshape([x.rows() * steps, x.columns()]);
        let size = 2 * neighbours + 1;
        frames.select(0, &places[..].into()).reshape([places.len() / size, size * x.columns()])
    }

    /// The lowest rows of the orthonormal discrete cosine transform, under which neighbouring bands are nearly independent.
    fn cosines(&self) -> Var<T> {
        let features = self.config.features;
        Var::from_fn([self.config.cepstra.min(features), features], |i| {
            let (order, place) = ((i / features) as f64, (i % features) as f64 + 0.5);
            (PI * order * place / features as f64).cos()
                * ((1.0 + order.min(1.0)) / features as f64).sqrt()
        })
    }

    fn cepstra(&self, x: &Var<T>, context: &Context<T>) -> Var<T> {
        self.windows(x, 0, context).matmul_transposed(&self.cosines())
    }

    /// ln p(state | window) for each frame of a batch, without the padding: `[frames, classes · states]`.
    pub fn state_log_posteriors(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let windows = self.windows(x, self.config.neighbours, context);
        let (steps, spans) = (x.shape()[1], spans(context));
        let frames =
            spans.iter().enumerate().flat_map(|(row, span)| row * steps..row * steps + span.len());
        self.network
            .log_posterior(&windows, &mut context.repeated(steps).select(&Vec::from_iter(frames)))
    }

    /// The state of each frame of each labelled row, on the Gaussian HMM's best path through the states of its class.
    pub fn forced_alignment(&self, x: &Var<T>, context: &Context<T>) -> Vec<Option<Vec<usize>>> {
        let emissions = self.hmm.log_emissions(&self.cepstra(x, context));
        let align = |(row, span)| {
            Some(self.hmm.viterbi(context.label(row)?, emissions.slice(0, span).matrix()).1)
        };
        spans(context).into_iter().enumerate().map(align).collect()
    }

    /// ln p(class | x), from the Viterbi scores of these log emissions.
    fn recognise(&self, emissions: &Var<T>, context: &Context<T>) -> Var<T> {
        let (classes, spans, emissions) = (self.config.classes, spans(context), emissions.matrix());
        let score = |i: usize| {
            self.hmm
                .viterbi(
                    i % classes,
                    emissions.slice_axis(Axis(0), spans[i / classes].clone().into()),
                )
                .0
        };
        Var::from_fn([context.rows(), classes], score).log_softmax(1)
    }

    /// The probability of each class for each sequence, by the Gaussian HMM alone.
    pub fn classify_by_gaussians(&self, data: &dyn Dataset<T>) -> Result<Array2<T>> {
        self.domain().map_rows(data, self.batch_rows(), |x, context| {
            self.recognise(&self.hmm.log_emissions(&self.cepstra(x, context)), context).exp()
        })
    }

    /// −ln p(aligned state | window) for each frame of a batch of labelled rows.
    fn frame_losses(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let log_posteriors = self.state_log_posteriors(x, context);
        let states = self.forced_alignment(x, context).into_iter().flatten().flatten();
        let places = states
            .enumerate()
            .map(|(frame, state)| frame * log_posteriors.columns() + state)
            .collect();
        -log_posteriors.reshape([log_posteriors.shape().size()]).select(0, &places)
    }

    /// One step of contrastive divergence for the RBM at `level`. The first has Gaussian visible units of unit variance,
    /// whose free energy differs from that of bits only by a term with no weights in it.
    fn contrast(&self, level: usize, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let (machine, windows) =
            (&self.layers[level], self.windows(x, self.config.neighbours, context));
        let data =
            self.layers[..level].iter().fold(windows, |below, layer| layer.hidden_means(&below));
        let hidden = context
            .select(&[0])
            .repeated(data.rows())
            .bernoulli(&machine.hidden_means(&data).detach());
        let inputs = machine.visible_inputs(&hidden).detach();
        let fantasies = if level == 0 { inputs } else { inputs.sigmoid() };
        Loss::mean(&(machine.free_energy(&data) - machine.free_energy(&fantasies)))
    }
}

impl<T: Real> Model<T> for DbnHmm<T> {
    fn domain(&self) -> Domain {
        Domain::sequences(self.config.longest, self.config.features, Support::Real)
    }

    fn batch_rows(&self) -> usize {
        16
    }
}

impl<T: Real> Classify<T> for DbnHmm<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    /// It has no gradient.
    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.recognise(&(self.state_log_posteriors(x, context) - &*self.hmm.log_priors), context)
    }
}

impl<T: Real> Sample<T> for DbnHmm<T> {
    /// A row with no label is of a class that is drawn evenly.
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let drawn = context.indices_below(self.config.classes).into_iter().enumerate();
        let classes = Vec::from_iter(drawn.map(|(row, class)| context.label(row).unwrap_or(class)));
        let cepstra = self.hmm.draw(&classes, self.config.longest, context);
        cepstra.matmul(&self.cosines()) * &*self.deviation + &*self.mean
    }
}

impl<T: Real> Trainable<T> for DbnHmm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let level = step.stage();
        if level < self.layers.len() {
            let contrast = |model: &Self, x: &Var<T>, context: &mut Context<T>| {
                model.contrast(level, x, context)
            };
            return step.minimise(
                Phase::new("contrast"),
                self,
                |model| &mut model.layers[level],
                contrast,
            );
        }
        step.keep_to_labelled_rows()?;
        let loss = |model: &Self, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&model.frame_losses(x, context))
        };
        step.minimise(Phase::new("states"), self, |model| &mut model.network, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let rows = Subset { of: data, indices: &data.labelled_rows() };
        let losses = self.domain().map_batches(&rows, self.batch_rows(), seed, |x, context| {
            self.frame_losses(x, context)
        })?;
        if losses.is_empty() {
            return Err(Error::Unsupported(
                "no validation row has a label; give more labels".into(),
            ));
        }
        Ok(Var::concat_all(losses, 0).mean().item())
    }

    fn validation_name(&self) -> &'static str {
        "NLL of states"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(8).learning_rate(3e-3).weight_decay(0.01)
    }

    /// Standardises the features, and fits the Gaussian HMM.
    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        if !self.initialised.set() {
            return Ok(());
        }
        let frames = self
            .domain()
            .map_rows(data, self.batch_rows(), |x, context| self.windows(x, 0, context))?;
        let frames = Var::from(&frames);
        self.mean.0 = frames.column_sums() / frames.rows() as f64;
        self.deviation.0 =
            ((&frames - &*self.mean).square().column_sums() / frames.rows() as f64 + 1e-6).sqrt();
        let rows = Subset { of: data, indices: &data.labelled_rows() };
        let sequence = |x: &Var<T>, context: &mut Context<T>| {
            (context.label(0).expect("a labelled row"), self.cepstra(x, context))
        };
        let sequences = self.domain().map_batches(&rows, 1, seed, sequence)?;
        self.hmm.fit(&sequences, self.config.realignments);
        Ok(())
    }

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain; self.layers.len()]
    }

    fn enter_stage(&mut self, stage: usize, _: &dyn Dataset<T>, _: u64) -> Result<()> {
        if stage == self.layers.len() && self.config.pretrain > 0 {
            self.network.adopt(
                self.layers.iter().map(|rbm| [rbm.weight.0.clone(), rbm.hidden_bias.0.clone()]),
            );
        }
        Ok(())
    }
}
