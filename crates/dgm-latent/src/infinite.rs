//! Abbasnejad, Dick and van den Hengel, "Infinite variational autoencoder for semi-supervised learning" (2017).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::{Dense, Mlp};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Buffer, Classify, Config, Context, Dataset, Domain, Effort, Error,
    EstimatedDensity, Init, Likelihood, Model, Module, Real, Result, Sample, Support,
    TrainSettings, Trainable, Var, log_add_exp, map_ranges, module, persist, settings,
};

use crate::regulariser::{Regularisation, Regulariser};
use crate::{FEW_LABELS, Vae, VaeConfig};

/// The weight of a new batch in the components' shares, which therefore count the rows of about a hundred batches.
const RATE: f64 = 0.01;
/// A component dies when its share is below this fraction of an even one among the most that there can be.
const DEAD: f64 = 0.1;
/// Labelled rows that are added to each step, for each row that has no label.
const LABELLED_SHARE: f64 = 0.25;
/// Importance samples for each component behind a score.
const DEFAULT_SAMPLES: usize = 16;

settings! {
    /// The settings of an [`InfiniteVae`].
    pub struct InfiniteVaeConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// The values that a feature may take.
        support: Support,
        /// Classes to predict; 0 for none.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// The most components that may live at once.
        components: usize = 20 => 1..=1024,
        /// The concentration of the Dirichlet process: about so many components are born in a hundred steps.
        concentration: f64 = 2.0 => 0.0..=100.0,
        /// Dimensions of each component's code.
        latents: usize = 8 => COUNT,
        /// Units in each hidden layer of each component's encoder; its decoder mirrors them.
        hidden: Vec<usize> = vec![64] => Each(COUNT),
        /// Units in each hidden layer of the network that the experts share.
        shared: Vec<usize> = vec![256, 128] => Each(COUNT),
        /// α, the weight of a labelled row's classification loss.
        alpha: f64 = 50.0 => NOT_NEGATIVE,
        /// Whether a sample is the decoder's mean, without the independent noise of each feature, as is usual for images.
        sample_means: bool = false,
        /// The weight of each expert's own term, which `smoothing` does not reach, beside the network that they share.
        guidance: f64 = 1.0 => 0.0..=1.0,
    } with {
        /// The classifier's losses that need no labels.
        regularisation: Regularisation { smoothing: f64, radius: f64, consistency: f64, confidence: f64, anchor: f64, anchor_bins: usize },
    }
}

/// A mixture of whole VAEs under a Dirichlet process, p(x) = Σ_c π_c p_c(x), each with an expert that classifies from its code
/// and from a network f that all the experts share:
///
/// p(y | x) = Σ_c p(c | x) softmax(f(x) + `guidance` · (W_c·z + b_c)).
///
/// Each step draws every row's component, with the odds π_c · e^(ELBO) of the Chinese restaurant process, and trains it on that row.
/// A component is born as a copy of another, and takes half of its share. One that is left with too few rows dies.
pub struct InfiniteVae<T: Real = f32> {
    config: InfiniteVaeConfig,
    components: Vec<Component<T>>,
    /// π, which is 0 for those that are not alive.
    shares: Buffer<T>,
    output: Output,
    shared: Option<Mlp<T>>,
    regulariser: Regulariser<T>,
}
module!(InfiniteVae {
    components: "components",
    shares: "shares",
    shared: "shared",
    regulariser: ""
});
persist!(InfiniteVae: InfiniteVaeConfig);

struct Component<T: Real> {
    vae: Vae<T>,
    expert: Dense<T>,
}
module!(Component { vae: "", expert: "expert" });

impl<T: Real> Component<T> {
    /// The ELBO of each row, `[n]`, and the expert's own term of the logits, `[n, classes]`. Labels never change the VAE.
    fn explain(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let posterior = self.vae.posterior(x, context);
        let z = posterior.draw(context);
        let bound = self.vae.log_likelihood(&z, x, context)
            - posterior.kl_to_standard_by_unit().sum_each_row();
        (bound, self.expert.apply(&z.detach()))
    }
}

impl Config for InfiniteVaeConfig {
    type Model<T: Real> = InfiniteVae<T>;
    const NAME: &str = "infinite-vae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<InfiniteVae<T>> {
        let vae = VaeConfig::new(self.width, self.support)
            .latents(vec![self.latents])
            .hidden(self.hidden.clone());
        let component = |_| {
            let expert = Dense::new(self.latents, self.classes.max(1), Activation::Identity, init)?;
            Ok(Component { vae: vae.build_with(init)?, expert })
        };
        let components = (0..self.components).map(component).collect::<Result<_>>()?;
        let mut shares = init.state([self.components], 0.0)?;
        shares.0.values_mut()[0] = T::one();
        let shared = (self.classes > 0).then(|| {
            Mlp::new(
                self.regularisation.read_width(self.width),
                &self.shared,
                self.classes,
                Activation::Relu,
                init,
            )
        });
        Ok(InfiniteVae {
            config: self.clone(),
            components,
            shares,
            output: Output::new(self.support, OutputKind::Mixture, 1)?,
            shared: shared.transpose()?,
            regulariser: Regulariser::new(&self.regularisation, self.width, self.classes, init)?,
        })
    }
}

/// A draw from each row of `log_odds`, by the Gumbel-max trick.
fn choose<T: Real>(log_odds: &Var<T>, context: &mut Context<T>) -> Vec<usize> {
    let chosen = (log_odds - (-context.uniform(log_odds.columns()).ln()).ln()).one_hot_largest();
    chosen
        .matrix()
        .outer_iter()
        .map(|row| row.iter().position(|one| one.is_one()).unwrap_or(0))
        .collect()
}

/// The rows whose owner is `component`.
fn rows_of(owners: &[usize], component: usize) -> Vec<usize> {
    (0..owners.len()).filter(|&row| owners[row] == component).collect()
}

impl<T: Real> InfiniteVae<T> {
    /// The number and the share π of each component that is alive.
    pub fn alive(&self) -> Vec<(usize, f64)> {
        let shares = self.shares.values().iter().map(|share| share.widen()).enumerate();
        let alive = Vec::from_iter(shares.filter(|&(_, share)| share > 0.0));
        let total: f64 = alive.iter().map(|(_, share)| share).sum();
        if alive.is_empty() {
            vec![(0, 1.0)]
        } else {
            alive.into_iter().map(|(number, share)| (number, share / total)).collect()
        }
    }

    /// For the components that are alive, ln π + ELBO, `[n, alive]`, and the experts' own terms, `[n, alive, classes]`. They share their noise.
    fn explain(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (alive, noise) = (self.alive(), context.repeated(1));
        let each = map_ranges(alive.len(), 1, |place| {
            let (number, share) = alive[place.start];
            let (bound, logits) = self.components[number].explain(x, &mut noise.clone());
            (bound + share.ln(), logits.reshape([x.rows(), 1, logits.columns()]))
        });
        let (log_joint, logits): (Vec<_>, Vec<_>) = each.into_iter().unzip();
        (Var::column_stack(log_joint), Var::concat_all(logits, 1) * self.config.guidance)
    }

    /// The loss of rows that have these `owners`, of which only those that are `typical` of the data train the VAEs.
    fn loss(
        &self,
        x: &Var<T>,
        owners: &[usize],
        typical: &[bool],
        context: &mut Context<T>,
    ) -> Loss<T> {
        let mut order = Vec::from_iter(0..x.rows());
        order.sort_by_key(|&row| owners[row]);
        let explained = order.chunk_by(|&a, &b| owners[a] == owners[b]).map(|rows| {
            self.components[owners[rows[0]]]
                .explain(&x.select(0, &rows.into()), &mut context.select(rows))
        });
        let (bounds, logits): (Vec<_>, Vec<_>) = explained.unzip();
        let mut loss = Var::concat_all(bounds, 0)
            * Var::from_fn([x.rows()], |place| -f64::from(typical[order[place]]));
        if let Some(shared) = &self.shared {
            let (context, own) = (
                &mut context.repeated(1).select(&order),
                Var::concat_all(logits, 0) * self.config.guidance,
            );
            let x = self.config.regularisation.read(&x.select(0, &order.into()));
            let (seen, classify) = (self.output.as_input(&x), |seen: &Var<T>| {
                (shared.apply(seen) + &own).log_softmax(1)
            });
            let log_classes = classify(&seen);
            loss = loss
                - (context.one_hot_labels(self.config.classes) * &log_classes).sum_each_row()
                    * self.config.alpha
                + self.regulariser.loss(&x, &seen, &log_classes, classify, context);
        }
        Loss::mean(&loss)
    }

    /// Moves the shares towards those of `owners`, and lets components die and be born.
    fn renew(&mut self, owners: &[usize], context: &mut Context<T>) -> Result<()> {
        let count = self.components.len();
        let gained = Var::from_fn([count], |number| {
            rows_of(owners, number).len() as f64 / owners.len() as f64
        });
        let mut shares = &*self.shares * (1.0 - RATE) + gained * RATE;
        shares = &shares * Var::scalar(DEAD / count as f64).below(&shares);
        let is_birth = context.uniform(1).item() < self.config.concentration * RATE;
        if let Some(born) = shares.values().iter().position(T::is_zero).filter(|_| is_birth) {
            let parent = owners[context.indices_below(owners.len())[0]];
            let (weights, half) =
                (self.components[parent].weights(), shares.values()[parent] * T::of(0.5));
            self.components[born].set_weights(&weights)?;
            (shares.values_mut()[parent], shares.values_mut()[born]) = (half, half);
        }
        self.shares.0 = shares;
        Ok(())
    }

    /// A new row for each of the context's: with `noise` a draw from its component's decoder, and otherwise the mean, to the nearest level.
    pub fn draw_with(&self, noise: bool, context: &mut Context<T>) -> Var<T> {
        let alive = self.alive();
        let owners = choose(&Var::from_fn([alive.len()], |place| alive[place].1.ln()), context);
        let (mut rows, context) =
            (Var::scratch([owners.len(), self.config.width]), context.repeated(1));
        for (place, &(number, _)) in alive.iter().enumerate() {
            let own = rows_of(&owners, place);
            if !own.is_empty() {
                let drawn = self.components[number].vae.draw_with(noise, &mut context.select(&own));
                own.iter()
                    .zip(drawn.matrix().outer_iter())
                    .for_each(|(&row, drawn)| rows.matrix_mut().row_mut(row).assign(&drawn));
            }
        }
        rows
    }
}

impl<T: Real> Model<T> for InfiniteVae<T> {
    fn domain(&self) -> Domain {
        self.components[0].vae.domain()
    }
}

impl<T: Real> EstimatedDensity<T> for InfiniteVae<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let effort = Effort { samples: effort.samples.or(Some(DEFAULT_SAMPLES)), ..effort };
        let mut mixture: Option<Likelihood> = None;
        for (number, share) in self.alive() {
            let mut term = self.components[number].vae.estimate(data, effort)?;
            term.log_prob += share.ln();
            if let Some(others) = mixture {
                term.log_prob.zip_mut_with(&others.log_prob, |own, &others| {
                    *own = log_add_exp(*own, others)
                });
            }
            mixture = Some(term);
        }
        mixture.ok_or(Error::NoRows)
    }
}

impl<T: Real> Sample<T> for InfiniteVae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.draw_with(!self.config.sample_means, context)
    }
}

impl<T: Real> Classify<T> for InfiniteVae<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut context = context.clone();
        context.key_by_content(0, x);
        let (log_joint, own) = self.explain(x, &mut context);
        let seen = self.output.as_input(&self.config.regularisation.read(x));
        let shared = self.shared.as_ref().expect("a model with classes").apply(&seen);
        let log_classes = (shared.reshape([x.rows(), 1, self.config.classes]) + own).log_softmax(2);
        (log_joint.log_softmax(1).reshape([x.rows(), log_joint.columns(), 1]) + log_classes)
            .log_sum_exp(1)
    }
}

impl<T: Real> Trainable<T> for InfiniteVae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.config.classes > 0 {
            step.add_labelled_rows(LABELLED_SHARE)?;
        }
        let (x, mut context) = step.batch();
        let (alive, log_joint) = (self.alive(), self.explain(&x, &mut context).0);
        let owners = Vec::from_iter(
            choose(&log_joint, &mut context).into_iter().map(|place| alive[place].0),
        );
        // A few labelled rows come far more often than others, and components would learn them by heart.
        let unlabelled = Vec::from_iter((0..x.rows()).map(|row| context.label(row).is_none()));
        let are_few =
            2 * unlabelled.iter().filter(|&&is_unlabelled| is_unlabelled).count() > x.rows();
        let typical = if are_few { unlabelled } else { vec![true; x.rows()] };
        step.minimise(
            Phase::new("loss"),
            self,
            |all| all,
            |model, _, context| model.loss(&x, &owners, &typical, context),
        )?;
        let owners = owners
            .into_iter()
            .zip(typical)
            .filter_map(|(owner, is_typical)| is_typical.then_some(owner));
        self.renew(&Vec::from_iter(owners), &mut step.context(1))
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            -self.explain(x, context).0.log_sum_exp(1)
        })
    }

    fn validation_name(&self) -> &'static str {
        "bound"
    }

    /// An average of the weights would mix a component with the one that died in its place.
    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(200)
            .learning_rate(3e-3)
            .beta2(0.99)
            .average(0.0)
            .validate_every(300)
            .few_labels(FEW_LABELS)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        self.regulariser.prepare(self.domain(), data, seed)?;
        self.components[0].vae.prepare(data, seed)
    }

    fn diagnose(&self, _: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(Diagnosis::default().figure("components", self.alive().len() as f64))
    }
}
