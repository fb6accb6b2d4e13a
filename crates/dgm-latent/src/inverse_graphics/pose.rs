//! Turning, shifting and scaling images.

use dgm_core::{ImageShape, Real, Var};

/// How an image is moved about its centre.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    /// The angle, clockwise, in degrees.
    pub turn: f64,
    /// The shift to the right and downwards, as shares of the width and of the height.
    pub shift: [f64; 2],
    /// The logarithm of the magnification.
    pub log_scale: f64,
}

impl Pose {
    /// Each of the flat `images` in its pose, by bilinear interpolation. Edge pixels go on outwards.
    pub fn apply<T: Real>(poses: &[Self], images: &Var<T>, shape: ImageShape) -> Var<T> {
        let ImageShape { height, width, channels } = shape;
        let [centre_x, centre_y] = [width, height].map(|side| (side - 1) as f64 / 2.0);
        // The two pixels around a place on one axis, and their weights.
        let around = |place: f64, side: usize| {
            let place = place.clamp(0.0, (side - 1) as f64);
            let (before, past) = (place as usize, place - (place as usize) as f64);
            [(before, 1.0 - past), ((before + 1).min(side - 1), past)]
        };
        Var::filled_by(images.shape(), |out| {
            let pairs = out
                .chunks_exact_mut(shape.cells())
                .zip(images.values().chunks_exact(shape.cells()));
            for ((out, image), pose) in pairs.zip(poses) {
                let ((sin, cos), shrink) =
                    (pose.turn.to_radians().sin_cos(), (-pose.log_scale).exp());
                for (index, pixel) in out.chunks_exact_mut(channels).enumerate() {
                    let x = (index % width) as f64 - centre_x - pose.shift[0] * width as f64;
                    let y = (index / width) as f64 - centre_y - pose.shift[1] * height as f64;
                    let columns = around(centre_x + shrink * (cos * x + sin * y), width);
                    let lines = around(centre_y + shrink * (cos * y - sin * x), height);
                    for (channel, value) in pixel.iter_mut().enumerate() {
                        let along = |line: usize| -> f64 {
                            columns
                                .iter()
                                .map(|(column, weight)| {
                                    weight
                                        * image[(line * width + column) * channels + channel]
                                            .widen()
                                })
                                .sum()
                        };
                        *value =
                            T::of(lines.iter().map(|&(line, weight)| weight * along(line)).sum());
                    }
                }
            }
        })
    }
}
