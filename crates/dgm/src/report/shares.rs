//! Whether something is as common among samples as among real rows.

/// The chance, at most, that a check fails on real rows is about a fifth of this.
const ALARMS: f64 = 0.01;

/// The square of the standard score that chance seldom reaches in so many `tests` together.
pub fn critical_square(tests: usize) -> f64 {
    2.0 * (tests.max(1) as f64 / ALARMS).ln()
}

/// The share of the real rows of which something is true, and the share of the samples.
#[derive(Clone, Copy)]
pub struct Shares {
    pub shares: [f64; 2],
    /// How many independent rows each is of.
    pub sizes: [f64; 2],
}

impl Shares {
    /// Cohen's h, by which 50% is as far from 60% as 0 is from 1%.
    pub fn effect(self) -> f64 {
        let [real, sampled] = self.shares.map(|share| 2.0 * share.min(1.0).sqrt().asin());
        (real - sampled).abs()
    }

    /// The G statistic of their being equal. It is the square of a standard score, and holds for small counts too.
    pub fn evidence(self) -> f64 {
        let ([p, q], [n, m]) = (self.shares, self.sizes);
        let pooled = (n * p + m * q) / (n + m);
        let term = |own: f64, pooled: f64| if own > 0.0 { own * (own / pooled).ln() } else { 0.0 };
        let divergence = |own: f64| term(own, pooled) + term(1.0 - own, 1.0 - pooled);
        2.0 * (n * divergence(p) + m * divergence(q))
    }
}

#[test]
fn the_effect_and_the_evidence_match_their_closed_forms() {
    let apart = Shares { shares: [0.0, 1.0], sizes: [10.0; 2] };
    assert!((apart.effect() - std::f64::consts::PI).abs() < 1e-12);
    assert!((apart.evidence() - 40.0 * 2_f64.ln()).abs() < 1e-12);
    assert_eq!(Shares { shares: [0.25; 2], sizes: [8.0, 24.0] }.evidence(), 0.0);
}
