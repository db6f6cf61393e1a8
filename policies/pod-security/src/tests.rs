use tollgate_sdk::testing;

use super::*;

/// Whether a pod that is restricted in every version is still allowed after `change`.
fn allowed(level: &str, minor: u32, change: fn(&mut Value, &mut Value)) -> bool {
    let mut pod = testing::pod(json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
    }));
    let mut container = json!({
        "name": "app",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    change(&mut pod, &mut container);
    pod["spec"]["initContainers"] = json!([container]);
    let settings = testing::settings(json!({"level": level, "version": format!("v1.{minor}")}));
    pod_security(&Request::create(pod), &settings.unwrap()).unwrap().allowed
}

#[track_caller]
fn denied_from(level: &str, minor: u32, change: fn(&mut Value, &mut Value)) {
    assert!(allowed(level, minor - 1, change) && !allowed(level, minor, change));
}

#[track_caller]
fn allowed_from(level: &str, minor: u32, change: fn(&mut Value, &mut Value)) {
    assert!(!allowed(level, minor - 1, change) && allowed(level, minor, change));
}

fn sysctl(pod: &mut Value, name: &str) {
    pod["spec"]["securityContext"]["sysctls"] = json!([{"name": name}]);
}

#[test]
fn checks_arrive_with_their_version() {
    denied_from("restricted", 8, |_, c| {
        c["securityContext"]["allowPrivilegeEscalation"] = Value::Null
    });
    denied_from("restricted", 19, |pod, _| {
        pod["spec"]["securityContext"]["seccompProfile"] = Value::Null
    });
    denied_from("restricted", 22, |_, c| {
        c["securityContext"]["capabilities"]["add"] = json!(["CHOWN"])
    });
    denied_from("restricted", 23, |pod, _| pod["spec"]["securityContext"]["runAsUser"] = 0.into());
    denied_from("baseline", 19, |_, c| {
        c["securityContext"]["seccompProfile"]["type"] = "Unconfined".into()
    });
    denied_from("baseline", 34, |_, c| {
        c["livenessProbe"]["httpGet"]["host"] = "example.com".into()
    });
}

#[test]
fn allowances_arrive_with_their_version() {
    allowed_from("baseline", 19, |pod, _| {
        pod["metadata"]["annotations"]["container.seccomp.security.alpha.kubernetes.io/app"] =
            "unconfined".into();
    });
    allowed_from("restricted", 25, |pod, c| {
        pod["spec"]["os"]["name"] = "windows".into();
        c["securityContext"] = Value::Null;
    });
    allowed_from("baseline", 27, |pod, _| sysctl(pod, "net.ipv4.ip_local_reserved_ports"));
    allowed_from("baseline", 29, |pod, _| sysctl(pod, "net.ipv4.tcp_keepalive_time"));
    allowed_from("baseline", 31, |_, c| {
        c["securityContext"]["seLinuxOptions"]["type"] = "container_engine_t".into()
    });
    allowed_from("baseline", 32, |pod, _| sysctl(pod, "net.ipv4.tcp_rmem"));
    allowed_from("baseline", 37, |pod, _| sysctl(pod, "net.ipv4.tcp_notsent_lowat"));
    allowed_from("baseline", 37, |pod, _| sysctl(pod, "net.ipv4.tcp_slow_start_after_idle"));
}

#[test]
fn a_user_namespace_allows_root_and_under_baseline_an_unmasked_proc() {
    allowed_from("restricted", 35, |pod, c| {
        pod["spec"]["hostUsers"] = false.into();
        pod["spec"]["securityContext"]["runAsNonRoot"] = false.into();
        c["securityContext"]["runAsUser"] = 0.into();
    });
    let unmasked = |pod: &mut Value, c: &mut Value| {
        pod["spec"]["hostUsers"] = false.into();
        c["securityContext"]["procMount"] = "Unmasked".into();
    };
    allowed_from("baseline", 35, unmasked);
    assert!(!allowed("restricted", 37, unmasked));
    assert!(!allowed("baseline", 37, |_, c| c["securityContext"]["procMount"] = "Unmasked".into()));
    assert!(!allowed("restricted", 37, |pod, c| {
        pod["spec"]["hostUsers"] = true.into();
        c["securityContext"]["runAsUser"] = 0.into();
    }));
}

#[test]
fn exemptions_match_whole_components() -> Result<()> {
    for (exemption, image, exempt) in [
        ("a.b", "a.b/team/app:1", true),
        ("a.b/team/*", "a.b/team/app:1", true),
        ("a.b/team", "a.b/team-b/app:1", false),
        ("a.b/app:*", "a.b/app:2", true),
        ("a.b/app:1", "a.b/app:2", false),
        ("nginx", "docker.io/library/nginx:1", true),
        ("nginx:1", "nginx:1", true),
        ("nginx:1", "nginx:1/app", false),
    ] {
        let settings: Settings =
            testing::settings(json!({"level": "baseline", "exemptImages": [exemption]}))?;
        assert_eq!(settings.exempts(image), exempt, "{exemption} and {image}");
    }
    Ok(())
}

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({}), "missing field `level`"),
        (json!({"level": "privileged"}), "`baseline` or `restricted`"),
        (json!({"level": "baseline", "version": "1.30"}), "v1.N"),
        (json!({"level": "baseline", "exemptImages": ["a.b/app*"]}), "exemptImages[0]"),
    ] {
        let error = testing::settings::<Settings>(bad).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}
