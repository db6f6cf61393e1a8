//! What the distribution specification allows a registry to do, and what a failing one does.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tollgate_tests::documents::digest;
use tollgate_tests::front::{Call, Front, Reply};
use tollgate_tests::proxy::Fault;
use tollgate_tests::registry::Format;

use crate::{Signed, admit, assert_pinned, pod, tag_of};

fn front(
    signed: &Signed,
    answer: impl Fn(&Call) -> Option<Reply> + Send + Sync + 'static,
) -> Front {
    Front::start(signed.registry.address(), answer)
}

#[test]
fn referrers_are_read_to_the_last_page_whatever_their_types() {
    let Some(signed) = Signed::start(Format::Bundle) else { return };
    let tag = tag_of(&signed.digest);
    let listed =
        signed.registry.tool("crane", &["manifest", &signed.registry.name(&format!("app:{tag}"))]);
    let mut last: Value = listed.json();
    last["manifests"][0]["artifactType"] = "application/vnd.example.other".into();
    // An image and a deleted manifest, both passed off as signatures by a filter that lies.
    let lure = |digest: &str| json!({"digest": digest, "artifactType": "application/vnd.dev.sigstore.bundle.v0.3+json"});
    let first = json!({"manifests": [lure(&signed.digest), lure(&digest("deleted"))]});
    let paged = |next: String| {
        let first = first.to_string();
        let last = last.to_string();
        front(&signed, move |call| match call.path.split_once("/referrers/")?.1.split_once('?') {
            Some((_, "page=2")) => Some(Reply::ok(last.clone())),
            Some((_, "page=broken")) => Some(Reply::status(404)),
            _ => Some(
                Reply::ok(first.clone())
                    .with("oci-filters-applied", "artifactType")
                    .with("link", format!(r#"<{next}>; rel="next""#)),
            ),
        })
    };
    let bystander = front(&signed, |_| None);
    let away = format!("http://{}/v2/app/manifests/{tag}", bystander.address);
    let fronts = ["?page=2".into(), "?page=broken".into(), "?again".into(), away].map(paged);
    let hosts = fronts.each_ref().map(|front| front.address);
    let server = signed.serve(&hosts);

    assert_pinned(&server, hosts[0], "app:v1", &signed.digest);
    assert!(!fronts[0].calls().iter().any(|call| call.path.ends_with(&tag)));
    admit(&server, hosts[1], "app:v1").assert_fault("signed", "cannot read");
    admit(&server, hosts[2], "app:v1").assert_fault("signed", "more than 50 pages");
    admit(&server, hosts[3], "app:v1").assert_fault("signed", "another host");
    assert!(bystander.calls().is_empty());
}

#[test]
fn a_failure_at_any_step_is_a_fault_and_is_not_remembered() {
    let Some(signed) = Signed::start(Format::Bundle) else { return };
    let failing = Arc::new(Mutex::new(None::<(String, u16)>));
    let front = front(&signed, {
        let failing = failing.clone();
        move |call| {
            let (part, status) = failing.lock().unwrap().clone()?;
            call.path.contains(&part).then(|| Reply::status(status))
        }
    });
    let proxy = &signed.registry.proxy;
    let server = signed.serve(&[front.address, proxy.address]);
    let tag = format!("/manifests/{}", tag_of(&signed.digest));
    for part in ["/manifests/v1", ".sig", "/referrers/", &tag, "/manifests/sha256:", "/blobs/"] {
        for (status, cause) in [(500, "500"), (429, "429"), (403, "refuses access")] {
            // That is how some registries say that they lack the API.
            if (part, status) == ("/referrers/", 403) {
                continue;
            }
            *failing.lock().unwrap() = Some((part.into(), status));
            admit(&server, front.address, "app:v1").assert_fault("signed", cause);
        }
    }
    // An empty body stands for a blob that was tampered with.
    for (status, cause) in [(404, "no such artifact"), (200, "does not match its digest")] {
        *failing.lock().unwrap() = Some(("/blobs/".into(), status));
        admit(&server, front.address, "app:v1").assert_fault("signed", cause);
    }
    *failing.lock().unwrap() = None;
    assert_pinned(&server, front.address, "app:v1", &signed.digest);

    proxy.set(Fault::Down);
    admit(&server, proxy.address, "app:v1").assert_fault("signed", "cannot reach the registry");
    proxy.set(Fault::Hang);
    let slow =
        server.admit("/mutate/signed?timeout=2s", &pod(&[format!("{}/app:v1", proxy.address)]));
    slow.assert_fault("signed", "deadline");
}

#[test]
fn a_short_retry_after_is_waited_out_and_a_long_one_stops_all_calls() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let first = Mutex::new(None);
    let was_early = Arc::new(AtomicBool::new(false));
    let short = front(&signed, {
        let was_early = was_early.clone();
        move |_| {
            let mut first = first.lock().unwrap();
            let Some(throttled) = *first else {
                *first = Some(Instant::now());
                return Some(Reply::status(429).with("retry-after", 1));
            };
            was_early.fetch_or(throttled.elapsed() < Duration::from_secs(1), SeqCst);
            None
        }
    });
    let long = front(&signed, |_| Some(Reply::status(429).with("retry-after", 240)));
    let server = signed.serve(&[short.address, long.address]);
    for image in ["app:v1", "app:v1", "other:v2"] {
        admit(&server, long.address, image).assert_fault("signed", "throttling");
    }
    assert_eq!(long.calls().len(), 1);
    assert_pinned(&server, short.address, "app:v1", &signed.digest);
    assert!(!was_early.load(SeqCst));
}

#[test]
fn a_manifest_may_have_4_mib_and_a_tag_resolves_without_a_digest_header() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let sized = |size: usize| {
        front(&signed, move |call| call.path.ends_with("/big").then(|| Reply::ok(vec![b' '; size])))
    };
    let announced = front(&signed, |_| Some(Reply::ok("").with("content-length", 1_u64 << 40)));
    let fronts = [sized(4 << 20), sized((4 << 20) + 1), announced];
    let hosts = fronts.each_ref().map(|front| front.address);
    let server = signed.serve(&hosts);
    admit(&server, hosts[0], "app:big").assert_denied(&digest(vec![b' '; 4 << 20]));
    for host in &hosts[1..] {
        admit(&server, *host, "app:big").assert_fault("signed", "over the limit of 4 MiB");
    }
}
