//! A normaliser, how it was found, and its place in a model file.

use std::fmt;

use dgm_core::{
    Buffer, Init, Kind, Likelihood, Module, Name, Real, Result, Role, Var, log_add_exp,
};

/// How a Z was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// By summing over every state, exactly.
    Enumeration,
    /// On a grid.
    Quadrature,
    /// By annealed importance sampling.
    Annealing {
        /// How many chains.
        chains: usize,
        /// How many temperatures each passed through.
        temperatures: usize,
    },
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Enumeration => write!(f, "enumeration"),
            Self::Quadrature => write!(f, "quadrature"),
            Self::Annealing { chains, temperatures } => {
                write!(f, "AIS, {chains} chains of {temperatures} temperatures")
            }
        }
    }
}

/// ln Z, and how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogZ {
    /// ln Z.
    pub value: f64,
    /// Its standard error; 0 if it is exact.
    pub stderr: f64,
    /// How it was found.
    pub method: Method,
    /// ln Z by [reverse annealing](super::Partition::reverse_log_z) from training rows, if that was run.
    pub reverse: Option<f64>,
}

impl LogZ {
    pub(crate) fn enumerated(value: f64) -> Self {
        Self { value, stderr: 0.0, method: Method::Enumeration, reverse: None }
    }

    /// The mean of importance weights, each an unbiased estimate of Z. The standard error is the
    /// relative one of that mean. It cannot see a mode that no chain found.
    pub(crate) fn from_log_weights(log_weights: &[f64], temperatures: usize) -> Self {
        let chains = log_weights.len() as f64;
        let value = log_weights.iter().copied().fold(f64::NEG_INFINITY, log_add_exp) - chains.ln();
        let squares: f64 = log_weights.iter().map(|weight| (weight - value).exp_m1().powi(2)).sum();
        let method = Method::Annealing { chains: log_weights.len(), temperatures };
        Self { value, stderr: (squares / (chains * (chains - 1.0))).sqrt(), method, reverse: None }
    }

    /// Divides an unnormalised likelihood by this Z. A bound that rests on an estimate is an estimate.
    pub(crate) fn normalise(self, mut likelihood: Likelihood) -> Likelihood {
        likelihood.log_prob -= self.value;
        if self.method != Method::Enumeration {
            likelihood.kind = Kind::Estimate;
        }
        likelihood.method += &format!("; Z by {}", self.method);
        likelihood.shared_error = self.stderr;
        likelihood.reverse_gap = self.reverse.map(|reverse| reverse - self.value);
        likelihood
    }
}

/// Values of [`LogZ`] in a model file. Whoever may change the model's weights voids them, unless they
/// supply these too, as loading does.
#[derive(Clone, Debug)]
pub struct Stored<T: Real> {
    /// A row for each: the method, or 0 if it is unknown; ln Z in two parts, since it may need more
    /// digits than `f32` has; its error; chains; temperatures; 1 if there is a reverse; and its gap.
    table: Buffer<T>,
}

const NUMBERS: usize = 8;

impl<T: Real> Stored<T> {
    pub fn new(count: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { table: init.state([count, NUMBERS], 0.0)? })
    }

    /// Room for one.
    pub fn unknown() -> Self {
        Self { table: Buffer(Var::zeros([1, NUMBERS])) }
    }

    pub fn clear(&mut self) {
        self.table.0.values_mut().fill(T::zero());
    }

    pub fn set(&mut self, all: &[LogZ]) {
        let numbers = |log_z: &LogZ| {
            let [method, chains, temperatures] = match log_z.method {
                Method::Enumeration => [1, 0, 0],
                Method::Quadrature => [2, 0, 0],
                Method::Annealing { chains, temperatures } => [3, chains, temperatures],
            }
            .map(|number| number as f64);
            let (LogZ { value, stderr, .. }, gap) =
                (*log_z, log_z.reverse.map(|reverse| reverse - log_z.value));
            [
                method,
                value.trunc(),
                value.fract(),
                stderr,
                chains,
                temperatures,
                gap.is_some().into(),
                gap.unwrap_or(0.0),
            ]
        };
        self.table.0 =
            Var::from_fn(self.table.shape(), |i| numbers(&all[i / NUMBERS])[i % NUMBERS]);
    }

    /// The first, which for most models is the only one.
    pub fn get(&self) -> Option<LogZ> {
        self.all()?.first().copied()
    }

    pub fn all(&self) -> Option<Vec<LogZ>> {
        let read = |numbers: &[T; NUMBERS]| {
            let [method, whole, fraction, stderr, chains, temperatures, reversed, gap] =
                numbers.map(T::widen);
            let method = match method as usize {
                1 => Method::Enumeration,
                2 => Method::Quadrature,
                3 => Method::Annealing {
                    chains: chains as usize,
                    temperatures: temperatures as usize,
                },
                _ => return None,
            };
            let value = whole + fraction;
            Some(LogZ { value, stderr, method, reverse: (reversed > 0.0).then_some(value + gap) })
        };
        self.table.values().as_chunks().0.iter().map(read).collect()
    }
}

impl<T: Real> Module<T> for Stored<T> {
    fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>)) {
        self.table.visit(name, visitor);
    }

    fn visit_mut<'a>(
        &'a mut self,
        name: Name,
        visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>),
    ) {
        self.clear();
        self.table.visit_mut(name, visitor);
    }
}
