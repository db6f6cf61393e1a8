//! This module is the host's side of the `lookup` and `index` interfaces.
//!
//! They are linked by hand, since generated bindings would copy each object once more on its way
//! into the guest.

use bytes::Bytes;
use tollgate_api::config::LookupKind;
use tollgate_api::review::Fault;
use tollgate_objects::Object;
use wasmtime::component::Linker;

use super::imports::{Host, Imports};

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut lookup = linker.instance("tollgate:policy/lookup@1.0.0")?;
    lookup.func_wrap_async("get", |mut store, (api_version, kind, namespace, name)| {
        let kind = LookupKind { api_version, kind };
        Box::new(async move { Ok((get(store.data_mut(), kind, namespace, name).await?,)) })
    })?;
    lookup.func_wrap_async("list", |mut store, (api_version, kind, namespace)| {
        let kind = LookupKind { api_version, kind };
        Box::new(async move { Ok((list(store.data_mut(), kind, namespace).await?,)) })
    })?;
    let mut index = linker.instance("tollgate:policy/index@1.0.0")?;
    index.func_wrap_async("find", |mut store, (api_version, kind, pointer, value)| {
        let kind = LookupKind { api_version, kind };
        Box::new(async move { Ok((find(store.data_mut(), kind, pointer, value).await?,)) })
    })
}

pub async fn get(
    host: &mut Host,
    kind: LookupKind,
    namespace: Option<String>,
    name: String,
) -> Result<Option<Bytes>, Fault> {
    host.abi.has_asked = true;
    let Imports { grants, home, .. } = &host.abi;
    if namespace.is_some() {
        return Ok(grants.get(&kind.api_version, &kind.kind, namespace.as_deref(), &name)?);
    }
    let finding = host.waiting(grants.find(kind, name, home.as_ref()));
    Ok(finding.await?)
}

async fn list(
    host: &mut Host,
    kind: LookupKind,
    namespace: Option<String>,
) -> Result<Vec<Bytes>, Fault> {
    host.abi.has_asked = true;
    let found = host.abi.grants.list(&kind.api_version, &kind.kind, namespace.as_deref())?;
    hand_over(host, found).await
}

async fn find(
    host: &mut Host,
    kind: LookupKind,
    pointer: String,
    value: String,
) -> Result<Vec<Bytes>, Fault> {
    host.abi.has_asked = true;
    let searching = host.waiting(host.abi.grants.search(kind, pointer, value));
    let found = searching.await?;
    hand_over(host, found).await
}

async fn hand_over(host: &mut Host, objects: Vec<Object>) -> Result<Vec<Bytes>, Fault> {
    let making_room = host.make_room(objects.iter().map(|object| object.len()).sum());
    making_room.await?;
    Ok(objects.iter().map(Bytes::from).collect())
}
