//! Vectors as plain arrays, which the compiler maps to the target's baseline, such as SSE2.

use std::ops::{Add, Div, Mul, Sub};

use super::math::{Single, single_precision_functions};
use super::vector::{Register, Vector};

const LANES: usize = 8;

#[derive(Clone, Copy)]
pub struct Portable<T>([T; LANES]);

/// A vector whose lane `$i` is `$value`.
macro_rules! lanes {
    ($i:ident => $value:expr) => {{
        let mut out = [0.0; LANES];
        for ($i, lane) in out.iter_mut().enumerate() {
            *lane = $value;
        }
        Portable(out)
    }};
}

macro_rules! portable {
    ($type:ty, $($functions:tt)*) => {
        portable!(@operators $type, Add add +, Sub sub -, Mul mul *, Div div /);

        impl Vector<$type> for Portable<$type> {
            const LANES: usize = LANES;

            #[inline(always)]
            fn splat(value: $type) -> Self {
                Self([value; LANES])
            }

            #[inline(always)]
            fn load(values: &[$type]) -> Self {
                match values.first_chunk() {
                    Some(whole) => Self(*whole),
                    None => lanes!(i => values.get(i).copied().unwrap_or(0.0)),
                }
            }

            #[inline(always)]
            fn store(self, out: &mut [$type]) {
                let len = out.len().min(LANES);
                out[..len].copy_from_slice(&self.0[..len]);
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                // Where the baseline has no fused instruction, `mul_add` is a slow library call.
                if cfg!(target_arch = "aarch64") {
                    lanes!(i => self.0[i].mul_add(factor.0[i], term.0[i]))
                } else {
                    self * factor + term
                }
            }

            #[inline(always)]
            fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
                lanes!(i => if self.0[i] < bound.0[i] { then.0[i] } else { otherwise.0[i] })
            }

            #[inline(always)]
            fn sum(self) -> $type {
                self.0.iter().sum()
            }

            by_lane!(abs, sqrt);
            $($functions)*
        }

        impl Register<$type> for Portable<$type> {
            type Interleaved = Self;

            #[inline(always)]
            fn transpose(read: impl Fn(usize) -> Self, mut write: impl FnMut(usize, Self)) {
                let rows: [Self; LANES] = std::array::from_fn(read);
                for column in 0..LANES {
                    write(column, lanes!(i => rows[i].0[column]));
                }
            }
        }
    };
    (@operators $type:ty, $($trait:ident $method:ident $sign:tt),+) => {$(
        impl $trait for Portable<$type> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                lanes!(i => self.0[i] $sign other.0[i])
            }
        }
    )+};
}

/// Methods that apply the standard library's function of the same name to each lane.
macro_rules! by_lane {
    ($($name:ident),+) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            lanes!(i => self.0[i].$name())
        }
    )+};
}

portable!(f32, single_precision_functions!(););
portable!(f64, by_lane!(exp, exp_m1, ln, ln_1p);
    #[inline(always)]
    fn moderate_exp(self) -> Self {
        self.exp()
    }

    #[inline(always)]
    fn moderate_exp_m1(self) -> Self {
        self.exp_m1()
    }
);

impl Single for Portable<f32> {
    #[inline(always)]
    fn power_of_two(self) -> Self {
        lanes!(i => f32::from_bits(self.0[i].to_bits() << 23))
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let mantissa = lanes!(i => f32::from_bits(self.0[i].to_bits() & 0x007f_ffff | 0x3f80_0000));
        (mantissa, lanes!(i => ((self.0[i].to_bits() >> 23) as i32 - 127) as f32))
    }
}
