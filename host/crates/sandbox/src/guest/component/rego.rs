//! This module is the host's side of the `rego-builtins` interface.
//!
//! It is linked by hand, since running a builtin takes the whole store and not only its data.

use std::sync::{Arc, OnceLock};

use tollgate_api::review::Fault;
use wasmtime::component::Linker;

use super::imports::{Host, Imports};
use crate::guest::builtins::{Builtins, HasSession, Session};

pub const INTERFACE: &str = "tollgate:policy/rego-builtins@1.0.0";

/// Empty until the module turns out to need the builtins, since they take seconds to compile.
pub type LazyBuiltins = Arc<OnceLock<Builtins<Imports>>>;

impl HasSession for Imports {
    fn session(&mut self) -> &mut Session {
        self.has_asked = true;
        &mut self.builtins
    }
}

pub fn link(linker: &mut Linker<Host>, builtins: LazyBuiltins) -> wasmtime::Result<()> {
    let mut interface = linker.instance(INTERFACE)?;
    interface.func_wrap("now", |mut store, ()| Ok((store.data_mut().abi.session().now(),)))?;
    interface.func_wrap_async("call", move |mut store, (name, arguments): (String, Vec<u8>)| {
        let builtins = builtins.clone();
        Box::new(async move {
            let builtins = builtins.get().ok_or_else(|| {
                Fault::Error("it calls a Rego builtin, and its needs lack regoBuiltins".into())
            })?;
            Ok((builtins.call(&mut store, &name, arguments).await?,))
        })
    })
}
