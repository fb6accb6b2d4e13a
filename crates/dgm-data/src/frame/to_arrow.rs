//! Frames as Arrow's record batches.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, LargeStringArray, RecordBatch, StringArray,
    StringViewArray, make_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use rustc_hash::FxHashMap;

use super::from_arrow::tick;
use super::{Cell, DAY, Frame, Series, Stored};

/// The types that are tried, in order, for cells that have no stored type or do not fit it. Text takes any.
const PLAIN: [&str; 9] = ["b", "l", "g", "tdD", "ttu", "tDu", "tsu:", "tsu:UTC", "U"];

impl Stored {
    /// The Arrow type that a [`format`](Self::format) stands for, unless it is nested or unknown.
    pub fn data_type(format: &str) -> Option<DataType> {
        let schema = FFI_ArrowSchema::try_new(format, Vec::new(), None).ok();
        DataType::try_from(&schema.filter(|_| !format.starts_with('+'))?).ok()
    }
}

impl Frame<'_> {
    /// The rows as a record batch. A column whose cells do not fit its stored type gets one that holds them.
    pub fn to_batch(&self) -> RecordBatch {
        let column = |(place, series): (usize, &Series)| match series.array {
            Some((field, array)) => (field.clone(), array.clone()),
            None => {
                let (field, array) = series.to_arrow(self.rows);
                // Polars keeps the values of an `Enum` in the field.
                let own = self.batch.map(|batch| &batch.schema_ref().fields()[place]);
                let own =
                    own.filter(|own| own.data_type() == field.data_type() && own.is_nullable());
                (own.cloned().unwrap_or(field), array)
            }
        };
        let (fields, arrays): (Vec<_>, Vec<_>) = self.series.iter().enumerate().map(column).unzip();
        // pandas keeps its index and its dtypes there.
        let metadata =
            self.batch.map(|batch| batch.schema_ref().metadata.clone()).unwrap_or_default();
        RecordBatch::try_new(Schema::new_with_metadata(fields, metadata).into(), arrays)
            .expect("columns of one length, each of its field's type")
    }
}

impl Series<'_> {
    fn to_arrow(&self, rows: usize) -> (FieldRef, ArrayRef) {
        let (cells, stored) =
            (Vec::from_iter((0..rows).map(&self.cell)), self.stored.clone().unwrap_or_default());
        let array = match &stored.codes {
            Some(codes) => dictionary(&cells, &self.categories, codes, &stored.format),
            None => array(&cells, &stored.format),
        };
        let mut field = Field::new(&self.name, array.data_type().clone(), true)
            .with_dict_is_ordered(stored.ordered);
        if let Some(dtype) =
            stored.dtype.filter(|_| Stored::of_field(&field).format == stored.format)
        {
            field = field.with_metadata(std::collections::HashMap::from([(
                Stored::DTYPE_KEY.to_string(),
                dtype,
            )]));
        }
        (field.into(), array)
    }
}

/// `cells` as codes into the `categories`, which gain any that they lack.
fn dictionary(cells: &[Cell], categories: &[Cell], codes: &str, format: &str) -> ArrayRef {
    let (mut values, mut places) = (Vec::new(), FxHashMap::<Cow<str>, usize>::default());
    let coded = categories.iter().chain(cells).map(|cell| match cell {
        Cell::Gap => Cell::Gap,
        _ => Cell::Integer(*places.entry(cell.text()).or_insert_with(|| {
            values.push(cell.clone());
            values.len() - 1
        }) as i128),
    });
    let coded = Vec::from_iter(coded);
    let (codes, values) =
        (array(&coded[categories.len()..], codes).to_data(), array(&values, format).to_data());
    let of =
        DataType::Dictionary(codes.data_type().clone().into(), values.data_type().clone().into());
    make_array(
        codes
            .into_builder()
            .data_type(of)
            .child_data(vec![values])
            .build()
            .expect("codes of the values"),
    )
}

fn array(cells: &[Cell], format: &str) -> ArrayRef {
    let plain = PLAIN
        .into_iter()
        .skip_while(|&plain| plain != "g" && cells.iter().all(|cell| *cell == Cell::Gap));
    let mut types = [format].into_iter().chain(plain).filter_map(Stored::data_type);
    types.find_map(|of| try_array(cells, &of)).expect("text takes any cell")
}

/// Each cell as `value` gives it, or `None` if one does not fit.
fn all<'a, T, A: FromIterator<Option<T>>>(
    cells: &'a [Cell],
    value: impl Fn(&'a Cell) -> Option<T>,
) -> Option<A> {
    let each = cells
        .iter()
        .map(|cell| if *cell == Cell::Gap { Some(None) } else { value(cell).map(Some) });
    Some(each.collect::<Option<Vec<_>>>()?.into_iter().collect())
}

fn try_array(cells: &[Cell], of: &DataType) -> Option<ArrayRef> {
    let real = |cell: &Cell| match *cell {
        Cell::Real(value) => Some(value),
        _ => cell.number().map(|(value, _)| value),
    };
    let texts = || all::<_, Vec<_>>(cells, |cell| Some(cell.text()));
    let is_short = |texts: &Vec<Option<Cow<str>>>| {
        texts.iter().flatten().map(|text| text.len()).sum::<usize>() < 1 << 31
    };
    Some(match of {
        DataType::Boolean => {
            let truth =
                |cell: &Cell| if let Cell::Boolean(truth) = *cell { Some(truth) } else { None };
            Arc::new(all::<_, BooleanArray>(cells, truth)?)
        }
        DataType::Float16 | DataType::Float32 => {
            Arc::new(all::<_, Float32Array>(cells, |cell| Some(real(cell)? as f32))?)
        }
        DataType::Float64 => Arc::new(all::<_, Float64Array>(cells, real)?),
        DataType::LargeUtf8 => Arc::new(LargeStringArray::from_iter(texts()?)),
        DataType::Utf8View => Arc::new(StringViewArray::from_iter(texts()?)),
        DataType::Utf8 => Arc::new(StringArray::from_iter(texts().filter(is_short)?)),
        _ => of_integers(&all::<_, Vec<_>>(cells, |cell| integer(cell, of))?, of)?,
    })
}

/// The whole number in which a type of integers, decimals or times stores `cell`.
fn integer(cell: &Cell, of: &DataType) -> Option<i128> {
    use DataType::{
        Date32, Date64, Decimal32, Decimal64, Decimal128, Duration, Time32, Time64, Timestamp,
    };
    match (of, cell) {
        (Date32 | Date64, &(Cell::Date(since) | Cell::Timestamp(since, None)))
            if since % DAY == 0 =>
        {
            Some(since / tick(of))
        }
        (Timestamp(..), &Cell::Date(since))
        | (Timestamp(_, Some(_)), &Cell::Timestamp(since, _))
        | (Timestamp(_, None), &Cell::Timestamp(since, None))
        | (Time32(_) | Time64(_), &Cell::Time(since))
        | (Duration(_), &(Cell::Duration(since) | Cell::Time(since))) => {
            Some(since.div_euclid(tick(of)))
        }
        (
            &(Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)),
            _,
        ) => {
            let (digits, places) = match (cell, cell.number()) {
                (&Cell::Decimal(digits, places), _) => (digits, places),
                (&Cell::Integer(digits), _) => (digits, 0),
                (_, number) => {
                    let (value, decimals) = number?;
                    let places = decimals.places().map_or(scale, |places| scale.min(places as i8));
                    ((value * 10_f64.powi(places.into())).round() as i128, places)
                }
            };
            let digits = digits.checked_mul(
                10_i128.checked_pow(u32::try_from(scale.checked_sub(places)?).ok()?)?,
            )?;
            (digits.unsigned_abs() < 10_u128.checked_pow(precision.into())?).then_some(digits)
        }
        (_, &Cell::Integer(value)) if of.is_integer() => Some(value),
        (_, &Cell::Real(value)) if of.is_integer() && value.fract() == 0.0 => Some(value as i128),
        _ => None,
    }
}

fn of_integers(values: &[Option<i128>], of: &DataType) -> Option<ArrayRef> {
    fn buffer<T: ArrowNativeType + TryFrom<i128>>(
        values: &[Option<i128>],
    ) -> Option<arrow_buffer::Buffer> {
        let values = values.iter().map(|value| T::try_from(value.unwrap_or(0)).ok());
        Some(ScalarBuffer::from(values.collect::<Option<Vec<_>>>()?).into_inner())
    }
    let buffer = match (of.primitive_width()?, of.is_unsigned_integer()) {
        (1, false) => buffer::<i8>(values),
        (1, true) => buffer::<u8>(values),
        (2, false) => buffer::<i16>(values),
        (2, true) => buffer::<u16>(values),
        (4, false) => buffer::<i32>(values),
        (4, true) => buffer::<u32>(values),
        (8, false) => buffer::<i64>(values),
        (8, true) => buffer::<u64>(values),
        _ => buffer::<i128>(values),
    }?;
    let nulls = Some(NullBuffer::from_iter(values.iter().map(Option::is_some)))
        .filter(|nulls| nulls.null_count() > 0);
    ArrayData::builder(of.clone())
        .len(values.len())
        .add_buffer(buffer)
        .nulls(nulls)
        .build()
        .ok()
        .map(make_array)
}
