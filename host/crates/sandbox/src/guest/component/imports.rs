//! This module is the host's side of the interfaces that a component may import.
//!
//! Look-ups, kinds and each capability are bound in their own modules.

use std::sync::Arc;

use tollgate_api::config::LookupKind;
use tollgate_api::review::Request;
use tollgate_objects::Object;
use tracing::Level;
use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use self::bindings::tollgate::policy::{coverage, log, status, violations};
pub use self::bindings::tollgate::policy::{kinds, preparer, types};
use crate::capability::{self, Asker, Granted, PullSecrets};
use crate::guest::builtins::Session;
use crate::guest::{Context, Coverage};
use crate::lookup::{Grants, Home};
use crate::models::Models;
use crate::runtime::State;

/// The exports are named as imports only to have their types generated.
mod bindings {
    wasmtime::component::bindgen!({
        path: "../../../wit",
        inline: "package tollgate:host; world host {
            import tollgate:policy/log@1.0.0;
            import tollgate:policy/kinds@1.0.0;
            import tollgate:policy/coverage@1.0.0;
            import tollgate:policy/status@1.0.0;
            import tollgate:policy/violations@1.0.0;
            import tollgate:policy/preparer@1.0.0;
            import tollgate:policy/validator@1.0.0;
            import tollgate:policy/mutator@1.0.0;
        }",
        imports: {
            "tollgate:policy/kinds.matched": async,
            "tollgate:policy/kinds.kind": async,
        },
    });
}

/// Pollables and streams live in the host's memory, outside the guest's cap.
const MAX_RESOURCES: usize = 4096;

pub type Host = State<Imports>;

pub struct Imports {
    pub(super) grants: Grants,
    pub(super) models: Models,
    pub(super) home: Option<Home>,
    /// Those of the request's object, if the policy is granted them.
    pull_secrets: Option<PullSecrets>,
    pub(super) has_asked: bool,
    pub(super) builtins: Session,
    /// What the guest is paging through, the most recent first.
    pub(super) listings: Vec<Listing>,
    pub remarks: Remarks,
    coverage: Option<Arc<Coverage>>,
    /// Made on first use: most policies never call WASI.
    wasi: Option<Box<(WasiCtx, ResourceTable)>>,
}

/// The objects of one kind and namespace, as they were when a guest began to page through them.
/// They share their JSON with the store.
pub struct Listing {
    pub kind: LookupKind,
    pub namespace: String,
    pub objects: Vec<Object>,
}

/// What a guest says of its denial beside the verdict.
#[derive(Default)]
pub struct Remarks {
    /// A status reason, such as `Invalid`.
    pub reason: Option<String>,
    pub violations: Vec<String>,
}

impl Imports {
    pub fn new(context: &Context) -> Self {
        Self {
            grants: context.grants.clone(),
            models: context.models.clone(),
            home: None,
            pull_secrets: None,
            has_asked: false,
            builtins: Session::default(),
            listings: Vec::new(),
            remarks: Remarks::default(),
            coverage: context.coverage.clone(),
            wasi: None,
        }
    }

    pub fn judging(context: &Context, request: &Request) -> Self {
        let uses_pull_secrets = context.grants.rights().capabilities.pull_secrets;
        Self {
            home: context.grants.home(request),
            pull_secrets: uses_pull_secrets.then(|| PullSecrets::of(request)).flatten(),
            ..Self::new(context)
        }
    }

    /// Serves the next policy in the same store. Only the instance of Rego's builtins stays, since a
    /// store cannot drop one. It keeps nothing from one call to the next.
    pub fn replace_with(&mut self, next: Self) {
        let earlier = std::mem::replace(self, next);
        self.builtins = earlier.builtins.renewed();
    }

    /// Ends an evaluation whose store is kept, and lets go of its output.
    pub fn finish(&mut self) -> Remarks {
        self.wasi = None;
        std::mem::take(&mut self.remarks)
    }

    /// Whether the guest has learnt nothing from the host: no time, randomness, object or answer.
    pub fn is_untouched(&self) -> bool {
        self.wasi.is_none() && !self.has_asked
    }
}

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    crate::runtime::sleep::link_p2(linker)?;
    log::add_to_linker::<_, HasSelf<_>>(linker, |host| host)?;
    for interface in capability::interfaces() {
        (interface.link)(linker)?;
    }
    kinds::add_to_linker::<_, HasSelf<_>>(linker, |host| host)?;
    coverage::add_to_linker::<_, HasSelf<_>>(linker, |host| host)?;
    violations::add_to_linker::<_, HasSelf<_>>(linker, |host| host)?;
    status::add_to_linker::<_, HasSelf<_>>(linker, |host| host)
}

impl log::Host for Host {
    fn log(&mut self, level: log::Level, message: String) {
        let level = match level {
            log::Level::Debug => Level::DEBUG,
            log::Level::Info => Level::INFO,
            log::Level::Warn => Level::WARN,
            log::Level::Error => Level::ERROR,
        };
        self.output.log(level, message.as_bytes());
    }

    fn last_words(&mut self, character: char) {
        self.output.last_words(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

impl Asker for Imports {
    fn granted(&self) -> Granted<'_> {
        self.grants.capabilities().with_pull_secrets(self.pull_secrets.as_ref())
    }

    fn note_question(&mut self) {
        self.has_asked = true;
    }
}

impl status::Host for Host {
    fn set_reason(&mut self, reason: String) {
        self.abi.remarks.reason = Some(reason);
    }
}

impl coverage::Host for Host {
    fn failed(&mut self, id: String) {
        if let Some(coverage) = &self.abi.coverage {
            coverage.note_failure(&id);
        }
    }
}

impl violations::Host for Host {
    fn report(&mut self, messages: Vec<String>) {
        self.abi.remarks.violations = messages;
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = &mut **self.abi.wasi.get_or_insert_with(|| {
            let mut table = ResourceTable::new();
            table.set_max_capacity(MAX_RESOURCES);
            Box::new((self.output.wasi().build(), table))
        });
        WasiCtxView { ctx, table }
    }
}
