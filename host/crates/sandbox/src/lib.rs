//! This crate runs WebAssembly policies. It is the only crate that names wasmtime.
//!
//! `runtime` gives each request fresh instances with a deadline and a memory cap, `guest` has one
//! folder for each ABI, `lookup` gives guests cluster objects through a trait, and `capability`
//! lets them wait for answers from outside. A fresh instance costs some microseconds a request, and
//! in return no request can see another's data.

mod blocking;
pub mod capability;
pub mod go;
mod guest;
pub mod lookup;
mod models;
mod runtime;
mod stack;

pub use blocking::sized_work;
pub use guest::{
    Context, Coverage, Metadata, Module, ModuleError, Needs, Surface, has_capability, sharing,
};
pub use models::{Discoverer, Models};
pub use runtime::{
    Allowance, CodeStore, Compiling, GuestReport, MAX_GUEST_BYTES, Pace, Profile, Queue, Sandbox,
    Share, Tenant, profile_guests, release_memory, until_it_waits, watch_guests,
};
pub use stack::Frame;
