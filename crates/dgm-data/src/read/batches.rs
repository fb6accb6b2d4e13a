//! Reading a table from record batches, whole or a part at a time.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::parquet::Pieces;
use super::stream::{Rows, rows_in_a_part};
use super::survey::{Head, Plan, Survey, Wanted};
use super::table::Table;
use super::{Columns, MAX_MAPPED_CELLS, Problem};
use crate::part::Original;
use crate::{Data, Frame, Notation, Stored};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Problem>> + Send>;

/// A table whose batches can be read again.
pub enum Stock {
    Parquet(Pieces),
    Memory(Arc<[RecordBatch]>),
}

impl Stock {
    fn batches(&self) -> Batches {
        match self {
            Self::Parquet(pieces) => pieces.batches(),
            Self::Memory(batches) => {
                let batches = batches.clone();
                Box::new((0..batches.len()).map(move |index| Ok(batches[index].clone())))
            }
        }
    }

    /// The rows, unless they have too many cells to be read at once.
    fn count(&self, width: usize) -> Result<usize, Problem> {
        let rows = match self {
            Self::Parquet(pieces) => pieces.rows()?,
            Self::Memory(batches) => batches.iter().map(RecordBatch::num_rows).sum(),
        };
        if rows.saturating_mul(width) > MAX_MAPPED_CELLS {
            return Err(format!("it has {rows} rows of {width} columns, and so is past the limit of {MAX_MAPPED_CELLS} cells").into());
        }
        Ok(rows)
    }

    fn first(&self) -> Result<RecordBatch, Problem> {
        self.batches().next().ok_or("it has no rows of data")?
    }

    /// It is read twice: to see what its columns are, and then for their values.
    pub fn read(&self, source: &str, columns: Columns) -> Result<Data, Problem> {
        let first = self.first()?;
        let rows = self.count(first.num_columns())?;
        let plan = survey(&first, self.batches(), columns)?;
        read(source, &plan, self.batches(), 0..rows)
    }

    pub fn stream(&self, columns: Columns, whole: bool) -> Result<(Plan, Stream), Problem> {
        let first = self.first()?;
        let rows_each = if whole {
            self.count(first.num_columns())?
        } else {
            rows_in_a_part(first.num_columns())
        };
        let mut stream = Stream { batches: self.batches(), waiting: Vec::new(), rows_each };
        let start = stream.take()?;
        let plan = survey(&first, start.iter().cloned().map(Ok), columns)?;
        stream.waiting.extend(start.into_iter().rev());
        Ok((plan, stream))
    }
}

pub struct Stream {
    batches: Batches,
    /// The last comes first.
    waiting: Vec<RecordBatch>,
    rows_each: usize,
}

impl Stream {
    fn take(&mut self) -> Result<Vec<RecordBatch>, Problem> {
        let (mut taken, mut left) = (Vec::new(), self.rows_each);
        while left > 0 {
            let Some(batch) =
                self.waiting.pop().map(Ok).or_else(|| self.batches.next()).transpose()?
            else {
                break;
            };
            let (rows, all) = (left.min(batch.num_rows()), batch.num_rows());
            self.waiting.extend((rows < all).then(|| batch.slice(rows, all - rows)));
            taken.extend((rows > 0).then(|| batch.slice(0, rows)));
            left -= rows;
        }
        Ok(taken)
    }
}

impl Rows for Stream {
    fn next(
        &mut self,
        source: &str,
        plan: &Plan,
        before: usize,
    ) -> Result<Option<(Data, Original)>, Problem> {
        let batches = self.take()?;
        let rows = before..before + batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        if rows.is_empty() {
            return Ok(None);
        }
        Ok(Some((
            read(source, plan, batches.iter().cloned().map(Ok), rows)?,
            Original::Batches(batches),
        )))
    }
}

fn survey(
    first: &RecordBatch,
    batches: impl Iterator<Item = Result<RecordBatch, Problem>>,
    columns: Columns,
) -> Result<Plan, Problem> {
    let fields = first.schema_ref().fields();
    let head = Head {
        names: Some(fields.iter().map(|field| field.name().clone()).collect()),
        stored: fields.iter().map(|field| Some(Stored::of_field(field))).collect(),
        separator: ',',
        is_typed: true,
        has_nulls: true,
        notes: Vec::new(),
    };
    let mut survey = Survey::new(head, columns)?;
    for batch in batches {
        survey.push_frame(&Frame::of_batch(&batch?)?);
    }
    survey.finish()
}

/// The `batches` are these `rows` of their file.
fn read(
    source: &str,
    plan: &Plan,
    batches: impl Iterator<Item = Result<RecordBatch, Problem>>,
    rows: std::ops::Range<usize>,
) -> Result<Data, Problem> {
    let (mut table, mut next) = (Table::new(plan, rows.len())?, rows.start + 1);
    let mut orders = vec![HashMap::new(); plan.places.len()];
    for batch in batches {
        let batch = batch?;
        let frame = Frame::of_batch(&batch)?;
        table.push_frame(&frame, next)?;
        next += frame.rows;
        let columns = orders.iter_mut().zip(&plan.places).zip(&plan.wanted);
        for ((order, &place), _) in columns.filter(|(_, wanted)| !matches!(wanted, Wanted::Like(_)))
        {
            for category in &frame.series[place].categories {
                let rank = order.len();
                order.entry(category.text().into_owned()).or_insert(rank);
            }
        }
    }
    let mut data = table.finish(source)?;
    for (column, order) in
        data.schema.columns.iter_mut().zip(orders).filter(|(_, order)| !order.is_empty())
    {
        if let Notation::Category(levels) = &mut column.notation {
            levels.ranks = levels
                .names
                .iter()
                .map(|name| order.get(name).copied().unwrap_or(order.len()))
                .collect();
        }
    }
    Ok(data)
}
