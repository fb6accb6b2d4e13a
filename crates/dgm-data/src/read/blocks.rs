//! Parsing a table on several threads. Its rows come in blocks, whose columns are shared among the
//! threads while one reads the next block. Each column still sees its cells in order, so the result is
//! that of one thread.

use dgm_core::{join, map_each};

use super::Problem;
use super::csv::{Line, Lines};

/// About how many cells a block has, so that it stays in cache.
const BLOCK_CELLS: usize = 1 << 15;
/// The fewest cells that are worth waking a thread for.
const TASK_CELLS: usize = 1 << 11;

pub fn rows_in_a_block(width: usize) -> usize {
    BLOCK_CELLS.div_ceil(width.max(1))
}

/// Gives `take` the rest of the `lines`, a block at a time.
pub fn for_each_block(
    lines: &mut Lines,
    mut take: impl FnMut(&[Line]) -> Result<(), Problem> + Send,
) -> Result<(), Problem> {
    let (rows, mut block, mut next) = (rows_in_a_block(lines.width), Vec::new(), Vec::new());
    let mut has_more = lines.read_block(&mut block, rows)?;
    while has_more {
        let (mut taken, mut read) = (Ok(()), Ok(false));
        join(&mut || read = lines.read_block(&mut next, rows), &mut || taken = take(&block));
        has_more = taken.and(read)?;
        std::mem::swap(&mut block, &mut next);
    }
    take(&block)
}

/// Applies `work` to each of the `columns` of so many `rows`, in parallel, and returns the results in order.
pub fn map_columns<C: Send, R: Send>(
    columns: impl IntoIterator<Item = C>,
    rows: usize,
    work: impl Fn(&mut C) -> R + Sync,
) -> impl Iterator<Item = R> {
    let mut columns = Vec::from_iter(columns);
    let tasks = columns.chunks_mut(TASK_CELLS.div_ceil(rows.max(1)));
    map_each(tasks, |task| Vec::from_iter(task.iter_mut().map(&work))).into_iter().flatten()
}
