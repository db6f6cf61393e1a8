//! The `urlPath` of an `apiCall`, taken apart.

/// The parameters that a look-up honours, and then those that cannot change its answer.
const PARAMETERS: [&str; 6] =
    ["labelSelector", "fieldSelector", "limit", "resourceVersion", "timeoutSeconds", "pretty"];

/// One object, or a list of them.
pub struct ApiPath<'a> {
    pub api_version: String,
    /// It is empty for all namespaces, and for a kind that is in none.
    pub namespace: &'a str,
    pub resource: &'a str,
    /// None for a list.
    pub name: Option<&'a str>,
    query: &'a str,
}

impl<'a> ApiPath<'a> {
    pub fn parse(url: &'a str) -> Result<Self, String> {
        let (path, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let parts: Vec<_> = path.trim().trim_matches('/').split('/').collect();
        let (api_version, rest) = match parts[..] {
            ["api", version, ref rest @ ..] => (version.to_owned(), rest),
            ["apis", group, version, ref rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        let (namespace, resource, name) = match *rest {
            [resource] => ("", resource, None),
            [resource, name] => ("", resource, Some(name)),
            ["namespaces", namespace, resource] => (namespace, resource, None),
            ["namespaces", namespace, resource, name] => (namespace, resource, Some(name)),
            _ => return Err(format!("the urlPath {url} names neither an object nor a list")),
        };
        let path = Self { api_version, namespace, resource, name, query };
        let unknown = path.parameters().find(|(name, _)| !PARAMETERS.contains(name));
        match unknown {
            Some((name, _)) => Err(format!("the urlPath {url} has {name}, which a look-up lacks")),
            None => Ok(path),
        }
    }

    /// Each name with its value, which is still percent-encoded.
    pub fn parameters(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.query.split('&').filter_map(|pair| pair.split_once('='))
    }

    pub fn list(api_version: &str, resource: &'a str, namespace: &'a str) -> Self {
        Self { api_version: api_version.into(), namespace, resource, name: None, query: "" }
    }
}
