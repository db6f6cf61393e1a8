//! This module keeps two writes that conflict from both passing when they arrive at once.
//!
//! It concerns a validator that looks up the kind that it judges, as one for unique hosts does. The
//! write must pass among the stored objects, and also among those that this replica has just
//! admitted. Since it must pass both, a write that is never stored cannot let another one in.

use std::sync::{Mutex, PoisonError};

use tokio::time::Instant;
use tollgate_api::json;
use tollgate_api::review::{Fault, Request, Verdict};
use tollgate_objects::{Hold, Object, Store};

use crate::policy::Policy;

/// The holds on one request's write. They are withdrawn unless the request is allowed.
#[derive(Default)]
pub struct Holds(Mutex<Vec<Hold>>);

impl Holds {
    pub(crate) fn keep(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(Hold::keep);
    }

    pub(super) async fn admit(
        &self,
        policy: &Policy,
        request: &Request,
        deadline: Instant,
    ) -> Result<Verdict, Fault> {
        let Some((store, write)) = write_to_its_store(policy, request) else {
            return policy.admit(request, deadline).await;
        };
        // Held before the policy runs. An earlier write is then either held or stored, and a later
        // one sees this.
        if !request.is_dry_run() {
            let hold = store.hold(write.clone());
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(hold);
        }
        let earlier = store.earlier_than(&write);
        let verdict = policy.admit(request, deadline).await?;
        let writes = earlier.objects();
        if !verdict.allowed || writes.is_empty() {
            return Ok(verdict);
        }
        policy.admit_after(store.kind.clone(), writes, request, deadline).await
    }
}

/// The object that the request would put in one of the policy's stores.
fn write_to_its_store<'a>(policy: &'a Policy, request: &Request) -> Option<(&'a Store, Object)> {
    let attributes = &request.attributes;
    let is_a_write = !policy.is_off_the_record() && attributes.sub_resource.is_empty();
    let object = request.object.as_ref().filter(|_| is_a_write)?;
    let is_of_its_kind = |store: &Store| {
        let api_version = || serde_json::from_slice(json::member(object, "apiVersion")?).ok();
        store.kind.kind == attributes.kind.kind && api_version() == Some(&*store.kind.api_version)
    };
    let mut stores = policy.grants()?.stores().iter();
    let store = stores.find(|store| store.is_watched && is_of_its_kind(store))?;
    let namespace = if attributes.is_namespaced() { &attributes.namespace } else { "" };
    Some((store, Object::new(namespace, &request.name(), object)))
}
