//! Bengio, Yao, Alain and Vincent, "Generalized denoising auto-encoders as generative models" (2013); Bengio,
//! Thibodeau-Laufer, Alain and Yosinski, "Deep generative stochastic networks trainable by backprop" (2014).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::Dense;
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Domain, Error, Init, MarkovChain, Model, Real, Result,
    Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::validation;

settings! {
    /// The settings of a [`Gsn`].
    pub struct GsnConfig(
        /// Cells in a row.
        width: usize,
        /// What a cell may hold. `Unit` cells are the probabilities of bits.
        support: Support,
    ) {
        /// Units in each hidden layer. With one it is a denoising autoencoder; more carry state along the chain.
        hidden: Vec<usize> = vec![512],
        /// The share of cells replaced at random or, for real numbers, the deviation of the noise added to them.
        corruption: f64 = 0.4,
        /// The deviation of the noise before and after the tanh of each hidden layer but the first.
        hidden_noise: f64 = 1.0,
        /// Steps of the chain that training takes from each row; 1 for no walkback.
        walkback: usize = 4,
        /// Steps from noise behind each sample.
        sample_steps: usize = 100,
    }
}

/// A chain that corrupts a row, and then draws it again from what is left.
///
/// Training runs the chain from a real row, and asks each step to reconstruct that row. So the chain learns to
/// walk back from wherever it strays. The better it reconstructs, the nearer its stationary distribution is to
/// the data's; cells are drawn independently, which limits how near.
///
/// A hidden layer's input is from the layer below and from the last state of the layer above. For `Unit` rows the
/// chain runs on bits, and shows their probabilities.
pub struct Gsn<T: Real = f32> {
    config: GsnConfig,
    output: Output,
    /// Each layer's, from the layers below and above it side by side.
    layers: Vec<Dense<T>>,
    reconstruction: Dense<T>,
}
module!(Gsn { layers: "layers", reconstruction: "reconstruction" });
persist!(Gsn: GsnConfig);

impl Config for GsnConfig {
    type Model<T: Real> = Gsn<T>;
    const NAME: &str = "gsn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Gsn<T>> {
        let layers = format_args!("{:?}", self.hidden);
        Error::require(
            (1..=16).contains(&self.hidden.len()),
            "hidden",
            layers,
            "a list of 1 to 16 sizes",
        )?;
        self.hidden.iter().try_for_each(|&units| Error::require_count("hidden", units))?;
        Error::require_count("width", self.width)?;
        Error::require_positive("corruption", self.corruption)?;
        Error::require_not_negative("hidden_noise", self.hidden_noise)?;
        Error::require(
            (1..=64).contains(&self.walkback),
            "walkback",
            self.walkback,
            "from 1 to 64",
        )?;
        Error::require(
            (1..=100_000).contains(&self.sample_steps),
            "sample_steps",
            self.sample_steps,
            "from 1 to 100000",
        )?;
        let output = match self.support {
            Support::Real => Output::Gaussian { components: 3 },
            Support::Unit => Output::Bernoulli,
            support => Output::new(support, OutputKind::Categorical, 1)?,
        };
        Error::require(
            self.support == Support::Real || self.corruption <= 1.0,
            "corruption",
            self.corruption,
            "at most 1",
        )?;
        let sizes = [&[self.width], &self.hidden[..], &[0]].concat();
        let layers = sizes
            .windows(3)
            .map(|sizes| Dense::new(sizes[0] + sizes[2], sizes[1], Activation::Identity, init));
        Ok(Gsn {
            config: self.clone(),
            output,
            layers: layers.collect::<Result<_>>()?,
            reconstruction: Dense::new(
                sizes[1],
                self.width.saturating_mul(output.parameters()),
                Activation::Identity,
                init,
            )?,
        })
    }
}

impl<T: Real> Gsn<T> {
    fn noise(&self, context: &mut Context<T>) -> Var<T> {
        match self.output.support() {
            Support::Levels(levels) => {
                let mut cells = context.uniform(self.config.width) * levels as f64;
                cells
                    .values_mut()
                    .iter_mut()
                    .for_each(|cell| *cell = cell.floor().min(T::of(levels as f64 - 1.0)));
                cells
            }
            _ => context.normal(self.config.width),
        }
    }

    fn corrupt(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let noise = self.noise(context);
        match self.config.support {
            Support::Real => x + noise * self.config.corruption,
            _ => {
                x + (noise - x)
                    * context.uniform(x.columns()).below(&Var::scalar(self.config.corruption))
            }
        }
    }

    /// The cells that the chain runs on.
    fn cells(&self, shown: &Var<T>, context: &mut Context<T>) -> Var<T> {
        if self.config.support == Support::Unit { context.bernoulli(shown) } else { shown.clone() }
    }

    /// Updates the layers above the first, which begin at zero, and gives the parameters of the next row.
    fn denoise(&self, x: &Var<T>, upper: &mut [Var<T>], context: &mut Context<T>) -> Var<T> {
        let input = |index: usize, below: &Var<T>, above: Option<&Var<T>>| {
            self.layers[index].apply(
                &above.map_or_else(|| below.clone(), |above| Var::concat(&[below, above], 1)),
            )
        };
        let first =
            input(0, &self.output.as_input(&self.corrupt(x, context)), upper.first()).relu();
        for index in 0..upper.len() {
            let sum = input(
                index + 1,
                if index == 0 { &first } else { &upper[index - 1] },
                upper.get(index + 1),
            );
            let [before, after] =
                [(); 2].map(|()| context.normal(sum.columns()) * self.config.hidden_noise);
            upper[index] = (sum + before).tanh() + after;
        }
        self.reconstruction.apply(&first)
    }

    fn resting(&self, rows: usize) -> Vec<Var<T>> {
        self.config.hidden[1..].iter().map(|&units| Var::zeros([rows, units])).collect()
    }

    /// −ln p(x | the chain's state), for each row of `x`, as a mean over the steps of a chain begun there.
    pub fn walkback_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (mut cells, mut upper, mut loss) =
            (self.cells(x, context), self.resting(x.rows()), Var::zeros([x.rows()]));
        for _ in 0..self.config.walkback {
            let parameters = self.denoise(&cells, &mut upper, context);
            loss = loss - self.output.log_prob(&parameters, x);
            cells = self.output.draw(&parameters, context);
        }
        loss / self.config.walkback as f64
    }
}

impl<T: Real> Model<T> for Gsn<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

/// A state is the row that it shows, and then the layers above the first.
impl<T: Real> MarkovChain<T> for Gsn<T> {
    fn begin(&self, x: Option<&Var<T>>, context: &mut Context<T>) -> Var<T> {
        x.map_or_else(|| self.noise(context), Var::clone).pad(
            1,
            0,
            self.config.hidden[1..].iter().sum(),
        )
    }

    fn advance(&self, state: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut end = self.config.width;
        let mut upper = Vec::from_iter(self.config.hidden[1..].iter().map(|units| {
            end += units;
            state.slice(1, end - units..end)
        }));
        let parameters = self.denoise(&self.cells(&self.show(state), context), &mut upper, context);
        let shown = if self.config.support == Support::Unit {
            parameters.sigmoid()
        } else {
            self.output.draw(&parameters, context)
        };
        Var::concat(&Vec::from_iter([&shown].into_iter().chain(&upper)), 1)
    }

    fn show(&self, state: &Var<T>) -> Var<T> {
        state.slice(1, 0..self.config.width)
    }
}

impl<T: Real> Sample<T> for Gsn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let start = self.begin(None, context);
        self.show(
            &(0..self.config.sample_steps).fold(start, |state, _| self.advance(&state, context)),
        )
    }
}

impl<T: Real> Trainable<T> for Gsn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let phase = Phase::new("walkback").independent_rows(self.config.walkback);
        step.minimise(
            phase,
            self,
            |all| all,
            |gsn, x, context| Loss::mean(&gsn.walkback_loss(x, context)),
        )
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(validation::loss(self, data, 0, seed))
    }

    fn validation_name(&self) -> &'static str {
        validation::NAME
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(2e-3).warmup(50).validate_every(1500)
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try more `corruption`"))
    }
}
