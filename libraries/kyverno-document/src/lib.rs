//! Kyverno's documents and the settings of `std:kyverno`, as types.
//!
//! Every expression is opaque text here, so that the host can translate a document's envelope
//! without reading one. A field that no type has is refused by name.
//!
//! This is a crate of its own so that a guest can compile it for size, and the interpreter for
//! speed. A generic function is compiled in its caller's crate, so each type that the interpreter
//! reads has a `read` that is not generic.

#![forbid(unsafe_code)]

// Each module imports only from those above it.
mod reader;
mod values;

mod cel;
mod conditions;
mod context;
mod matching;

mod mutation;
mod validation;

mod exception;
mod global;
mod images;

mod image_validation;
mod manifests;

mod rule;

pub mod autogen;
mod settings;

mod policy;

pub use cel::{Cel, CelMutation, CelValidation, ClassicCel, Named};
pub use conditions::{Condition, Conditions, Operator};
pub use context::{ApiCall, ContextEntry, Method, Service, Source, has_whole_host, map_of};
pub use exception::{CelExceptionSpec, Exception, ExceptionSpec};
pub use global::{GlobalCall, GlobalEntry, GlobalSource};
pub use image_validation::{CertifiedName, Cosign, Identities, ImageValidation};
pub use images::{Attestor, AttestorSet, ImageExtractor, Keyless, SECRET_SCHEME, Verification};
pub use manifests::{IgnoredFields, Manifests, ObjectPattern};
pub use matching::{KindSelector, Match, Resources, Subject, SubjectKind};
pub use mutation::{Change, MutateEach, Mutation, Order};
pub use policy::{CelPolicySpec, ClusterPolicySpec, Document, FailurePolicy, ValidationAction};
pub use reader::{Refusal, read};
pub use rule::{Body, Rule};
pub use settings::{ApplyRules, Settings, Skip, resource_key};
pub use validation::{
    Action, ActionOverride, Check, Exclusion, PodSecurity, ValidateEach, Validation,
};
pub use values::{Inert, Json, LabelSelector};
