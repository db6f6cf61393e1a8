//! Sigstore rotates its authority, and a TUF repository of our own says so.

use std::os::unix::fs::symlink;
use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::folder::Folder;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::server::Server;
use tollgate_tests::sigstore::{self, Fulcio, ISSUER, TimeAuthority};
use tollgate_tests::tuf::{Files, Repository};
use tollgate_tests::{assert_contains, process, wait};

use crate::{admit, policy, serving};

const CI: &str = "https://git.example.com/team/shop/ci";

/// `app:old` is signed under one authority, and `app:new` under its successor.
struct Rotation {
    registry: Registry,
    old_root: String,
    new_root: String,
    /// What one server leaves to the next of its state directory.
    kept: Folder,
}

impl Rotation {
    fn start() -> Option<Self> {
        let registry = Registry::start()?;
        let clock = Arc::new(TimeAuthority::start()?);
        let evidence = clock.evidence.clone();
        let stamper =
            Front::start(registry.address(), move |call| Some(Reply::ok(clock.answer(&call.body))));
        let [old_root, new_root] = ["old", "new"].map(|tag| {
            let fulcio = Fulcio::default();
            let key = sigstore::key();
            let digest = registry.push_image(&format!("app:{tag}"));
            registry.import_key(tag, &key.serialize_pem());
            registry.folder.write("certificate.pem", fulcio.certify(CI, &key).pem());
            let mut sign = registry.cosign("sign", tag, &format!("app@{digest}"), Format::Older);
            sign.arg("--certificate=certificate.pem");
            sign.arg(format!("--timestamp-server-url=http://{}", stamper.address));
            process::run(sign).exits(0);
            fulcio.trusted_root(&evidence)
        });
        Some(Self { registry, old_root, new_root, kept: Folder::default() })
    }

    fn serve(&self) -> Tollgate {
        let rule = json!({"images": ["*"], "keyless": [{"issuer": ISSUER, "subject": CI}]});
        let hosts = [self.registry.address()];
        serving(&hosts, &[policy(&hosts, &rule)])
    }

    fn following(&self, repository: &Repository) -> Server {
        let serve = self.serve();
        symlink(self.kept.path(), serve.state.join("registry")).unwrap();
        let serve = serve.flag("--tuf-mirror", repository.url());
        Server::start(serve.arg("--tuf-root").file("root.json", &repository.first_root))
    }

    fn allows(&self, server: &Server, image: &str) -> bool {
        admit(server, self.registry.address(), image).allowed
    }
}

fn wait_for_problem(server: &Server, fragment: &str) {
    wait::until(fragment, || {
        server.probe("/health").json::<Value>().unwrap().to_string().contains(fragment)
    });
}

#[test]
fn an_unknown_authority_is_a_fault_that_shows_in_health() {
    let Some(rotation) = Rotation::start() else { return };
    let host = rotation.registry.address();
    let serve = rotation.serve().arg("--trusted-root").file("root.json", &rotation.old_root);
    let server = Server::start(serve);
    rotation.registry.push_image("app:unsigned");
    assert!(rotation.allows(&server, "app:old"));
    admit(&server, host, "app:unsigned").assert_denied("must be signed");
    server.wait_for_health(200);

    let unknown = "certificate authority that the trusted root does not know";
    admit(&server, host, "app:new").assert_fault("signed", unknown);
    assert_contains!(server.wait_for_health(503).to_string(), "sigstore", unknown, "--tuf");
}

#[test]
fn a_rotation_is_followed_and_the_last_good_root_outlasts_a_bad_mirror() {
    let Some(rotation) = Rotation::start() else { return };
    let mut repository = Repository::start(&rotation.old_root);
    let mut server = rotation.following(&repository);
    assert!(rotation.allows(&server, "app:old"));
    assert!(!rotation.allows(&server, "app:new"));

    // The repository's own key changes too, so the client must walk from its first root.
    repository.rotate_key();
    repository.publish(&rotation.old_root);
    let before = repository.files();
    repository.publish(&rotation.new_root);
    wait::until("the new authority is trusted", || rotation.allows(&server, "app:new"));
    server.wait_for_health(200);
    server.stop();

    let foreign = Repository::start(&rotation.old_root).files();
    for files in [Files::new(), before, foreign] {
        repository.replace_files(files);
        let server = rotation.following(&repository);
        wait_for_problem(&server, "cannot refresh the trusted root");
        assert!(rotation.allows(&server, "app:new"));
        assert!(!rotation.allows(&server, "app:old"));
    }
}

#[test]
fn with_no_root_yet_nothing_is_called_unsigned() {
    let Some(rotation) = Rotation::start() else { return };
    let repository = Repository::start("not a trusted root");
    let server = rotation.following(&repository);
    admit(&server, rotation.registry.address(), "app:old")
        .assert_fault("signed", "no trusted root yet");
    wait_for_problem(&server, "trusted_root.json is unusable");

    // A file serves until the repository has given a root.
    let serve = rotation.serve().arg("--trusted-root").file("first.json", &rotation.old_root);
    let serve = serve.flag("--tuf-mirror", repository.url());
    let seeded = Server::start(serve.arg("--tuf-root").file("root.json", &repository.first_root));
    assert!(rotation.allows(&seeded, "app:old"));

    let serve = rotation.serve().flag("--tuf-mirror", repository.url());
    let mistaken = serve.arg("--tuf-root").file("root.json", &rotation.old_root).run().exits(2);
    assert_contains!(mistaken.stderr, "root.json", "--tuf-root", "not a TUF repository's");
}
