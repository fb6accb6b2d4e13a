//! The checkers, on broken parts that they must reject.

use dgm_core::laws::{self, normal};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Bijection, Context, Domain, Model, Param, Result, Rng, Support, Trainable, Var, module,
};

type Pair = (Var<f64>, Var<f64>);

/// y = s · sinh x, with something done to each direction's results.
struct Sinh {
    log_scale: Param<f64>,
    faults: [fn(Pair) -> Pair; 2],
    detaches_scale: bool,
}
module!(Sinh<f64> { log_scale: "log_scale" });

impl Sinh {
    fn new(faults: [fn(Pair) -> Pair; 2]) -> Self {
        Self { log_scale: Param(Var::full([2], 0.3)), faults, detaches_scale: false }
    }

    fn log_det(&self, x: &Var<f64>) -> Var<f64> {
        let scale = if self.detaches_scale { &self.log_scale.detach() } else { &*self.log_scale };
        (((x.exp() + (-x).exp()) * 0.5).ln() + scale).sum_each_row()
    }
}

impl Bijection<f64> for Sinh {
    fn forward(&self, x: &Var<f64>, _: &mut Context<f64>) -> Pair {
        self.faults[0](((x.exp() - (-x).exp()) * 0.5 * self.log_scale.exp(), self.log_det(x)))
    }

    fn inverse(&self, y: &Var<f64>, _: &mut Context<f64>) -> Pair {
        let y = y / self.log_scale.exp();
        let x = ((y.square() + 1.0).sqrt() + y).ln();
        let log_det = -self.log_det(&x);
        self.faults[1]((x, log_det))
    }
}

fn verdict(mut map: Sinh) -> laws::Verdict {
    laws::bijection(&mut map, &normal([4, 2], &mut Rng::seeded(0)), &Context::at(0, 0..4))
}

const SOUND: fn(Pair) -> Pair = |results| results;

#[test]
fn a_bijection_with_a_fault_in_either_direction_is_rejected() {
    verdict(Sinh::new([SOUND; 2])).unwrap();
    let faults: [fn(Pair) -> Pair; 5] = [
        |(y, log_det)| (y, log_det.reshape([4, 1])),
        |(y, log_det)| (y, log_det.detach()),
        |(y, log_det)| (y, -log_det),
        |(y, log_det)| (y.detach(), log_det),
        |(y, log_det)| (y + 0.01, log_det),
    ];
    let (x, context) = (normal([4, 2], &mut Rng::seeded(0)), Context::at(0, 0..4));
    for (index, fault) in faults.into_iter().enumerate() {
        for faults in [[fault, SOUND], [SOUND, fault]] {
            assert!(laws::bijection(&Sinh::new(faults), &x, &context).is_err(), "fault {index}");
        }
    }
}

#[test]
fn a_log_determinant_that_is_detached_from_the_parameters_alone_is_rejected() {
    let fault = verdict(Sinh { detaches_scale: true, ..Sinh::new([SOUND; 2]) }).unwrap_err();
    assert!(fault.to_string().contains("gradient of parameter 0"), "{fault}");
}

/// Fits a mean under any `loss` of the errors.
struct Centre {
    mean: Param<f64>,
    phase: Phase,
    loss: fn(Var<f64>) -> Var<f64>,
}
module!(Centre<f64> { mean: "mean" });

impl Model<f64> for Centre {
    fn domain(&self) -> Domain {
        Domain::new(2, Support::Real)
    }
}

impl Trainable<f64> for Centre {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        let loss = |centre: &Self, x: &Var<f64>, _: &mut Context<f64>| {
            Loss::mean(&(centre.loss)(x - &*centre.mean))
        };
        step.minimise(self.phase, self, |all| all, loss)
    }
}

#[test]
fn sharding_is_rejected_if_it_changes_the_gradient_or_never_happens() {
    let message = |phase, loss, rows| {
        let build = || Ok(Centre { mean: Param(Var::zeros([2])), phase, loss });
        let verdict = laws::sharding(build, &crate::trainer::rows(rows));
        verdict.map_or_else(|fault| fault.to_string(), |()| "holds".into())
    };
    let (whole, by_row) = (Phase::new("loss"), Phase::new("loss").independent_rows(1));
    let square: fn(Var<f64>) -> Var<f64> = |errors| errors.square();
    assert_eq!(message(by_row, square, 9), "holds");
    assert!(message(by_row, |errors| errors.sum().square(), 9).contains("after a sharded step"));
    assert!(message(whole, square, 9).starts_with("nothing was sharded"));
    assert!(message(by_row, square, 1).starts_with("nothing was sharded"));
}
