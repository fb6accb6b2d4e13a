//! Defines a bijection, checks it against the laws, and trains it inside a flow.
//!
//!     cargo run --release -p dgm-flow --example own_bijection

use dgm_flow::core::{Bijection, Context, Init, Param, Real, Var, laws, module};
use dgm_flow::{ActNorm, Chain, Flow, prelude::*};

/// y = sinh(δ asinh x), with a learned δ for each column, which makes its tails heavier or lighter.
struct Tails<T: Real> {
    log_delta: Param<T>,
}
module!(Tails { log_delta: "log_delta" });

fn stretch<T: Real>(x: &Var<T>, log_delta: &Var<T>) -> (Var<T>, Var<T>) {
    let root = (x.square() + 1.0).sqrt();
    let growth = ((x + &root).ln() * log_delta.exp()).exp();
    let (sinh, cosh) = ((&growth - 1.0 / &growth) * 0.5, (&growth + 1.0 / &growth) * 0.5);
    (sinh, ((cosh / root).ln() + log_delta).sum_each_row())
}

impl<T: Real> Bijection<T> for Tails<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        stretch(x, &self.log_delta)
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        stretch(y, &-&*self.log_delta)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rng = &mut Rng::seeded(7);
    let init = &mut Init::new(rng);

    let mut tails = Tails::<f64> { log_delta: init.zeros([3])? };
    laws::randomise(&mut tails, 0.5, rng);
    laws::bijection(&mut tails, &laws::normal([5, 3], rng), &Context::new(5, rng))?;

    // Rows whose tails are those of δ = ½.
    let rows = laws::normal::<f64>([4000, 1], rng).matrix().mapv(|z| (2.0 * z.asinh()).sinh());
    let tails = Tails { log_delta: init.zeros([1])? };
    let chain = Chain::new().then(ActNorm::new(1, init)?).then(tails).then(ActNorm::new(1, init)?);
    let mut flow = Flow::new(1, chain);
    let settings = flow.train_settings().learning_rate(0.02);
    let history = Trainer::new().settings(settings).epochs(80).fit(&mut flow, &rows, rng)?;

    let delta = flow.weights()["bijection.1.log_delta"].exp().item();
    println!("NLL {:.3} → {:.3}, δ = {delta:.2}", history.validations[0].loss, history.best);
    assert!((delta - 0.5).abs() < 0.1);
    Ok(())
}

#[test]
fn it_finds_the_tails() {
    main().unwrap();
}
