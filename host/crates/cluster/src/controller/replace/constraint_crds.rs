//! This module keeps a CRD for the Constraints of each of Gatekeeper's templates.
//!
//! It deletes none. Each belongs to its template, so the garbage collector does that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use serde_json::Value;
use tokio::time::Instant;
use tollgate_api::json;
use tollgate_api::review::clip;
use tollgate_engine::load::followed::FollowedResource;
use tollgate_foreign::replace::{ConstraintCrd, Outcome, Replaceable, Standing};
use tollgate_objects::Object;

use crate::controller::error::{ControllerError, Doing};
use crate::controller::observe::{self, Observer, observe};
use crate::controller::pass::Pass;
use crate::controller::term::{Term, put};
use crate::follow::Filter;

/// How soon a CRD that is still missing is tried again.
const RETRY: Duration = Duration::from_secs(10);
const MAX_REFUSAL_BYTES: usize = 4 << 10;

pub struct ConstraintCrds {
    api: Api<DynamicObject>,
    stored: Observer<Arc<Value>>,
    /// By the template's UID.
    earlier: HashMap<String, Attempt>,
    in_this_pass: HashMap<String, Attempt>,
}

/// What came of comparing one generation of a template with one copy of its CRD. It spares a
/// second write where the API server has refused the first, or stores a schema in other words.
struct Attempt {
    generation: i64,
    is_broken: bool,
    stored: Option<Arc<Value>>,
    at: Instant,
    refusal: Option<String>,
}

impl ConstraintCrds {
    pub fn watch(client: &Client, engine: &Replaceable) -> Option<Self> {
        if !engine.owns(&format!("{}/v1beta1", ConstraintCrd::GROUP)) {
            return None;
        }
        let resource = ApiResource::erase::<CustomResourceDefinition>(&());
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let (label, value) = ConstraintCrd::LABEL;
        let document = move |crd: &DynamicObject| {
            let mut document = serde_json::to_value(crd).ok()?;
            // The items of a list do not say what they are.
            document["apiVersion"] = resource.api_version.as_str().into();
            document["kind"] = resource.kind.as_str().into();
            Some(Arc::new(document))
        };
        Some(Self {
            stored: observe(api.clone(), Filter::labelled(label, value), document),
            api,
            earlier: HashMap::new(),
            in_this_pass: HashMap::new(),
        })
    }

    pub async fn changed(&mut self) {
        observe::changed(Some(&mut self.stored)).await;
    }

    /// Ends a pass, and forgets the templates that it did not meet.
    pub fn forget_the_rest(&mut self) {
        self.earlier = std::mem::take(&mut self.in_this_pass);
    }

    /// Writes the template's CRD if it must, and adds how that stands to the template's `standing`.
    pub async fn keep(
        &mut self,
        term: &Term,
        template: &FollowedResource,
        object: &Object,
        standing: &mut Standing,
        pass: &mut Pass,
    ) {
        let name = format!("{}.{}", template.name, ConstraintCrd::GROUP);
        let listed = self.stored.borrow().objects.as_ref().map(|all| all.get(&name).cloned());
        let Some(stored) = listed else {
            standing.outcome = Outcome::Pending("the CRDs are not listed yet".into());
            return;
        };
        standing.is_defined = stored.as_deref().is_some_and(is_established);
        let is_broken = template.error.is_some();
        if is_broken && stored.is_none() {
            return;
        }
        let is_current = |it: &Attempt| {
            it.generation == template.generation
                && it.is_broken == is_broken
                && it.stored == stored
                && (stored.is_some() || it.at.elapsed() < RETRY)
        };
        let attempt = match self.earlier.remove(&template.uid).filter(is_current) {
            Some(attempt) => Some(attempt),
            None => pass.note(self.attempt(term, object, is_broken, stored.clone()).await),
        };
        match &attempt {
            _ if is_broken => {}
            Some(Attempt { refusal: Some(reason), .. }) => {
                standing.outcome = Outcome::Failed(clip(reason, MAX_REFUSAL_BYTES));
            }
            Some(_) if standing.is_defined => {}
            Some(_) => {
                standing.outcome = Outcome::Pending(format!("the CRD {name} is not established"));
                pass.again_in(RETRY);
            }
            None => standing.outcome = Outcome::Pending(format!("the CRD {name} is not written")),
        }
        self.in_this_pass.extend(attempt.map(|attempt| (template.uid.clone(), attempt)));
    }

    async fn attempt(
        &self,
        term: &Term,
        template: &Object,
        is_broken: bool,
        stored: Option<Arc<Value>>,
    ) -> Result<Attempt, ControllerError> {
        let template: Value = json::tree(template).unwrap_or_default();
        let metadata = &template["metadata"];
        let update = ConstraintCrd::of(&template).map(|mut crd| {
            if let Some(stored) = stored.as_deref().filter(|_| is_broken) {
                crd.keep_parameters_of(stored);
            }
            crd.update(stored.as_deref().cloned())
        });
        let refusal = match update {
            Ok(Some(crd)) if metadata["deletionTimestamp"].is_null() => {
                self.write(term, crd).await?
            }
            Ok(_) => None,
            Err(reason) => Some(reason.to_string()),
        };
        let generation = metadata["generation"].as_i64().unwrap_or_default();
        Ok(Attempt { generation, is_broken, stored, at: Instant::now(), refusal })
    }

    /// Returns why the API server refuses this CRD, if it does.
    async fn write(&self, term: &Term, crd: Value) -> Result<Option<String>, ControllerError> {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let crd: DynamicObject = match serde_json::from_value(crd) {
            Ok(crd) => crd,
            Err(error) => return Ok(Some(format!("its CRD is malformed: {error}"))),
        };
        term.check()?;
        match put(&self.api, &crd, false).await {
            Err(kube::Error::Api(status)) if [400, 413, 422].contains(&status.code) => {
                Ok(Some(format!("the API server refuses its CRD: {}", status.message)))
            }
            // The watch has yet to bring it, or it lacks the label. Either way it is not established
            // as far as the leader knows.
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => Ok(None),
            written => {
                written.doing("write", format_args!("CustomResourceDefinition {name}"))?;
                tracing::info!(kind = "CustomResourceDefinition", name, "written");
                Ok(None)
            }
        }
    }
}

fn is_established(crd: &Value) -> bool {
    let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    crd["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
}
