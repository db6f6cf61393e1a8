//! This module answers the calls that a Kubewarden module makes to its host.

use serde::Deserialize;
use serde_json::json;
use tollgate_api::json;
use tollgate_api::review::Fault;
use tracing::Level;
use wasmtime::Caller;

use super::failure::{Failure, Reply, parse, told};
use super::{certificates, images, objects};
use crate::guest::annotation::CAPABILITIES;
use crate::guest::linear;
use crate::lookup::Grants;
use crate::runtime::{Output, State, cpu};

/// Bounds the host's work on one question, such as hashing the certificates of a chain.
const MAX_QUESTION_BYTES: usize = 1 << 20;

/// The address and length of the binding, the namespace, the operation and the payload.
pub type Spans = (u32, u32, u32, u32, u32, u32, u32, u32);

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    level: String,
}

/// Returns the reply, or the error for the guest.
pub async fn call<A: Send>(
    caller: &mut Caller<'_, State<A>>,
    spans: Spans,
    grants: Grants,
) -> wasmtime::Result<Result<Vec<u8>, String>> {
    cpu::start_counting();
    let memory = linear::memory(caller)?.data(&*caller);
    let (a, b, c, d, e, f, g, h) = spans;
    let [binding, namespace, operation, payload] = [(a, b), (c, d), (e, f), (g, h)]
        .map(|(address, length)| linear::slice(memory, address, length));
    let binding = binding?;
    let payload = payload?.to_vec();
    let name = format!(
        "{:.100}/{:.100}",
        String::from_utf8_lossy(namespace?),
        String::from_utf8_lossy(operation?)
    );
    let answer = match &*name {
        _ if binding != b"kubewarden" || !CAPABILITIES.contains(&&*name) => {
            let error = format!(
                "Tollgate has no host capability {name}; it has {}",
                CAPABILITIES.join(", ")
            );
            caller.data().output.log(Level::WARN, error.as_bytes());
            Err(told(error))
        }
        "tracing/log" => crate::sized_work(payload.len(), || log(&payload, &caller.data().output)),
        name if payload.len() > MAX_QUESTION_BYTES => {
            Err(Fault::Output(format!("its call of {name} is over 1 MiB")).into())
        }
        "kubernetes/list_resources_all" | "kubernetes/list_resources_by_namespace" => {
            objects::list(&payload, &grants, caller.data().memory_limit()).await
        }
        name => caller.data().waiting(ask(name, &payload, &grants)).await,
    };
    match answer {
        Ok(reply) => Ok(Ok(reply)),
        Err(Failure::Told(error)) => Ok(Err(error)),
        Err(Failure::Fatal(fault)) => Err(fault.into()),
    }
}

async fn ask(name: &str, payload: &[u8], grants: &Grants) -> Reply {
    match name {
        "crypto/v1/is_certificate_trusted" => certificates::is_trusted(payload),
        "kubernetes/can_i" => objects::can_i(payload, grants).await,
        "kubernetes/get_resource" => objects::get(payload, grants).await,
        "net/v1/dns_lookup_host" => match grants.capabilities().addresses(parse(payload)?).await? {
            Some(ips) => Ok(json::bytes(&json!({"ips": parse::<Vec<String>>(&ips)?}))),
            None => Err(told("the host has no address")),
        },
        "oci/v1/verify" | "oci/v2/verify" => {
            images::verify(payload, grants.capabilities().registries()).await
        }
        name if let Some(part) = name.strip_prefix("oci/v1/") => {
            images::read(part, payload, grants.capabilities().registries()).await
        }
        name => Err(Fault::Error(format!("there is no host capability {name}")).into()),
    }
}

fn log(payload: &[u8], output: &Output) -> Reply {
    let level = match parse::<Event>(payload)?.level.as_str() {
        "error" => Level::ERROR,
        "warning" => Level::WARN,
        "trace" | "debug" => Level::DEBUG,
        _ => Level::INFO,
    };
    output.log(level, payload);
    Ok(Vec::new())
}
