//! Settings, and the models that are built from them.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Init, ModelFile, Module, Real, Result, Rng};

/// A struct of settings that can describe itself. Declare one with [`settings!`](crate::settings).
pub trait Settings: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name and description of each setting that a user may change.
    const HELP: &[(&str, &str)];

    /// Fails if a setting is outside the [range](crate::range) that it was declared with.
    fn check(&self) -> Result<()>;
}

/// A fact about the data, or a shorter way to state it.
pub trait IntoFact<T> {
    /// The fact in full.
    fn into_fact(self) -> T;
}

impl<T> IntoFact<T> for T {
    fn into_fact(self) -> T {
        self
    }
}

/// The settings of a model, from which it can be built again.
pub trait Config: Settings {
    /// What it builds.
    type Model<T: Real>: Module<T>;
    /// The tag of this config in model files.
    const NAME: &str;

    /// Builds the model with weights from `init`. Each setting is in its range, so only rules that join
    /// several are left to check. Callers use [`build_with`](Self::build_with).
    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Self::Model<T>>;

    /// Checks the settings, and builds the model with weights from `init`.
    fn build_with<T: Real>(&self, init: &mut Init) -> Result<Self::Model<T>> {
        self.check()?;
        self.assemble(init)
    }

    /// The model in `f32`, with random weights.
    fn build(&self, rng: &mut Rng) -> Result<Self::Model<f32>> {
        self.build_as(rng)
    }

    /// The model in either precision, with random weights.
    fn build_as<T: Real>(&self, rng: &mut Rng) -> Result<Self::Model<T>> {
        self.build_with(&mut Init::new(rng))
    }
}

/// A model that can be saved whole and loaded by its type.
///
/// A model with a user's own parts has no config. Save it with [`ModelFile::of_weights`]; to load
/// it, build it again and call [`ModelFile::load_into`].
pub trait Persist<T: Real>: Module<T> + Sized {
    /// The settings that describe it.
    type Config: Config<Model<T> = Self>;

    /// The settings that it was built from, unless it was put together from parts.
    fn config(&self) -> Option<&Self::Config>;

    /// The model as a file in memory.
    fn to_file(&self) -> Result<ModelFile<T>> {
        let advice = "a model built from parts has no config; save it with `ModelFile::of_weights`";
        let config = self.config().ok_or_else(|| Error::Unsupported(advice.into()))?;
        Ok(ModelFile::new(config, self.weights()))
    }

    /// Writes the model, whole or not at all.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.to_file()?.write(path)
    }

    /// Reads a model of this type.
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        ModelFile::<T>::read(path)?.build::<Self::Config>()
    }

    /// Reads a model of this type from the bytes of a file.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ModelFile::<T>::from_bytes(bytes)?.build::<Self::Config>()
    }
}

/// Implements [`Persist`] for a model that keeps its settings in a field `config`.
///
/// `persist!(Gan: GanConfig, unless has_own_parts)` names a field that says when those settings do not
/// describe it, and `persist!(Flow[C])` is for a model that is generic over its config.
#[macro_export]
macro_rules! persist {
    ($model:ident: $config:ty $(, unless $custom:ident)?) => {
        impl<T: $crate::Real> $crate::Persist<T> for $model<T> {
            type Config = $config;

            fn config(&self) -> Option<&$config> {
                Some(&self.config)$(.filter(|_| !self.$custom))?
            }
        }
    };
    ($model:ident[$config:ident]) => {
        impl<T: $crate::Real, $config: $crate::Config<Model<T> = Self>> $crate::Persist<T>
            for $model<T, $config>
        {
            type Config = $config;

            fn config(&self) -> Option<&$config> {
                Some(&self.config)
            }
        }
    };
}

/// Declares a struct of [`Settings`]: public fields, their defaults, their [ranges](crate::range) after `=>`, a builder method for each, and
/// the help that `dgm models` prints. Fields in the parentheses describe the data; they are
/// the arguments of `new`, but for any after a semicolon, which begin empty. The crate must depend on `serde`.
///
/// A setting that a file lacks takes its default, so a new setting's default must be the behaviour
/// from before it existed. If that was zero or false, mark it `#[serde(default)]`, and its default is free.
///
/// ```
/// use dgm_core::Settings;
///
/// dgm_core::settings! {
///     /// A ladder.
///     pub struct LadderConfig(
///         /// Columns of the data.
///         width: usize => COUNT
///     ) {
///         /// How many rungs.
///         rungs: usize = 3 => 1..=10,
///     }
/// }
/// assert_eq!(LadderConfig::new(8).rungs(5).rungs, 5);
/// let refusal = LadderConfig::new(8).rungs(11).check().unwrap_err();
/// assert_eq!(refusal.to_string(), "setting `rungs` is 11, but must be from 1 to 10");
/// ```
///
/// After `with` come groups: other structs of settings, whose own settings are named, listed and saved as
/// if they were this struct's. Those in a group's braces also get a builder method here.
///
/// ```
/// # use dgm_core::{Settings, settings};
/// settings! {
///     /// A coat of paint.
///     pub struct PaintConfig() {
///         /// How many coats.
///         coats: usize = 2 => COUNT,
///     }
/// }
/// settings! {
///     /// A door.
///     pub struct DoorConfig() {} with {
///         /// The door's paint.
///         paint: PaintConfig { coats: usize },
///     }
/// }
/// assert_eq!(DoorConfig::new().coats(3).paint.coats, 3);
/// assert_eq!(DoorConfig::HELP, PaintConfig::HELP);
/// assert!(DoorConfig::new().coats(0).check().is_err());
/// ```
#[macro_export]
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $type:ident(
            $($(#[$given_meta:meta])* $given:ident: $given_type:ty $(=> $given_range:expr)?),* $(,)?
            $(; $($(#[$optional_meta:meta])* $optional:ident: $optional_type:ty,)+)?
        ) {
            $($(#[doc = $doc:literal])+ $(#[serde($when_absent:meta)])? $field:ident: $field_type:ty = $default:expr $(=> $range:expr)?,)*
        }
        $(with {
            $($(#[doc = $group_doc:literal])+ $group:ident: $group_type:ident { $($inner:ident: $inner_type:ty),* $(,)? },)+
        })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, ::serde::Serialize, ::serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $type {
            $($(#[$given_meta])* pub $given: $given_type,)*
            $($($(#[$optional_meta])* pub $optional: $optional_type,)+)?
            $($(#[doc = $doc])+ $(#[serde($when_absent)])? pub $field: $field_type,)*
            $($($(#[doc = $group_doc])+ #[serde(flatten)] pub $group: $group_type,)+)?
        }

        impl $type {
            /// The default settings.
            pub fn new($($given: impl $crate::IntoFact<$given_type>),*) -> Self {
                Self {
                    $($given: $crate::IntoFact::into_fact($given),)*
                    $($($optional: Default::default(),)+)?
                    $($field: $default,)*
                    $($($group: $group_type::default(),)+)?
                }
            }

            $(
                $(#[doc = $doc])+
                #[must_use]
                pub fn $field(self, $field: $field_type) -> Self {
                    Self { $field, ..self }
                }
            )*

            $($(
                $(#[doc = $group_doc])+
                #[must_use]
                pub fn $group(self, $group: $group_type) -> Self {
                    Self { $group, ..self }
                }

                $(
                    #[doc = concat!("Sets [`", stringify!($group_type), "::", stringify!($inner), "()`].")]
                    #[must_use]
                    pub fn $inner(mut self, $inner: $inner_type) -> Self {
                        self.$group.$inner = $inner;
                        self
                    }
                )*
            )+)?
        }

        impl Default for $type {
            fn default() -> Self {
                Self::new($(<$given_type>::default()),*)
            }
        }

        impl $crate::Settings for $type {
            const HELP: &[(&str, &str)] = &{
                const PARTS: &[&[(&str, &str)]] = &[
                    &[$((stringify!($field), concat!($($doc),+))),*],
                    $($(<$group_type as $crate::Settings>::HELP,)+)?
                ];
                const COUNT: usize = PARTS[0].len() $($(+ <$group_type as $crate::Settings>::HELP.len())+)?;
                let (mut all, mut part, mut done) = ([("", ""); COUNT], 0, 0);
                while part < PARTS.len() {
                    let rest = all.split_at_mut(done).1;
                    rest.split_at_mut(PARTS[part].len()).0.copy_from_slice(PARTS[part]);
                    (part, done) = (part + 1, done + PARTS[part].len());
                }
                all
            };

            fn check(&self) -> $crate::Result<()> {
                #[allow(unused_imports)]
                use $crate::range::*;
                $($(Range::check(&$given_range, stringify!($given), &self.$given)?;)?)*
                $($(Range::check(&$range, stringify!($field), &self.$field)?;)?)*
                $($($crate::Settings::check(&self.$group)?;)+)?
                Ok(())
            }
        }
    };
}
