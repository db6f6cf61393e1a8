use serde_json::json;
use tollgate_tests::{
    assert_contains,
    documents::{rule, stamp, stamped},
    fleet::Fleet,
    registry::Registry,
};

use super::{apply, install_crds, try_pod, until_problem, until_recorded};

#[test]
fn a_new_replica_runs_the_recorded_digest_when_the_tag_has_gone_bad() {
    let Some(registry) = Registry::start() else { return };
    let options = json!({"insecure": [registry.proxy.address], "pollInterval": "200ms"});
    let values = json!({"follow": {"kubewarden": "enforce"}, "registry": options});
    let Some(mut fleet) = Fleet::install(values) else { return };
    install_crds(&fleet.release, "kubewarden");
    let good = registry.push_module(stamped(1), "stamped:live");
    let module = registry.reference("stamped:live").replace("oci://", "registry://");
    let policy = json!({
        "apiVersion": "policies.kubewarden.io/v1", "kind": "ClusterAdmissionPolicy",
        "metadata": {"name": "stamped"},
        "spec": {"module": module, "mutating": false, "rules": [rule("CREATE", "", "pods")]},
    });
    apply(&fleet.release, &policy);
    fleet.grow();
    fleet.wait_until_live(&["clusteradmissionpolicy.stamped"]);
    until_recorded(&fleet.release, &good);

    registry.push_module(b"\0asm\x01\0\0\0", "stamped:live");
    until_problem(&fleet.replicas[0], "ClusterAdmissionPolicy stamped");
    fleet.restart();
    assert_contains!(try_pod(&fleet.release, "default", false).message(), &stamp(1));
}
