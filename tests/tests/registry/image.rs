//! The image, pulled back from a registry and run from its own root as its own user.

use std::fs::{self, Permissions};
use std::net::Ipv6Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    cluster::Cluster,
    documents::{Policy, stamp, stamped, yaml},
    folder::Folder,
    paths,
    pki::{Authority, LOOPBACK},
    port::Port,
    process,
    proxy::{Fault, Proxy},
    registry::Registry,
    review::{Review, pod_manifest},
    server::Server,
    tools,
};

struct Image {
    root: Folder,
    config: Value,
}

fn script(name: &str, arguments: &[&std::ffi::OsStr]) {
    let mut command = Command::new(paths::root("scripts").join(name));
    let path = format!(
        "{}:{}",
        tools::path("crane").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    command.args(arguments).env("PATH", path);
    process::run(command).exits(0);
}

fn build(folder: &Folder, name: &str) -> PathBuf {
    // An unoptimised binary would take minutes to compile all the standard policies.
    let precompiled = "std:no-privileged".as_ref();
    script("image.sh", &[paths::binary().as_ref(), folder.join(name).as_ref(), precompiled]);
    folder.join(name)
}

impl Image {
    fn pull(registry: &Registry, name: &str, scratch: &Folder) -> Self {
        let (root, files) = (Folder::default(), scratch.join("root.tar"));
        registry.tool("crane", &["export", name, files.to_str().unwrap()]);
        let mut tar = tools::command("tar");
        tar.args(["--numeric-owner", "-xpf"]).arg(files).current_dir(root.path());
        process::run(tar).exits(0);
        fs::set_permissions(root.path(), Permissions::from_mode(0o755)).unwrap();
        Self { root, config: registry.tool("crane", &["config", name]).json()["config"].take() }
    }

    /// The entry point, with only the image's own variables.
    fn command(&self, subcommand: &str) -> Tollgate {
        let mut chroot = tools::command("chroot");
        chroot.env_clear().arg(format!("--userspec={}", self.config["User"].as_str().unwrap()));
        chroot.arg(self.root.path()).arg(self.config["Entrypoint"][0].as_str().unwrap());
        let variables = self.config["Env"].as_array().unwrap().iter();
        let variables = variables.map(|each| each.as_str().unwrap().split_once('=').unwrap());
        variables.fold(Tollgate::from_command(chroot, subcommand), |it, (name, value)| {
            it.env(name, value)
        })
    }
}

#[test]
fn it_is_the_same_each_time_and_has_all_that_the_server_needs() {
    let Some(registry) = Registry::start() else { return };
    let scratch = Folder::default();
    let archive = build(&scratch, "first.tar");
    assert!(fs::read(&archive).unwrap() == fs::read(build(&scratch, "second.tar")).unwrap());
    let name = registry.name("tollgate:test");
    script("image-push.sh", &[archive.as_ref(), name.as_ref()]);
    // SAFETY: geteuid has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        return tools::note_skipped("root, to change the root directory");
    }
    let image = Image::pull(&registry, &name, &scratch);
    assert_eq!(image.config["User"], "65532:65532");
    serves_a_policy_from_a_registry(&image, &registry);
    reaches_its_cluster_by_ipv6_and_through_a_proxy(&image);
}

fn serves_a_policy_from_a_registry(image: &Image, registry: &Registry) {
    registry.push_module(stamped(7), "stamped:v1");
    // By name, which takes the resolver. A container runtime supplies this file.
    let host = format!("localhost:{}", registry.proxy.address.port());
    image.root.write("etc/hosts", "127.0.0.1 localhost\n");
    let pulled = Policy::new("pulled", &format!("oci://{host}/stamped:v1"));
    image.root.write("policies.yaml", yaml(&[Policy::no_privileged(), pulled]));
    let authority = Authority::default();
    let pair = authority.issue(&LOOPBACK);
    image.root.write("tls.crt", pair.certificate);
    image.root.write("tls.key", pair.key);
    let serve = || {
        let serve = cli::for_serving(image.command("serve")).arg("/policies.yaml");
        serve.tls(["/tls.crt".into(), "/tls.key".into()]).flag("--insecure-registry", &host)
    };
    let mut server = Server::start_trusting(serve(), &authority.pem());
    server.admit("/validate/no-privileged", &Review::privileged_pod()).assert_denied("privileged");
    server.admit("/validate/pulled", &Review::pod()).assert_denied(&stamp(7));
    server.stop();
    let compiled_here = fs::read_dir(image.root.join("var/lib/tollgate/compiled")).unwrap();
    assert_eq!(compiled_here.count(), 1, "only the pulled module is not in the image");

    // This shows that the test would notice if the CA file were missing.
    image.root.remove("etc/ssl/certs/ca-certificates.crt");
    fs::remove_dir_all(image.root.join("var/lib/tollgate/registry")).unwrap();
    serve().arg("--dry-run").run().exits(2);
}

fn reaches_its_cluster_by_ipv6_and_through_a_proxy(image: &Image) {
    let Some(cluster) = Cluster::start() else { return };
    cluster.create("/api/v1/namespaces/default/pods", &pod_manifest("root", true)).is(201);
    let kubeconfig: Value =
        serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    let token = &kubeconfig["users"][0]["user"]["token"];
    for (file, text) in
        [("token", token), ("ca.crt", &json!(cluster.endpoint.ca)), ("namespace", &json!("a"))]
    {
        image.root.write(
            &format!("var/run/secrets/kubernetes.io/serviceaccount/{file}"),
            text.as_str().unwrap(),
        );
    }
    let tunnel = Proxy::start(&[cluster.endpoint.address]);
    tunnel.set(Fault::Tunnel);
    let audit = |address: std::net::SocketAddr, no_proxy: &str| {
        let audit = image.command("audit").flag("-p", "std:no-privileged");
        let audit = audit.env("KUBERNETES_SERVICE_HOST", address.ip().to_string());
        let audit = audit.env("KUBERNETES_SERVICE_PORT", address.port().to_string());
        let audit = audit.env("HTTPS_PROXY", format!("http://{}", tunnel.address));
        assert_contains!(audit.env("NO_PROXY", no_proxy).run().exits(1).stdout, "Pod/root");
    };
    let by_ipv6 = Proxy::start_on(Ipv6Addr::LOCALHOST.into(), &[cluster.endpoint.address]);
    audit(by_ipv6.address, ".svc, ::1/128");
    assert_eq!(tunnel.connections(), 0);
    // Nothing listens there, so only the proxy can lead to the cluster.
    let closed = Port::reserve();
    audit(closed.address(), ".svc");
}
