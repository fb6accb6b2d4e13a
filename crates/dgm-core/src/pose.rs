//! Turning, shifting and scaling images.

use crate::{Context, ImageShape, Real, Var, Work, map_ranges};

/// What interpolating a value costs, in multiply-adds.
const VALUE_COST: usize = 300;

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
    /// The limits of a move that is too slight to change what an image shows.
    pub const JITTER: Self = Self { turn: 20.0, shift: [0.08; 2], log_scale: 0.2 };

    /// The turn, the two shifts and the logarithm of the scale, each times its own of `factors`.
    #[must_use]
    pub fn times(self, [turn, right, down, scale]: [f64; 4]) -> Self {
        Self {
            turn: self.turn * turn,
            shift: [self.shift[0] * right, self.shift[1] * down],
            log_scale: self.log_scale * scale,
        }
    }

    /// Each of the flat `images` in its pose, by bilinear interpolation. Edge pixels go on outwards.
    pub fn apply<T: Real>(poses: &[Self], images: &Var<T>, shape: ImageShape) -> Var<T> {
        let cells = shape.cells();
        let parts = map_ranges(images.rows(), 16, |rows| {
            Work::charge(rows.len() * cells * VALUE_COST);
            Var::filled_by([rows.len(), cells], |out| {
                for (row, out) in rows.clone().zip(out.chunks_exact_mut(cells)) {
                    poses[row].resample(&images.values()[row * cells..][..cells], shape, out);
                }
            })
        });
        Var::concat_all(parts, 0)
    }

    /// Each of the flat `images` in a random pose, drawn evenly from within ± this one.
    pub fn apply_at_random<T: Real>(
        self,
        images: &Var<T>,
        shape: ImageShape,
        context: &mut Context<T>,
    ) -> Var<T> {
        let draws = context.uniform(4).affine(2.0, -1.0);
        let poses =
            draws.values().as_chunks().0.iter().map(|factors| self.times(factors.map(T::widen)));
        Self::apply(&Vec::from_iter(poses), images, shape)
    }

    fn resample<T: Real>(self, image: &[T], shape: ImageShape, out: &mut [T]) {
        let ImageShape { height, width, channels } = shape;
        let [centre_x, centre_y] = [width, height].map(|side| (side - 1) as f64 / 2.0);
        let ((sin, cos), shrink) = (self.turn.to_radians().sin_cos(), (-self.log_scale).exp());
        // The two pixels around a place on one axis, and the weight of the second.
        let around = |place: f64, side: usize| {
            let place = place.max(0.0).min((side - 1) as f64);
            let before = place as u32;
            (before as usize, (before as usize + 1).min(side - 1), T::of(place - f64::from(before)))
        };
        for (line, pixels) in (0_u32..).zip(out.chunks_exact_mut(width * channels)) {
            let y = f64::from(line) - centre_y - self.shift[1] * height as f64;
            for (column, pixel) in (0_u32..).zip(pixels.chunks_exact_mut(channels)) {
                let x = f64::from(column) - centre_x - self.shift[0] * width as f64;
                let (left, right, across) = around(centre_x + shrink * (cos * x + sin * y), width);
                let (above, below, down) = around(centre_y + shrink * (cos * y - sin * x), height);
                for (channel, value) in pixel.iter_mut().enumerate() {
                    let at =
                        |line: usize, column| image[(line * width + column) * channels + channel];
                    let along = |line| at(line, left) + (at(line, right) - at(line, left)) * across;
                    *value = along(above) + (along(below) - along(above)) * down;
                }
            }
        }
    }
}
