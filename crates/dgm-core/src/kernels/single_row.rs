//! The product of one row and a matrix, which is what scoring one row costs.

use ndarray::ArrayView1;

use super::vector::Vector;
use crate::Real;

/// The row's non-zero elements are listed this many at a time.
const STRETCH: usize = 256;

/// `out += a·B`, for a contiguous B, without reading the rows of B where `a` is zero. If there is a
/// `first_reader`, row i of B is masked before column `first_reader[i]`.
#[inline(always)]
pub fn add_row_product<T: Real, V: Vector<T>>(
    a: ArrayView1<T>,
    b: &[T],
    first_reader: Option<&[usize]>,
    out: &mut [T],
) {
    let (mut listed, width) = ([0_u8; STRETCH + 1], out.len());
    for top in (0..a.len()).step_by(STRETCH) {
        let mut count = 0;
        for offset in 0..STRETCH.min(a.len() - top) {
            listed[count] = offset as u8;
            count += usize::from(a[top + offset] != T::zero());
        }
        let rows = Rows { a, b, first_reader, width, top, listed: &listed[..count] };
        let mut left = 0;
        while left < width {
            left += match (width - left).div_ceil(V::LANES) {
                1 => rows.add::<V, 1>(left, out),
                2 => rows.add::<V, 2>(left, out),
                3 => rows.add::<V, 3>(left, out),
                4..8 => rows.add::<V, 4>(left, out),
                _ => rows.add::<V, 8>(left, out),
            };
        }
    }
}

/// The rows of B at `top` plus each listed offset.
struct Rows<'a, 'b, T> {
    a: ArrayView1<'b, T>,
    b: &'a [T],
    first_reader: Option<&'a [usize]>,
    width: usize,
    top: usize,
    listed: &'a [u8],
}

impl<T: Real> Rows<'_, '_, T> {
    /// Adds `W` vectors of columns from `left` on, and returns how many columns that is.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Indexed loops over constants unroll into registers.
    fn add<V: Vector<T>, const W: usize>(&self, left: usize, out: &mut [T]) -> usize {
        let (span, zero) = (W * V::LANES, V::of(0.0));
        let lanes = V::load(&std::array::from_fn::<T, 16, _>(|lane| T::of(lane as f64)));
        let mut sums = [zero; W];
        for j in 0..W {
            sums[j] = V::load(&out[left + j * V::LANES..]);
        }
        for &offset in self.listed {
            let row = self.top + usize::from(offset);
            let hidden = self.first_reader.map_or(0, |first| first[row].saturating_sub(left));
            if hidden >= span {
                break;
            }
            // Lanes past the row's end read the next row, and are never stored.
            let (factor, weights) = (V::splat(self.a[row]), &self.b[row * self.width + left..]);
            if hidden == 0 && weights.len() >= span {
                for j in 0..W {
                    sums[j] = factor.mul_add(V::load(&weights[j * V::LANES..]), sums[j]);
                }
            } else {
                let edge = V::of(f64::from(hidden as u8)) - lanes;
                for j in 0..W {
                    let stored = V::load(&weights[j * V::LANES..]);
                    let live = V::of((j * V::LANES) as f64).if_below(edge, zero, stored);
                    sums[j] = factor.mul_add(live, sums[j]);
                }
            }
        }
        for j in 0..W {
            sums[j].store(&mut out[left + j * V::LANES..]);
        }
        span
    }
}
