//! A `Table` is what one source says of the API: a cluster, some files, or the built-in table.
//!
//! `tollgate snapshot` prints a table as an APIModel document, and the built-in one is such a
//! document too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tollgate_api::config::API_VERSION;
use tollgate_kubernetes::Schema;

use crate::served::Served;

pub const SNAPSHOT_KIND: &str = "APIModel";

/// `make generated` takes this from a kube-apiserver that has every API turned on.
pub static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    let table = Table::read(include_bytes!("../built-in.json"));
    let mut table = table.expect("a test reads the built-in table");
    table.serve(own_resources());
    table
});

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("the {SNAPSHOT_KIND} is damaged ({0}); make it again with `tollgate snapshot`")]
    Snapshot(serde_json::Error),
    #[error("the CustomResourceDefinition is not valid: {0}")]
    Definition(String),
    #[error("the API server's description of its kinds cannot be read: {0}")]
    Discovery(String),
}

#[derive(Clone, Default, PartialEq)]
pub struct Table {
    pub minor_version: Option<u32>,
    /// By group, and then by plural: each version of the resource and of its subresources.
    pub served: BTreeMap<String, BTreeMap<String, Vec<Served>>>,
    /// The groups of which `served` has every resource. A CRD tells of only one.
    pub whole_groups: BTreeSet<String>,
    /// The name of each kind's schema, by API version and then by kind.
    pub roots: BTreeMap<String, BTreeMap<String, String>>,
    pub schemas: BTreeMap<String, Arc<Stored>>,
}

/// A schema as text, which is what a guest is given. The host parses only those that it uses.
#[derive(Deserialize, Serialize)]
#[serde(transparent)]
pub struct Stored {
    pub json: Box<RawValue>,
    #[serde(skip)]
    parsed: OnceLock<Option<Arc<Schema>>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    api_version: String,
    kind: String,
    minor_version: Option<u32>,
    resources: Vec<Served>,
    kinds: BTreeMap<String, BTreeMap<String, String>>,
    schemas: BTreeMap<String, Arc<Stored>>,
}

impl Stored {
    pub fn schema(&self) -> Option<Arc<Schema>> {
        let parse = || serde_json::from_str(self.json.get()).ok().map(Arc::new);
        self.parsed.get_or_init(parse).clone()
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        self.json.get() == other.json.get()
    }
}

impl Table {
    pub fn read(json: &[u8]) -> Result<Self, ModelError> {
        let snapshot: Snapshot = serde_json::from_slice(json).map_err(ModelError::Snapshot)?;
        let mut table = Self {
            minor_version: snapshot.minor_version,
            whole_groups: snapshot.resources.iter().map(|it| it.group.clone()).collect(),
            roots: snapshot.kinds,
            schemas: snapshot.schemas,
            ..Self::default()
        };
        table.serve(snapshot.resources);
        Ok(table)
    }

    /// The JSON of an APIModel.
    pub fn write(&self) -> Vec<u8> {
        tollgate_api::json::bytes(&Snapshot {
            api_version: API_VERSION.into(),
            kind: SNAPSHOT_KIND.into(),
            minor_version: self.minor_version,
            resources: self.resources().cloned().collect(),
            kinds: self.roots.clone(),
            schemas: self.schemas.clone(),
        })
    }

    pub fn resources(&self) -> impl Iterator<Item = &Served> {
        self.served.values().flat_map(BTreeMap::values).flatten()
    }

    /// Replaces all that was known of each of these resources.
    pub fn serve(&mut self, mut resources: Vec<Served>) {
        resources.sort();
        for served in &resources {
            self.served.entry(served.group.clone()).or_default().remove(&served.resource);
        }
        for served in resources {
            let of_group = self.served.entry(served.group.clone()).or_default();
            of_group.entry(served.resource.clone()).or_default().push(served);
        }
    }

    pub fn define(&mut self, schemas: BTreeMap<String, Schema>) {
        for (name, schema) in schemas {
            let json = serde_json::value::to_raw_value(&schema).expect("a schema is JSON");
            self.schemas.insert(name, Arc::new(Stored { json, parsed: OnceLock::new() }));
        }
    }

    /// Adds all of `newer`, which wins where the two differ.
    pub fn absorb(&mut self, newer: Self) {
        self.serve(newer.resources().cloned().collect());
        self.minor_version = newer.minor_version.or(self.minor_version);
        self.whole_groups.extend(newer.whole_groups);
        for (api_version, kinds) in newer.roots {
            self.roots.entry(api_version).or_default().extend(kinds);
        }
        self.schemas.extend(newer.schemas);
    }
}

/// Tollgate's own resources, which are known without their CRDs.
fn own_resources() -> Vec<Served> {
    let (group, version) = tollgate_api::kinds::split(API_VERSION);
    let own = |(kind, namespaced): (&str, bool)| Served {
        group: group.into(),
        version: version.into(),
        resource: crate::guess::plural(kind),
        sub_resource: String::new(),
        kind: kind.into(),
        kind_version: API_VERSION.into(),
        namespaced,
        verbs: ["create", "update", "delete"].map(String::from).into(),
    };
    [
        ("Policy", false),
        ("NamespacedPolicy", true),
        ("PolicyException", true),
        ("PolicyOverlay", false),
    ]
    .map(own)
    .into()
}
