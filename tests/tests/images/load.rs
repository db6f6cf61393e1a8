//! How many calls a registry gets, and what goes on while they are open.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tollgate_tests::documents::Policy;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::proxy::Fault;
use tollgate_tests::registry::Format;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::wait;

use crate::{PATH, Signed, admit, assert_pinned, pod, policy, serving};

#[test]
fn two_hundred_pods_with_one_new_image_make_one_set_of_calls() {
    let Some(signed) = Signed::start(Format::Bundle) else { return };
    let front = Front::start(signed.registry.address(), |_| None);
    let server = signed.serve(&[front.address]);
    let review = pod(&[format!("{}/app:v1", front.address)]);
    let client = &server.client;
    let started = Instant::now();
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| {
                (0..4).for_each(|_| assert!(client.admit(PATH, &review).patch.is_some()))
            });
        }
    });
    // The digest's answer serves under any tag.
    admit(&server, front.address, &format!("app:other@{}", signed.digest)).assert_passed();

    let mut counts = BTreeMap::new();
    for call in front.calls() {
        *counts.entry(format!("{} {}", call.method, call.path)).or_insert(0) += 1;
    }
    // A tag is looked up again every five seconds, which a busy machine may take.
    let lookups = counts.remove("HEAD /v2/app/manifests/v1").unwrap();
    assert!(lookups <= 1 + started.elapsed().as_secs() / 5, "{lookups}");
    // The older signatures, the referrers and their tag, and the bundle's manifest and blob.
    assert_eq!(counts.values().collect::<Vec<_>>(), [&1; 5], "{counts:#?}");
}

#[test]
fn ten_images_in_a_pod_are_checked_side_by_side() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let images: Vec<_> = (0..10).map(|number| format!("app:{number}")).collect();
    for image in &images {
        signed.registry.sign("team", "app", &signed.registry.push_image(image), Format::Older);
    }
    // No tag and no signature is given out until all ten of its kind have been asked for.
    let arrived = Arc::new((Mutex::new(HashSet::new()), Condvar::new()));
    let front = Front::start(signed.registry.address(), move |call| {
        let kind = call.path.contains("/manifests/").then(|| call.path.ends_with(".sig"))?;
        let (paths, news) = &*arrived;
        paths.lock().unwrap().insert((kind, call.path.clone()));
        news.notify_all();
        let is_short = |paths: &mut HashSet<(bool, String)>| {
            let wanted =
                |(of, path): &&(bool, String)| *of == kind && (kind || !path.contains('-'));
            paths.iter().filter(wanted).count() < 10
        };
        let waited =
            news.wait_timeout_while(paths.lock().unwrap(), Duration::from_secs(12), is_short);
        waited.unwrap().1.timed_out().then(|| Reply::status(500))
    });
    let images: Vec<_> = images.iter().map(|image| format!("{}/{image}", front.address)).collect();
    let answer = signed.serve(&[front.address]).admit(PATH, &pod(&images));
    assert_eq!(
        answer.patch.as_ref().and_then(|it| it.as_array()).map(Vec::len),
        Some(10),
        "{answer:?}"
    );
}

#[test]
fn other_paths_and_registries_are_answered_while_one_hangs() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let hanging = &signed.registry.proxy;
    let healthy = signed.registry.address();
    hanging.set(Fault::Hang);
    let hosts = [hanging.address, healthy];
    let mut server =
        Server::start(serving(&hosts, &[policy(&hosts, &signed.rule), Policy::no_privileged()]));
    thread::scope(|scope| {
        let waiting: Vec<_> = (0..16)
            .map(|number| {
                let client = &server.client;
                let review = pod(&[format!("{}/app:{number}", hosts[0])]);
                scope.spawn(move || client.admit(PATH, &review))
            })
            .collect();
        wait::until("all wait on the registry", || hanging.connections() == waiting.len());
        server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
        assert_pinned(&server, healthy, "app:v1", &signed.digest);
        assert!(!waiting.iter().any(|request| request.is_finished()));
        for request in waiting {
            request.join().unwrap().assert_fault("signed", "cannot reach the registry");
        }
    });
    assert_eq!(server.stop().matches("timed out").count(), 16);
}
