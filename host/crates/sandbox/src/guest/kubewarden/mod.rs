//! This module speaks Kubewarden's protocol: JSON in and out, over waPC or standard streams.

mod capabilities;
mod certificates;
mod command;
mod failure;
mod images;
mod objects;
mod selectors;
mod wapc;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::json;
use tollgate_api::review::{Fault, Request, Verdict};
use wasmtime::{Instance, Store};
use wasmtime_wasi::I32Exit;

use self::command::Command;
use self::wapc::Wapc;
use super::linear::{self, Nulls};
use super::{Context, ModuleError};
use crate::runtime::Sandbox;

pub enum KubewardenGuest {
    Wapc(Wapc),
    Command(Command),
}

#[derive(Clone, Copy)]
enum Operation {
    Validate,
    ValidateSettings,
}

#[derive(Deserialize)]
struct SettingsReply {
    valid: bool,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    accepted: bool,
    message: Option<String>,
    code: Option<u16>,
    mutated_object: Option<Box<RawValue>>,
    audit_annotations: Option<BTreeMap<String, String>>,
    warnings: Option<Vec<String>>,
}

impl KubewardenGuest {
    pub fn wapc(sandbox: &Sandbox, wasm: &[u8]) -> Result<Self, ModuleError> {
        let module = sandbox.compile(wasm).map_err(ModuleError::Compile)?;
        Wapc::link(&module).map(Self::Wapc).map_err(ModuleError::Contract)
    }

    pub fn command(sandbox: &Sandbox, wasm: &[u8]) -> Result<Self, ModuleError> {
        let module = sandbox.compile(wasm).map_err(ModuleError::Compile)?;
        Command::link(&module).map(Self::Command).map_err(ModuleError::Contract)
    }

    pub async fn check_settings(&self, context: &Context, deadline: Instant) -> Result<(), Fault> {
        let settings = context.settings.to_vec();
        let SettingsReply { valid, message } =
            self.call(context, deadline, Operation::ValidateSettings, settings).await?;
        let refusal = || Fault::Settings(message.unwrap_or("the module gives no reason".into()));
        valid.then_some(()).ok_or_else(refusal)
    }

    pub async fn admit(
        &self,
        context: &Context,
        deadline: Instant,
        (phase, is_raw): (Phase, bool),
        request: &Request,
    ) -> Result<Verdict, Fault> {
        let input = match is_raw {
            true => linear::raw_input(request, Some(&context.settings)),
            false => linear::input(
                ("request", request),
                Nulls::Dropped,
                Some(("settings", &context.settings)),
            ),
        };
        let reply: Reply = self.call(context, deadline, Operation::Validate, input).await?;
        let patch = match reply.mutated_object.filter(|_| reply.accepted) {
            Some(mutated) => crate::sized_work(request.size() + mutated.get().len(), || {
                difference(request, mutated.get().as_bytes())
            })?,
            None => None,
        };
        if patch.is_some() && phase != Phase::Mutate {
            return Ok(linear::unpermitted_change());
        }
        Ok(Verdict {
            reason: None,
            violations: Vec::new(),
            allowed: reply.accepted,
            message: reply.message,
            code: reply.code,
            warnings: reply.warnings.unwrap_or_default(),
            audit_annotations: reply.audit_annotations.into_iter().flatten().collect(),
            patch,
        })
    }

    async fn call<R: DeserializeOwned>(
        &self,
        context: &Context,
        deadline: Instant,
        operation: Operation,
        input: Vec<u8>,
    ) -> Result<R, Fault> {
        let reply = match self {
            Self::Wapc(guest) => guest.call(context, deadline, operation, input).await?.into(),
            Self::Command(guest) => guest.call(context, deadline, operation, input).await?,
        };
        serde_json::from_slice(&reply).map_err(|error| Fault::Output(error.to_string()))
    }
}

/// The patch from the request's object to `mutated`; none if they are equal.
fn difference(request: &Request, mutated: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
    let Some(object) = &request.object else {
        return Err(Fault::Patch("the request has no object".into()));
    };
    let patch = json_patch::diff(&json::tree(object)?, &json::tree(mutated)?);
    Ok((!patch.is_empty()).then(|| json::bytes(&patch)))
}

/// Runs the export `name`, if there is one. An exit with status 0 counts as a normal return.
async fn start<T: Send>(
    store: &mut Store<T>,
    instance: Instance,
    name: &str,
) -> wasmtime::Result<()> {
    let Some(function) = instance.get_func(&mut *store, name) else { return Ok(()) };
    let Err(error) = function.typed::<(), ()>(&*store)?.call_async(store, ()).await else {
        return Ok(());
    };
    match error.downcast_ref() {
        Some(I32Exit(0)) => Ok(()),
        Some(I32Exit(code)) => Err(Fault::Error(format!("it exited with status {code}")).into()),
        None => Err(error),
    }
}
