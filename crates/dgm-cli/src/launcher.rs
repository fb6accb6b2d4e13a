//! Running as one of the processes that `mpirun` or `srun` starts.

use std::env;
use std::process::ExitCode;

use dgm::core::Ranks;

/// Open MPI sets the first, and MPICH, Intel MPI and Slurm one of the others.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];

/// Runs `job`, which says whether it succeeded, among any other ranks.
pub fn run(job: impl FnOnce(Ranks) -> bool) -> ExitCode {
    let rank = RANK_VARIABLES.into_iter().find_map(|name| env::var(name).ok());
    let succeeded = match rank {
        Some(rank) => launched(&rank, job),
        None => job(Ranks::ALONE),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Without MPI each process is on its own, as in an array of jobs.
#[cfg(not(feature = "mpi"))]
fn launched(rank: &str, job: impl FnOnce(Ranks) -> bool) -> bool {
    if rank == "1" {
        eprintln!(
            "warning: this dgm has no MPI, so each rank works alone; install it with --features mpi"
        );
    }
    job(Ranks::ALONE)
}

#[cfg(feature = "mpi")]
fn launched(_: &str, job: impl FnOnce(Ranks) -> bool) -> bool {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use mpi::Threading;
    use mpi::topology::SimpleCommunicator;
    use mpi::traits::{Communicator, Root};

    struct World;

    impl dgm::core::Communicator for World {
        fn rank(&self) -> usize {
            SimpleCommunicator::world().rank() as usize
        }

        fn size(&self) -> usize {
            SimpleCommunicator::world().size() as usize
        }

        fn broadcast(&self, root: usize, bytes: &mut [u8]) {
            // MPI counts in 32 bits.
            for part in bytes.chunks_mut(1 << 30) {
                SimpleCommunicator::world().process_at_rank(root as i32).broadcast_into(part);
            }
        }
    }

    let (universe, threading) =
        mpi::initialize_with_threading(Threading::Serialized).expect("MPI starts once");
    if threading < Threading::Serialized {
        eprintln!("error: this MPI library lacks MPI_THREAD_SERIALIZED");
        universe.world().abort(1);
    }
    // The others would wait for this rank for ever.
    if !catch_unwind(AssertUnwindSafe(|| job(Ranks::new(&World)))).unwrap_or(false) {
        universe.world().abort(1);
    }
    true
}
