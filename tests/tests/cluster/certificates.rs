use std::collections::HashSet;

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::{assert_contains, fleet::Fleet};
use tollgate_tests::{
    chart::{Release, SECRETS, VALIDATING, decode},
    client::{Endpoint, Failure},
    folder::Folder,
    load::Load,
    pki::Authority,
    process,
    review::Review,
    server::Server,
    tools, wait,
};

use crate::{load, tls_secret, values, values_with};

const NAME: &str = "tollgate.tollgate.svc";

fn secret(release: &Release, name: &str, key: &str) -> String {
    decode(&release.cluster.get(&format!("{SECRETS}/{name}")).body["data"][key])
}

fn put_secret(release: &Release, name: &str, entries: &[(&str, &str)]) {
    let data: Value =
        entries.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))).collect();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": name, "namespace": "tollgate"}, "data": data});
    release.cluster.apply(&secret.to_string());
}

/// A full handshake with each replica for every call, trusting what the API server would.
fn load_on_new_connections(release: &Release, replicas: &[Server]) -> Load {
    let admin = release.cluster.admin();
    let addresses = replicas.iter().map(|each| each.endpoint.address).collect::<Vec<_>>();
    let path = release.with_token("/validate/no-privileged");
    Load::start(1, move || {
        let bundle =
            || decode(&admin.get(VALIDATING).body["webhooks"][0]["clientConfig"]["caBundle"]);
        addresses.iter().try_for_each(|address| -> Result<(), Failure> {
            let endpoint = Endpoint { address: *address, ca: bundle() };
            endpoint
                .client_for(NAME)
                .try_admit(&path, &Review::pod())
                .map(|answer| answer.assert_passed())
        })
    })
}

fn wait_until_only_the_current_ca_is_trusted(release: &Release, old: &str) {
    wait::until("the old CA is dropped", || {
        let current = secret(release, "tollgate-ca", "tls.crt");
        current != old && !current.is_empty() && release.ca_bundle() == current
    });
}

#[test]
fn three_rotations_of_the_ca_fail_no_call() {
    let certificates = json!({"caLifetime": "24s", "lifetime": "20s", "renewBeforePercent": 70});
    let Some(release) = Release::install(values_with(json!({"certificates": certificates}))) else {
        return;
    };
    release.set_endpoint("other", true);
    let replicas = release.start(["a", "b"]);
    release.wait_until_enforced();
    let loads = [load(&release, true, &[403]), load_on_new_connections(&release, &replicas)];
    let mut alone = HashSet::new();
    let mut most = 0;
    wait::until("four CAs have each been the only one", || {
        let bundle = release.ca_bundle();
        let count = bundle.matches("BEGIN CERTIFICATE").count();
        most = most.max(count);
        alone.extend((count == 1).then_some(bundle));
        alone.len() == 4
    });
    assert_eq!(most, 2);
    for load in loads {
        load.finish();
    }
}

#[test]
fn the_old_ca_stays_until_every_replica_has_moved() {
    let Some(release) = Release::install(values_with(json!({"leaseDuration": "600s"}))) else {
        return;
    };
    let [leader] = release.start(["a"]);
    let [mut late] = release.start(["b"]);
    wait::until("b has told of its certificate", || {
        let lease = release
            .cluster
            .get("/apis/coordination.k8s.io/v1/namespaces/tollgate/leases/tollgate-replica-b")
            .body;
        lease["metadata"]["annotations"]["tollgate.dev/serving"]
            .as_str()
            .unwrap()
            .contains(r#""certificate":["M"#)
    });
    let old = release.ca_bundle();
    late.process.signal(libc::SIGSTOP);
    release.cluster.kubectl(&["delete", "secret", "tollgate-ca", "-n", "tollgate"], "").exits(0);
    wait::until("the leader has moved", || leader.logged("certificate loaded").len() == 2);

    // Even a bundle that is wiped meanwhile gets both back.
    let wipe = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    release
        .cluster
        .kubectl(
            &["patch", "validatingwebhookconfiguration", "tollgate", "--type=json", "-p", wipe],
            "",
        )
        .exits(0);
    let both = secret(&release, "tollgate-ca", "tls.crt") + &old;
    wait::until("both are trusted", || release.ca_bundle() == both);
    late.process.signal(libc::SIGCONT);
    wait_until_only_the_current_ca_is_trusted(&release, &old);
}

#[test]
fn deleted_and_corrupt_secrets_heal_and_fail_no_call() {
    let Some(release) = Release::install(values()) else { return };
    release.set_endpoint("other", true);
    let replicas = release.start(["a", "b"]);
    release.wait_until_enforced();
    let loads = [load(&release, true, &[403]), load_on_new_connections(&release, &replicas)];
    let delete = |names: &[&str]| {
        drop(
            release
                .cluster
                .kubectl(&[&["delete", "secret", "-n", "tollgate"], names].concat(), "")
                .exits(0),
        )
    };
    let corrupt =
        |name| put_secret(&release, name, &[("tls.crt", "-----BEGIN CERT"), ("tls.key", "junk")]);

    let ca = release.ca_bundle();
    for damage in [&(|| delete(&["tollgate-tls"])) as &dyn Fn(), &|| corrupt("tollgate-tls")] {
        let loaded = replicas.each_ref().map(|replica| replica.logged("certificate loaded").len());
        damage();
        wait::until("both have a new certificate", || {
            (0..2).all(|at| replicas[at].logged("certificate loaded").len() > loaded[at])
        });
        assert_eq!(release.ca_bundle(), ca);
    }
    for damage in
        [&(|| corrupt("tollgate-ca")) as &dyn Fn(), &|| delete(&["tollgate-ca", "tollgate-tls"])]
    {
        let old = release.ca_bundle();
        damage();
        wait_until_only_the_current_ca_is_trusted(&release, &old);
    }
    for load in loads {
        load.finish();
    }
}

#[test]
fn an_existing_rsa_ca_is_kept_and_signs_an_ecdsa_key() {
    if tools::skip_without(&["openssl"]) {
        return;
    }
    let Some(release) = Release::install(values()) else { return };
    let folder = Folder::default();
    for arguments in [
        "genrsa -traditional -out ca.key 2048",
        "req -x509 -key ca.key -out ca.crt -days 3650 -subj /O=Example/CN=rsa",
    ] {
        let mut openssl = tools::command("openssl");
        openssl.current_dir(folder.path()).args(arguments.split(' '));
        process::run(openssl).exits(0);
    }
    let [certificate, key] =
        ["ca.crt", "ca.key"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
    put_secret(&release, "tollgate-ca", &[("tls.crt", &certificate), ("tls.key", &key)]);
    let _replica = release.start(["a"]);
    release.wait_until_enforced();
    assert_eq!(
        (release.ca_bundle(), secret(&release, "tollgate-ca", "tls.key")),
        (certificate, key)
    );
    let issued = rcgen::KeyPair::from_pem(&secret(&release, "tollgate-tls", "tls.key")).unwrap();
    assert_eq!(issued.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
}

#[test]
fn with_an_existing_secret_both_cas_are_trusted_while_the_ca_changes_before_the_certificate() {
    let certificates = json!({"source": "existing", "secretName": "mine"});
    let Some(release) = Release::install(values_with(json!({"certificates": certificates}))) else {
        return;
    };
    let old = Authority::default();
    let new = Authority::default();
    let pair = old.issue(&[NAME]);
    put_secret(
        &release,
        "mine",
        &[("tls.crt", &pair.certificate), ("tls.key", &pair.key), ("ca.crt", &old.pem())],
    );
    let replicas = release.start(["a"]);
    release.wait_until_enforced();
    let load = load_on_new_connections(&release, &replicas);
    let mounted = |name: &str, text: &str| {
        drop(replicas[0].work.write(&format!("etc/tollgate/tls/{name}"), text))
    };

    mounted("ca.crt", &new.pem());
    wait::until("both are trusted", || release.ca_bundle() == new.pem() + &old.pem());
    load.wait_for_calls(2);
    let pair = new.issue(&[NAME]);
    mounted("tls.key", &pair.key);
    mounted("tls.crt", &pair.certificate);
    wait::until("only the new one is", || release.ca_bundle() == new.pem());
    load.finish();
    release.cluster.get(&format!("{SECRETS}/tollgate-ca")).is(404);
}

#[test]
fn a_new_authority_in_a_mounted_secret_loses_no_request_whichever_pod_gets_it_first() {
    let values = values_with(json!({"certificates": {"source": "existing"}}));
    let Some(mut fleet) = Fleet::install(values) else { return };
    tls_secret(&fleet.release, "tollgate-tls");
    fleet.grow();
    fleet.grow();
    let traffic = fleet.traffic();
    for order in [[1, 0], [0, 1]] {
        let authority = tls_secret(&fleet.release, "tollgate-tls");
        for replica in order.map(|at| &fleet.replicas[at]) {
            let loads = replica.logged("certificate loaded").len();
            fleet.release.mount_volumes(&fleet.release.pod_spec(), &replica.work);
            wait::until("it serves the new certificate", || {
                // Each call is a new handshake, under the bundle that the API server has.
                let client = fleet.release.endpoint_of(replica).client_for("tollgate.tollgate.svc");
                assert_eq!(client.get("/healthz").status(), 200);
                replica.logged("certificate loaded").len() > loads
            });
            assert_contains!(fleet.release.ca_bundle(), authority.trim());
        }
        wait::until("the old CA is dropped", || {
            fleet.release.ca_bundle().trim() == authority.trim()
        });
    }
    traffic.finish();
}
