//! Runs that are shared among ranks, for which threads stand in here.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use dgm::core::train::Outcome;
use dgm::core::{Communicator, Ranks};
use dgm::data::builtin;
use dgm::{Fit, Fitted, Overrides, Scoring};

use crate::stored::cases;

struct Channels {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Mutex<Vec<Receiver<Vec<u8>>>>,
}

impl Communicator for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        if root == self.rank {
            self.to.iter().for_each(|to| to.send(bytes.to_vec()).unwrap());
        }
        let sent = self.from.lock().unwrap()[root].recv_timeout(Duration::from_secs(60));
        bytes.copy_from_slice(&sent.expect("the ranks are in step"));
    }
}

/// What `job` gives on each of so many ranks. Each has a pool of its own, as a process would.
fn on_ranks<R: Send>(size: usize, job: impl Fn(Ranks) -> R + Sync) -> Vec<R> {
    let mut inboxes = Vec::from_iter((0..size).map(|_| Vec::new()));
    let mut outbox = || {
        Vec::from_iter(inboxes.iter_mut().map(|inbox| {
            let (sender, receiver) = channel();
            inbox.push(receiver);
            sender
        }))
    };
    let outboxes = Vec::from_iter((0..size).map(|_| outbox()));
    std::thread::scope(|scope| {
        let start = |(rank, (to, from))| {
            let ranks =
                Ranks::new(Box::leak(Box::new(Channels { rank, to, from: Mutex::new(from) })));
            let (pool, job) =
                (rayon::ThreadPoolBuilder::new().num_threads(1 + rank % 2).build(), &job);
            scope.spawn(move || pool.unwrap().install(|| job(ranks)))
        };
        let running = Vec::from_iter(outboxes.into_iter().zip(inboxes).enumerate().map(start));
        running.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// The bits of its weights, its validations, and the work that could have ended its run.
fn state(fitted: &Fitted) -> impl PartialEq + use<> {
    let file = fitted.to_file();
    let bits = file.weights.values().flat_map(|var| var.values()).map(|value| value.to_bits());
    let training = file.training.as_ref().unwrap();
    (Vec::from_iter(bits), training.validations().to_vec(), training.nominal_seconds())
}

#[test]
fn every_model_ends_on_each_rank_as_it_does_alone() {
    for case in cases().into_iter().filter(|case| case.name == case.model) {
        // Batch statistics rule out shards.
        let (shards, alone) = ["3", "1"]
            .into_iter()
            .find_map(|shards| {
                Some((shards, case.fit(case.tiny_settings().set("shards", shards)).ok()?))
            })
            .unwrap();
        let fit = |ranks| case.fit_on(ranks, case.tiny_settings().set("shards", shards)).unwrap();
        assert!(on_ranks(2, fit).iter().all(|own| state(own) == state(&alone)), "{}", case.name);
    }
}

#[test]
fn more_ranks_than_shards_end_at_the_same_limit_of_work_with_the_same_p_values() {
    let digits = builtin::digits().without_labels();
    let fit = |ranks| {
        let settings = Overrides::default()
            .set("hidden", "16")
            .set("shards", "2")
            .set("nominal_seconds", "0.05");
        let fit = Fit::new(&digits).model("vae").settings(settings).valid(&digits);
        let (fitted, history) = fit.seed(1).ranks(ranks).run().unwrap();
        assert_eq!(history.outcome, Outcome::Time);
        let scores = fitted.anomalies(&digits.select_rows(&[0, 1, 2]), Scoring::default());
        (fitted, scores.unwrap().to_data().unwrap())
    };
    let (alone, scores) = fit(Ranks::ALONE);
    assert!(on_ranks(5, fit).iter().all(|own| state(&own.0) == state(&alone) && own.1 == scores));
}

#[test]
fn the_clock_and_the_seed_of_rank_0_serve_all_and_any_rank_can_interrupt() {
    let digits = builtin::digits().without_labels();
    let fit = |ranks: Ranks| {
        let time = Duration::from_millis(400 + 100_000 * ranks.rank() as u64);
        Fit::new(&digits)
            .model("made")
            .settings(Overrides::default().set("shards", "2"))
            .ranks(ranks)
            .time(time)
    };
    let timed = on_ranks(2, |ranks| fit(ranks).run().unwrap().0);
    assert!(state(&timed[0]) == state(&timed[1]));
    let stopped = on_ranks(2, |ranks| {
        let stop =
            if ranks.rank() == 1 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        fit(ranks).time(None).observe(move |_| stop).run().unwrap().1
    });
    assert!(stopped.iter().all(|own| own.outcome == Outcome::Interrupted && own.steps == 1));
}

#[test]
fn ranks_with_other_settings_are_refused() {
    let digits = builtin::digits().without_labels();
    let complaints = on_ranks(2, |ranks| {
        let settings = Overrides::default().set("batch", ["10", "20"][ranks.rank()]);
        Fit::new(&digits)
            .model("made")
            .settings(settings)
            .ranks(ranks)
            .run()
            .err()
            .unwrap()
            .to_string()
    });
    assert!(complaints.iter().all(|own| own.contains("ranks 0 and 1 differ in their settings")));
}
