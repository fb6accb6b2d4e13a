//! Ending with a clear message when memory runs out, before the system kills the process.
//!
//! Files are replaced whole or not at all, so ending at any moment loses no model file.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;
use std::{fs, process, thread};

use dgm::core::Error;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Memory is short once less than this is free, beside a sixteenth of what the process uses.
const SPARE: u64 = 64 << 20;
/// A process that has grown by less than this since memory became short is not the cause.
const GROWTH: u64 = 16 << 20;
/// The next look comes before the process could fill what is free at this speed.
const BYTES_PER_MILLISECOND: u64 = 16 << 20;

/// From now on, the process ends if an allocation fails, as under `ulimit -v`, or if it fills the
/// machine, its container or its control group.
pub fn watch() {
    dgm::core::memory::on_exhaustion(end);
    // If no thread can be had, the work itself will soon say so.
    let _ = thread::Builder::new().name("memory".into()).spawn(|| {
        let (mut system, mut watch) = (System::new(), Watch::default());
        let limit = group_limit(|path| fs::read_to_string(path).ok());
        while let Some(reading) = read(&mut system, limit) {
            thread::sleep(watch.pause_after(reading).unwrap_or_else(|error| end(error)));
        }
    });
}

fn end(error: Error) -> ! {
    // The lock is never released, so only the first of several threads is heard.
    let mut stderr = io::stderr().lock();
    let clear_progress = if stderr.is_terminal() { "\r\x1b[2K" } else { "" };
    let _ = writeln!(stderr, "{clear_progress}error: {error}");
    process::exit(1)
}

/// The bytes that the process uses, and those that it could still have.
struct Reading {
    used: u64,
    free: u64,
}

/// The least limit of the process's control group and those above it, as systemd and Slurm set them.
/// `sysinfo` knows only that of the root group, which is a container's.
fn group_limit(read: impl Fn(&Path) -> Option<String>) -> u64 {
    let limit = |line: &str| {
        let (controller, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, name) = match controller {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let own = |group| read(&Path::new(root).join(group).join(name))?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(own).min()
    };
    let groups = read(Path::new("/proc/self/cgroup")).unwrap_or_default();
    groups.lines().filter_map(limit).fold(u64::MAX, u64::min)
}

/// `None` on a system that does not say. `limit` is the most that the process may use.
fn read(system: &mut System, limit: u64) -> Option<Reading> {
    let (own, memory) = (sysinfo::get_current_pid().ok()?, ProcessRefreshKind::nothing());
    let memory = memory.without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
    system.refresh_memory();
    let resident = system.process(own).filter(|_| system.total_memory() > 0)?.memory();
    let used = resident.saturating_sub(mapped_bytes().unwrap_or(0));
    // A container's own count of what is free leaves out the file cache, which the system can reclaim.
    let container = system.cgroup_limits().filter(|all| all.total_memory < system.total_memory());
    let in_container = container.map_or(u64::MAX, |all| all.total_memory.saturating_sub(all.rss));
    let in_machine = system.available_memory() + system.free_swap();
    Some(Reading { used, free: in_machine.min(in_container).min(limit.saturating_sub(used)) })
}

/// The pages of mapped files count as resident, although the system can drop them. Only Linux says how many there are.
fn mapped_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.split_whitespace().skip_while(|word| *word != "RssFile:").nth(1)?;
    Some(kilobytes.parse::<u64>().ok()? << 10)
}

#[derive(Default)]
struct Watch {
    /// What the process used when memory was last not short.
    used_before: u64,
}

impl Watch {
    fn pause_after(&mut self, Reading { used, free }: Reading) -> Result<Duration, Error> {
        let room = free.saturating_sub(SPARE + used / 16);
        if room > 0 {
            self.used_before = used;
        } else if used >= self.used_before + GROWTH {
            return Err(Error::Memory { needed: (used - self.used_before) as usize });
        }
        Ok(Duration::from_millis((room / BYTES_PER_MILLISECOND).clamp(2, 500)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watch_looks_sooner_as_memory_fills_and_ends_only_a_process_that_grows() {
        let mut watch = Watch::default();
        let mut pause = |used: u64, free: u64| {
            let pause = watch.pause_after(Reading { used: used << 20, free: free << 20 });
            pause.map(|pause| pause.as_millis()).map_err(|error| error.to_string())
        };
        assert_eq!(pause(160, 100_000), Ok(500));
        assert_eq!(pause(160, 874), Ok(50));
        assert_eq!(pause(170, 10), Ok(2));
        assert!(pause(200, 70).unwrap_err().contains("not enough memory for another 40 MB"));
    }

    #[test]
    fn a_groups_limit_is_the_least_on_the_way_to_the_root() {
        let limit = |files: &[(&str, &str)]| {
            let groups = [("/proc/self/cgroup", "4:memory:/old\n1:cpu:/a\n0::/a/b")];
            group_limit(|path| {
                let file = files.iter().chain(&groups).find(|(name, _)| Path::new(name) == path);
                file.map(|(_, text)| text.to_string())
            })
        };
        let unlimited = ("/sys/fs/cgroup/a/b/memory.max", "max\n");
        assert_eq!(limit(&[unlimited]), u64::MAX);
        assert_eq!(limit(&[unlimited, ("/sys/fs/cgroup/a/memory.max", "900\n")]), 900);
        assert_eq!(limit(&[("/sys/fs/cgroup/memory/old/memory.limit_in_bytes", "400")]), 400);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_reading_counts_memory_that_the_process_has_touched() {
        let touched = std::hint::black_box(vec![1_u8; 64 << 20]);
        let Reading { used, free } = read(&mut System::new(), 200 << 20).unwrap();
        assert!(used > touched.len() as u64 && free > 0 && used + free <= 200 << 20);
    }
}
