//! This module is the host's side of the `inventory` interface.

use bytes::Bytes;
use tollgate_api::config::LookupKind;
use tollgate_api::review::Fault;
use tollgate_objects::Object;
use wasmtime::component::{ComponentType, Linker, Lower};

use super::imports::{Host, Listing};
use super::lookups;
use crate::lookup::Grants;

const PAGE_BYTES: usize = 32 << 10;
const FIRST_PAGE_OBJECTS: usize = 16;
/// One for each loop that a guest may have within another, before it pays for listing again.
const MAX_LISTINGS: usize = 4;

#[derive(ComponentType, Lower)]
#[component(record)]
struct GrantedKind {
    #[component(name = "api-version")]
    api_version: String,
    kind: String,
    plural: String,
}

type Page = (Vec<(String, Bytes)>, bool);

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut inventory = linker.instance("tollgate:policy/inventory@1.0.0")?;
    inventory.func_wrap("kinds", |mut store, ()| Ok((kinds(store.data_mut())?,)))?;
    inventory.func_wrap("namespaces", |mut store, (api_version, kind)| {
        Ok((namespaces(store.data_mut(), LookupKind { api_version, kind })?,))
    })?;
    inventory.func_wrap_async("get", |mut store, (api_version, kind, namespace, name)| {
        let kind = LookupKind { api_version, kind };
        Box::new(async move { Ok((get(store.data_mut(), kind, namespace, name).await?,)) })
    })?;
    inventory.func_wrap("page", |mut store, (api_version, kind, namespace, after)| {
        Ok((page(store.data_mut(), LookupKind { api_version, kind }, namespace, after)?,))
    })
}

fn is_hidden(grants: &Grants, namespace: &str) -> bool {
    grants.rights().confined_to.as_ref().is_some_and(|own| own != namespace)
}

fn kinds(host: &mut Host) -> Result<Vec<GrantedKind>, Fault> {
    host.abi.has_asked = true;
    let mut kinds = Vec::new();
    for store in host.abi.grants.stores() {
        let LookupKind { api_version, kind } = store.kind.clone();
        let plural = store.read(|objects| objects.plural.clone())?;
        kinds.push(GrantedKind { api_version, kind, plural });
    }
    Ok(kinds)
}

fn namespaces(host: &mut Host, kind: LookupKind) -> Result<Vec<String>, Fault> {
    host.abi.has_asked = true;
    let objects = host.abi.grants.list(&kind.api_version, &kind.kind, None)?;
    let mut rest = &objects[..];
    let mut namespaces = Vec::new();
    while let Some((namespace, _)) = rest.first().map(Object::names) {
        rest = &rest[rest.partition_point(|object| object.names().0 == namespace)..];
        namespaces.push(namespace.into());
    }
    Ok(namespaces)
}

async fn get(
    host: &mut Host,
    kind: LookupKind,
    namespace: String,
    name: String,
) -> Result<Option<Bytes>, Fault> {
    let place = if kind == LookupKind::namespaces() { &name } else { &namespace };
    if is_hidden(&host.abi.grants, place) {
        return Ok(None);
    }
    lookups::get(host, kind, Some(namespace).filter(|it| !it.is_empty()), name).await
}

fn page(
    host: &mut Host,
    kind: LookupKind,
    namespace: String,
    after: String,
) -> Result<Page, Fault> {
    host.abi.has_asked = true;
    if is_hidden(&host.abi.grants, &namespace) {
        return Ok(Page::default());
    }
    // A rule that names a kind's map asks for its first page, only to learn that it exists. So that
    // page is small, and the whole kind is listed only for a loop that goes on.
    if after.is_empty() {
        let LookupKind { api_version, kind } = &kind;
        let count = FIRST_PAGE_OBJECTS + 1;
        let first = host.abi.grants.list_first(api_version, kind, Some(&namespace), count)?;
        return Ok(page_of(&first, FIRST_PAGE_OBJECTS));
    }
    let listings = &mut host.abi.listings;
    let listing = match listings.iter().position(|it| it.kind == kind && it.namespace == namespace)
    {
        Some(index) => listings.remove(index),
        None => {
            let objects = host.abi.grants.list(&kind.api_version, &kind.kind, Some(&namespace))?;
            Listing { kind, namespace, objects }
        }
    };
    let rest = &listing.objects[listing.objects.partition_point(|it| it.names().1 <= &*after)..];
    let page = page_of(rest, usize::MAX);
    listings.truncate(MAX_LISTINGS - 1);
    listings.insert(0, listing);
    Ok(page)
}

/// As many of the first objects as fit, up to `count`.
fn page_of(objects: &[Object], count: usize) -> Page {
    let mut bytes = 0;
    let fitting = objects.iter().take(count).take_while(|object| {
        let is_first = bytes == 0;
        bytes += object.len();
        is_first || bytes <= PAGE_BYTES
    });
    let page: Vec<_> = fitting.map(|object| (object.names().1.into(), object.into())).collect();
    let has_more = page.len() < objects.len();
    (page, has_more)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_ends_at_its_count_or_its_size_and_says_whether_more_follow() {
        let sized = |bytes: usize| Object::new("shop", "web", &vec![b' '; bytes]);
        for (sizes, count, expected) in [
            (&[10, 10][..], 2, (2, false)),
            (&[10, 10, 10], 2, (2, true)),
            (&[10, PAGE_BYTES], 2, (1, true)),
            (&[2 * PAGE_BYTES], 2, (1, false)),
            (&[], 2, (0, false)),
        ] {
            let objects: Vec<_> = sizes.iter().copied().map(sized).collect();
            let (page, has_more) = page_of(&objects, count);
            assert_eq!((page.len(), has_more), expected, "{sizes:?}");
        }
    }
}
