//! `validate.podSecurity`: the checks of `std:pod-security`, less what the rule excludes.

use tollgate_cel::Value;
use tollgate_kubernetes::wildcard::any_matches;
use tollgate_pod_security::{Finding, Pod, Settings};
use tollgate_sdk::Location;

use super::error::{Result, forgiven, invalid};
use super::json::{self, Json};
use super::scope::Scope;
use super::status::Status;
use super::typed;
use crate::document::{Exclusion, PodSecurity};

const HOST_PATH: &str = "HostPath Volumes";
const VOLUME_TYPES: &str = "Volume Types";
const ESCALATION: &str = "Privilege Escalation";

/// A part of a field's path, and the control that is about that field. The first that fits counts.
const CONTROLS: [(&str, &str); 17] = [
    ("seccomp", "Seccomp"),
    ("apparmor", "AppArmor"),
    (".appArmorProfile", "AppArmor"),
    (".capabilities", "Capabilities"),
    (".privileged", "Privileged Containers"),
    (".hostPort", "Host Ports"),
    (".procMount", "/proc Mount Type"),
    (".hostProcess", "HostProcess"),
    (".seLinuxOptions", "SELinux"),
    (".hostPath", HOST_PATH),
    (".volumes[", VOLUME_TYPES),
    ("spec.host", "Host Namespaces"),
    (".sysctls", "Sysctls"),
    (".allowPrivilegeEscalation", ESCALATION),
    (".runAsNonRoot", "Running as Non-root"),
    (".runAsUser", "Running as Non-root user"),
    (".host", "Host Probes / Lifecycle Hooks"),
];

pub fn settings(check: &PodSecurity) -> Result<Settings> {
    let version = if check.version.is_empty() { "latest" } else { &check.version };
    Settings::with_newer_controls(&check.level, version).map_err(invalid)
}

pub fn check_exclusion(Exclusion { control_name, .. }: &Exclusion) -> Result<()> {
    let mut names = Vec::from(CONTROLS.map(|(_, name)| name));
    if names.contains(&control_name.as_str()) {
        return Ok(());
    }
    names.dedup();
    let names = names.join(", ");
    Err(invalid(format!("controlName is {control_name:?}, and must be one of: {names}")))
}

/// `excepted` are the exclusions of the exceptions that cover the request.
pub fn run<'a>(
    scope: Scope<'a>,
    check: &PodSecurity,
    excepted: &[&Exclusion],
) -> Result<Status<'a>> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| scope.object.at(field).text());
    let no_pod = || invalid("the object has no pod");
    let location = Location::of_template(api_version, kind).ok_or_else(no_pod)?;
    let template = location.field("");
    let pod = template.split_terminator('.').fold(scope.object, Json::at);
    let pod: Option<Pod> = typed::read(pod)
        .map_err(|why| invalid(format!("cannot read the workload: {template}{why}")))?;
    let pod = location.holding(pod.ok_or_else(no_pod)?);
    let review = tollgate_pod_security::review(pod, &settings(check)?);
    let mut status = Status::Pass;
    let mut texts = Vec::new();
    for finding in review.findings.take() {
        if check.exclude.is_empty() && excepted.is_empty() {
            texts.push(finding.text);
            continue;
        }
        let breach = Breach::of(scope, &finding, &template)?;
        // At the restricted level a hostPath breaks two controls, and each needs its own exclusion.
        let breaks_both = breach.control == HOST_PATH && check.level == "restricted";
        let second = breaks_both.then(|| Breach {
            control: VOLUME_TYPES,
            values: Vec::new(),
            ..breach.clone()
        });
        for breach in std::iter::once(breach).chain(second) {
            if check.exclude.iter().any(|it| breach.is_excluded_by(it)) {
                continue;
            } else if !excepted.iter().any(|it| breach.is_excluded_by(it)) {
                texts.push(finding.text);
                break;
            }
            status = Status::Skip;
        }
    }
    if texts.is_empty() {
        return Ok(status);
    }
    Ok(Status::Fail(format!("violates Pod Security {}: {}", review.standard(), texts.join("; "))))
}

/// A finding, as an exclusion would name it.
#[derive(Clone)]
struct Breach<'a> {
    control: &'a str,
    /// The path in the pod, with `*` for each index.
    field: String,
    /// None unless it is in a container.
    image: Option<&'a str>,
    /// What an exclusion's `values` must all cover.
    values: Vec<String>,
}

impl<'a> Breach<'a> {
    /// `template` is the path of the pod within the object.
    fn of(scope: Scope<'a>, finding: &Finding, template: &str) -> Result<Self> {
        let read = |path: &str| -> Result<Value<'a>> {
            let found = scope.cluster.search(path, scope.object);
            Ok(forgiven(found)?.unwrap_or(Value::Null))
        };
        let within = &finding.field[template.len()..];
        let control = CONTROLS.iter().find(|(part, _)| within.contains(part));
        let control = control.map_or("", |(_, control)| control);

        let is_in_container = finding.field.contains("ontainers[");
        let image = match finding.field.split_inclusive(']').next() {
            Some(container) if is_in_container => Some(read(container)?.at("image").text()),
            _ => None,
        };
        let found = read(&finding.field.replace("[\"", ".\"").replace("\"]", "\""))?;
        // These are the values that Kyverno reports. Where it has none, any `values` cover the field.
        let values = match (control, found) {
            _ if !finding.refused.is_empty() => finding.refused.clone(),
            (VOLUME_TYPES, _) => Vec::new(),
            (HOST_PATH, _) => vec![found.at("path").text().into()],
            (ESCALATION, Value::Null) => vec!["nil".into()],
            (_, Value::List(items)) => {
                items.iter().copied().filter_map(json::scalar_text).map(String::from).collect()
            }
            _ => Vec::from_iter(json::scalar_text(found).map(String::from)),
        };
        Ok(Self { control, field: generic(within), image, values })
    }

    /// An exclusion with `images` is for containers' fields, and one without for the pod's own.
    fn is_excluded_by(&self, exclusion: &Exclusion) -> bool {
        let Exclusion { control_name, images, restricted_field, values } = exclusion;
        let covers = |globs: &[String], text| any_matches(globs.iter().map(String::as_str), text);
        control_name == self.control
            && self.image.map_or(images.is_empty(), |image| covers(images, image))
            && restricted_field.iter().all(|field| *field == self.field)
            && (values.is_empty() || self.values.iter().all(|value| covers(values, value)))
    }
}

/// The path as `restrictedField` writes it.
fn generic(path: &str) -> String {
    let without_index = |part: &str| match part.split_once(']') {
        Some((index, rest)) if index.parse::<usize>().is_ok() => format!("*]{rest}"),
        _ => part.replace('"', ""),
    };
    let parts: Vec<_> = path.split('[').map(without_index).collect();
    parts.join("[").replace(".sysctls", ".sysctls[*].name")
}
