//! Calls to services, and the global context.

use serde_json::{Value, json};
use tollgate_sdk::http::{Call, Method, Response};

use crate::{
    Cluster, denial, judge, judge_in, merged, one_rule, prepare, refusal, request, validating,
};

/// The service of [`Cluster`].
pub fn answer(call: &Call) -> tollgate_sdk::Result<Response> {
    let (status, body) = match call.url.rsplit('/').next() {
        Some("down") => return Err("it does not answer".into()),
        Some("missing") => (404, r#"{"token": "secret"}"#),
        Some("list") => (200, "[1, 2]"),
        _ => (200, r#"{"allowed": true, "count": 2}"#),
    };
    Ok(Response { status, body: body.into(), ..Response::default() })
}

/// A rule whose denial is the value of this context entry.
fn showing(source: Value) -> Value {
    let context = [merged(json!({"name": "found"}), &source)];
    let conditions =
        json!([{"key": "{{ to_string(found) }}", "operator": "NotEquals", "value": ""}]);
    let validate = json!({"message": "{{ found }}", "deny": {"conditions": conditions}});
    one_rule(json!({"context": context, "validate": validate}))
}

fn calling(url: &str) -> Value {
    showing(json!({"apiCall": {"service": {"url": url}}}))
}

fn with_entries(settings: Value) -> Value {
    let names = json!([{"name": "names", "jmesPath": "[].metadata.name"}]);
    let resource = json!({"version": "v1", "resource": "configmaps", "namespace": "shop"});
    let entries = json!({
        "maps": {"kubernetesResource": resource, "projections": names},
        "listed": {"apiCall": {"urlPath": "/api/v1/configmaps?labelSelector=a"}},
        "served": {"apiCall": {"service": {"url": "https://a.example/check"}}},
        "unused": {"kubernetesResource": {"version": "v1", "resource": "secrets"}},
    });
    merged(settings, &json!({"globalContext": entries}))
}

#[test]
fn a_service_is_sent_the_rules_headers_body_and_authority() {
    let call = json!({
        "method": "POST",
        "data": [{"key": "app", "value": "{{ request.object.metadata.labels.app }}"}],
        "service": {
            "url": "https://a.example/{{ request.namespace }}",
            "headers": [{"key": "X-Team", "value": "{{ request.namespace }}"}],
            "caBundle": "PEM",
        },
        "jmesPath": "count",
    });
    let cluster = Cluster::new();
    let prepared = prepare(&showing(json!({"apiCall": call})), false).unwrap();
    let verdict = judge_in(&cluster, &prepared, &request(&json!({}))).unwrap();
    assert_eq!(verdict.denial.unwrap().message, "rule r: 2");
    let [sent] = &cluster.calls.take()[..] else { panic!("it is called once") };
    assert_eq!((sent.method, &*sent.url), (Method::Post, "https://a.example/shop"));
    assert_eq!(sent.body, br#"{"app":"web"}"#);
    assert!(sent.headers.contains(&("X-Team".into(), "shop".into())));
    assert_eq!(sent.ca_bundle.as_deref(), Some("PEM"));
}

#[test]
fn a_failed_call_gives_its_default_or_an_error_that_quotes_nothing() {
    for url in ["https://a.example/down", "https://a.example/missing"] {
        let error = judge(&prepare(&calling(url), false).unwrap(), &request(&json!({})));
        let error = error.unwrap_err();
        assert!(!error.contains("secret") && !error.contains("a.example"), "{error}");
        let call = json!({"service": {"url": url}, "default": "none"});
        assert_eq!(denial(&showing(json!({"apiCall": call})), json!({})).unwrap(), "rule r: none");
    }
}

#[test]
fn cel_gets_any_status_as_an_answer() {
    for expression in [
        "http.Get('https://a.example/check').allowed",
        "http.get('https://a.example/missing', {'a': 'b'}).statusCode == 404",
        "http.Post('https://a.example/list', {'a': 1}).body == [1, 2]",
        "http.Client('PEM').Post('https://a.example/check', {}, {}).count == 2",
    ] {
        assert_eq!(denial(&validating(expression), json!({})), None, "{expression}");
    }
    let down = validating("http.Get('https://a.example/down').allowed");
    assert!(denial(&down, json!({})).unwrap().contains("request failed"));
}

#[test]
fn a_url_is_granted_as_far_as_it_is_written_out() {
    let mut by_variable = validating("http.Get(variables.base + request.name).allowed");
    by_variable["rules"][0]["cel"]["variables"] =
        json!([{"name": "base", "expression": "'https://a.example/' + 'b/'"}]);
    for (settings, granted) in [
        (calling("https://a.example/b?c=d"), "https://a.example/b?c=d"),
        (calling("https://a.example/b/{{ request.name }}/c"), "https://a.example/b/*"),
        (validating("http.Get('https://a.example/%s'.format([1])).a"), "https://a.example/*"),
        (by_variable, "https://a.example/b/*"),
    ] {
        assert_eq!(prepare(&settings, false).unwrap().needs["grants"]["urls"], json!([granted]));
    }
    for settings in [
        calling("https://a.example{{ request.name }}"),
        calling("{{ request.name }}"),
        validating("http.Get('https://a.example' + request.name).a"),
        validating("http.Get(true ? 'https://a.example/' : 'https://b.example/').a"),
    ] {
        assert!(refusal(&settings).contains("host"), "{settings}");
    }
}

#[test]
fn an_entry_gives_objects_an_answer_or_a_projection() {
    for expression in [
        "globalContext.Get('maps', '').size() == 2",
        "globalContext.get('maps', 'names') == ['limits', 'other']",
        "globalContext.Get('listed').items.size() == 1",
        "globalContext.Get('served', '').count == 2",
    ] {
        assert_eq!(denial(&with_entries(validating(expression)), json!({})), None, "{expression}");
    }
    let reference = json!({"globalReference": {"name": "maps.names", "jmesPath": "[1]"}});
    let settings = with_entries(showing(reference));
    assert_eq!(denial(&settings, json!({})).unwrap(), "rule r: other");
    let needs = prepare(&settings, false).unwrap().needs;
    assert_eq!(needs["lookups"], json!([{"apiVersion": "v1", "kind": "ConfigMap"}]));
    assert_eq!(needs["grants"]["urls"], Value::Null);
}

#[test]
fn a_slip_in_the_name_of_an_entry_or_a_projection_is_told() {
    let absent = prepare(&with_entries(validating("globalContext.Get('mpas') != null")), false);
    assert!(absent.unwrap().needs["findings"].to_string().contains("no GlobalContextEntry mpas"));
    let projected = with_entries(validating("globalContext.Get('maps', 'naems') != null"));
    assert!(refusal(&projected).contains("no projection naems"));
}

#[test]
fn a_namespaced_policy_gets_no_service_entry_or_secret() {
    let keys = json!({"secret": {"namespace": "shop", "name": "key"}});
    let verifying = json!([{"image": "*", "attestors": [{"entries": [{"keys": keys}]}]}]);
    for settings in [
        calling("https://a.example/b"),
        validating("http.Get('https://a.example/b').a"),
        validating("globalContext.Get('maps') != null"),
        showing(json!({"globalReference": {"name": "maps"}})),
        one_rule(json!({"verifyImages": verifying})),
    ] {
        let settings = merged(with_entries(settings), &json!({"namespace": "shop"}));
        assert!(refusal(&settings).contains("a namespaced policy cannot"), "{settings}");
    }
}
