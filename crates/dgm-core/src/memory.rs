//! Refusing work that would exhaust memory, before it does.
//!
//! On Linux, what is free is the least of what the machine has, what the process's control group allows and what
//! `ulimit` does. Elsewhere only an allocation that fails is noticed.

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// The system is asked again once this many more bytes have been claimed.
const CHECK_EVERY: usize = 16 << 20;
/// Kept back for what is allocated without being claimed, beside a quarter of what is in use.
const SPARE: usize = 48 << 20;

static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// Fails unless there is room for `bytes` more. Small claims cost almost nothing.
pub fn claim(bytes: usize) -> Result<()> {
    if bytes < CHECK_EVERY && UNCHECKED.fetch_add(bytes, Relaxed) + bytes < CHECK_EVERY {
        return Ok(());
    }
    UNCHECKED.store(0, Relaxed);
    match free(&|path| std::fs::read_to_string(path).unwrap_or_default()) {
        Some(free) if free < bytes => Err(Error::Memory { needed: bytes }),
        _ => Ok(()),
    }
}

/// Runs `work`, and turns a lack of memory for any [`Var`](crate::Var) in it into an error. Without
/// this it is a panic, as ops return no `Result`. Building, training, scoring and sampling use it already.
pub fn guard<R, E: From<Error>>(work: impl FnOnce() -> Result<R, E>) -> Result<R, E> {
    GUARDS.fetch_add(1, Relaxed);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    GUARDS.fetch_sub(1, Relaxed);
    outcome.unwrap_or_else(|cause| match cause.downcast::<Error>() {
        Ok(error) => Err((*error).into()),
        Err(other) => resume_unwind(other),
    })
}

/// An empty vector with room for `len` elements.
pub fn vec_with_capacity<E>(len: usize) -> Result<Vec<E>> {
    let (needed, mut vec) = (len.saturating_mul(size_of::<E>()), Vec::new());
    claim(needed)?;
    vec.try_reserve_exact(len).map_err(|_| Error::Memory { needed })?;
    Ok(vec)
}

/// All that `reader` has, unless that would not fit in memory twice over.
pub fn read_to_end(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while reader.by_ref().take(CHECK_EVERY as u64).read_to_end(&mut bytes)? == CHECK_EVERY {
        claim(2 * bytes.len()).map_err(io::Error::other)?;
    }
    Ok(bytes)
}

/// Leaves an op that cannot have its memory, for the nearest [`guard`].
pub(crate) fn give_up(error: Error) -> ! {
    assert!(GUARDS.load(Relaxed) > 0, "{error}");
    resume_unwind(Box::new(error))
}

/// `read` gives the text of one of the system's files, or none if there is no such file.
fn free(read: &dyn Fn(&Path) -> String) -> Option<usize> {
    let [machine, status, limits, groups] =
        ["meminfo", "self/status", "self/limits", "self/cgroup"]
            .map(|name| read(&Path::new("/proc").join(name)));
    let kilobytes = |text, label| Some(number_after(text, label)? << 10);
    let in_use = kilobytes(&status, "RssAnon:")?;
    let of_machine = kilobytes(&machine, "MemAvailable:")? + kilobytes(&machine, "SwapFree:")?;
    let of_limits =
        [("Max address space", "VmSize:"), ("Max data size", "VmData:")].map(|(limit, used)| {
            Some(number_after(&limits, limit)?.saturating_sub(kilobytes(&status, used)?))
        });
    let of_groups = groups.lines().filter_map(limit_file).flat_map(|(root, group, name)| {
        let limit = move |group: &Path| number_after(&read(&root.join(group).join(name)), "");
        group.ancestors().filter_map(limit).map(|limit| limit.saturating_sub(in_use))
    });
    let least = of_limits.into_iter().flatten().chain(of_groups).fold(of_machine, usize::min);
    Some(least.saturating_sub(SPARE + in_use / 4))
}

/// For a line of `/proc/self/cgroup`: where its groups are mounted, the group, and the name of its limit on memory.
fn limit_file(line: &str) -> Option<(&'static Path, &Path, &'static str)> {
    let (controller, group) = line.split_once(':')?.1.split_once(":/")?;
    let (root, name) = match controller {
        "" => ("/sys/fs/cgroup", "memory.max"),
        "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    Some((Path::new(root), Path::new(group), name))
}

/// `None` for a word such as `unlimited`.
fn number_after(text: &str, label: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Var, map_ranges};

    #[test]
    fn an_array_too_large_for_any_machine_is_an_error_on_whichever_thread() {
        let allocate = |_| Var::<f32>::scratch([1 << 25, 1 << 25]).rows();
        let outcome = guard(|| Ok::<_, Error>(map_ranges(4, 1, allocate)));
        assert!(matches!(outcome, Err(Error::Memory { needed }) if needed >= 4 << 50));
        assert!(catch_unwind(|| guard(|| -> Result<()> { panic!("another fault") })).is_err());
    }

    #[test]
    fn what_is_free_is_the_least_that_the_machine_and_each_limit_leave() {
        let megabytes = |changed: &[(&str, &str)]| {
            let usual = [
                ("/proc/meminfo", "MemAvailable: 4096000 kB\nSwapFree: 1024000 kB"),
                ("/proc/self/status", "VmSize: 307200 kB\nRssAnon: 102400 kB"),
                ("/proc/self/limits", "Max address space unlimited unlimited bytes"),
                ("/proc/self/cgroup", "4:memory:/old\n1:cpu:/a\n0::/a/b"),
                ("/sys/fs/cgroup/a/b/memory.max", "max\n"),
            ];
            let read = |path: &Path| {
                let file = changed.iter().chain(&usual).find(|(name, _)| Path::new(name) == path);
                file.map_or("", |(_, text)| text).to_owned()
            };
            // With what is kept back.
            free(&read).map(|bytes| ((bytes + SPARE) >> 20) + 25)
        };
        assert_eq!(megabytes(&[]), Some(5000));
        assert_eq!(megabytes(&[("/sys/fs/cgroup/a/memory.max", "1048576000\n")]), Some(900));
        assert_eq!(
            megabytes(&[("/sys/fs/cgroup/memory/old/memory.limit_in_bytes", "524288000")]),
            Some(400)
        );
        assert_eq!(
            megabytes(&[("/proc/self/limits", "Max address space 524288000 unlimited")]),
            Some(200)
        );
        assert_eq!(megabytes(&[("/proc/self/status", "")]), None);
    }
}
