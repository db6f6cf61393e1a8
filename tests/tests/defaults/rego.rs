//! Policies in Rego.
