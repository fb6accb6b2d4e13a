//! The named flows. Each is a short composition of the public parts.

/// Declares a flow's settings, with those that every flow has, and its type. The settings must have a
/// method `bijection`, which adds the flow's layers to a chain.
macro_rules! flow {
    (
        $(#[$meta:meta])*
        $name:literal: pub type $model:ident = $config:ident { $($fields:tt)* }
    ) => {
        dgm_core::settings! {
            #[doc = concat!("The settings of a [`", stringify!($model), "`].")]
            pub struct $config(
                /// The rows: a width, an image's shape, or either with conditions.
                layout: dgm_core::Layout
            ) {
                $($fields)*
                /// For values from 0 to 1, the margin of a logit that comes first; 0 for no logit.
                logit: f64 = 0.0,
            }
        }

        $(#[$meta])*
        pub type $model<T = f32> = $crate::Flow<T, $config>;

        impl dgm_core::Config for $config {
            type Model<T: dgm_core::Real> = $model<T>;
            const NAME: &str = $name;

            fn assemble<T: dgm_core::Real>(&self, init: &mut dgm_core::Init) -> dgm_core::Result<$model<T>> {
                let (chain, support) = $crate::models::opening(self.layout, self.layers, self.logit)?;
                Ok($crate::Flow::new(self.layout, self.bijection(chain, init)?).configured(self.clone(), support))
            }
        }
    };
}

mod autoregressive;
mod coupled;
mod glow;
mod iresnet;
mod levels;
mod simple;

use dgm_core::{Error, Layout, Real, Result, Support};

pub use autoregressive::{Iaf, IafConfig, Maf, MafConfig};
pub use coupled::{Nice, NiceConfig, RealNvp, RealNvpConfig};
pub use glow::{Glow, GlowConfig, Nsf, NsfConfig, SplineLayers};
pub use iresnet::{IResNet, IResNetConfig};
pub use simple::{PlanarConfig, PlanarFlow, RadialConfig, RadialFlow};

use crate::{Chain, Logit};

/// Checks the settings that all flows share, and gives the start of the chain and the values it takes.
fn opening<T: Real>(layout: Layout, layers: usize, logit: f64) -> Result<(Chain<T>, Support)> {
    layout.check()?;
    Error::require((1..=1024).contains(&layers), "layers", layers, "from 1 to 1024")?;
    Error::require(
        logit == 0.0 || (1e-12..0.5).contains(&logit),
        "logit",
        logit,
        "0, or from 1e-12 to below 0.5",
    )?;
    Ok(match logit > 0.0 {
        true => (Chain::new().then(Logit { margin: logit }), Support::Unit),
        false => (Chain::new(), Support::Real),
    })
}
