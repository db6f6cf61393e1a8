//! The SDK's calls, from a module that is not a standard policy.

use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::process;
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::server::Server;

use crate::{pod, serving};

#[test]
fn any_module_reads_digests_manifests_configurations_and_signatures() {
    let Some(registry) = Registry::start() else { return };
    let keys = ["spare", "team"].map(|name| registry.new_key(name));
    let [amd, arm] = ["amd64", "arm64"].map(|architecture| {
        registry.push_image("app:base");
        let platform = format!("--set-platform=linux/{architecture}");
        let base = registry.name("app:base");
        let tag = registry.name(&format!("app:{architecture}"));
        registry.crane(&["mutate", &base, &platform, "--user", architecture, "--tag", &tag])
    });
    let [a, b] = [&amd, &arm].map(|digest| format!("--manifest={}@{digest}", registry.name("app")));
    let index = registry.crane(&["index", "append", &a, &b, "--tag", &registry.name("app:v1")]);
    let mut sign = registry.cosign("sign", "team", &format!("app@{index}"), Format::Bundle);
    sign.args(["-a", "env=prod"]);
    process::run(sign).exits(0);

    let hosts = [registry.address()];
    let reader = Policy::guest("reader", "image-reader")
        .with("capabilities", json!({"registries": hosts}))
        .with("settings", json!({"keys": keys}));
    let server = Server::start(serving(&hosts, &[reader]));
    let read = |image| -> Value {
        let message = server.admit("/validate/reader", &pod(&[registry.name(image)])).message;
        serde_json::from_str(&message[message.find('{').expect(&message)..]).expect(&message)
    };
    let seen = read("app:v1");
    assert_eq!(seen["digests"], json!([index]));
    assert_eq!(seen["manifest"]["manifests"][0]["digest"], amd);
    assert_eq!(
        (&seen["arm"][0], &seen["arm"][1]["config"]["User"]),
        (&json!(arm), &json!("arm64"))
    );
    assert_eq!(seen["signatures"], json!([[1, {"env": "prod"}]]));
    let absent = json!({"digests": [null], "manifest": null, "arm": null, "signatures": []});
    assert_eq!(read("app:absent"), absent);
}
