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
                /// For values from 0 to 1, the margin α of a first layer logit(α + (1 − 2α)x); 0 for no such layer.
                logit: f64 = 0.0 => $crate::models::LOGIT,
                /// For images, whether a first layer scales each spatial frequency, so that the untrained flow has the data's spectrum.
                whiten: bool = false,
                /// Outputs of an embedding network, which summarises the condition for every layer; 0 for none.
                embedding: usize = 0 => COUNT_OR_ZERO,
                /// Units in each hidden layer of the embedding network.
                embedding_hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
            }
        }

        $(#[$meta])*
        pub type $model<T = f32> = $crate::Flow<T, $config>;

        impl dgm_core::Config for $config {
            type Model<T: dgm_core::Real> = $model<T>;
            const NAME: &str = $name;

            fn assemble<T: dgm_core::Real>(&self, init: &mut dgm_core::Init) -> dgm_core::Result<$model<T>> {
                let (chain, support) = $crate::models::opening(self.layout, self.logit, self.whiten, init)?;
                let mut inner = self.clone();
                let embedding = $crate::models::embedding(&mut inner.layout, &self.embedding_hidden, self.embedding, init)?;
                let mut flow = $crate::Flow::new(inner.layout, inner.bijection(chain, init)?);
                if let Some(network) = embedding {
                    flow = flow.with_embedding(self.layout.conditions, network)?;
                }
                Ok(flow.configured(self.clone(), support))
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

use dgm_core::nn::Mlp;
use dgm_core::range::Where;
use dgm_core::{Activation, Error, Init, Layout, Real, Result, Support};

pub use autoregressive::{Iaf, IafConfig, Maf, MafConfig};
pub use coupled::{Nice, NiceConfig, RealNvp, RealNvpConfig};
pub use glow::{Glow, GlowConfig, Nsf, NsfConfig, SplineLayers};
pub use iresnet::{IResNet, IResNetConfig};
pub use simple::{PlanarConfig, PlanarFlow, RadialConfig, RadialFlow};

use crate::{Chain, Logit, Whiten};

const LOGIT: Where<f64> = Where(
    |margin| *margin == 0.0 || (1e-12..0.5).contains(margin),
    "0, or from 1e-12 to below 0.5",
);

/// The embedding network, unless it has no `outputs`. `layout` is left with the condition that the layers see.
fn embedding<T: Real>(
    layout: &mut Layout,
    hidden: &[usize],
    outputs: usize,
    init: &mut Init,
) -> Result<Option<Mlp<T>>> {
    if outputs == 0 {
        return Ok(None);
    }
    Error::require(layout.conditions > 0, "embedding", outputs, "0 for rows with no condition")?;
    let inputs = std::mem::replace(&mut layout.conditions, outputs);
    Mlp::new(inputs, hidden, outputs, Activation::Elu, init).map(Some)
}

/// The start of a flow's chain, and the values that it takes.
fn opening<T: Real>(
    layout: Layout,
    logit: f64,
    whiten: bool,
    init: &mut Init,
) -> Result<(Chain<T>, Support)> {
    layout.check()?;
    Error::require(
        !whiten || layout.image.is_some(),
        "whiten",
        whiten,
        "false for rows that are not images",
    )?;
    let (chain, support) = match logit > 0.0 {
        true => (Chain::new().then(Logit { margin: logit }), Support::Unit),
        false => (Chain::new(), Support::Real),
    };
    Ok((if whiten { chain.then(Whiten::new(layout.shape(), init)?) } else { chain }, support))
}
