//! The host's side of the WIT interface `registry`.

use bytes::Bytes;
use futures_util::future::try_join_all;
use tollgate_api::review::Fault;
use wasmtime::component::HasSelf;

use self::bindings::tollgate::policy::registry;
use super::NAME;
use crate::capability::granted::{Asker, Interface, call};
use crate::runtime::State;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../../wit",
        inline: "package tollgate:host; world host { import tollgate:policy/registry@1.0.0; }",
        imports: { "tollgate:policy/registry": async | trappable },
    });
}

const MAX_IMAGES: usize = 256;
/// The host copies each answer for the guest, outside the guest's limit on memory.
const MAX_ANSWER_BYTES: usize = 64 << 20;

pub(in crate::capability) fn interface<A: Asker>() -> Interface<A> {
    Interface {
        name: "tollgate:policy/registry",
        capability: NAME,
        link: |linker| registry::add_to_linker::<_, HasSelf<_>>(linker, |state| state),
    }
}

impl<A: Asker> registry::Host for State<A> {
    async fn digests(&mut self, images: Vec<String>) -> wasmtime::Result<Vec<Option<String>>> {
        let asking = call(self, |granted| {
            let digest =
                move |image: String| async move { granted.registries().digest(&image).await };
            side_by_side(images.into_iter().map(digest))
        });
        Ok(asking.await?.into_iter().map(|digest| Some(digest?.to_string())).collect())
    }

    async fn manifest(&mut self, image: String) -> wasmtime::Result<Option<Vec<u8>>> {
        let asking = call(self, |granted| granted.registries().manifest(&image));
        Ok(asking.await?.map(Vec::from))
    }

    async fn config(
        &mut self,
        image: String,
        platform: String,
    ) -> wasmtime::Result<Option<Vec<u8>>> {
        let asking = call(self, |granted| granted.registries().config(&image, platform));
        Ok(asking.await?.map(Vec::from))
    }

    async fn verify(
        &mut self,
        checks: Vec<registry::Check>,
    ) -> wasmtime::Result<Vec<Option<Vec<u8>>>> {
        let asking = call(self, |granted| {
            let verify = move |it: registry::Check| {
                granted.registries().verify(it.image, it.signature_repository, it.trust, it.fresh)
            };
            side_by_side(checks.into_iter().map(verify))
        });
        let answers = asking.await?;
        if answers.iter().flatten().map(Bytes::len).sum::<usize>() > MAX_ANSWER_BYTES {
            let problem = "the images' attestations are over 64 MiB in all";
            return Err(Fault::Error(problem.into()).into());
        }
        Ok(answers.into_iter().map(|answer| answer.map(Vec::from)).collect())
    }
}

/// Awaits one call for each image. The first fault ends them all.
async fn side_by_side<T, F>(calls: impl ExactSizeIterator<Item = F>) -> Result<Vec<T>, Fault>
where
    F: Future<Output = Result<T, Fault>>,
{
    if calls.len() > MAX_IMAGES {
        return Err(Fault::Output(format!("one call asks about over {MAX_IMAGES} images")));
    }
    try_join_all(calls).await
}
