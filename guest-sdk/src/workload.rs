//! The pod template of any workload, and when it may be denied or edited.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Request, Result, Verdict, allow, json};

/// A pod template or a container, and where it lies. It dereferences to the value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Located<T> {
    /// What was read.
    pub value: T,
    /// Where it was found.
    pub location: Location,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A place in a workload, for messages.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    shape: Shape,
    container: Option<(&'static str, usize)>,
}

impl Location {
    /// The place of the pod template in a workload of this kind. None for any other kind.
    #[doc(hidden)]
    pub fn of_template(api_version: &str, kind: &str) -> Option<Self> {
        Some(Self { shape: Shape::of_kind(api_version, kind)?, container: None })
    }

    /// The value, as found here.
    #[doc(hidden)]
    pub fn holding<T>(self, value: T) -> Located<T> {
        Located { value, location: self }
    }

    /// The path of a field here: `spec.template.spec.containers[0].image` for `image`.
    pub fn field(self, field: &str) -> String {
        let template = match self.shape {
            Shape::Pod => "",
            Shape::Controller | Shape::Job => "spec.template.",
            Shape::CronJob => "spec.jobTemplate.spec.template.",
        };
        match self.container {
            Some((list, index)) => format!("{template}spec.{list}[{index}].{field}"),
            None => format!("{template}{field}"),
        }
    }

    /// Joins this pod template's regular, init and ephemeral containers, each with its location.
    pub fn containers<C>(
        self,
        regular: Option<Vec<C>>,
        init: Option<Vec<C>>,
        ephemeral: Option<Vec<C>>,
    ) -> Vec<Located<C>> {
        let mut all = Vec::new();
        for (list, containers) in
            [("containers", regular), ("initContainers", init), ("ephemeralContainers", ephemeral)]
        {
            all.extend(containers.unwrap_or_default().into_iter().enumerate().map(
                |(index, value)| Located {
                    value,
                    location: Self { container: Some((list, index)), ..self },
                },
            ));
        }
        all
    }
}

/// Workloads: Pod, ReplicationController, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job and
/// CronJob. Any other object has no pod and no containers.
impl Request {
    /// The pod template as a `T`, which may name `metadata` and `spec`. A Pod is its own template.
    pub fn pod<'a, T: Deserialize<'a>>(&'a self) -> Result<Option<Located<T>>> {
        self.object.as_deref().map_or(Ok(None), template)
    }

    /// The pod template of the stored object.
    pub fn old_pod<'a, T: Deserialize<'a>>(&'a self) -> Result<Option<Located<T>>> {
        self.old_object.as_deref().map_or(Ok(None), template)
    }

    /// Every regular, init and ephemeral container, each as a `C`.
    pub fn containers<'a, C: Deserialize<'a>>(&'a self) -> Result<Vec<Located<C>>> {
        Ok(match self.pod::<Spec<ContainerLists<C>>>()? {
            Some(Located { value: Spec { spec: Some(lists) }, location }) => location.containers(
                lists.containers,
                lists.init_containers,
                lists.ephemeral_containers,
            ),
            _ => Vec::new(),
        })
    }

    /// Denies with all the violations, unless there are none or this is an UPDATE that leaves the
    /// pod spec as it was. An object older than the policy can thus be scaled, or shed a finalizer.
    pub fn judge_pod(&self, violations: impl IntoIterator<Item = String>) -> Result<Verdict> {
        let verdict = Verdict::from_violations(violations);
        Ok(if !verdict.allowed && self.keeps_pod_spec()? { allow() } else { verdict })
    }

    /// The pod template as JSON to edit, or `None` where a mutator must leave it alone:
    ///
    /// - in a workload other than a Pod that has a controller, which would undo the edit for ever;
    /// - on UPDATE of a Pod or a Job, where the spec is immutable;
    /// - on an UPDATE that leaves the template as it was, where an edit would start a rollout;
    /// - in a kubelet's mirror pod, since the pod that really runs would not change.
    pub fn pod_mut(&mut self) -> Result<Option<&mut Value>> {
        let Some(pointer) = self.editable_pod()? else { return Ok(None) };
        let template = self.object_mut()?.and_then(|object| object.pointer_mut(pointer));
        Ok(template.filter(|template| !template.is_null()))
    }

    /// Edits the pod template as a `T`, keeping all that `T` does not know. Where
    /// [`pod_mut`](Self::pod_mut) gives `None`, `change` is not called and so does this.
    pub fn edit_pod<T: Serialize + DeserializeOwned, R>(
        &mut self,
        change: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<Option<R>> {
        self.editable_pod()?.map_or(Ok(None), |pointer| self.edit_at(pointer, change))
    }

    /// Where the pod template lies, unless a mutator must leave it alone.
    fn editable_pod(&mut self) -> Result<Option<&'static str>> {
        let Some(shape) = self.object.as_deref().and_then(Shape::of) else { return Ok(None) };
        let pointer = match shape {
            Shape::Pod => "",
            Shape::Controller | Shape::Job => "/spec/template",
            Shape::CronJob => "/spec/jobTemplate/spec/template",
        };
        if let (Some(old), Some(new)) = (&self.old_object, &self.object) {
            if matches!(shape, Shape::Pod | Shape::Job) {
                return Ok(None);
            }
            let old = json::at(old, pointer);
            let new = json::at(new, pointer);
            if old == new || old.map(json::tree).transpose()? == new.map(json::tree).transpose()? {
                return Ok(None);
            }
        }
        // Metadata of the wrong shape marks nothing.
        let marks = self.current::<Marked>().ok().flatten().and_then(|object| object.metadata);
        let Marks { annotations, owner_references } = marks.unwrap_or_default();
        let is_marked = match shape {
            Shape::Pod => annotations.is_some_and(|all| all.mirror.is_some()),
            _ => owner_references.iter().flatten().any(|owner| owner.controller == Some(true)),
        };
        Ok((!is_marked).then_some(pointer))
    }

    fn keeps_pod_spec(&self) -> Result<bool> {
        let Some(old) = self.old_pod::<Spec<Value>>()? else { return Ok(false) };
        Ok(self.pod::<Spec<Value>>()?.is_some_and(|new| new.spec == old.spec))
    }
}

pub(crate) fn is_pod(object: &[u8]) -> bool {
    Shape::of(object) == Some(Shape::Pod)
}

pub(crate) fn is_mirror(pod: &Value) -> bool {
    !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null()
}

/// The pod template in a workload's JSON.
pub fn template<'a, T: Deserialize<'a>>(object: &'a [u8]) -> Result<Option<Located<T>>> {
    let Some(shape) = Shape::of(object) else { return Ok(None) };
    let what = "the workload";
    let template = match shape {
        Shape::Pod => Some(json::read(what, object)?),
        Shape::Controller | Shape::Job => {
            json::read::<Spec<Template<T>>>(what, object)?.spec.and_then(|spec| spec.template)
        }
        Shape::CronJob => json::read::<Spec<JobTemplate<T>>>(what, object)?
            .spec
            .and_then(|spec| spec.job_template?.spec?.template),
    };
    Ok(template.map(|value| Located { value, location: Location { shape, container: None } }))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Pod,
    Controller,
    Job,
    CronJob,
}

impl Shape {
    fn of(object: &[u8]) -> Option<Self> {
        let mut header = Header::default();
        // The visitor stops as soon as it has both fields, which serde_json reports as an error.
        _ = serde_json::Deserializer::from_slice(object).deserialize_map(&mut header);
        Self::of_kind(&header.api_version?.0, &header.kind?.0)
    }

    fn of_kind(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version.split_once('/').map_or("", |(group, _)| group), kind) {
            ("", "Pod") => Some(Self::Pod),
            ("", "ReplicationController")
            | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") => {
                Some(Self::Controller)
            }
            ("batch", "Job") => Some(Self::Job),
            ("batch", "CronJob") => Some(Self::CronJob),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct Header<'a> {
    api_version: Option<Text<'a>>,
    kind: Option<Text<'a>>,
}

impl<'a> Visitor<'a> for &mut Header<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while (self.api_version.is_none() || self.kind.is_none())
            && let Some(Text(key)) = members.next_key()?
        {
            match &*key {
                "apiVersion" => self.api_version = members.next_value()?,
                "kind" => self.kind = members.next_value()?,
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Marked {
    metadata: Option<Marks>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marks {
    annotations: Option<Annotations>,
    owner_references: Option<Vec<Owner>>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Owner {
    controller: Option<bool>,
}

#[derive(Deserialize)]
struct Spec<T> {
    spec: Option<T>,
}

#[derive(Deserialize)]
struct Template<T> {
    template: Option<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobTemplate<T> {
    job_template: Option<Spec<Template<T>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerLists<C> {
    containers: Option<Vec<C>>,
    init_containers: Option<Vec<C>>,
    ephemeral_containers: Option<Vec<C>>,
}
