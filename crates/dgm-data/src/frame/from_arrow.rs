//! Arrow's record batches as frames.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;

use super::{Cell, Cells, DAY, Frame, SECOND, Series, Stored};
use crate::error::Problem;

impl Stored {
    /// The type of an Arrow field.
    pub fn of_field(field: &Field) -> Self {
        let format = |of: &DataType| {
            FFI_ArrowSchema::try_from(of).map_or("+".into(), |schema| schema.format().to_string())
        };
        let (values, codes) = match field.data_type() {
            DataType::Dictionary(codes, values) => (&**values, Some(format(codes))),
            values => (values, None),
        };
        Self {
            format: format(values),
            codes,
            ordered: field.dict_is_ordered().unwrap_or(false),
            dtype: field.metadata().get(Self::DTYPE_KEY).cloned(),
        }
    }
}

impl<'a> Frame<'a> {
    pub(crate) fn of_batch(batch: &'a RecordBatch) -> Result<Self, Problem> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let series =
            columns.map(|(field, array)| series(field, array)).collect::<Result<_, _>>()?;
        Ok(Self { batch: Some(batch), ..Self::new(batch.num_rows(), true, series) })
    }
}

fn series<'a>(field: &'a FieldRef, array: &'a ArrayRef) -> Result<Series<'a>, Problem> {
    let name = field.name();
    let cells = |array| cells(array).map_err(|cause| format!("column `{name}`: {cause}"));
    let categories = match array.as_any_dictionary_opt().map(|dictionary| dictionary.values()) {
        Some(values) if values.len() <= crate::MAX_LEVELS => {
            (0..values.len()).map(cells(values)?).collect()
        }
        _ => Vec::new(),
    };
    let stored = Some(Stored::of_field(field));
    Ok(Series {
        name: name.clone(),
        stored,
        cell: cells(array)?,
        categories,
        array: Some((field, array)),
    })
}

/// The nanoseconds in one unit of a type of time.
pub(super) fn tick(of: &DataType) -> i128 {
    use DataType::{Date32, Duration, Time32, Time64, Timestamp};
    match of {
        Date32 => DAY,
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        },
        _ => 1_000_000,
    }
}

/// The whole numbers in which an array of integers, decimals or times is stored.
fn integers(array: &dyn Array) -> Box<dyn Fn(usize) -> i128 + Sync> {
    fn of<T: ArrowNativeType + Into<i128>>(array: &dyn Array) -> Box<dyn Fn(usize) -> i128 + Sync> {
        let data = array.to_data();
        let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        Box::new(move |row| values[row].into())
    }
    match (array.data_type().primitive_width(), array.data_type().is_unsigned_integer()) {
        (Some(1), false) => of::<i8>(array),
        (Some(1), true) => of::<u8>(array),
        (Some(2), false) => of::<i16>(array),
        (Some(2), true) => of::<u16>(array),
        (Some(4), false) => of::<i32>(array),
        (Some(4), true) => of::<u32>(array),
        (Some(8), false) => of::<i64>(array),
        (Some(8), true) => of::<u64>(array),
        _ => of::<i128>(array),
    }
}

/// Text that an old writer did not mark as text, or else in hexadecimal, as for a UUID.
fn of_bytes(bytes: &[u8]) -> Cell<'_> {
    let hexadecimal = |_| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).into();
    Cell::Text(str::from_utf8(bytes).map_or_else(hexadecimal, Into::into))
}

/// Every cell of a nested array is a gap.
fn cells<'a>(array: &'a ArrayRef) -> Result<Cells<'a>, Problem> {
    fn each<'a, A: Sync + 'a>(
        array: A,
        cell: impl Fn(&A, usize) -> Cell<'a> + Sync + 'a,
    ) -> Cells<'a> {
        Box::new(move |row| cell(&array, row))
    }
    let whole = |cell: Box<dyn Fn(i128) -> Cell<'a> + Sync>| {
        each(integers(array), move |at, row| cell(at(row)))
    };
    let (text, tick) = (|text: &'a str| Cell::Text(text.into()), tick(array.data_type()));
    let present = match array.data_type() {
        DataType::Boolean => each(array.as_boolean(), |all, row| Cell::Boolean(all.value(row))),
        DataType::Float16 => each(array.as_primitive::<Float16Type>(), |all, row| {
            Cell::single(all.value(row).into())
        }),
        DataType::Float32 => {
            each(array.as_primitive::<Float32Type>(), |all, row| Cell::single(all.value(row)))
        }
        DataType::Float64 => {
            each(array.as_primitive::<Float64Type>(), |all, row| Cell::real(all.value(row)))
        }
        DataType::Utf8 => each(array.as_string::<i32>(), move |all, row| text(all.value(row))),
        DataType::LargeUtf8 => each(array.as_string::<i64>(), move |all, row| text(all.value(row))),
        DataType::Utf8View => each(array.as_string_view(), move |all, row| text(all.value(row))),
        DataType::Binary => each(array.as_binary::<i32>(), |all, row| of_bytes(all.value(row))),
        DataType::LargeBinary => {
            each(array.as_binary::<i64>(), |all, row| of_bytes(all.value(row)))
        }
        DataType::BinaryView => each(array.as_binary_view(), |all, row| of_bytes(all.value(row))),
        DataType::FixedSizeBinary(_) => {
            each(array.as_fixed_size_binary(), |all, row| of_bytes(all.value(row)))
        }
        &(DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)) => {
            whole(Box::new(move |digits| Cell::Decimal(digits, scale)))
        }
        DataType::Date32 | DataType::Date64 => {
            whole(Box::new(move |since| Cell::Date(since * tick)))
        }
        DataType::Time32(_) | DataType::Time64(_) => {
            whole(Box::new(move |since| Cell::Time(since * tick)))
        }
        DataType::Duration(_) => whole(Box::new(move |length| Cell::Duration(length * tick))),
        DataType::Timestamp(_, zone) => {
            let zone = zone
                .as_deref()
                .map(|zone| DateTimeParser::new().parse_time_zone(zone))
                .transpose()?;
            whole(Box::new(move |since| {
                let instant = || Timestamp::from_nanosecond(since * tick).unwrap_or_default();
                Cell::Timestamp(
                    since * tick,
                    zone.as_ref().map(|zone| zone.to_offset(instant()).seconds()),
                )
            }))
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let values = cells(dictionary.values())?;
            each(integers(dictionary.keys()), move |code, row| values(code(row) as usize))
        }
        integer if integer.is_integer() => whole(Box::new(Cell::Integer)),
        _ => Box::new(|_| Cell::Gap),
    };
    Ok(match array.nulls() {
        Some(nulls) => {
            Box::new(move |row| if nulls.is_null(row) { Cell::Gap } else { present(row) })
        }
        None => present,
    })
}
