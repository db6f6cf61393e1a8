//! `validate.podSecurity`: the checks of `std:pod-security`, less what the rule excludes.

use tollgate_cel::Value;
use tollgate_pod_security::{Finding, Settings};

use crate::error::{Result, fault, forgiven, invalid};
use crate::json::{self, Json};
use crate::scope::Scope;
use crate::status::Status;
use crate::wildcard::any_matches;

/// A part of a field's path, and the control that is about that field. The first that fits counts.
pub const CONTROLS: [(&str, &str); 17] = [
    ("seccomp", "Seccomp"),
    ("apparmor", "AppArmor"),
    (".appArmorProfile", "AppArmor"),
    (".capabilities", "Capabilities"),
    (".privileged", "Privileged Containers"),
    (".hostPort", "Host Ports"),
    (".procMount", "/proc Mount Type"),
    (".hostProcess", "HostProcess"),
    (".seLinuxOptions", "SELinux"),
    (".hostPath", "HostPath Volumes"),
    (".volumes[", "Volume Types"),
    ("spec.host", "Host Namespaces"),
    (".sysctls", "Sysctls"),
    (".allowPrivilegeEscalation", "Privilege Escalation"),
    (".runAsNonRoot", "Running as Non-root"),
    (".runAsUser", "Running as Non-root user"),
    (".host", "Host Probes / Lifecycle Hooks"),
];

pub fn settings(check: Value) -> Result<Settings> {
    let version = check.at("version").as_text().filter(|it| !it.is_empty()).unwrap_or("latest");
    serde_json::from_value(
        serde_json::json!({"level": check.at("level").text(), "version": version}),
    )
    .map(|mut settings: Settings| {
        settings.has_newer_controls = true;
        settings
    })
    .map_err(invalid)
}

/// `excepted` are the exclusions of the exceptions that match.
pub fn run<'a>(scope: Scope<'a>, excepted: &[Value<'a>]) -> Result<Status> {
    if scope.object.is_null() {
        return Ok(Status::Silent);
    }
    let (check, object) =
        (scope.rule.at("validate").at("podSecurity"), scope.object.to_json().map_err(fault)?);
    let pod = tollgate_sdk::__private::template(object.as_bytes())
        .map_err(invalid)?
        .ok_or_else(|| invalid("the object has no pod"))?;
    let (settings, template) = (settings(check)?, pod.location.field(""));
    let (mut status, mut texts) = (Status::Pass, Vec::new());
    let review = tollgate_pod_security::review(pod, &settings);
    for finding in review.findings.take() {
        let site = Site::of(scope, &finding, &template, check.at("level").text() == "restricted")?;
        match [check.at("exclude").items(), excepted]
            .map(|all| all.iter().any(|it| site.is_excluded_by(*it)))
        {
            [true, _] => {}
            [_, true] => status = Status::Skip,
            _ => texts.push(finding.text),
        }
    }
    Ok(if texts.is_empty() {
        status
    } else {
        Status::Fail(format!("violates Pod Security {}: {}", review.standard(), texts.join("; ")))
    })
}

/// A finding, as an exclusion would name it.
struct Site<'a> {
    control: &'a str,
    /// The path in the pod, with `*` for each index.
    field: String,
    /// None unless it is in a container.
    image: Option<&'a str>,
    values: Vec<String>,
}

impl<'a> Site<'a> {
    fn of(
        scope: Scope<'a>,
        finding: &Finding,
        template: &str,
        is_restricted: bool,
    ) -> Result<Self> {
        let within = &finding.field[template.len()..];
        let read = |path: &str| {
            Ok::<_, crate::Error>(
                forgiven(scope.search(scope.arena().alloc_str(path), scope.object))?
                    .unwrap_or(Value::Null),
            )
        };
        let container = finding
            .field
            .split_once("ontainers[")
            .and_then(|_| finding.field.split_inclusive(']').next());
        let found = read(&finding.field.replace("[\"", ".\"").replace("\"]", "\""))?;
        let found = found
            .items()
            .iter()
            .copied()
            .chain([found.field("path").unwrap_or(found)])
            .filter_map(json::scalar_text);
        let generic = |part: &str| match part.split_once(']') {
            Some((index, rest)) if index.parse::<usize>().is_ok() => format!("*]{rest}"),
            _ => part.replace('"', ""),
        };
        let control = CONTROLS
            .iter()
            .find(|(part, _)| within.contains(part))
            .map_or("", |(_, control)| control);
        Ok(Self {
            control: if is_restricted && control == "HostPath Volumes" {
                "Volume Types"
            } else {
                control
            },
            field: within
                .split('[')
                .map(generic)
                .collect::<Vec<_>>()
                .join("[")
                .replace(".sysctls", ".sysctls[*].name"),
            image: container
                .map(|path| Ok::<_, crate::Error>(read(path)?.at("image").text()))
                .transpose()?,
            values: if finding.refused.is_empty() {
                found.collect()
            } else {
                finding.refused.clone()
            },
        })
    }

    /// An exclusion with `images` is for containers' fields, and one without for the pod's own.
    fn is_excluded_by(&self, exclusion: Value) -> bool {
        let [images, values] = ["images", "values"].map(|field| exclusion.at(field));
        exclusion.at("controlName").text() == self.control
            && self
                .image
                .map_or(images.items().is_empty(), |image| any_matches(images.texts(), image))
            && exclusion.at("restrictedField").as_text().is_none_or(|field| field == self.field)
            && (values.items().is_empty()
                || self.values.iter().all(|value| any_matches(values.texts(), value)))
    }
}
