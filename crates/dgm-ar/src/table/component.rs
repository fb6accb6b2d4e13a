//! One component of a number's mixture.

use dgm_core::marginal::{Numbers, SCORE_DEVIATION, Span};

/// The limits of a component's ln s.
pub const LOG_SCALES: [f64; 2] = [-8.0, 3.0];
/// `[α, β]`, for which σ(αz + βz³) is within 0.00015 of the standard normal Φ(z).
pub const NORMAL: [f64; 2] = [1.5976, 0.070566];
/// No number counts as more deviations from the mean than this, so that cubes stay finite.
const FARTHEST: f64 = 1e4;

/// A logistic distribution of scores, or a normal distribution of the numbers themselves.
pub struct Component<'a> {
    /// The column, if the component is normal. A standard deviation of it then counts as one of scores.
    pub normal: Option<&'a Numbers>,
    pub location: f64,
    pub scale: f64,
}

/// The lowest standardised number of a span of scores, and the width. A point mass between steps has next to none.
pub fn standard_span(numbers: &Numbers, [low, width]: [f64; 2]) -> [f64; 2] {
    let [start, end] =
        [low, low + width].map(|score| numbers.standard_at(score).clamp(-FARTHEST, FARTHEST));
    [start, (end - start).max(1e-20)]
}

/// The z at which αz + βz³ is `logit`, by Cardano's formula.
fn probit(logit: f64) -> f64 {
    let (p, q) = (NORMAL[0] / (3.0 * NORMAL[1]), logit.abs() / (2.0 * NORMAL[1]));
    let root = (q + (q * q + p * p * p).sqrt()).cbrt();
    (root - p / root).copysign(logit)
}

impl Component<'_> {
    /// The logits of the component's cumulative probability over a span of scores.
    pub fn logits(&self, span: [f64; 2]) -> Span {
        let [low, width] = match self.normal {
            Some(numbers) => standard_span(numbers, span).map(|x| x * SCORE_DEVIATION),
            None => span,
        };
        let (low, width) = ((low - self.location) / self.scale, width / self.scale);
        if self.normal.is_none() {
            return Span { low, width, log_scale: 0.0 };
        }
        let slope = |high: f64| NORMAL[0] + NORMAL[1] * (low * low + low * high + high * high);
        Span { low: low * slope(0.0), width: width * slope(low + width), log_scale: 0.0 }
    }

    /// The score at which the component's cumulative probability has this `logit`.
    pub fn score_at(&self, logit: f64) -> f64 {
        match self.normal {
            Some(numbers) => numbers
                .score_of_standard((self.location + self.scale * probit(logit)) / SCORE_DEVIATION),
            None => self.location + self.scale * logit,
        }
    }
}
