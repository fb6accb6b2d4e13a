//! Running a job on other threads, while Python's own shows its progress and listens for Ctrl-C.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use dgm::Data;
use dgm::core::observe_passes;
use dgm::core::train::Progress;
use dgm::data::Observer;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::raise;

const GLANCE: Duration = Duration::from_millis(100);
/// How long an interrupted job is waited for, so that it can save a checkpoint.
const GRACE: Duration = Duration::from_millis(600);

/// The pool, and the process that made it. It is locked only under the GIL, so never across a `fork`.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
static THREADS: AtomicUsize = AtomicUsize::new(0);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has later jobs run in a new pool. One that came through a `fork` has no threads, so it cannot even be dropped.
fn retire_pool() {
    std::mem::forget(lock(&POOL).take().filter(|(owner, _)| *owner != std::process::id()));
}

fn pool() -> PyResult<Arc<ThreadPool>> {
    if let Some((_, pool)) = lock(&POOL).as_ref().filter(|(owner, _)| *owner == std::process::id())
    {
        return Ok(pool.clone());
    }
    retire_pool();
    let pool =
        ThreadPoolBuilder::new().num_threads(THREADS.load(Relaxed)).stack_size(8 << 20).build();
    let pool = Arc::new(pool.map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?);
    *lock(&POOL) = Some((std::process::id(), pool.clone()));
    Ok(pool)
}

#[pyfunction]
pub fn set_threads(count: usize) {
    THREADS.store(count, Relaxed);
    retire_pool();
}

/// What a running job and its caller tell each other.
#[derive(Default)]
pub struct Job {
    interrupted: AtomicBool,
    /// Whether training has begun, which must stop at a step to save its checkpoint.
    trains: AtomicBool,
    /// The fraction that is done, and any words on it.
    status: Mutex<(Option<f64>, String)>,
    notes: Mutex<Vec<String>>,
}

impl Job {
    /// Says what fraction is done. If the job has been interrupted, it unwinds from here.
    pub fn tell(&self, done: f64) {
        if self.trains.load(Relaxed) {
            return;
        }
        if self.interrupted.load(Relaxed) {
            resume_unwind(Box::new(()));
        }
        lock(&self.status).0 = Some(done);
    }

    /// From now on only [`tell_training`](Self::tell_training) counts.
    pub fn begin_training(&self) {
        self.trains.store(true, Relaxed);
    }

    /// Says how training goes, and whether it is to go on.
    pub fn tell_training(&self, model: &str, progress: &Progress) -> ControlFlow<()> {
        *lock(&self.status) = (progress.fraction, format!("{model}, epoch {:.1}", progress.epochs));
        if self.interrupted.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// Likewise, where training cannot be told to stop.
    pub fn tell_or_unwind(&self, model: &str, progress: &Progress) {
        if self.tell_training(model, progress).is_break() {
            resume_unwind(Box::new(()));
        }
    }

    pub fn note(&self, notes: &[String]) {
        lock(&self.notes).extend_from_slice(notes);
    }

    /// Reads rows, and passes on their progress and their notes.
    pub fn read(&self, read: impl FnOnce(Observer) -> dgm::Result<Data>) -> dgm::Result<Data> {
        let data = read(Observer(&|done| self.tell(done)))?;
        self.note(data.notes());
        self.tell(0.0);
        Ok(data)
    }
}

/// The result of `work`. The `meter` is a `dgm._progress.Meter`.
pub fn run<R: Send + 'static>(
    meter: &Bound<PyAny>,
    work: impl FnOnce(&Job) -> dgm::Result<R> + Send + 'static,
) -> PyResult<R> {
    let (job, (sender, results)) = (Arc::new(Job::default()), mpsc::channel());
    let (own, results, pool) = (job.clone(), Mutex::new(results), pool()?);
    pool.spawn(move || {
        let of_passes = own.clone();
        let work = || observe_passes(move |done| of_passes.tell(done), || work(&own));
        drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
    });
    let wait = |time| meter.py().detach(|| lock(&results).recv_timeout(time));
    let result = loop {
        if let Ok(result) = wait(GLANCE) {
            break result;
        }
        let status = lock(&job.status).clone();
        if let Err(interruption) =
            meter.py().check_signals().and_then(|()| meter.call_method1("show", status))
        {
            job.interrupted.store(true, Relaxed);
            drop(wait(GRACE));
            // The job may not have reached a place to stop, and no later one should wait for it.
            retire_pool();
            return Err(interruption);
        }
    };
    meter.call_method1("finish", (std::mem::take(&mut *lock(&job.notes)),))?;
    result.map_err(of_panic)?.map_err(raise)
}

fn of_panic(panic: Box<dyn std::any::Any + Send>) -> PyErr {
    let message = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    match message.unwrap_or_default() {
        message if message.contains("not enough memory") => {
            PyMemoryError::new_err(message.to_string())
        }
        message => PyRuntimeError::new_err(format!("a fault in dgm itself: {message}")),
    }
}
