//! Standardising along the last axis, in one pass each way.

use crate::kernels::norm::Standardisation;
use crate::{Real, Var};

impl<T: Real> Var<T> {
    /// (x − mean) / √(variance + ε) along the last axis, as in layer normalisation.
    pub fn standardise(&self, epsilon: f64) -> Self {
        self.normalised(Standardisation { width: self.columns(), centres: true, epsilon })
    }

    /// x / √(mean(x²) + ε) along the last axis (Zhang and Sennrich, "Root mean square layer normalization", 2019).
    pub fn rms_norm(&self, epsilon: f64) -> Self {
        self.normalised(Standardisation { width: self.columns(), centres: false, epsilon })
    }

    fn normalised(&self, how: Standardisation) -> Self {
        let (shape, width) = (self.shape(), how.width);
        let y = Self::filled_in_pieces(shape, [width, width], |row, out| {
            T::kernels().standardise(how, &self.values()[row * width..], out);
        });
        let definition = move |[x]: [&Self; 1]| {
            let axis = shape.len() - 1;
            let mean = |x: &Self| x.sum_axis(axis).reshape(shape.with(axis, 1)) / width as f64;
            let centred = if how.centres { x - mean(x) } else { x.clone() };
            &centred / (mean(&centred.square()) + how.epsilon).sqrt()
        };
        y.with_fused_rule([self], definition, move |[x], g| {
            vec![Self::filled_in_pieces(shape, [width, width], |row, out| {
                let rest = [x, g].map(|all| &all.values()[row * width..]);
                T::kernels().standardise_gradient(how, rest, out);
            })]
        })
    }
}
