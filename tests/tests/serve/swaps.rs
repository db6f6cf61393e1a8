//! Modules and certificates replaced under load, in each way that files get replaced.

use std::time::Duration;

use tollgate_tests::{
    cli,
    documents::{Policy, digest, stamp, stamped, yaml},
    folder::{Folder, Update},
    load::Load,
    pki::{Authority, LOOPBACK},
    review::Review,
    server::Server,
    wait,
};

/// Three ways of updating make 102 swaps and 21 rotations.
const SWAPS: usize = 34;
const ROTATIONS: usize = 7;
/// How soon a change is live, not counting compilation. It is some ten times what one takes.
const PROMISED: Duration = Duration::from_secs(2);

fn swap_modules(how: Update) {
    const PATH: &str = "/validate/swapped";
    // The first swap to each module compiles it, and the later ones find it compiled.
    const MODULES: usize = 5;

    let modules: Vec<_> = (0..MODULES).map(stamped).collect();
    let volume = Folder::default();
    let policy = yaml(&[Policy::new("swapped", "module.wasm")]);
    let publish = |number: usize| {
        volume
            .update(how, &[("policy.yaml", policy.as_bytes()), ("module.wasm", &modules[number])]);
    };
    publish(0);
    let server = Server::start(cli::serve().cold().arg(volume.path()));
    let client = server.client.clone();
    let review = Review::pod();
    let load = Load::start(2, move || {
        client.try_admit(PATH, &review).map(|answer| answer.assert_denied("swapped: stamp-"))
    });

    for swap in 1..=SWAPS {
        let number = swap % MODULES;
        publish(number);
        let took = wait::until("the new module answers", || {
            server.admit(PATH, &Review::pod()).message.contains(&stamp(number))
        });
        assert!(swap < MODULES || took < PROMISED, "swap {swap} took {took:?}");
        assert_eq!(server.policy("swapped")["digest"], digest(&modules[number]));
    }
    assert!(load.finish() > SWAPS);
}

fn rotate_certificates(how: Update) {
    let volume = Folder::default();
    let authority = Authority::default();
    let files = authority.issue(&LOOPBACK).install(&volume, how);
    let serve = cli::serve().arg("std:no-privileged").tls(files);
    let server = Server::start_trusting(serve, &authority.pem());
    let endpoint = server.endpoint.clone();
    let kept_alive = server.client.clone();
    let review = Review::pod();
    let load = Load::start(2, move || {
        for client in [&endpoint.client(), &kept_alive] {
            client.try_admit("/validate/no-privileged", &review)?.assert_passed();
        }
        Ok(())
    });

    for rotation in 1..=ROTATIONS {
        let pair = authority.issue(&LOOPBACK);
        pair.install(&volume, how);
        let took =
            wait::until("the new certificate serves", || server.endpoint.certificate() == pair.der);
        assert!(took < PROMISED, "rotation {rotation} took {took:?}");
    }
    assert!(load.finish() > ROTATIONS);
}

#[test]
fn modules_by_data_swap() {
    swap_modules(Update::DataSwap);
}

#[test]
fn modules_by_rename() {
    swap_modules(Update::Rename);
}

#[test]
fn modules_written_in_place() {
    swap_modules(Update::InPlace);
}

#[test]
fn certificates_by_data_swap() {
    rotate_certificates(Update::DataSwap);
}

#[test]
fn certificates_by_rename() {
    rotate_certificates(Update::Rename);
}

#[test]
fn certificates_written_in_place() {
    rotate_certificates(Update::InPlace);
}
