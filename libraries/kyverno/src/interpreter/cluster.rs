//! What rules ask of the host: look-ups, access checks, the time and random numbers.

use std::borrow::Cow;
use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use tollgate_cel::{Arena, Value};

use super::api_path::ApiPath;
use super::code::Node;
use super::error::{Result, fault, invalid};
use super::host::Host;
use super::jmespath::{self, Ambient, Evaluator};
use super::json::{self, Json};
use super::plan::{Header, Tables, group_of};
use crate::document::resource_key;

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";
pub const BINDING_KINDS: [&str; 2] = ["RoleBinding", "ClusterRoleBinding"];

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub arena: &'a Arena,
    pub host: &'a dyn Host,
    pub header: &'a Header,
    pub tables: Tables<'a>,
}

#[derive(Clone, Copy)]
pub enum RoleKind {
    Role,
    ClusterRole,
}

impl RoleKind {
    /// The field of `request` that lists those of the user.
    pub fn field(self) -> &'static str {
        match self {
            Self::Role => "roles",
            Self::ClusterRole => "clusterRoles",
        }
    }
}

/// The namespace and the name of the service account that has this user name.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

impl<'a> Cluster<'a> {
    pub fn eval(&self, node: Node<'a>, value: Value<'a>) -> Result<Value<'a>> {
        let ambient = Ambient {
            now: &|| self.host.now(),
            random: &|| self.host.random(),
            tables: self.tables,
        };
        Evaluator { arena: self.arena, ambient }.eval(node, value)
    }

    /// Evaluates JMESPath on one value.
    pub fn search(&self, expression: &str, value: Value<'a>) -> Result<Value<'a>> {
        let tree = jmespath::parse(expression, self.arena)?;
        self.eval(Node::written(self.arena, |writer| jmespath::write(writer, tree))?, value)
    }

    pub fn kind(self, group: &str, resource: &str) -> Option<&'a str> {
        let key = resource_key(group, resource);
        self.header.kinds.iter().find(|(own, _)| *own == key).map(|(_, kind)| kind.as_str())
    }

    fn known_kind(self, api_version: &str, resource: &str) -> Result<&'a str> {
        self.kind(group_of(api_version), resource).ok_or_else(|| {
            fault(format!("{resource} of {api_version} is not among what the rules name"))
        })
    }

    /// The empty namespace is that of a cluster-scoped object.
    pub fn find(
        self,
        api_version: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value<'a>>> {
        let kind = self.known_kind(api_version, resource)?;
        let namespace = Some(namespace).filter(|it| !it.is_empty());
        let found = self.host.get(api_version, kind, namespace, name).map_err(fault)?;
        found.map(|found| json::read_copy(&found, self.arena)).transpose()
    }

    /// The same, where it is an error that there is no such object.
    pub fn get(
        self,
        api_version: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Value<'a>> {
        let found = self.find(api_version, resource, namespace, name)?;
        found.ok_or_else(|| invalid(format!("{resource} {name:?} not found")))
    }

    /// The object or the list at a `urlPath`.
    pub fn read(self, url_path: &str) -> Result<Value<'a>> {
        let path = ApiPath::parse(url_path).map_err(fault)?;
        match path.name {
            Some(name) => self.get(&path.api_version, path.resource, path.namespace, name),
            None => self.list(&path),
        }
    }

    pub fn list(self, path: &ApiPath) -> Result<Value<'a>> {
        let kind = self.known_kind(&path.api_version, path.resource)?;
        let namespace = Some(path.namespace).filter(|it| !it.is_empty());
        let limit = limit(path)?;
        let mut items = Vec::new();
        for object in self.host.list(&path.api_version, kind, namespace).map_err(fault)? {
            if Some(items.len()) == limit {
                break;
            }
            let object = json::read_copy(&object, self.arena)?;
            if path.parameters().all(|(name, selector)| is_selected(object, name, selector)) {
                items.push(object);
            }
        }
        let fields = [
            ("apiVersion", json::string(&path.api_version, self.arena)),
            ("kind", json::string(&format!("{kind}List"), self.arena)),
            ("items", json::list(items, self.arena)),
        ];
        Ok(json::map(fields, self.arena))
    }

    /// The SubjectAccessReview with this spec, once it is answered.
    pub fn review(self, spec: Value) -> Result<Value<'a>> {
        let spec = json::to_tree(spec)?;
        let access = tollgate_sdk::authorizer::check(&spec).map_err(fault)?;
        let review = serde_json::json!({"spec": spec, "status": {"allowed": access.allowed}});
        json::from_tree(&review, self.arena)
    }

    pub fn namespace_labels(self, name: &str) -> Result<Value<'a>> {
        if name.is_empty() {
            return Ok(Value::Null);
        }
        let found = self.host.get("v1", "Namespace", None, name).map_err(fault)?;
        let found = found.ok_or_else(|| fault(format!("the Namespace {name} is not found")))?;
        Ok(json::read_copy(&found, self.arena)?.at("metadata").at("labels"))
    }

    /// The names of what the user is bound to. That of a Role is `NAMESPACE:NAME`.
    pub fn roles(self, user: Value<'a>, wanted: RoleKind) -> Result<Value<'a>> {
        let username = user.at("username").text();
        let account = service_account(username).map(|(_, name)| name);
        let mut bindings = Vec::new();
        for subject in user.at("groups").texts().chain([username]).chain(account) {
            for kind in BINDING_KINDS {
                let found = self.host.find(RBAC, kind, "/subjects/name", subject);
                bindings.append(&mut found.map_err(fault)?);
            }
        }
        let mut roles = BTreeSet::new();
        for binding in bindings {
            let binding = json::read_copy(&binding, self.arena)?;
            let home = binding.at("metadata").at("namespace").text();
            let name = binding.at("roleRef").at("name").text();
            if !binding.at("subjects").items().iter().any(|it| is_user(*it, home, user)) {
                continue;
            }
            roles.extend(match (wanted, binding.at("roleRef").at("kind").text()) {
                (RoleKind::Role, "Role") => Some(format!("{home}:{name}")),
                (RoleKind::ClusterRole, "ClusterRole") => Some(name.to_owned()),
                _ => None,
            });
        }
        Ok(json::list(roles.iter().map(|role| json::string(role, self.arena)), self.arena))
    }
}

/// `home` is the namespace of the subject's binding.
fn is_user(subject: Value, home: &str, user: Value) -> bool {
    let name = subject.at("name").text();
    let username = user.at("username").text();
    match subject.at("kind").text() {
        "ServiceAccount" => {
            let namespace = subject.at("namespace").as_text().unwrap_or(home);
            service_account(username) == Some((namespace, name))
        }
        "Group" => user.at("groups").texts().any(|group| group == name),
        _ => name == username,
    }
}

/// As to the API server, 0 means no limit.
fn limit(path: &ApiPath) -> Result<Option<usize>> {
    let Some((_, text)) = path.parameters().find(|(name, _)| *name == "limit") else {
        return Ok(None);
    };
    let limit = text.parse().map_err(|_| invalid(format!("the limit {text:?} is no number")))?;
    Ok(Some(limit).filter(|limit| *limit > 0))
}

/// Whether the object passes one parameter of a URL. Only a selector can leave it out.
fn is_selected(object: Value, parameter: &str, selector: &str) -> bool {
    let value_of: for<'v> fn(Value<'v>, &str) -> Option<Cow<'v, str>> = match parameter {
        "labelSelector" => {
            |object, key| object.at("metadata").at("labels").field(key).and_then(json::scalar_text)
        }
        "fieldSelector" => |object, key| {
            Some(json::scalar_text(key.split('.').fold(object, Json::at)).unwrap_or_default())
        },
        _ => return true,
    };
    let holds = |term: &str| {
        let signs = [("!=", false), ("==", true), ("=", true), (" notin", false), (" in", true)];
        match signs.iter().find_map(|(sign, wanted)| Some((term.split_once(sign)?, *wanted))) {
            Some(((key, listed), wanted)) => {
                let mut listed = listed.trim_matches([' ', '(', ')']).split(',');
                let value = value_of(object, key.trim());
                value.is_some_and(|value| listed.any(|it| it.trim() == value)) == wanted
            }
            None => {
                value_of(object, term.trim_start_matches('!')).is_some() != term.starts_with('!')
            }
        }
    };
    let selector = percent_decode_str(selector).decode_utf8_lossy().replace('+', " ");
    let mut is_in_set = false;
    let ends_term = |letter| {
        is_in_set = letter == '(' || (is_in_set && letter != ')');
        letter == ',' && !is_in_set
    };
    selector.split(ends_term).map(str::trim).filter(|term| !term.is_empty()).all(holds)
}
