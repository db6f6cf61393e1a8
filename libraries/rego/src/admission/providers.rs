//! Gatekeeper's builtin `external_data`, which asks one of the providers in the settings.

use std::cell::RefCell;

use crate::host::{Host, Kind, Provider};
use crate::value::Value;

/// A host that also answers `external_data`.
pub struct WithProviders<'a> {
    host: &'a dyn Host,
    /// An array, as in the settings.
    providers: Value<'a>,
    /// Each call's arguments and result. As in Gatekeeper, equal calls agree within an evaluation.
    answered: RefCell<Vec<(String, Option<String>)>>,
}

impl<'a> WithProviders<'a> {
    pub fn new(host: &'a dyn Host, providers: &'a str) -> Self {
        Self { host, providers: Value::lazy(providers), answered: RefCell::default() }
    }

    /// None is undefined, as for any builtin whose argument is wrong.
    fn external_data(&self, arguments: &str) -> Option<Value<'static>> {
        let arguments = Value::from_term(arguments)?;
        let request = arguments.items()?.first().filter(|it| it.as_object().is_some())?;
        let field = |name| request.field(name).filter(|it| !matches!(it, Value::Null));
        let name = field("provider").map_or(Some(""), Value::as_str)?;
        let keys = field("keys").map_or(Some(&[][..]), Value::items)?;
        let keys: Vec<_> =
            keys.iter().map(|key| key.as_str().map(String::from)).collect::<Option<_>>()?;
        if keys.is_empty() {
            return Some(result(Value::array([]), Value::array([]), 0, ""));
        }
        let mut providers = self.providers.items()?.iter().filter_map(read);
        let Some((_, provider)) = providers.find(|(own, _)| *own == name) else {
            return Some(result(
                Value::Null,
                Value::Null,
                400,
                "key is not found in provider cache",
            ));
        };
        Some(from_response(&Value::lazy(self.host.ask_provider(&provider, &keys))))
    }
}

/// One entry of `providers`, with its name. None if it is malformed.
pub fn read<'v>(entry: &'v Value) -> Option<(&'v str, Provider<'v>)> {
    let mut name = None;
    let mut url = None;
    let mut ca_bundle = None;
    let mut timeout_seconds = None;
    for (key, value) in entry.as_object()?.entries() {
        match key.as_str()? {
            "name" => name = value.as_str(),
            "url" => url = value.as_str(),
            "caBundle" => ca_bundle = Some(value.as_str()?),
            "timeoutSeconds" => timeout_seconds = Some(value.as_i64()?.try_into().ok()?),
            _ => return None,
        }
    }
    Some((name?, Provider { url: url?, ca_bundle, timeout_seconds }))
}

fn from_response(response: &Value<'static>) -> Value<'static> {
    let status = response.field("statusCode").and_then(Value::as_i64).unwrap_or_default();
    let system_error = response.field("systemError").and_then(Value::as_str).unwrap_or_default();
    let items = response.field("items").and_then(Value::items).unwrap_or_default();
    // Gatekeeper has null for both lists when a call fails.
    if response.field("hasFailed") == Some(&true.into()) {
        return result(Value::Null, Value::Null, status, system_error);
    }
    let mut values = Vec::new();
    let mut errors = Vec::new();
    for item in items {
        let pair = |name| ["key", name].map(|it| item.field(it).cloned().unwrap_or_default());
        match item.field("error").and_then(Value::as_str).unwrap_or_default() {
            "" => values.push(Value::array(pair("value"))),
            _ => errors.push(Value::array(pair("error"))),
        }
    }
    result(Value::array(values), Value::array(errors), status, system_error)
}

fn result(
    responses: Value<'static>,
    errors: Value<'static>,
    status: i64,
    system_error: &str,
) -> Value<'static> {
    Value::object([
        ("responses".into(), responses),
        ("errors".into(), errors),
        ("status_code".into(), status.into()),
        ("system_error".into(), system_error.to_owned().into()),
    ])
}

impl Host for WithProviders<'_> {
    fn call_builtin(&self, name: &str, arguments: &str) -> Option<String> {
        if name != "external_data" {
            return self.host.call_builtin(name, arguments);
        }
        let mut answered = self.answered.borrow_mut();
        if let Some((_, earlier)) = answered.iter().find(|(asked, _)| asked == arguments) {
            return earlier.clone();
        }
        let result = self.external_data(arguments).map(|it| it.to_term());
        answered.push((arguments.into(), result.clone()));
        result
    }

    fn ask_provider(&self, provider: &Provider, keys: &[String]) -> String {
        self.host.ask_provider(provider, keys)
    }

    fn print(&self, line: &str) {
        self.host.print(line);
    }

    fn note_failure(&self, check: usize) {
        self.host.note_failure(check);
    }

    fn now_ns(&self) -> i64 {
        self.host.now_ns()
    }

    fn kinds(&self) -> Vec<Kind> {
        self.host.kinds()
    }

    fn namespaces(&self, kind: &Kind) -> Vec<String> {
        self.host.namespaces(kind)
    }

    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<String> {
        self.host.get(kind, namespace, name)
    }

    fn page(&self, kind: &Kind, namespace: &str, after: &str) -> (Vec<(String, String)>, bool) {
        self.host.page(kind, namespace, after)
    }
}
