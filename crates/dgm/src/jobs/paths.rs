//! Rows through their codes and back: reconstruction, and interpolation.

use dgm_core::ndarray::{Array1, Array2, ArrayView1, Axis};
use dgm_data::Data;

use crate::codec::check_count;
use crate::{Error, Fitted, Result};

/// The multiples of this, modulo 1, spread evenly however many are taken.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

impl Fitted {
    /// The row that each row's code decodes to.
    pub fn reconstruct(&self, data: &Data) -> Result<Data> {
        self.require_codes("reconstruct")?;
        Ok(self.decode(&self.encode(data)?)?.named_after(data))
    }

    /// A path of `steps` rows, ends included, from the first row of `data` to the second, then one from the second
    /// to the third, and so on.
    ///
    /// Codes with a standard normal prior move by spherical interpolation, and others in a straight line. Discrete codes
    /// change over one at a time, evenly along the path. Labels and conditions are those of the nearer end.
    pub fn interpolate(&self, data: &Data, steps: usize) -> Result<Data> {
        self.require_codes("interpolate")?;
        if steps < 2 {
            return Err(Error::Request(format!(
                "a path needs at least 2 steps, its ends, and not {steps}"
            )));
        }
        if data.rows() < 2 {
            return Err(data.error("a path needs at least 2 rows, its ends").into());
        }
        let count = (data.rows() - 1).saturating_mul(steps);
        check_count("rows", count, self.schema().width())?;
        let decoder = self.model.decoder().expect("a model with codes");
        let between = match decoder.code_support().is_discrete() {
            true => switch,
            false if self.model.has_normal_codes() => slerp,
            false => lerp,
        };
        let place = |row: usize| (row / steps, (row % steps) as f64 / (steps - 1) as f64);
        let nearer = (0..count).map(place).map(|(start, t)| start + usize::from(t > 0.5));
        let ends = self.encode(data)?;
        let path = ends.select_rows(&Vec::from_iter(nearer));
        let (ends, mut values): (_, Array2<f64>) = (ends.to_array(), path.to_array());
        let codes = ends.view().split_at(Axis(1), decoder.code_width()).0;
        let mut between_ends = values.view_mut().split_at(Axis(1), decoder.code_width()).0;
        for (row, mut code) in between_ends.outer_iter_mut().enumerate() {
            let (start, t) = place(row);
            if 0.0 < t && t < 1.0 {
                code.assign(&between(codes.row(start), codes.row(start + 1), t));
            }
        }
        self.decode(&path.with_values(values)?)
    }

    fn require_codes(&self, command: &str) -> Result<()> {
        match self.entry.can.contains(&command) {
            true => Ok(()),
            false => Err(self.cannot(
                command,
                &format!("{command} rows, which takes both an encoder and a decoder"),
            )),
        }
    }
}

fn lerp(a: ArrayView1<f64>, b: ArrayView1<f64>, t: f64) -> Array1<f64> {
    &a * (1.0 - t) + &b * t
}

/// The direction turns at a steady rate, and the length changes at one. A straight line would cut through short
/// codes, which a normal prior all but never gives.
fn slerp(a: ArrayView1<f64>, b: ArrayView1<f64>, t: f64) -> Array1<f64> {
    let (from, to) = (a.dot(&a).sqrt(), b.dot(&b).sqrt());
    let angle = (a.dot(&b) / (from * to)).acos();
    if angle.is_nan() || angle.sin() < 1e-6 {
        return lerp(a, b, t);
    }
    let direction = &a * (((1.0 - t) * angle).sin() / from) + &b * ((t * angle).sin() / to);
    direction * (((1.0 - t) * from + t * to) / angle.sin())
}

/// Each place takes the value of `b` from its own moment on.
fn switch(a: ArrayView1<f64>, b: ArrayView1<f64>, t: f64) -> Array1<f64> {
    let moment = |place: usize| (0.5 + place as f64 * GOLDEN_RATIO).fract();
    Array1::from_shape_fn(a.len(), |place| if t > moment(place) { b[place] } else { a[place] })
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use dgm_core::ndarray::array;

    use super::*;

    #[test]
    fn slerp_follows_a_spiral_unless_the_ends_are_in_line() {
        let third = |a: [f64; 2], b: [f64; 2]| slerp((&a).into(), (&b).into(), 1.0 / 3.0);
        assert_abs_diff_eq!(
            third([1.0, 0.0], [0.0, 4.0]),
            array![3_f64.sqrt(), 1.0],
            epsilon = 1e-12
        );
        assert_abs_diff_eq!(third([1.0, 0.0], [-2.0, 0.0]), array![0.0, 0.0], epsilon = 1e-12);
        assert_abs_diff_eq!(third([0.0, 0.0], [3.0, 3.0]), array![1.0, 1.0], epsilon = 1e-12);
    }

    #[test]
    fn discrete_codes_change_over_evenly() {
        let (a, b) = (Array1::zeros(100), Array1::ones(100));
        for t in [0.1, 0.5, 0.8] {
            assert_abs_diff_eq!(switch(a.view(), b.view(), t).sum(), 100.0 * t, epsilon = 2.0);
        }
    }
}
