//! What rules ask of the cluster, put as look-ups and access checks.

use percent_encoding::percent_decode_str;
use tollgate_cel::{Arena, Value};

use crate::error::{Result, fault, invalid};
use crate::host::Host;
use crate::json::{self, Json};

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub arena: &'a Arena,
    pub host: &'a dyn Host,
    /// The kind of each resource, by `plural.group`. A guest has no discovery.
    pub kinds: Value<'a>,
}

impl<'a> Cluster<'a> {
    pub fn kind(self, group: &str, resource: &str) -> Option<&'a str> {
        self.kinds
            .at(format!("{}.{group}", resource.to_lowercase()).trim_end_matches('.'))
            .as_text()
    }

    fn known_kind(self, api_version: &str, resource: &str) -> Result<&'a str> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        self.kind(group, resource).ok_or_else(|| {
            fault(format!("the kind of {resource} in {api_version} is not in settings.kinds"))
        })
    }

    pub fn get(
        self,
        api_version: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Value<'a>> {
        let (kind, namespace) =
            (self.known_kind(api_version, resource)?, Some(namespace).filter(|it| !it.is_empty()));
        let found = self.host.get(api_version, kind, namespace, name).map_err(fault)?;
        json::read_copy(
            &found.ok_or_else(|| invalid(format!("{resource} {name:?} not found")))?,
            self.arena,
        )
    }

    /// `query` is that of a URL, with selectors or nothing.
    pub fn list(
        self,
        api_version: &str,
        resource: &str,
        namespace: &str,
        query: &str,
    ) -> Result<Value<'a>> {
        let (kind, namespace) =
            (self.known_kind(api_version, resource)?, Some(namespace).filter(|it| !it.is_empty()));
        let mut items = Vec::new();
        for object in self.host.list(api_version, kind, namespace).map_err(fault)? {
            let object = json::read_copy(&object, self.arena)?;
            items.extend(is_selected(object, query)?.then_some(object));
        }
        let [api_version, kind] =
            [api_version, &format!("{kind}List")].map(|it| json::string(it, self.arena));
        Ok(json::map(
            [("apiVersion", api_version), ("kind", kind), ("items", json::list(items, self.arena))],
            self.arena,
        ))
    }

    /// What a GET of this path would give.
    pub fn at(self, url: &str) -> Result<Value<'a>> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let parts: Vec<_> = path.trim().trim_matches('/').split('/').collect();
        let (api_version, rest) = match parts[..] {
            ["api", version, ref rest @ ..] => (version.to_owned(), rest),
            ["apis", group, version, ref rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        match *rest {
            [resource] => self.list(&api_version, resource, "", query),
            [resource, name] => self.get(&api_version, resource, "", name),
            ["namespaces", namespace, resource] => {
                self.list(&api_version, resource, namespace, query)
            }
            ["namespaces", namespace, resource, name] => {
                self.get(&api_version, resource, namespace, name)
            }
            _ => Err(fault(format!("{url:?} names neither an object nor a list of them"))),
        }
    }

    /// The SubjectAccessReview with this spec, once it is answered.
    pub fn review(self, spec: Value) -> Result<Value<'a>> {
        let spec = json::to_tree(spec)?;
        let access = tollgate_sdk::authorizer::check(&spec).map_err(fault)?;
        json::from_tree(
            &serde_json::json!({"spec": spec, "status": {"allowed": access.allowed}}),
            self.arena,
        )
    }

    pub fn namespace_labels(self, name: &str) -> Result<Value<'a>> {
        if name.is_empty() {
            return Ok(Value::Null);
        }
        let found = self.host.get("v1", "Namespace", None, name).map_err(fault)?;
        let found = found.ok_or_else(|| fault(format!("the Namespace {name} is not found")))?;
        Ok(json::read_copy(&found, self.arena)?.at("metadata").at("labels"))
    }

    /// The names of what the user is bound to. `wanted` is `Role` or `ClusterRole`.
    pub fn roles(self, user: Value<'a>, wanted: &str) -> Result<Value<'a>> {
        let name = user.at("username").text();
        let account =
            name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let mut roles = std::collections::BTreeSet::new();
        for subject_name in
            user.at("groups").texts().chain([name]).chain(account.map(|(_, name)| name))
        {
            for kind in ["RoleBinding", "ClusterRoleBinding"] {
                for binding in
                    self.host.find(RBAC, kind, "/subjects/name", subject_name).map_err(fault)?
                {
                    let binding = json::read_copy(&binding, self.arena)?;
                    let (home, role) =
                        (binding.at("metadata").at("namespace").text(), binding.at("roleRef"));
                    let is_user = |subject: &Value| match (
                        subject.at("kind").text(),
                        subject.at("name").text(),
                    ) {
                        ("ServiceAccount", named) => {
                            account
                                == Some((subject.at("namespace").as_text().unwrap_or(home), named))
                        }
                        ("Group", named) => user.at("groups").texts().any(|group| group == named),
                        (_, named) => named == name,
                    };
                    if role.at("kind").text() == wanted
                        && binding.at("subjects").items().iter().any(is_user)
                    {
                        let role = role.at("name").text();
                        roles.insert(if wanted == "Role" {
                            format!("{home}:{role}")
                        } else {
                            role.into()
                        });
                    }
                }
            }
        }
        Ok(json::list(roles.iter().map(|role| json::string(role, self.arena)), self.arena))
    }
}

fn is_selected(object: Value, query: &str) -> Result<bool> {
    let mut is_selected = true;
    for (name, selector) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        let value_of = |key: &str| match name {
            "labelSelector" => {
                Ok(object.at("metadata").at("labels").field(key).and_then(json::scalar_text))
            }
            "fieldSelector" => Ok(Some(
                json::scalar_text(key.split('.').fold(object, Json::at)).unwrap_or_default(),
            )),
            _ => Err(fault(format!("a look-up takes no {name}"))),
        };
        let (selector, mut is_in_set) =
            (percent_decode_str(selector).decode_utf8_lossy().replace('+', " "), false);
        let ends_term = |letter| {
            is_in_set = letter == '(' || (is_in_set && letter != ')');
            letter == ',' && !is_in_set
        };
        for term in selector.split(ends_term).map(str::trim).filter(|term| !term.is_empty()) {
            let signs =
                [("!=", false), ("==", true), ("=", true), (" notin", false), (" in", true)];
            is_selected &= match signs
                .iter()
                .find_map(|(sign, wanted)| Some((term.split_once(sign)?, *wanted)))
            {
                Some(((key, listed), wanted)) => {
                    let mut listed = listed.trim_matches([' ', '(', ')']).split(',');
                    value_of(key.trim())?.is_some_and(|value| listed.any(|it| it.trim() == value))
                        == wanted
                }
                None => value_of(term.trim_start_matches('!'))?.is_some() != term.starts_with('!'),
            };
        }
    }
    Ok(is_selected)
}
