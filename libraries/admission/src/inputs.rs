//! The values of `object`, `request`, `pod` and the other names, each worked out on first use.
//!
//! Conditions, validations and messages run in sessions of their own, as they have budgets of
//! their own. They share these inputs, so that each document is read only once for them all.

use std::cell::Cell;

use tollgate_cel::{
    Access, Arena, Decision, Error, Lookups, Map, POLICY_BUDGET, Result, Session, Value,
};

use crate::host::{Extensions, Host};
use crate::plan::Plan;
use crate::review::{Document, Review};

/// Where a Pod, a controller and a CronJob keep their pod.
pub const TEMPLATES: [&str; 3] = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
/// What Kubernetes hides of a Namespace's metadata from validations.
const HIDDEN_METADATA: [&str; 3] = ["managedFields", "ownerReferences", "selfLink"];

fn remembered<'a>(
    cell: &Cell<Option<Value<'a>>>,
    make: impl FnOnce() -> Result<Value<'a>>,
) -> Result<Value<'a>> {
    cell.get().map_or_else(|| make().inspect(|value| cell.set(Some(*value))), Ok)
}

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub plan: Plan<'a>,
    pub arena: &'a Arena,
    pub host: &'a dyn Host,
    /// Set where another engine runs the policy.
    pub extensions: Option<&'a dyn Extensions>,
    pub review: Review<'a>,
    pub params: Document<'a>,
    /// Unset for messages and annotations, which might otherwise reach it through a variable.
    pub has_authorizer: bool,
    /// Whether an expression has named the authorizer.
    pub used_authorizer: &'a Cell<bool>,
    pub namespace: &'a Cell<Option<Value<'a>>>,
}

impl<'a> Inputs<'a> {
    pub fn session(self, budget: u64) -> Session<'a> {
        Session::new(self.plan.program, self.arena.alloc(self), self.arena, budget)
    }

    /// The session for the messages of the validations that `earlier` evaluated.
    ///
    /// Kubernetes works out the variables anew for them, and charges again. That gives the same
    /// values unless they rest on the authorizer, and the charge matters only near the budget.
    pub fn message_session(self, earlier: Session<'a>) -> Session<'a> {
        let budget = POLICY_BUDGET.saturating_sub(earlier.spent());
        if self.used_authorizer.get() || earlier.spent() > POLICY_BUDGET / 100 {
            return self.session(budget);
        }
        earlier.continued(self.arena.alloc(self), budget)
    }

    pub fn note_failure(&self, check: std::fmt::Arguments) {
        match self.extensions {
            Some(extensions) => extensions.note_failure(check),
            None => self.host.note_failure(check),
        }
    }

    /// The string at a pointer into the envelope, or the empty one.
    pub fn envelope_text(&self, pointer: &str) -> Result<&'a str> {
        Ok(text_at(self.review.envelope.value()?, pointer))
    }

    /// A Namespace's own name is in its request's `namespace`, yet it is in none.
    fn namespace_object(&self) -> Result<Value<'a>> {
        let name = self.envelope_text("/namespace")?;
        let kind = (self.envelope_text("/kind/group")?, self.envelope_text("/kind/kind")?);
        if name.is_empty() || kind == ("", "Namespace") {
            return Ok(Value::Null);
        }
        let json = self.host.get("v1", "Namespace", None, name).map_err(Error::host)?;
        let json =
            json.ok_or_else(|| Error::host(format_args!("namespaces {name:?} not found")))?;
        let whole = Value::from_json(self.arena.alloc_slice_copy(&json), self.arena)?;
        let mut fields = Vec::new();
        for name in ["metadata", "spec", "status"] {
            let value =
                without(whole.field(name).unwrap_or(Value::Null), &HIDDEN_METADATA, self.arena)?;
            fields.push((Value::String(name), value));
        }
        Map::new(&fields, self.arena).map(Value::Map)
    }

    fn request_resource(&self) -> Result<Value<'a>> {
        let access = Access {
            group: self.envelope_text("/resource/group")?,
            resource: self.envelope_text("/resource/resource")?,
            subresource: self.envelope_text("/subResource")?,
            namespace: self.envelope_text("/namespace")?,
            name: self.envelope_text("/name")?,
            ..Access::default()
        };
        Ok(Value::resource_check(access, self.arena))
    }
}

impl<'a> tollgate_cel::Host<'a> for Inputs<'a> {
    fn input(&self, name: &str, arena: &'a Arena) -> Result<Value<'a>> {
        self.used_authorizer.update(|used| used || name.starts_with("authorizer"));
        match name {
            "object" => self.review.object.value(),
            "oldObject" => self.review.old_object.value(),
            "params" => self.params.value(),
            "pod" => Ok(pod(self.review.object.value()?).unwrap_or(Value::Null)),
            "request" => without(self.review.envelope.value()?, &["uid"], arena),
            "namespaceObject" => remembered(self.namespace, || self.namespace_object()),
            "authorizer" if self.has_authorizer => Ok(Value::authorizer(arena)),
            "authorizer.requestResource" if self.has_authorizer => self.request_resource(),
            _ => self.extensions.ok_or_else(|| Error::unbound(name))?.input(name, arena),
        }
    }

    fn call(&self, name: &str, arguments: &[Value<'a>], arena: &'a Arena) -> Result<Value<'a>> {
        let missing = || Error::host(format_args!("{name} is not available"));
        self.extensions.ok_or_else(missing)?.call(name, arguments, arena)
    }

    fn authorize(&self, access: &Access<'a>, arena: &'a Arena) -> Result<Decision<'a>> {
        let answer = self.host.authorize(access).map_err(Error::host)?;
        let error = answer.error.map(|error| &*arena.alloc_str(&error));
        Ok(Decision { allowed: answer.allowed, reason: arena.alloc_str(&answer.reason), error })
    }

    fn lookups(&self) -> Result<&dyn Lookups> {
        Ok(self.host)
    }
}

fn at<'a>(value: Value<'a>, pointer: &str) -> Option<Value<'a>> {
    pointer.split('/').skip(1).try_fold(value, Value::field)
}

fn text_at<'a>(value: Value<'a>, pointer: &str) -> &'a str {
    if let Some(Value::String(text)) = at(value, pointer) { text } else { "" }
}

fn without<'a>(value: Value<'a>, names: &[&str], arena: &'a Arena) -> Result<Value<'a>> {
    let mut entries = value.as_map().map_or(&[][..], Map::entries).to_vec();
    entries.retain(|(key, _)| !matches!(key, Value::String(key) if names.contains(key)));
    Map::new(&entries, arena).map(Value::Map)
}

fn pod(object: Value) -> Option<Value> {
    let group = text_at(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group);
    let template = match (group, text_at(object, "/kind")) {
        ("", "Pod") => TEMPLATES[0],
        ("", "ReplicationController")
        | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch", "Job") => TEMPLATES[1],
        ("batch", "CronJob") => TEMPLATES[2],
        _ => return None,
    };
    at(object, template)
}
