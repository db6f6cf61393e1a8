//! The object offline: a manifest reaches a policy as the API server would send it.

mod cases;
mod compare;
mod generate;
mod go_types;
mod openapi;
mod oracle;
mod output;
mod recorder;

/// The flags of an API server that serves every kind and keeps every field, and whose built-in
/// admission changes nothing. Of the gates, one stays off because it adds a default to a stable kind.
const EVERY_API: &[&str] = &[
    "--runtime-config=api/all=true",
    "--feature-gates=AllAlpha=true,AllBeta=true,MaxUnavailableStatefulSet=false",
    "--disable-admission-plugins=Priority,DefaultTolerationSeconds,TaintNodesByCondition,\
     StorageObjectInUseProtection,RuntimeClass,LimitRanger",
];
