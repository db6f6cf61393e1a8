//! This module defines the Policy and PolicyTest documents as plain data, validated when parsed.
//!
//! The doc comments on types that derive `JsonSchema` go into the CRD, docs/reference/reference.md
//! and `tollgate schema`.

mod capabilities;
mod choices;
mod condition;
mod exception;
mod expansion;
mod gates;
mod limits;
mod lookup;
mod modes;
mod names;
mod overlay;
mod policy;
mod resource;
mod rule;
pub mod schema;
mod status;
mod team;
mod team_exception;
mod test;

pub use capabilities::Capabilities;
pub use choices::{FailurePolicy, Mode, Phase, Reinvocation, Severity};
pub use condition::MatchCondition;
pub use exception::{AllowExceptions, Exception};
pub use expansion::{ApplyTo, Expansion, ExpansionTemplate, GeneratedMutator, GroupVersionKind};
pub use gates::FeatureGates;
pub use limits::{Limits, parse_bytes};
pub use lookup::LookupKind;
pub use modes::ScopedMode;
pub use names::{AUDIT_USER, SHARED_PATHS, TEAM_PATHS, is_shared_path, team_of};
pub use overlay::{OverlaySpec, OverlayStatus, PolicyOverlay};
pub use policy::{PolicyDocument, PolicySpec};
pub use resource::{API_VERSION, ConfigError};
pub use rule::{Rule, RuleOperation, Scope};
pub use status::{Condition, Counts, ExceptionStatus, ExceptionUsage, PolicyStatus, PolicyUsage};
pub use team::{CLUSTER_ADMINS, KEPT_FROM_TEAMS, TeamBounds, is_kept_from_teams};
pub use team_exception::{Disallowed, ExceptionSpec, PolicyException};
pub use test::{Case, Expectation, Input, PolicyTest};
pub use tollgate_kubernetes::names::is_dns_label;
pub use tollgate_kubernetes::selector::{Operator, Selector};
