//! The distribution of a feature, given a network's output.

use serde::{Deserialize, Serialize};

use super::mixture::{Mixture, choose, starting_value, to_levels};
use crate::{Context, Dataset, Domain, Error, Real, Result, Support, Var};

/// The setting that picks an [`Output`] for features with more than two levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputKind {
    /// Gaussians for real values, and discretised logistics for levels.
    Mixture,
    /// A free probability for each level.
    Categorical,
}

/// A family of distributions over one feature. A network gives [`parameters`](Self::parameters)
/// adjacent numbers for each feature of a row: `[n, d · p]` for rows of `[n, d]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// 0 or 1, from a logit.
    Bernoulli,
    /// A level, from a logit for each.
    Categorical {
        /// How many levels.
        levels: usize,
    },
    /// A real number, from a mixture of Gaussians with σ between e⁻⁷ and e⁷.
    Gaussian {
        /// How many Gaussians.
        components: usize,
    },
    /// A level, from a mixture of discretised logistics (Salimans and others, "PixelCNN++", 2017).
    Logistic {
        /// How many levels.
        levels: usize,
        /// How many logistics.
        components: usize,
    },
}

impl Output {
    /// The distribution of `kind` over `support`. Two levels are always Bernoulli, and there is none over counts.
    pub fn new(support: Support, kind: OutputKind, components: usize) -> Result<Self> {
        Error::require_count("components", components)?;
        let expected = "real values or levels: no output distribution is over unbounded counts";
        Error::require(support != Support::Counts, "support", "counts", expected)?;
        let Support::Levels(levels) = support else {
            let expected = "`mixture` for real values";
            Error::require(kind == OutputKind::Mixture, "output", "categorical", expected)?;
            return Ok(Self::Gaussian { components });
        };
        Error::require((2..=1 << 16).contains(&levels), "levels", levels, "from 2 to 65536")?;
        Ok(match kind {
            _ if levels == 2 => Self::Bernoulli,
            OutputKind::Categorical => Self::Categorical { levels },
            OutputKind::Mixture => Self::Logistic { levels, components },
        })
    }

    /// The values that the distribution gives.
    pub fn support(self) -> Support {
        match self {
            Self::Bernoulli => Support::BINARY,
            Self::Categorical { levels } | Self::Logistic { levels, .. } => Support::Levels(levels),
            Self::Gaussian { .. } => Support::Real,
        }
    }

    /// p, the numbers that it needs for each feature.
    pub fn parameters(self) -> usize {
        match self {
            Self::Bernoulli => 1,
            Self::Categorical { levels } => levels,
            Self::Gaussian { components } | Self::Logistic { components, .. } => {
                Mixture::<f32>::parameters(components)
            }
        }
    }

    /// How many of a feature's first parameters are locations, in the units of
    /// [`as_input`](Self::as_input).
    pub fn locations(self) -> usize {
        match self {
            Self::Bernoulli | Self::Categorical { .. } => 0,
            Self::Gaussian { components } | Self::Logistic { components, .. } => components,
        }
    }

    /// One feature's parameters, `[p]`, for a mixture of this `scale` around zero, or for equal odds.
    pub fn around_zero<T: Real>(self, scale: f64) -> Var<T> {
        match self.locations() {
            0 => Var::zeros([self.parameters()]),
            components => Var::from_fn([self.parameters()], |index| {
                starting_value(index, components, 0.0, scale)
            }),
        }
    }

    /// Features as a network should see them: several levels are spread over [−1, 1].
    pub fn as_input<T: Real>(self, x: &Var<T>) -> Var<T> {
        match self.support() {
            Support::Levels(levels @ 3..) => x.affine(2.0 / (levels - 1) as f64, -1.0),
            _ => x.clone(),
        }
    }

    /// Σᵢ ln p(xᵢ | parametersᵢ) for each row of `parameters`: `[n]`. Each row of `x` may have
    /// several adjacent rows of parameters.
    pub fn log_prob<T: Real>(self, parameters: &Var<T>, x: &Var<T>) -> Var<T> {
        let repeats = parameters.rows() / x.rows().max(1);
        let features = || x.repeat_rows(repeats).reshape([1, repeats * x.shape().size()]);
        let each = match self {
            Self::Bernoulli => return parameters.bernoulli_log_prob(x),
            Self::Categorical { levels } => {
                let place =
                    |(feature, level): (usize, &T)| feature * levels + level.widen() as usize;
                let places = features().values().iter().enumerate().map(place).collect();
                let chosen = parameters.reshape([parameters.shape().size()]).select(0, &places);
                chosen - self.by_feature(parameters).log_sum_exp(1)
            }
            Self::Gaussian { components } => {
                self.mixture(parameters, components).gaussian_log_prob(&features())
            }
            Self::Logistic { levels, components } => {
                self.mixture(parameters, components).logistic_log_prob(&features(), levels)
            }
        };
        each.reshape(x.shape().with(0, parameters.rows())).sum_each_row()
    }

    /// The mean of each feature, `[n, d]`. For logistics it is that of their locations.
    pub fn mean<T: Real>(self, parameters: &Var<T>) -> Var<T> {
        let means = match self {
            Self::Bernoulli => parameters.sigmoid(),
            Self::Categorical { levels } => {
                let values = Var::from_fn([levels, 1], |level| level as f64);
                self.by_feature(parameters).log_softmax(1).exp().matmul(&values)
            }
            Self::Gaussian { components } => self.mixture(parameters, components).mean(),
            Self::Logistic { levels, components } => {
                to_levels(&self.mixture(parameters, components).mean(), levels)
            }
        };
        means.reshape([parameters.rows(), parameters.columns() / self.parameters()])
    }

    /// A draw for each feature: `[n, d]`, not traced.
    pub fn draw<T: Real>(self, parameters: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let parameters = &parameters.detach();
        let (rows, width) = (parameters.rows(), parameters.columns() / self.parameters());
        let mut uniform = || context.uniform(width).reshape([1, rows * width]);
        let features = match self {
            Self::Bernoulli => return context.bernoulli(&parameters.sigmoid()),
            Self::Categorical { .. } => {
                let levels = choose(&self.by_feature(parameters).transpose(), &uniform());
                Var::from_fn([levels.len()], |feature| levels[feature] as f64)
            }
            Self::Gaussian { components } => {
                self.mixture(parameters, components).draw_gaussian(&uniform(), &uniform())
            }
            Self::Logistic { levels, components } => {
                self.mixture(parameters, components).draw_level(&uniform(), &uniform(), levels)
            }
        };
        features.reshape([rows, width])
    }

    /// Parameters, `[width · p]`, under which each feature is roughly as it is in `data`. As the bias of
    /// a network's last layer, they save it from spending its first epochs on the marginals.
    pub fn marginals<T: Real>(
        self,
        domain: Domain,
        data: &dyn Dataset<T>,
        seed: u64,
    ) -> Result<Var<T>> {
        let moments = domain.column_means(data, seed, |x, _| {
            let x = self.as_input(x);
            Var::concat(&[&x, &x.square()], 1)
        })?;
        let (count, rows) = (self.parameters(), data.rows() as f64);
        Ok(Var::from_fn([domain.width * count], |index| {
            let [mean, square] =
                [0, domain.width].map(|offset| moments.values()[offset + index / count].widen());
            let (sum, variance) = (mean * rows, square - mean * mean);
            match self {
                Self::Bernoulli => ((sum + 1.0) / (rows - sum + 1.0)).ln(),
                Self::Categorical { .. } => 0.0,
                Self::Gaussian { components } => {
                    starting_value(index % count, components, mean, variance.max(1e-4).sqrt())
                }
                Self::Logistic { levels, components } => {
                    // A logistic's deviation is 1.8 times its scale.
                    let scale = (variance.max(0.0).sqrt() / 1.8).max(0.2 / levels as f64);
                    starting_value(index % count, components, mean, scale)
                }
            }
        }))
    }

    fn by_feature<T: Real>(self, parameters: &Var<T>) -> Var<T> {
        parameters.reshape([parameters.shape().size() / self.parameters(), self.parameters()])
    }

    fn mixture<T: Real>(self, parameters: &Var<T>, components: usize) -> Mixture<T> {
        Mixture::new(&self.by_feature(parameters), components)
    }
}
