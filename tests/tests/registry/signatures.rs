use std::fs;

use tollgate_tests::{
    assert_contains,
    documents::{Policy, digest, stamped},
    folder::Folder,
    registry::{Format, Registry},
    server::Server,
};

use crate::{assert_stamp, cached, check, hex, load, serve, wait_for_stamp};

/// Puts the signature of one manifest where that of another is looked for.
fn copy_signature(registry: &Registry, from: &str, to: &str, format: Format) {
    let ending = if matches!(format, Format::Older) { ".sig" } else { "" };
    let tag = |digest| format!("sha256-{}{ending}", hex(digest));
    registry.oras(&["tag", &registry.name(&format!("stamped:{}", tag(from))), &tag(to)]);
}

fn only_what_the_key_signed_is_swapped_in(format: Format) {
    let Some(registry) = Registry::start() else { return };
    let keys = [registry.generate_key("spare"), registry.generate_key("team")];
    registry.generate_key("stranger");
    let [first, unsigned, foreign, copied, last] =
        [1, 2, 3, 4, 5].map(|number| registry.push_module(stamped(number), "stamped:next"));
    registry.sign("team", "stamped", &first, format);
    registry.sign("stranger", "stamped", &foreign, format);
    copy_signature(&registry, &first, &copied, format);

    registry.tag("stamped", &first, "live");
    let server = Server::start(
        serve(&registry, "stamped:live")
            .flag("--verify-key", &keys[0])
            .flag("--verify-key", &keys[1]),
    );
    let load = load(&server, &[1, 5]);
    for (refused, reason) in [
        (&unsigned, "is not signed"),
        (&foreign, "another key"),
        (&copied, "signs something else"),
        (&last, "is not signed"),
    ] {
        registry.tag("stamped", refused, "live");
        server.wait_for_error("stamped", refused);
        server.wait_for_error("stamped", reason);
    }
    // Nothing unverified was so much as downloaded.
    for number in 2..=5 {
        assert!(!server.state.join("registry/blobs").join(hex(&digest(stamped(number)))).exists());
    }
    registry.sign("stranger", "stamped", &last, format);
    registry.sign("team", "stamped", &last, format);
    wait_for_stamp(&server, 5);
    load.finish();
    server.wait_for_health(200);
}

#[test]
fn with_cosign_3s_bundles() {
    only_what_the_key_signed_is_swapped_in(Format::Bundle);
}

#[test]
fn with_the_older_format() {
    only_what_the_key_signed_is_swapped_in(Format::Older);
}

#[test]
fn the_cache_lets_nothing_unverified_through() {
    let Some(registry) = Registry::start() else { return };
    let team = registry.generate_key("team");
    let other = registry.generate_key("other");
    let pushed = registry.push_module(stamped(1), "stamped:v1");
    let state = Folder::default();
    let pinned =
        || check(&registry, &format!("stamped@{pushed}")).flag("--state-dir", state.path());
    assert_stamp(pinned(), 1);
    assert_contains!(pinned().flag("--verify-key", &team).run().exits(2).stderr, "not signed");
    registry.sign("team", "stamped", &pushed, Format::Bundle);
    assert_stamp(pinned().flag("--verify-key", &team), 1);
    assert_contains!(pinned().flag("--verify-key", &other).run().exits(2).stderr, "another key");

    // Another module in a verified one's place, and then every entry damaged.
    fs::write(state.join("registry/blobs").join(hex(&digest(stamped(1)))), stamped(2)).unwrap();
    assert_contains!(assert_stamp(pinned().flag("--verify-key", &team), 1).stderr, "corrupt");
    cached(&state).iter().for_each(|blob| fs::write(blob, "junk").unwrap());
    assert_stamp(pinned().flag("--verify-key", &team), 1);
}

#[test]
fn standard_policies_need_no_signature_and_a_wrong_key_file_is_named() {
    let Some(registry) = Registry::start() else { return };
    let key = registry.generate_key("team");
    let check = |key| {
        tollgate_tests::cli::check(&[Policy::no_privileged()])
            .flag("--verify-key", key)
            .arg(tollgate_tests::review::Review::path("pod-create-small"))
            .run()
    };
    let saved_on_windows =
        format!("\u{feff}{}", fs::read_to_string(&key).unwrap().replace('\n', "\r\n"));
    check(registry.folder.write("windows.pub", saved_on_windows)).exits(0);
    assert_contains!(
        check(key.with_extension("key")).exits(2).stderr,
        "team.key",
        "not a public key"
    );
}
