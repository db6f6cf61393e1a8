//! Denies workloads that have a privileged container.

use std::borrow::Cow;

use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container<'a> {
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    security_context: Option<SecurityContext>,
}

#[derive(Deserialize)]
struct SecurityContext {
    privileged: Option<bool>,
}

#[policy(validate, workloads, reads_containers = ["/name", "/securityContext/privileged"])]
fn no_privileged(request: &Request) -> Result<Verdict> {
    let mut violations = Vec::new();
    for container in request.containers::<Container>()? {
        if let Some(SecurityContext { privileged: Some(true) }) = container.security_context {
            let field = container.location.field("securityContext.privileged");
            violations.push(format!(
                "container {:?} is privileged: {field} must be false or unset",
                container.name
            ));
        }
    }
    request.judge_pod(violations)
}

#[cfg(test)]
mod tests {
    use tollgate_sdk::testing::pod;

    use super::*;

    #[test]
    fn denies_only_a_privileged_container() -> Result<()> {
        for privileged in [true, false] {
            let container = json!({"name": "app", "securityContext": {"privileged": privileged}});
            let verdict = no_privileged(&Request::create(pod(json!({"containers": [container]}))))?;
            assert_eq!(verdict.allowed, !privileged);
        }
        Ok(())
    }

    #[test]
    fn lets_a_privileged_pod_be_deleted() -> Result<()> {
        let container = json!({"name": "app", "securityContext": {"privileged": true}});
        assert!(no_privileged(&Request::delete(pod(json!({"containers": [container]}))))?.allowed);
        Ok(())
    }
}
