//! Ops that change the size of NHWC images, `[n, H, W, c]`.

use crate::{Real, Var};

impl<T: Real> Var<T> {
    /// The mean of each square of `size` × `size` pixels: `[n, ⌊H/size⌋, ⌊W/size⌋, c]`.
    pub fn avg_pool(&self, size: usize) -> Self {
        self.squares("avg_pool", size).sum_axis(2).sum_axis(3) / (size * size) as f64
    }

    /// The largest value in each square of `size` × `size` pixels: `[n, ⌊H/size⌋, ⌊W/size⌋, c]`.
    /// Of equal values, the first gets the gradient.
    pub fn max_pool(&self, size: usize) -> Self {
        self.squares("max_pool", size).traced_max(4).traced_max(2)
    }

    /// Nearest-neighbour upsampling: `[n, H · factor, W · factor, c]`.
    pub fn upsample(&self, factor: usize) -> Self {
        let [n, height, width, channels] = self.image_axes("upsample", factor);
        self.reshape([n, height, 1, width, 1, channels])
            .broadcast_to([n, height, factor, width, factor, channels])
            .reshape([n, height * factor, width * factor, channels])
    }

    /// From `[n, H, W, c · r²]` to `[n, H · r, W · r, c]`, for r = `factor` (Shi and others, 2016).
    /// As in PyTorch, channel k · r² + i · r + j goes to channel k at place (i, j) of its square.
    #[doc(alias = "depth_to_space")]
    pub fn pixel_shuffle(&self, factor: usize) -> Self {
        let [n, height, width, deep] = self.image_axes("pixel_shuffle", factor);
        let (area, shape) = (factor * factor, self.shape());
        assert!(deep.is_multiple_of(area), "pixel_shuffle: shape {shape:?} by {factor}");
        self.reshape([n, height, width, deep / area, factor, factor])
            .permute([0, 1, 4, 2, 5, 3])
            .reshape([n, height * factor, width * factor, deep / area])
    }

    /// The inverse of [`pixel_shuffle`](Self::pixel_shuffle).
    #[doc(alias = "space_to_depth")]
    pub fn pixel_unshuffle(&self, factor: usize) -> Self {
        let (squares, shape) = (self.squares("pixel_unshuffle", factor), self.shape());
        let fits = squares.shape().size() == shape.size();
        assert!(fits, "pixel_unshuffle: shape {shape:?} by {factor}");
        let deep = [shape[0], shape[1] / factor, shape[2] / factor, shape[3] * factor * factor];
        squares.permute([0, 1, 3, 5, 2, 4]).reshape(deep)
    }

    fn image_axes(&self, op: &str, factor: usize) -> [usize; 4] {
        match *self.shape() {
            [n, height, width, channels] if factor > 0 => [n, height, width, channels],
            _ => panic!("{op}: shape {:?} by {factor}", self.shape()),
        }
    }

    /// `[n, ⌊H/size⌋, size, ⌊W/size⌋, size, c]`, without the pixels that fill no square.
    fn squares(&self, op: &str, size: usize) -> Self {
        let [n, height, width, channels] = self.image_axes(op, size);
        let (down, across) = (height / size, width / size);
        let whole = self.slice(1, 0..down * size).slice(2, 0..across * size);
        whole.reshape([n, down, size, across, size, channels])
    }

    /// [`max_axis`](Self::max_axis), whose gradient goes to the first of the largest elements.
    fn traced_max(&self, axis: usize) -> Self {
        self.max_axis(axis).with_rule(&[self], move |back, _| {
            let (x, largest) = (back.input(0), back.output());
            let ([_, length, inner], values) = (x.shape().around(axis), x.values());
            let mut is_first = Self::zeros(x.shape());
            let marks = is_first.values_mut();
            for (index, largest) in largest.values().iter().enumerate() {
                let start = index / inner * length * inner + index % inner;
                let mut places = (0..length).map(|step| start + step * inner);
                marks[places.find(|&place| values[place] == *largest).unwrap_or(start)] = T::one();
            }
            back.gradient.reshape(x.shape().with(axis, 1)) * is_first
        })
    }
}
