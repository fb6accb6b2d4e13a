//! Arrays as the bytes of tensors, and back.

use std::borrow::Cow;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::fault;
use crate::{Real, Result, Shape, Var, memory};

pub fn encode<T: Real>(var: &Var<T>) -> Vec<u8> {
    let values = var.values().iter().map(|value| value.widen());
    match size_of::<T>() {
        4 => values.flat_map(|value| (value as f32).to_le_bytes()).collect(),
        _ => values.flat_map(f64::to_le_bytes).collect(),
    }
}

pub fn decode<T: Real>(name: &str, tensor: &TensorView) -> Result<Var<T>> {
    let (shape, bytes) = (tensor.shape(), tensor.data());
    memory::claim(bytes.len().saturating_mul(size_of::<T>() / 2).max(1024))?;
    match tensor.dtype() {
        _ if shape.len() > Shape::MAX_RANK => {
            Err(fault(format!("tensor `{name}` has the impossible shape {shape:?}")))
        }
        Dtype::F32 => {
            Ok(Var::from_fn(shape, |i| f32::from_le_bytes(bytes.as_chunks().0[i]).into()))
        }
        Dtype::F64 => Ok(Var::from_fn(shape, |i| f64::from_le_bytes(bytes.as_chunks().0[i]))),
        other => Err(fault(format!("tensor `{name}` has type {other}, not F32 or F64"))),
    }
}

/// A tensor that is turned into bytes only when its turn comes.
pub struct Stored<'a, T: Real>(pub &'a Var<T>, pub Shape);

impl<T: Real> safetensors::View for Stored<'_, T> {
    fn dtype(&self) -> Dtype {
        if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 }
    }

    fn shape(&self) -> &[usize] {
        &self.1
    }

    fn data(&self) -> Cow<'_, [u8]> {
        encode(self.0).into()
    }

    fn data_len(&self) -> usize {
        size_of_val(self.0.values())
    }
}
