//! What holds with default settings: no leak, no reach past a namespace, and no weaker translation.

mod builtins;
mod callers;
mod engines;
mod kyverno;
mod redaction;
mod registries;
mod rego;
