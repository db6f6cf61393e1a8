use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, digest, stamp, stamped, yaml},
    folder::Folder,
    paths,
    registry::Registry,
    review::Review,
    server::Server,
    wait,
};

use crate::{assert_stamp, bundle, cached, check, load, serve, wait_for_stamp};

/// Pushes a manifest with one layer, which oras itself would refuse to make.
fn push_layer(registry: &Registry, blob: &[u8], mut layer: Value) {
    let name = registry.name("bundle");
    for (file, content) in [("config", &b"{}"[..]), ("layer", blob)] {
        registry.folder.write(file, content);
        registry.oras(&["blob", "push", &name, file]);
    }
    let mut described = json!({"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": digest(blob), "size": blob.len()});
    json_patch::merge(&mut described, &layer.take());
    let config = json!({"mediaType": "application/vnd.oci.empty.v1+json", "digest": digest("{}"), "size": 2});
    let manifest = json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": config, "layers": [described]});
    registry.folder.write("manifest.json", manifest.to_string());
    registry.oras(&["manifest", "push", &format!("{name}:v1"), "manifest.json"]);
}

fn titled(title: &str) -> Value {
    json!({"annotations": {"org.opencontainers.image.title": title}})
}

/// An archive of one header, as oras would send a directory.
fn push_archive(registry: &Registry, name: &str, kind: tar::EntryType, size: u64) {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_link_name("/etc/passwd").unwrap();
    header.set_size(size);
    header.set_cksum();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, header.as_bytes()).unwrap();
    let mut layer = titled("team");
    layer["annotations"]["io.deis.oras.content.unpack"] = "true".into();
    push_layer(registry, &gzip.finish().unwrap(), layer);
}

#[test]
fn a_bundle_swaps_whole_under_load_and_only_if_its_tests_pass() {
    let Some(registry) = Registry::start() else { return };
    let push = |folder: Folder| registry.push(folder.path().into(), "bundle:live");
    push(bundle(1, 1));
    let server = Server::start(serve(&registry, "bundle:live"));
    let load = load(&server, &[1, 4]);
    let test =
        || registry.allow(Tollgate::new("test")).arg(registry.reference("bundle:live")).run();
    test().exits(0);

    push(bundle(2, 1));
    server.wait_for_error("stamped", "stamps a pod");
    assert_contains!(test().exits(1).stdout, "stamps a pod");

    let half_broken = bundle(3, 3);
    half_broken.write(
        "other.yaml",
        yaml(&[Policy::new("other", "std:pod-security").with("settings", json!({"level": 7}))]),
    );
    push(half_broken);
    server.wait_for_error("stamped", "policy other");

    push(bundle(4, 4));
    wait_for_stamp(&server, 4);
    load.finish();
    server.wait_for_health(200);
}

#[test]
fn a_bundled_module_takes_each_clusters_own_settings() {
    let Some(registry) = Registry::start() else { return };
    let folder = Folder::default();
    folder.write("scripted.wasm", fs::read(paths::guest("scripted-validator")).unwrap());
    folder.write(
        "policy.yaml",
        yaml(&[
            Policy::new("scripted", "scripted.wasm").with("settings", json!({"deny": "theirs"}))
        ]),
    );
    registry.push(folder.path().into(), "bundle:v1");
    let own = |module: &str| {
        [Policy::new("own", &registry.reference(module)).with("settings", json!({"deny": "ours"}))]
    };
    let server = Server::start(registry.allow(cli::serve()).policies(&own("bundle:v1#scripted")));
    server.admit("/validate/own", &Review::pod()).assert_denied("ours");
    server.rewrite(&own("bundle:v1#other"));
    server.wait_for_error("own", "it has scripted");
    server.rewrite(&own("bundle:v1"));
    server.wait_for_error("own", "add #NAME");
}

#[test]
fn a_bundle_cannot_read_outside_itself() {
    let Some(registry) = Registry::start() else { return };
    let outside = registry.folder.write("outside.wasm", stamped(1));
    let absolute = outside.to_str().unwrap();
    let test = |object: &str| json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": {"policies": ["a"], "cases": [{"name": "c", "object": object, "expect": {"allowed": true}}]}});
    let reaching = [
        yaml(&[Policy::new("a", absolute)]),
        yaml(&[Policy::new("a", "../outside.wasm")]),
        yaml(&[Policy::new("a", "std:no-privileged").with("shadow", json!({"module": absolute}))]),
        format!("{}---\n{}", yaml(&[Policy::new("a", "std:no-privileged")]), test("/etc/hostname")),
    ];
    for documents in reaching {
        registry.folder.write("team/policy.yaml", &documents);
        let push = registry
            .allow(Tollgate::new("push"))
            .arg(registry.folder.join("team"))
            .arg(registry.reference("bundle:v1"));
        assert_contains!(push.run().exits(2).stderr, "outside the bundle");
        push_layer(&registry, documents.as_bytes(), titled("policy.yaml"));
        assert_contains!(check(&registry, "bundle:v1").run().exits(2).stderr, "outside the bundle");
    }
    registry.folder.write("team/policy.yaml", yaml(&[Policy::new("a", "link.wasm")]));
    symlink(&outside, registry.folder.join("team/link.wasm")).unwrap();
    let push = registry
        .allow(Tollgate::new("push"))
        .arg(registry.folder.join("team"))
        .arg(registry.reference("bundle:v1"));
    assert_contains!(push.run().exits(2).stderr, "link.wasm", "outside the bundle");
}

#[test]
fn a_bundle_cannot_write_outside_itself() {
    let Some(registry) = Registry::start() else { return };
    let out = Folder::default();
    let assert_refused = || {
        let pull = registry
            .allow(Tollgate::new("pull"))
            .arg(registry.reference("bundle:v1"))
            .flag("-o", out.join("inner"));
        assert_contains!(pull.run().exits(2).stderr, "outside the bundle");
        assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
    };
    for name in
        ["../escaped.yaml", "a/../../escaped.yaml", out.join("escaped.yaml").to_str().unwrap()]
    {
        push_layer(&registry, b"a: b", titled(name));
        assert_refused();
        push_archive(&registry, name, tar::EntryType::Regular, 0);
        assert_refused();
    }
    for link in [tar::EntryType::Symlink, tar::EntryType::Link] {
        push_archive(&registry, "team/policy.yaml", link, 0);
        assert_refused();
    }
}

#[test]
fn what_is_too_large_is_refused_before_it_is_stored() {
    let Some(registry) = Registry::start() else { return };
    let assert_refused = |fragment: &str| {
        let state = Folder::default();
        assert_contains!(
            check(&registry, "bundle:v1").flag("--state-dir", state.path()).run().exits(2).stderr,
            fragment
        );
        assert!(cached(&state).iter().all(|blob| blob.metadata().unwrap().len() < 1000));
    };
    for (name, size, limit) in [
        ("a.wasm", (128 << 20) + 1, "limit of 128 MiB"),
        ("a.yaml", (512 << 20) + 1, "limit of 512 MiB"),
    ] {
        let mut layer = titled(name);
        layer["size"] = size.into();
        push_layer(&registry, b"small", layer);
        assert_refused(limit);
        push_archive(&registry, name, tar::EntryType::Regular, size);
        assert_refused(limit);
    }
    let mut understated = titled("a.wasm");
    understated["size"] = 10.into();
    push_layer(&registry, &stamped(1), understated);
    assert_refused("does not match its digest");

    push_layer(&registry, &stamped(1), titled("a.wasm"));
    assert_stamp(check(&registry, "bundle:v1"), 1);
}

#[test]
fn a_local_overlay_holds_for_each_version_of_a_shared_bundle() {
    let Some(registry) = Registry::start() else { return };
    registry.push(bundle(1, 1).path().to_owned(), "shared:v1");
    let overlay = Policy::overlay("staging", "stamp*").with("mode", "warn");
    let server =
        Server::start(serve(&registry, "shared:v1").file("local.yaml", overlay.0.to_string()));
    server.admit(crate::PATH, &Review::pod()).assert_warned(&[&stamp(1)]);

    registry.push(bundle(2, 2).path().to_owned(), "shared:v1");
    wait::until("the next version warns", || {
        let answer = server.admit(crate::PATH, &Review::pod());
        assert!(answer.allowed, "{answer:?}");
        answer.warnings.iter().any(|warning| warning.contains(&stamp(2)))
    });
}
