//! A `Place` is the schema of one place in an object, and leads to those of the places below it.
//!
//! A reference is followed only when something is asked of it, since a guest pays for each schema
//! that it fetches.

use std::cell::OnceCell;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::{Kinds, ListType, MapType, Schema};

/// How the names of Kubernetes' own definitions begin. A CRD's begins with its group, reversed.
const BUILT_IN: [&str; 4] = [
    "io.k8s.api.",
    "io.k8s.apimachinery.",
    "io.k8s.apiextensions-apiserver.",
    "io.k8s.kube-aggregator.",
];

static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::default);

/// One step from a value to a value within it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// To a member of a map.
    Key(String),
    /// To an item of a list.
    Index(usize),
}

/// The schema of one place in an object. Where the model knows nothing, it admits anything.
pub struct Place<'s> {
    kinds: &'s dyn Kinds,
    /// What the parent says of this place, which may only be a reference.
    site: &'s Schema,
    target: OnceCell<Option<Arc<Schema>>>,
    is_built_in: bool,
    /// Whether a schema above keeps the fields that it does not declare.
    is_within_open: bool,
}

impl<'s> Place<'s> {
    /// The root of an object of this kind. None if the model has no schema for it.
    pub fn root(kinds: &'s dyn Kinds, api_version: &str, kind: &str) -> Option<Self> {
        Self::named(kinds, &kinds.kind(api_version, kind)?.schema?)
    }

    /// The root of an object whose schema has this name.
    pub fn named(kinds: &'s dyn Kinds, name: &str) -> Option<Self> {
        Some(Self {
            kinds,
            site: &ANYTHING,
            target: Some(kinds.schema(name)?).into(),
            is_built_in: is_go_type(name),
            is_within_open: false,
        })
    }

    /// The root of `object`, by its own `apiVersion` and `kind`.
    pub fn root_of(kinds: &'s dyn Kinds, object: &Value) -> Option<Self> {
        Self::root(kinds, object["apiVersion"].as_str()?, object["kind"].as_str()?)
    }

    /// The schema here, with any reference followed.
    pub fn schema(&self) -> &Schema {
        let target = self.target.get_or_init(|| self.kinds.schema(self.site.reference.as_deref()?));
        target.as_deref().unwrap_or(self.site)
    }

    /// Whether the model says nothing of this place, and so of none below it.
    pub fn is_unknown(&self) -> bool {
        std::ptr::eq(self.schema(), &*ANYTHING)
    }

    /// Whether the API server decodes this place into one of its own Go types.
    pub fn is_built_in(&self) -> bool {
        self.is_built_in
    }

    /// The place of a member of the map that is here.
    pub fn field(&self, name: &str) -> Place<'_> {
        let schema = self.schema();
        self.below(schema.properties.get(name).or(schema.additional_properties.as_deref()))
    }

    /// The place of each item of the list that is here.
    pub fn item(&self) -> Place<'_> {
        self.below(self.schema().items.as_deref())
    }

    /// Calls `visit` with the place that `path` leads to.
    pub fn at<T>(&self, path: &[Step], visit: impl FnOnce(&Place) -> T) -> T {
        match path {
            [] => visit(self),
            [Step::Key(name), rest @ ..] => self.field(name).at(rest, visit),
            [Step::Index(_), rest @ ..] => self.item().at(rest, visit),
        }
    }

    fn below<'b>(&'b self, site: Option<&'b Schema>) -> Place<'b> {
        let site = site.unwrap_or(&ANYTHING);
        let is_built_in = site.reference.as_deref().map_or(self.is_built_in, is_go_type);
        Place {
            kinds: self.kinds,
            site,
            target: OnceCell::new(),
            is_built_in,
            is_within_open: self.is_open() && !is_built_in,
        }
    }

    fn is_open(&self) -> bool {
        self.is_within_open || self.schema().preserves_unknown_fields
    }

    /// Whether the schema has this field by name.
    pub fn declares(&self, name: &str) -> bool {
        self.schema().properties.contains_key(name)
    }

    /// Whether the map that is here has a fixed set of fields, and this is not one of them.
    pub fn lacks(&self, name: &str) -> bool {
        let schema = self.schema();
        let is_implied =
            schema.embedded_resource && matches!(name, "apiVersion" | "kind" | "metadata");
        let is_fixed = !schema.properties.is_empty() && schema.additional_properties.is_none();
        is_fixed && !self.is_open() && !is_implied && !self.declares(name)
    }

    /// Whether the map that is here can only be replaced whole.
    pub fn is_atomic(&self) -> bool {
        self.site.map_type.or(self.schema().map_type) == Some(MapType::Atomic)
    }

    /// The fields that identify an item of the list that is here. A set has none, and a list that
    /// can only be replaced whole gives None.
    pub fn list_keys(&self) -> Option<&[String]> {
        let schema = self.schema();
        match schema.list_type? {
            ListType::Set => Some(&[]),
            ListType::Map => Some(&schema.list_map_keys),
            ListType::Atomic => None,
        }
    }

    /// The value that the schema gives this place when it is left out.
    pub fn default_value(&self) -> Option<&Value> {
        self.site.default.as_ref()
    }
}

/// Whether the schema of this name is a Go type's, even one newer than the table, and not a CRD's.
pub fn is_go_type(definition: &str) -> bool {
    BUILT_IN.iter().any(|prefix| definition.starts_with(prefix))
}

/// Writes a path as Kubernetes does in its messages: `spec.containers[0].name`.
pub(crate) fn field_path(path: &[Step]) -> String {
    let mut text = String::new();
    for step in path {
        match step {
            Step::Key(name) if text.is_empty() => text += name,
            Step::Key(name) => text.extend([".", name]),
            Step::Index(index) => text += &format!("[{index}]"),
        }
    }
    text
}
