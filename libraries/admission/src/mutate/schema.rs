//! What a merge needs to know about one place in an object, from our table or from a CRD.

use serde_json::Value as Json;

use super::built_in;

#[derive(Clone, Copy)]
pub enum Schema<'s> {
    /// A list and its items share one place.
    BuiltIn { kind: &'s str, parent: &'s str, field: &'s str },
    /// An OpenAPI schema. The `metadata` of a resource is Kubernetes' own, whatever that says.
    Custom { node: &'s Json, is_resource: bool },
}

impl<'s> Schema<'s> {
    pub fn built_in(kind: &'s str) -> Self {
        Self::BuiltIn { kind, parent: "", field: "" }
    }

    pub fn of_definition(definition: &'s Json, version: &str) -> Option<Self> {
        let version =
            definition["spec"]["versions"].as_array()?.iter().find(|it| it["name"] == version)?;
        Some(Self::Custom { node: version["schema"].get("openAPIV3Schema")?, is_resource: true })
    }

    fn custom(node: &'s Json) -> Self {
        Self::Custom { node, is_resource: node["x-kubernetes-embedded-resource"] == true }
    }

    pub fn field(self, name: &'s str) -> Self {
        match self {
            Self::BuiltIn { kind, field, .. } => Self::BuiltIn { kind, parent: field, field: name },
            Self::Custom { is_resource: true, .. } if name == "metadata" => {
                Self::built_in("").field(name)
            }
            Self::Custom { node, .. } => {
                Self::custom(node["properties"].get(name).unwrap_or(&node["additionalProperties"]))
            }
        }
    }

    /// Whether the schema names this field. Kubernetes looks for atomic values only below those.
    pub fn declares(self, name: &str) -> bool {
        match self {
            Self::BuiltIn { .. } => true,
            Self::Custom { node, is_resource } => {
                node["properties"].get(name).is_some() || (is_resource && name == "metadata")
            }
        }
    }

    pub fn item(self) -> Self {
        match self {
            Self::BuiltIn { .. } => self,
            Self::Custom { node, .. } => Self::custom(&node["items"]),
        }
    }

    /// For a map or a struct.
    pub fn is_atomic(self) -> bool {
        match self {
            Self::BuiltIn { kind, field, .. } => built_in::is_atomic(kind, field),
            Self::Custom { node, .. } => node["x-kubernetes-map-type"] == "atomic",
        }
    }

    /// The fields that identify an item of a list. A set has none, and an atomic list gives `None`.
    pub fn list_keys(self) -> Option<Vec<&'s str>> {
        match self {
            Self::BuiltIn { kind, parent, field } => {
                built_in::list_keys(kind, parent, field).map(Vec::from)
            }
            Self::Custom { node, .. } => match node["x-kubernetes-list-type"].as_str()? {
                "set" => Some(Vec::new()),
                "map" => node["x-kubernetes-list-map-keys"]
                    .as_array()?
                    .iter()
                    .map(Json::as_str)
                    .collect(),
                _ => None,
            },
        }
    }

    pub fn key_default(self, key: &str) -> Option<Json> {
        match self {
            Self::BuiltIn { .. } => built_in::key_default(key),
            Self::Custom { node, .. } => node["items"]["properties"][key].get("default").cloned(),
        }
    }

    /// Whether a value has the type that a CRD gives this place.
    pub fn admits(self, value: &Json) -> bool {
        let Self::Custom { node, .. } = self else { return true };
        match node["type"].as_str() {
            Some("object") => value.is_object(),
            Some("array") => value.is_array(),
            Some("string") => value.is_string(),
            Some("boolean") => value.is_boolean(),
            Some("integer" | "number") => value.is_number(),
            _ => true,
        }
    }
}
