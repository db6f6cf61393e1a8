//! A rule's `mutate`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conditions::Conditions;
use super::context::ContextEntry;
use super::reader::{Refusal, check_each, exactly_one};
use super::values::{Inert, Json};

const CHANGES: &str = "patchStrategicMerge, patchesJson6902, foreach";

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Mutation {
    pub patch_strategic_merge: Option<Json>,
    pub patches_json6902: Option<String>,
    pub foreach: Option<Vec<MutateEach>>,
    /// Refused, by [`super::Rule::unsupported`].
    pub targets: Option<Json>,
    /// It is about `targets`.
    pub mutate_existing_on_policy_update: Inert<bool>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MutateEach {
    pub list: String,
    pub order: Option<Order>,
    #[serde(default)]
    pub context: Vec<ContextEntry>,
    #[serde(default)]
    pub preconditions: Conditions,
    pub patch_strategic_merge: Option<Json>,
    pub patches_json6902: Option<String>,
    pub foreach: Option<Vec<MutateEach>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Order {
    Ascending,
    Descending,
}

/// What a mutation, or one turn of its `foreach`, does.
pub enum Change<'a> {
    Merge(&'a Json),
    /// The operations of a JSON Patch, in YAML.
    Operations(&'a str),
    Each(&'a [MutateEach]),
}

impl Mutation {
    pub fn change(&self) -> Result<Change<'_>, Refusal> {
        Change::of(&self.patch_strategic_merge, &self.patches_json6902, &self.foreach)
    }

    pub(super) fn has_json_patch(&self) -> bool {
        self.patches_json6902.is_some()
            || self.foreach.iter().flatten().any(MutateEach::has_json_patch)
    }
}

impl MutateEach {
    pub fn change(&self) -> Result<Change<'_>, Refusal> {
        Change::of(&self.patch_strategic_merge, &self.patches_json6902, &self.foreach)
    }

    /// Adds its context entries, and those of the loops within it.
    pub(super) fn gather_entries<'a>(&'a self, entries: &mut Vec<&'a ContextEntry>) {
        entries.extend(&self.context);
        self.foreach.iter().flatten().for_each(|inner| inner.gather_entries(entries));
    }

    fn has_json_patch(&self) -> bool {
        self.patches_json6902.is_some() || self.foreach.iter().flatten().any(Self::has_json_patch)
    }
}

impl<'a> Change<'a> {
    fn of(
        merge: &'a Option<Json>,
        operations: &'a Option<String>,
        each: &'a Option<Vec<MutateEach>>,
    ) -> Result<Self, Refusal> {
        let alternatives = [
            merge.as_ref().map(Self::Merge),
            operations.as_deref().map(Self::Operations),
            each.as_deref().map(Self::Each),
        ];
        exactly_one(alternatives, CHANGES)
    }

    pub(super) fn check(self) -> Result<(), Refusal> {
        let Self::Each(loops) = self else { return Ok(()) };
        check_each("foreach", loops, |each| {
            check_each("context", &each.context, ContextEntry::check)?;
            each.change()?.check()
        })
    }

    /// See [`super::Rule::check_document`].
    pub(super) fn check_document(self) -> Result<(), Refusal> {
        match self {
            Self::Merge(patch) => {
                check_metadata(&patch.tree()).map_err(|it| it.below("patchStrategicMerge"))
            }
            Self::Operations(_) => Ok(()),
            Self::Each(loops) => {
                check_each("foreach", loops, |each| each.change()?.check_document())
            }
        }
    }
}

/// Refuses a label or an annotation that is not a string, which no API server would accept.
fn check_metadata(patch: &Value) -> Result<(), Refusal> {
    for field in ["labels", "annotations"] {
        for (key, value) in patch["metadata"][field].as_object().into_iter().flatten() {
            // A null removes the key, and a key that begins as a condition does is never written.
            let is_written = !value.is_null() && !key.starts_with(['(', '<']);
            if is_written && !value.is_string() {
                let field = format!("metadata.{field}.{key}");
                return Err(Refusal::new(&field, "must be a string; put its value in quotes"));
            }
        }
    }
    for field in ["spec", "jobTemplate", "template"] {
        if let Some(inner) = patch.get(field) {
            check_metadata(inner).map_err(|refusal| refusal.below(field))?;
        }
    }
    Ok(())
}
