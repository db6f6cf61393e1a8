//! A `Mutator` is a mutator's kind and spec, which are checked as Gatekeeper checks those.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Result;
use crate::change::{Change, split_image};
use crate::external::{ExternalData, Provider};
use crate::location::{self, Node};
use crate::plan::Plan;
use crate::walk::Step;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mutator {
    kind: Kind,
    #[serde(default)]
    apply_to: Vec<ApplyTo>,
    location: String,
    parameters: Parameters,
    /// The one that `externalData` names.
    provider: Option<Provider>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Kind {
    Assign,
    AssignImage,
    AssignMetadata,
    ModifySet,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ApplyTo {
    groups: Vec<String>,
    versions: Vec<String>,
    kinds: Vec<String>,
    #[serde(default)]
    operations: Vec<Applied>,
}

/// A mutator is sent no DELETE or CONNECT, so naming one selects nothing.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum Applied {
    Create,
    Update,
    Delete,
    Connect,
    #[serde(rename = "*")]
    Any,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Parameters {
    path_tests: Vec<PathTest>,
    assign: Option<Assigned>,
    assign_domain: String,
    assign_path: String,
    assign_tag: String,
    operation: Option<SetOperation>,
    values: Option<Values>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PathTest {
    sub_path: String,
    condition: Condition,
}

#[derive(Deserialize, PartialEq)]
enum Condition {
    MustExist,
    MustNotExist,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Assigned {
    /// Some(Null) if it is written as null.
    #[serde(default, deserialize_with = "present")]
    value: Option<Value>,
    from_metadata: Option<FromMetadata>,
    external_data: Option<ExternalData>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FromMetadata {
    field: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum SetOperation {
    Merge,
    Prune,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Values {
    from_list: Vec<Value>,
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Assigned {
    fn change(&self) -> Result<Change> {
        let field = self.from_metadata.as_ref().map(|it| it.field.as_str());
        match (&self.value, field, &self.external_data) {
            (Some(value), None, None) => Ok(Change::Set(value.clone())),
            (None, Some("name"), None) => Ok(Change::SetToName),
            (None, Some("namespace"), None) => Ok(Change::SetToNamespace),
            (None, Some(_), None) => Err("fromMetadata.field is name or namespace".into()),
            (None, None, Some(data)) => data.check().map(|()| Change::External(data.clone())),
            _ => Err("assign needs either a value, fromMetadata or externalData".into()),
        }
    }
}

impl Mutator {
    pub fn applies_to(&self, group: &str, version: &str, kind: &str, is_new: bool) -> bool {
        let operation = if is_new { Applied::Create } else { Applied::Update };
        let fits = |it: &ApplyTo| {
            it.groups.iter().any(|it| it == group)
                && it.versions.iter().any(|it| it == version)
                && it.kinds.iter().any(|it| it == kind)
                && (it.operations.is_empty()
                    || it.operations.iter().any(|it| *it == Applied::Any || *it == operation))
        };
        self.apply_to.is_empty() || self.apply_to.iter().any(fits)
    }

    pub fn plan(&self) -> Result<Plan> {
        let nodes = location::parse(&self.location)?;
        let change = self.change()?;
        self.check_location(&nodes, &change)?;
        let mut steps: Vec<_> =
            nodes.iter().map(|node| Step { node: node.clone(), must_exist: None }).collect();
        for PathTest { sub_path, condition } in &self.parameters.path_tests {
            let tested = location::parse(sub_path)?;
            let wanted = *condition == Condition::MustExist;
            require(nodes.starts_with(&tested), "a subPath must be the start of the location")?;
            let earlier = steps[tested.len() - 1].must_exist.replace(wanted);
            require(earlier != Some(!wanted), "one subPath has both conditions")?;
        }
        let mut below_a_missing_one = steps.iter().skip_while(|it| it.must_exist != Some(false));
        require(
            below_a_missing_one.all(|step| step.must_exist != Some(true)),
            "a subPath must exist below one that must not",
        )?;
        // An existing label or annotation is never changed.
        if let (Kind::AssignMetadata, Some(last)) = (self.kind, steps.last_mut()) {
            last.must_exist = Some(false);
        }
        require(
            self.provider.is_some() == matches!(change, Change::External(_)),
            "externalData and a provider go together",
        )?;
        Ok(Plan { steps, change, provider: self.provider.clone() })
    }

    fn change(&self) -> Result<Change> {
        let Parameters {
            assign, assign_domain, assign_path, assign_tag, operation, values, ..
        } = &self.parameters;
        let image = [assign_domain, assign_path, assign_tag].map(String::clone);
        let has_image = image.iter().any(|part| !part.is_empty());
        require(
            operation.is_none() || self.kind == Kind::ModifySet,
            "only a ModifySet has parameters.operation",
        )?;
        Ok(match (self.kind, assign, values, has_image) {
            (Kind::Assign | Kind::AssignMetadata, Some(assigned), None, false) => {
                assigned.change()?
            }
            (Kind::AssignImage, None, None, true) => {
                require(
                    split_image(&format!("{assign_domain}/"))[0] == assign_domain,
                    "assignDomain needs a dot or a port",
                )?;
                require(split_image(assign_tag)[2] == assign_tag, "assignTag starts with : or @")?;
                let [domain, _, tag] = split_image(assign_path);
                require(
                    tag.is_empty() && (domain.is_empty() || !assign_domain.is_empty()),
                    "assignPath holds a domain or a tag",
                )?;
                Change::Image(image)
            }
            (Kind::ModifySet, None, Some(Values { from_list }), false) => match operation {
                Some(SetOperation::Prune) => Change::Prune(from_list.clone()),
                _ => Change::Merge(from_list.clone()),
            },
            _ => return Err("the parameters are not those of this kind of mutator".into()),
        })
    }

    fn check_location(&self, nodes: &[Node], change: &Change) -> Result<()> {
        let is = |node: &Node, name: &str| matches!(node, Node::Field(own) if own == name);
        if self.kind == Kind::AssignMetadata {
            let is_entry = matches!(nodes, [root, map, Node::Field(_)] if is(root, "metadata") && (is(map, "labels") || is(map, "annotations")));
            require(is_entry, "the location must be one label or annotation")?;
            require(
                !matches!(change, Change::External(data) if !data.is_by_username()),
                "externalData.dataSource must be Username",
            )?;
            return require(
                !matches!(change, Change::Set(value) if !value.is_string()),
                "the value must be a string",
            );
        }
        require(!self.apply_to.is_empty(), "applyTo must name the kinds to mutate")?;
        require(!is(&nodes[0], "metadata"), "only AssignMetadata may change metadata")?;
        match (nodes, change) {
            ([.., Node::Item { key, .. }, last], _) => {
                require(!is(last, key), "the key of a list's item cannot be changed")
            }
            ([.., Node::Item { key, value }], change) => {
                let has_key = matches!(change, Change::Set(item) if value.is_some() && item.get(key) == value.as_ref());
                require(
                    has_key,
                    "a location that ends in a list's item needs a value with that item's key",
                )
            }
            _ => Ok(()),
        }
    }
}
