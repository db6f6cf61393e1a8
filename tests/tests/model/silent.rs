//! No command passes without having checked something.

mod audit;
mod pod_security;
mod policy_tests;
mod replay;
mod suites;
