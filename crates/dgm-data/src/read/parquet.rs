//! Parquet files, alone or as a folder of parts, as record batches.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::ChunkReader;
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use super::batches::Batches;
use super::source::check_expansion;
use super::{MAX_COLUMNS, Problem};
use crate::Error;

/// About how many cells are decoded at once.
const BATCH_CELLS: usize = 1 << 16;
/// What Hive and Spark name the folder of a partition's nulls.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// One file of a table.
#[derive(Clone, Debug)]
pub enum Piece {
    File(PathBuf),
    Memory(Bytes),
}

/// The name and the value of a column that a folder stands for, as in `year=2024/`.
type Partition = (String, Option<String>);

/// The files of a table, each with its partitions.
#[derive(Clone, Debug)]
pub struct Pieces(Vec<(Piece, Vec<Partition>)>);

fn damaged(cause: impl std::fmt::Display) -> Problem {
    format!(
        "it is a Parquet file that is damaged, cut short or of a kind that cannot be read ({cause})"
    )
    .into()
}

/// The decoder can panic on damaged data.
fn guarded<T, E: std::fmt::Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(decode))
        .map_err(|_| damaged("its pages do not agree"))?
        .map_err(damaged)
}

struct Opened {
    reader: ParquetRecordBatchReader,
    /// With the file's metadata, which the reader's batches lack.
    schema: SchemaRef,
    rows: usize,
    size: u64,
}

fn open(file: impl ChunkReader + 'static) -> Result<Opened, Problem> {
    let size = file.len();
    let builder = guarded(|| ParquetRecordBatchReaderBuilder::try_new(file))?;
    let schema = builder.schema().clone();
    let (metadata, width) = (builder.metadata(), builder.parquet_schema().num_columns());
    if width > MAX_COLUMNS {
        return Err(format!("it has {width} columns, and the most is {MAX_COLUMNS}").into());
    }
    let chunks = || metadata.row_groups().iter().flat_map(|group| group.columns());
    let fits =
        |start: i64, length: i64| start >= 0 && length >= 0 && start as u64 + length as u64 <= size;
    if !chunks().all(|chunk| {
        fits(
            chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()),
            chunk.compressed_size(),
        )
    }) {
        return Err(damaged("a column lies outside it"));
    }
    check_expansion(
        size,
        chunks().map(|chunk| chunk.uncompressed_size() as u64).fold(0, u64::saturating_add),
    )?;
    let rows = metadata
        .row_groups()
        .iter()
        .map(|group| group.num_rows() as usize)
        .fold(0, usize::saturating_add);
    let reader =
        guarded(|| builder.with_batch_size((BATCH_CELLS / width.max(1)).clamp(256, 4096)).build())?;
    Ok(Opened { reader, schema, rows, size })
}

impl Piece {
    fn open(&self) -> Result<Opened, Problem> {
        match self {
            Self::File(path) => open(File::open(path)?),
            Self::Memory(bytes) => open(bytes.clone()),
        }
    }

    fn batches(&self) -> Result<Batches, Problem> {
        let (Opened { mut reader, schema, rows: mut left, size }, mut unpacked) = (self.open()?, 0);
        let mut next = move || {
            let Some(batch) = guarded(|| reader.next().transpose())? else {
                return if left == 0 {
                    Ok(None)
                } else {
                    Err(damaged("it has fewer rows than it claims"))
                };
            };
            left = left
                .checked_sub(batch.num_rows())
                .ok_or_else(|| damaged("it has more rows than it claims"))?;
            // A dictionary can put one long text in every row.
            let texts = batch.columns().iter().filter(|array| !array.data_type().is_primitive());
            let texts = texts.filter_map(|array| {
                array.to_data().buffers().get(1).map(|bytes| bytes.len() as u64)
            });
            unpacked += texts.sum::<u64>();
            check_expansion(size, unpacked)?;
            Ok(Some(batch.with_schema(schema.clone()).map_err(damaged)?))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn blame(&self, problem: Problem) -> Problem {
        if let Self::File(path) = self {
            Error::of(path.display(), problem).into()
        } else {
            problem
        }
    }
}

impl Pieces {
    pub fn one(piece: Piece) -> Self {
        Self(vec![(piece, Vec::new())])
    }

    /// Those under `folder`, in the order of their names, if it has nothing else. Names that begin with `.` or `_` are the writer's own.
    pub fn in_folder(folder: &Path) -> Result<Option<Self>, Problem> {
        let is_data = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with(['.', '_'])
        };
        let mut pieces = Vec::new();
        for entry in WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_data)
        {
            let Ok(entry) = entry else { return Ok(None) };
            if entry.file_type().is_dir() {
                continue;
            } else if !super::is_named_parquet(entry.path()) {
                return Ok(None);
            }
            let folders = entry
                .path()
                .parent()
                .and_then(|own| own.strip_prefix(folder).ok())
                .into_iter()
                .flatten();
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let pairs = folders.filter_map(|name| name.to_str()?.split_once('='));
            let pairs =
                pairs.map(|(name, value)| (decoded(name), (value != NULL).then(|| decoded(value))));
            pieces.push((Piece::File(entry.path().into()), pairs.collect()));
        }
        if !pieces.is_empty() && folder.join("_delta_log").is_dir() {
            return Err(
                "it is a Delta table, whose files include deleted rows; export it as Parquet"
                    .into(),
            );
        }
        Ok((!pieces.is_empty()).then_some(Self(pieces)))
    }

    /// How many rows they claim to have.
    pub fn rows(&self) -> Result<usize, Problem> {
        let rows = |(piece, _): &(Piece, _)| {
            piece.open().map(|opened| opened.rows).map_err(|problem| piece.blame(problem))
        };
        self.0.iter().map(rows).try_fold(0, |sum, rows| Ok(rows?.saturating_add(sum)))
    }

    pub fn batches(&self) -> Batches {
        let is_text =
            |value: &String| !value.parse().is_ok_and(|number: i64| number.to_string() == *value);
        let pairs = self.0.iter().flat_map(|(_, pairs)| pairs);
        let of_text = Vec::from_iter(
            pairs
                .filter(|(_, value)| value.as_ref().is_some_and(is_text))
                .map(|(name, _)| name.clone()),
        );
        let (of_text, names) = (Arc::new(of_text), Arc::new(std::sync::OnceLock::new()));
        Box::new(self.0.clone().into_iter().flat_map(move |(piece, pairs)| -> Batches {
            let (of_text, names) = (of_text.clone(), names.clone());
            let batches = piece.batches().unwrap_or_else(|problem| {
                let text = problem.to_string();
                Box::new(std::iter::once(()).map(move |()| Err(text.clone().into())))
            });
            Box::new(batches.map(move |batch| {
                let whole = || {
                    let batch = with_partitions(batch?, &pairs, &of_text)?;
                    let own = Vec::from_iter(
                        batch.schema_ref().fields().iter().map(|field| field.name().clone()),
                    );
                    match *names.get_or_init(|| own.clone()) == own {
                        true => Ok(batch),
                        false => Err("its columns are not those of the folder's first file".into()),
                    }
                };
                whole().map_err(|problem| piece.blame(problem))
            }))
        }))
    }
}

fn with_partitions(
    batch: RecordBatch,
    pairs: &[Partition],
    of_text: &[String],
) -> Result<RecordBatch, Problem> {
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for (name, value) in pairs.iter().filter(|(name, _)| schema.index_of(name).is_err()) {
        let values = std::iter::repeat_n(value.as_deref(), rows);
        let column: ArrayRef = match of_text.contains(name) {
            true => Arc::new(StringArray::from_iter(values)),
            false => Arc::new(Int64Array::from_iter(values.map(|value| value?.parse().ok()))),
        };
        fields.push(Field::new(name, column.data_type().clone(), true).into());
        columns.push(column);
    }
    Ok(RecordBatch::try_new(
        Schema::new_with_metadata(fields, schema.metadata.clone()).into(),
        columns,
    )?)
}
