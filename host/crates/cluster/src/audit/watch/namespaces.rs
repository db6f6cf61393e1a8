//! `Namespaces` keeps the harness's Namespaces current, and tells which have changed in a way that a
//! policy could notice.

use std::collections::HashMap;

use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_engine::harness::Cluster;

use crate::ClusterError;
use crate::audit::{document, namespaces};
use crate::follow::Event;
use crate::raw::Raw;

#[derive(Default)]
pub struct Namespaces {
    /// For each, a digest of its labels and annotations, and the last list that had it.
    known: HashMap<String, (Digest, u32)>,
    listing: u32,
    pub is_listed: bool,
}

impl Namespaces {
    /// Returns the name of a Namespace that is new or has changed. It fails if they may not be listed
    /// at the start, since every selector would then be a guess.
    pub fn take(
        &mut self,
        event: Event<Raw>,
        cluster: &mut Cluster,
    ) -> Result<Option<String>, ClusterError> {
        match event {
            Event::Item(object) | Event::Applied(object) => return Ok(self.learn(&object, cluster)),
            Event::Deleted(object) => {
                self.known.remove(object.name());
                cluster.forget_namespace(object.name());
            }
            Event::Listing => self.listing += 1,
            Event::Listed => {
                self.is_listed = true;
                let gone = self.known.extract_if(|_, (_, listing)| *listing != self.listing);
                gone.for_each(|(name, _)| cluster.forget_namespace(&name));
            }
            Event::Broken { error, .. } if !self.is_listed => return Err(error),
            Event::Broken { .. } | Event::Resumed => {}
        }
        Ok(None)
    }

    fn learn(&mut self, object: &Raw, cluster: &mut Cluster) -> Option<String> {
        let document = document(object, &namespaces());
        cluster.learn(&document);
        let metadata = json::member(&document.json, "metadata").unwrap_or_default();
        let parts = ["labels", "annotations"].map(|it| json::member(metadata, it).unwrap_or(b"{}"));
        let digest = Digest::of(parts.concat());
        let before = self.known.insert(object.name().to_owned(), (digest, self.listing));
        before.is_none_or(|(known, _)| known != digest).then(|| object.name().to_owned())
    }
}
