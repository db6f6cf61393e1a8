//! `Model` answers from three tables. The cluster's wins over that of the files, and that over the
//! built-in one.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::API_VERSION;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::kinds::{join, split};
use tollgate_api::review::Attributes;
use tollgate_kubernetes::{Kind, Schema};

use crate::discovery::Discovery;
use crate::served::Served;
use crate::table::{BUILT_IN, ModelError, SNAPSHOT_KIND, Stored, Table};
use crate::{definition, guess};

/// The only resources of different groups that the API server stores as one.
const SAME_OBJECTS: [(&str, &str); 2] = [("", "events"), ("events.k8s.io", "events")];

/// The default knows the built-in kinds. A clone is cheap.
#[derive(Clone, Default)]
pub struct Model {
    cluster: Option<Arc<Table>>,
    files: Option<Arc<Table>>,
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub plural: String,
    pub namespaced: bool,
    /// Whether the kind is unknown, and so taken to be namespaced with an English plural.
    pub is_guess: bool,
}

impl PartialEq for Model {
    fn eq(&self, other: &Self) -> bool {
        let same = |one: &Option<Arc<Table>>, other: &Option<Arc<Table>>| {
            one.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr) || one == other
        };
        same(&self.cluster, &other.cluster) && same(&self.files, &other.files)
    }
}

impl Model {
    pub fn of_cluster(discovery: Discovery) -> Self {
        Self { cluster: Some(Arc::new(discovery.0)), files: None }
    }

    /// Whether [`Self::learn`] takes documents of this kind.
    pub fn learns_from(api_version: &str, kind: &str) -> bool {
        match kind {
            "CustomResourceDefinition" => split(api_version).0 == "apiextensions.k8s.io",
            SNAPSHOT_KIND => api_version == API_VERSION,
            _ => false,
        }
    }

    /// Takes in a CRD or a snapshot, and passes over any other document.
    pub fn learn(&mut self, document: &Document) -> Result<(), ModelError> {
        if !Self::learns_from(&document.api_version, &document.kind) {
            return Ok(());
        }
        if document.kind == SNAPSHOT_KIND {
            self.absorb(Table::read(&document.json)?);
            return Ok(());
        }
        let definition = json::tree(&document.json);
        self.learn_definition(&definition.map_err(|it| ModelError::Definition(it.to_string()))?)
    }

    pub fn learn_definition(&mut self, definition: &Value) -> Result<(), ModelError> {
        self.absorb(definition::read(definition)?);
        Ok(())
    }

    /// Takes the plural and scope of an unknown kind from a request that the API server made.
    pub fn learn_request(&mut self, request: &Attributes, version: &str) {
        let api_version = join(&request.resource.group, version);
        let kind = &request.kind.kind;
        if !request.sub_resource.is_empty() || !self.resource(&api_version, kind).is_guess {
            return;
        }
        let mut table = Table::default();
        table.serve(vec![Served {
            group: request.resource.group.clone(),
            version: version.to_owned(),
            resource: request.resource.resource.clone(),
            sub_resource: String::new(),
            kind: kind.clone(),
            kind_version: api_version,
            namespaced: request.is_namespaced(),
            verbs: ["create", "update", "delete"].map(String::from).into(),
        }]);
        self.absorb(table);
    }

    /// This model with all that `other` has learnt from files.
    pub fn with_files_of(mut self, other: &Self) -> Self {
        match (&self.files, &other.files) {
            (_, None) => {}
            (None, files) => self.files.clone_from(files),
            (Some(_), Some(files)) => self.absorb(Table::clone(files)),
        }
        self
    }

    fn absorb(&mut self, table: Table) {
        Arc::make_mut(self.files.get_or_insert_default()).absorb(table);
    }

    fn tables(&self) -> impl Iterator<Item = &Table> + Clone {
        self.cluster.as_deref().into_iter().chain(self.files.as_deref()).chain([&*BUILT_IN])
    }

    /// The cluster's version, such as 34 for 1.34. None with neither a cluster nor a snapshot.
    pub fn minor_version(&self) -> Option<u32> {
        [&self.cluster, &self.files].into_iter().flatten().find_map(|table| table.minor_version)
    }

    /// The version of Kubernetes that the built-in table is from.
    pub fn built_in_minor_version() -> u32 {
        BUILT_IN.minor_version.unwrap_or_default()
    }

    /// Whether this is one of Kubernetes' own groups, whose kinds are Go's types and no CRD's.
    pub fn is_built_in(group: &str) -> bool {
        BUILT_IN.whole_groups.contains(group)
    }

    /// Whether a CRD or an aggregated API could serve this group. Their groups have a dot.
    pub fn is_custom(group: &str) -> bool {
        group.contains('.') && !Self::is_built_in(group)
    }

    /// Whether every resource of the group is known. A CRD's group has a dot in its name, so a
    /// group with none cannot gain resources later.
    pub fn knows_group(&self, group: &str) -> bool {
        !group.contains('.') || self.tables().any(|table| table.whole_groups.contains(group))
    }

    /// The groups of which any resource is known.
    pub fn groups(&self) -> BTreeSet<&str> {
        self.tables().flat_map(|table| table.served.keys()).map(String::as_str).collect()
    }

    /// Each version of every resource and subresource.
    pub fn resources(&self) -> impl Iterator<Item = &Served> {
        self.groups().into_iter().flat_map(|group| self.resources_of(group))
    }

    /// The same for one group. Each resource comes whole from the first table that has it.
    pub fn resources_of<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Served> + use<'a> {
        let tables: Vec<_> = self.tables().filter_map(|table| table.served.get(group)).collect();
        (0..tables.len()).flat_map(move |rank| {
            let earlier = tables[..rank].to_vec();
            let is_new = move |plural: &String| !earlier.iter().any(|it| it.contains_key(plural));
            tables[rank].iter().filter(move |(plural, _)| is_new(plural)).flat_map(|(_, all)| all)
        })
    }

    /// All that holds the same objects as this resource, itself included: what `matchPolicy:
    /// Equivalent` matches. Subresources are among them.
    pub fn equivalents(&self, group: &str, resource: &str) -> Vec<&Served> {
        let own = [(group, resource)];
        let same = if SAME_OBJECTS.contains(&own[0]) { &SAME_OBJECTS[..] } else { &own };
        let served = same.iter().filter_map(|(group, resource)| {
            self.tables().find_map(|table| table.served.get(*group)?.get(*resource))
        });
        served.flatten().collect()
    }

    /// The resource that stores objects of this kind, in any version.
    fn storing(&self, group: &str, kind: &str) -> Option<&Served> {
        let of_group = self.tables().filter_map(|table| table.served.get(group));
        let mut all = of_group.flat_map(|resources| resources.values().flatten());
        all.find(|served| served.kind == kind && served.sub_resource.is_empty())
    }

    /// The subresources that are sent this kind in place of their parent's.
    fn carrying<'a>(&'a self, group: &str, kind: &str) -> Vec<&'a Served> {
        let is_carried = |served: &&Served| {
            served.kind == kind
                && !served.sub_resource.is_empty()
                && split(&served.kind_version).0 == group
                && self.storing(group, kind).is_none_or(|own| own.resource != served.resource)
        };
        // No CRD can add such a kind.
        BUILT_IN.resources().filter(is_carried).collect()
    }

    /// For a kind that is sent to one subresource, the resource and that subresource. Many take a
    /// Scale, so it has none.
    pub fn parent(&self, group: &str, kind: &str) -> Option<(&str, &str)> {
        match self.carrying(group, kind)[..] {
            [only] => Some((&only.resource, &only.sub_resource)),
            _ => None,
        }
    }

    /// None unless the kind is known in this version.
    pub fn kind(&self, api_version: &str, kind: &str) -> Option<Kind> {
        let group = split(api_version).0;
        let served = self.storing(group, kind);
        let served = served.or_else(|| self.carrying(group, kind).first().copied())?;
        let schema = self.schema_name(api_version, kind).map(String::from);
        let has_version = |it: &&Served| it.kind == kind && it.kind_version == api_version;
        let is_known = schema.is_some()
            || self.equivalents(&served.group, &served.resource).iter().any(has_version);
        is_known.then(|| Kind {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: served.resource.clone(),
            namespaced: served.namespaced,
            schema,
        })
    }

    /// The plural and scope, which are the same in every version.
    pub fn resource(&self, api_version: &str, kind: &str) -> Resource {
        let group = split(api_version).0;
        match self.storing(group, kind).or_else(|| self.carrying(group, kind).first().copied()) {
            Some(served) => Resource {
                plural: served.resource.clone(),
                namespaced: served.namespaced,
                is_guess: false,
            },
            None => Resource { plural: guess::plural(kind), namespaced: true, is_guess: true },
        }
    }

    /// The name of a kind's schema.
    pub fn schema_name(&self, api_version: &str, kind: &str) -> Option<&str> {
        let name = self.tables().find_map(|table| table.roots.get(api_version)?.get(kind));
        name.map(String::as_str)
    }

    pub fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        self.stored(name)?.schema()
    }

    /// The same as JSON.
    pub fn schema_json(&self, name: &str) -> Option<&str> {
        Some(self.stored(name)?.json.get())
    }

    fn stored(&self, name: &str) -> Option<&Stored> {
        self.tables().find_map(|table| table.schemas.get(name)).map(|stored| &**stored)
    }
}
