//! `Pages` lists one kind, a page at a time, and gives each object once.
//!
//! The API server forgets a list after some minutes. The list then starts again, so a digest of
//! each name is kept in order to pass over the objects that were already given.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use kube::api::{ApiResource, ListParams};
use kube::{Api, Client};

use crate::client::ClusterError;
use crate::raw::Raw;

const PAGE_SIZE: u32 = 200;
const MAX_RESTARTS: u32 = 10;

pub struct Pages {
    api: Api<Raw>,
    /// None after the last page.
    next: Option<ListParams>,
    given: HashSet<u64>,
    hasher: RandomState,
    restarts: u32,
    /// How many objects the API server says are still to come.
    pub remaining: u64,
}

impl Pages {
    pub(crate) fn new(
        client: &Client,
        resource: &ApiResource,
        namespace: Option<&str>,
        labels: &str,
    ) -> Self {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        };
        Self {
            api,
            next: Some(ListParams::default().limit(PAGE_SIZE).labels(labels)),
            given: HashSet::new(),
            hasher: RandomState::new(),
            restarts: 0,
            remaining: 0,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Raw>>, ClusterError> {
        let Some(mut params) = self.next.take() else { return Ok(None) };
        let mut list = match self.api.list(&params).await {
            Err(kube::Error::Api(status)) if status.code == 410 && self.restarts < MAX_RESTARTS => {
                params.continue_token = None;
                self.restarts += 1;
                self.api.list(&params).await?
            }
            listed => listed?,
        };
        self.remaining = list.metadata.remaining_item_count.map_or(0, i64::unsigned_abs);
        let token = list.metadata.continue_.filter(|token| !token.is_empty());
        self.next = token.map(|token| params.continue_token(&token));
        list.items.retain(|each| {
            self.given.insert(self.hasher.hash_one((each.namespace(), each.name())))
        });
        Ok(Some(list.items))
    }
}
