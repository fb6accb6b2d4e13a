//! Writing Parquet, in constant memory.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Encoder;
use crate::Frame;

const GROUP_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Parquet {
    /// It begins with the first rows, which give the types.
    writer: Option<(ArrowWriter<Vec<u8>>, SchemaRef)>,
}

fn begin(batch: &RecordBatch) -> io::Result<(ArrowWriter<Vec<u8>>, SchemaRef)> {
    let Schema { fields, metadata } = &**batch.schema_ref();
    // The file has a column's categories in the order in which they occur, which must not pass for their meaning.
    let fields = fields
        .iter()
        .map(|field| (**field).clone().with_dict_is_ordered(false).with_nullable(true));
    let schema =
        SchemaRef::from(Schema::new_with_metadata(Vec::from_iter(fields), metadata.clone()));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties = properties.set_max_row_group_bytes(Some(GROUP_BYTES)).build();
    Ok((ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?, schema))
}

impl Encoder for Parquet {
    fn add(&mut self, frame: &Frame, out: &mut dyn Write) -> io::Result<()> {
        let batch = frame.to_batch();
        let (writer, schema) = match &mut self.writer {
            Some(begun) => begun,
            none => none.insert(begin(&batch)?),
        };
        let mut columns = schema.fields().iter().zip(batch.columns());
        if let Some((field, array)) =
            columns.find(|(field, array)| field.data_type() != array.data_type())
        {
            let (name, first, later) = (field.name(), field.data_type(), array.data_type());
            return Err(io::Error::other(format!(
                "column `{name}` is of {first} in the first rows and of {later} in later ones, and Parquet takes one type; write .csv"
            )));
        }
        writer.write(&batch)?;
        out.write_all(&std::mem::take(writer.inner_mut()))
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.writer.take().map_or(Ok(()), |(writer, _)| out.write_all(&writer.into_inner()?))
    }
}
