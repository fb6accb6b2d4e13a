//! The product of one row and a matrix, which is what scoring one row costs.

use super::vector::Vector;
use crate::Real;

/// The row's non-zero elements are listed this many at a time.
const STRETCH: usize = 256;

/// `out += a·B`, for a contiguous B, without reading the rows of B where `a` is zero. If there is a
/// `first_reader`, row i of B is masked before column `first_reader[i]`.
#[inline(always)]
pub fn add_row_product<T: Real, V: Vector<T>>(
    a: &[T],
    b: &[T],
    first_reader: Option<&[usize]>,
    out: &mut [T],
) {
    let (mut listed, width) = ([0_u8; STRETCH], out.len());
    for (top, a) in (0..).step_by(STRETCH).zip(a.chunks(STRETCH)) {
        let mut count = 0;
        for (offset, value) in a.iter().enumerate() {
            listed[count % STRETCH] = offset as u8;
            count += usize::from(*value != T::zero());
        }
        let first_reader = first_reader.map(|first| &first[top..]);
        let rows = Rows { a, b: &b[top * width..], first_reader, width, listed: &listed[..count] };
        let mut left = 0;
        while left < width {
            left += match (width - left).div_ceil(V::LANES) {
                1 => rows.add::<V, 1>(left, out),
                2 => rows.add::<V, 2>(left, out),
                3 => rows.add::<V, 3>(left, out),
                // Narrow spans waste less where a mask's edge crosses them.
                8.. if first_reader.is_none() => rows.add::<V, 8>(left, out),
                _ => rows.add::<V, 4>(left, out),
            };
        }
    }
}

/// The listed rows of B.
struct Rows<'a, T> {
    a: &'a [T],
    b: &'a [T],
    first_reader: Option<&'a [usize]>,
    width: usize,
    listed: &'a [u8],
}

impl<T: Real> Rows<'_, T> {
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
        for row in self.listed.iter().map(|&row| usize::from(row)) {
            let (factor, start) = (V::splat(self.a[row]), row * self.width + left);
            let hidden = self.first_reader.map_or(0, |first| first[row].saturating_sub(left));
            macro_rules! add_masked {
                ($weights:expr) => {{
                    let edge = V::of(f64::from(hidden as u8)) - lanes;
                    for j in 0..W {
                        let stored = V::load(&$weights[j * V::LANES..]);
                        let live = V::of((j * V::LANES) as f64).if_below(edge, zero, stored);
                        sums[j] = factor.mul_add(live, sums[j]);
                    }
                }};
            }
            // Lanes past the row's end read the next row, and are never stored.
            match self.b.get(start..start + span) {
                Some(weights) if hidden == 0 => {
                    for j in 0..W {
                        sums[j] = factor.mul_add(V::load(&weights[j * V::LANES..]), sums[j]);
                    }
                }
                _ if hidden >= span => break,
                Some(weights) => add_masked!(weights),
                None => add_masked!(self.b[start..]),
            }
        }
        for j in 0..W {
            sums[j].store(&mut out[left + j * V::LANES..]);
        }
        span
    }
}
