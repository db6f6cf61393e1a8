//! The validator of the suite in `tests/languages`.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Duration;

use tollgate_sdk::prelude::*;
use tollgate_sdk::{Level, authorizer, http, lookup, registry};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    limit: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Widget {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    size: i64,
    action: String,
    config_map: Option<String>,
    color: Option<String>,
    image: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigMap {
    metadata: Metadata,
    data: BTreeMap<String, String>,
}

#[policy(validate, reads = [
    "/metadata/labels", "/spec/size", "/spec/action", "/spec/configMap", "/spec/color", "/spec/image",
])]
fn validate(request: &Request, settings: &Settings) -> Result<Verdict> {
    let old = request.old_object::<Widget>()?;
    let Some(Widget { spec, .. }) = request.object()? else {
        return judge_delete(request, old.unwrap_or_default());
    };
    if spec.size > settings.limit {
        return Ok(deny!("size {} is over {}", spec.size, settings.limit));
    }
    if let Some(old) = old.filter(|old| spec.size < old.spec.size) {
        return Ok(deny!("size may not shrink from {} to {}", old.spec.size, spec.size));
    }
    match spec {
        Spec { config_map: Some(name), .. } => judge_config_map(&request.namespace()?, &name),
        Spec { color: Some(color), .. } => judge_color(&color),
        Spec { image: Some(image), .. } => judge_image(&image),
        Spec { action, .. } => act(request, &action),
    }
}

fn judge_delete(request: &Request, old: Widget) -> Result<Verdict> {
    let envelope = request.envelope()?;
    if old.metadata.labels.get("protected").is_none_or(|value| value != "true") {
        return Ok(allow());
    }
    let operation = format!("{:?}", envelope.operation).to_uppercase();
    Ok(deny!("{} may not {operation} {}", envelope.user_info.username, envelope.name))
}

fn judge_config_map(namespace: &str, name: &str) -> Result<Verdict> {
    if let Some(found) = lookup::get::<ConfigMap>("v1", "ConfigMap", Some(namespace), name)? {
        return Ok(allow().with_warning(&found.data["note"]));
    }
    let others = lookup::list::<ConfigMap>("v1", "ConfigMap", Some(namespace))?;
    let names: Vec<_> = others.into_iter().map(|other| other.metadata.name).collect();
    Ok(deny!("no ConfigMap {name} among [{}]", names.join(", ")))
}

fn judge_color(color: &str) -> Result<Verdict> {
    let others = lookup::find::<Widget>("example.com/v1", "Widget", "/spec/color", color)?;
    let violation =
        |other: Widget| format!("{} of size {} is {color}", other.metadata.name, other.spec.size);
    Ok(Verdict::from_violations(others.into_iter().map(violation)))
}

fn judge_image(image: &str) -> Result<Verdict> {
    Ok(match registry::digests(&[image])?.remove(0) {
        Some(digest) => allow().with_warning(digest),
        None => deny!("no image {image}"),
    })
}

fn act(request: &Request, action: &str) -> Result<Verdict> {
    match action {
        "authorize" => authorize(request),
        "call" => call(request),
        "annotate" => Ok(deny!("annotated")
            .with_code(422)
            .with_warning("one")
            .with_warning("two")
            .with_audit_annotation("key", "value")),
        "fail" => Err("the widget asked for an error".into()),
        "panic" => {
            tollgate_sdk::log(Level::Warn, "about to panic");
            explode()
        }
        "spin" => spin(),
        _ => Ok(allow()),
    }
}

fn call(request: &Request) -> Result<Verdict> {
    let url = format!("https://stock.example.com/{}", request.envelope()?.name);
    let call = http::Call {
        headers: vec![("Accept".into(), "text/plain".into())],
        timeout: Some(Duration::from_secs(1)),
        ..http::Call::post(url, r#"{"count":1}"#)
    };
    Ok(match http::send(&call) {
        Ok(http::Response { status, headers, body }) => {
            deny!("{status} {}={} {}", headers[0].0, headers[0].1, String::from_utf8(body)?)
        }
        Err(why) => deny!("no stock: {why}"),
    })
}

fn authorize(request: &Request) -> Result<Verdict> {
    let envelope = request.envelope()?;
    let user = envelope.user_info;
    let access = authorizer::check(&json!({
        "user": user.username,
        "groups": user.groups,
        "resourceAttributes": {
            "verb": "approve",
            "group": "example.com",
            "resource": "widgets",
            "namespace": envelope.namespace,
        },
    }))?;
    Ok(if access.allowed { allow() } else { deny!("{} may not approve", user.username) })
}

#[inline(never)]
fn explode() -> ! {
    panic!("the widget asked for a panic")
}

#[inline(never)]
fn spin() -> ! {
    loop {
        black_box(());
    }
}
