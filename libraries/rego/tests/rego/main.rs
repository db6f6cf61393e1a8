//! Tests of the language against `opa`, and of a policy's conventions.

mod admission;
mod conformance;
mod coverage;
mod generated;
mod language;
mod library;
mod loading;
mod simplified;
mod support;
