//! `+`, `-`, `*` and `/`, between arrays and with numbers.

use std::borrow::Cow;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::kernels::elementwise::Binary;
use crate::{Real, Var};

impl<T: Real> Var<T> {
    /// `op` of two arrays of one shape, untraced.
    pub(crate) fn zip(&self, op: Binary, other: &Self) -> Self {
        let (a, b) = (self.values(), other.values());
        Self::filled_in_pieces(self.shape(), [1, 1], |start, out| {
            T::kernels().binary(op, &a[start..][..out.len()], &b[start..][..out.len()], out);
        })
    }

    #[inline]
    fn broadcast_with<'a>(&'a self, op: &str, other: &'a Self) -> [Cow<'a, Self>; 2] {
        if self.shape() == other.shape() {
            return [Cow::Borrowed(self), Cow::Borrowed(other)];
        }
        self.broadcast_unequal(op, other)
    }

    fn broadcast_unequal<'a>(&'a self, op: &str, other: &'a Self) -> [Cow<'a, Self>; 2] {
        let (a, b) = (self.shape(), other.shape());
        let shape = a.broadcast(b).unwrap_or_else(|| panic!("{op}: shapes {a:?} and {b:?}"));
        [self, other].map(|var| match var.shape() == shape {
            true => Cow::Borrowed(var),
            false => Cow::Owned(var.broadcast_to(shape)),
        })
    }

    /// `self` · e^`exponent`, in one pass.
    pub fn times_exp(&self, exponent: &Self) -> Self {
        let [a, b] = self.broadcast_with("times_exp", exponent);
        a.zip(Binary::TimesExp, &b).with_rule(&[&a, &b], |back, input| match input {
            0 => back.gradient.times_exp(&back.input(1)),
            _ => back.gradient * back.output(),
        })
    }

    /// 1 where `self < other` and 0 elsewhere; never traced.
    pub fn below(&self, other: &Self) -> Self {
        let [a, b] = self.broadcast_with("below", other);
        a.zip(Binary::Below, &b)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $rule:expr, |$x:ident, $number:ident| $with_number:expr, $number_first:expr) => {
        impl<T: Real> $trait<&Var<T>> for &Var<T> {
            type Output = Var<T>;

            fn $method(self, other: &Var<T>) -> Var<T> {
                let [a, b] = self.broadcast_with(stringify!($method), other);
                a.zip(Binary::$trait, &b).with_rule(&[&a, &b], $rule)
            }
        }
        operator!(@form $trait, $method, a: Var<T>, b: &Var<T> => (&a).$method(b));
        operator!(@form $trait, $method, a: &Var<T>, b: Var<T> => a.$method(&b));
        operator!(@form $trait, $method, a: Var<T>, b: Var<T> => (&a).$method(&b));
        operator!(@form $trait, $method, $x: &Var<T>, $number: f64 => $with_number);
        operator!(@form $trait, $method, $x: Var<T>, $number: f64 => $with_number);
        operator!(@form $trait, $method, $number: f64, $x: &Var<T> => $number_first);
        operator!(@form $trait, $method, $number: f64, $x: Var<T> => $number_first);
    };
    (@form $trait:ident, $method:ident, $a:ident: $left:ty, $b:ident: $right:ty => $value:expr) => {
        impl<T: Real> $trait<$right> for $left {
            type Output = Var<T>;

            fn $method(self, $b: $right) -> Var<T> {
                let $a = self;
                $value
            }
        }
    };
}

operator!(Add, add, |back, _| back.gradient.clone(), |x, c| x.affine(1.0, c), x.affine(1.0, c));
operator!(
    Sub,
    sub,
    |back, input| if input == 0 { back.gradient.clone() } else { -back.gradient },
    |x, c| x.affine(1.0, -c),
    x.affine(-1.0, c)
);
operator!(
    Mul,
    mul,
    |back, input| back.gradient * back.input(1 - input),
    |x, c| x.affine(c, 0.0),
    x.affine(c, 0.0)
);
operator!(
    Div,
    div,
    |back, input| {
        let share = back.gradient / back.input(1);
        if input == 0 { share } else { -(share * back.output()) }
    },
    |x, c| x.affine(c.recip(), 0.0),
    Var::scalar(c) / x
);

impl<T: Real> Neg for &Var<T> {
    type Output = Var<T>;

    fn neg(self) -> Var<T> {
        self.affine(-1.0, 0.0)
    }
}

impl<T: Real> Neg for Var<T> {
    type Output = Var<T>;

    fn neg(self) -> Var<T> {
        -&self
    }
}
