//! Searches and memory with 100 Ingresses and with 100,000, in a real API server.

use std::thread;

use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{cli, rego, wait};

use crate::measure::{self, SERVER_CPU, Target};

const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
const WRITERS: usize = 16;
const MANY: usize = 100_000;

const WALKING: &str = r#"package hosts
violation contains {"msg": "taken"} if {
    host := input.review.object.spec.rules[_].host
    data.inventory.namespace[_][_].Ingress[_].spec.rules[_].host == host
}"#;

const BY_NAME: &str = r#"package hosts
violation contains {"msg": "taken"} if {
    host := input.review.object.spec.rules[_].host
    ingresses := data.inventory.namespace["default"]["networking.k8s.io/v1"].Ingress
    ingresses["site-7"].spec.rules[_].host == host
}"#;

fn in_rego(source: &str) -> Policy {
    Policy::new("p", "std:rego").with("settings", json!({"source": source})).with("rules", rules())
}

fn rules() -> Value {
    json!([rule("CREATE", "networking.k8s.io", "ingresses")])
}

fn ingress(number: usize) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let http = json!({"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]});
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": format!("site-{number}"), "namespace": "default"},
        "spec": {"rules": [{"host": format!("site-{number}.example.com"), "http": http}]},
    })
}

fn claiming(number: usize) -> Review {
    let mut object = ingress(number);
    object["metadata"]["name"] = "new".into();
    let group = "networking.k8s.io";
    Review::pod()
        .with("kind", json!({"group": group, "version": "v1", "kind": "Ingress"}))
        .with("resource", json!({"group": group, "version": "v1", "resource": "ingresses"}))
        .with("object", object)
}

fn cluster_of(count: usize) -> Cluster {
    let cluster = Cluster::start().expect("etcd and kube-apiserver are needed");
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let numbers = (writer..count).step_by(WRITERS);
            let cluster = &cluster;
            scope.spawn(move || {
                numbers.for_each(|n| drop(cluster.create(INGRESSES, &ingress(n)).is(201)))
            });
        }
    });
    cluster
}

fn serve(cluster: &Cluster, policy: Policy) -> Server {
    let kinds = json!([{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]);
    let serve = cli::serve_pinned(SERVER_CPU).env("KUBECONFIG", cluster.kubeconfig());
    let server = Server::start(serve.policies(&[policy.with("lookups", kinds)]));
    wait::until("its cache is full", || {
        server.admit("/validate/p", &claiming(7)).code.is_some_and(|code| code < 500)
    });
    server.admit("/validate/p", &claiming(MANY)).assert_passed();
    server
}

pub fn run() {
    let clusters = [100, MANY].map(cluster_of);
    let folder = Folder::default();
    let body = folder.write("review.json", claiming(MANY).0.to_string());
    let unique = || Policy::new("p", "std:unique-ingress-host");
    // The first compiles the module, so that the compiler's memory is in neither figure.
    drop(serve(&clusters[0], unique()));
    let servers = clusters.each_ref().map(|cluster| serve(cluster, unique()));
    let targets = [("Among 100", &servers[0]), ("Among 100,000", &servers[1])]
        .map(|(name, server)| Target::of(name, server, "/validate/p", &body));
    let figures = measure::compare(&targets);
    measure::print_table(&targets, &figures);

    let mut stored = clusters[1].get(&format!("{INGRESSES}/site-50000")).body;
    stored["metadata"].as_object_mut().unwrap().remove("managedFields");
    let json = (stored.to_string().len() * MANY) as f64 / f64::from(1 << 20);
    let [few, many] = servers.each_ref().map(|it| measure::mebibytes(it.process.id(), "VmRSS"));
    println!(
        "\nunique-ingress-host costs {:.2} times as much. The cache and its index hold {:.0} MiB, or {:.2} times their {json:.0} MiB of JSON.\n",
        figures[1].cpu_micros / figures[0].cpu_micros,
        many - few,
        (many - few) / json,
    );
    drop(servers);

    let servers = clusters.each_ref().map(|cluster| serve(cluster, in_rego(BY_NAME)));
    let targets = [("Rego by name, among 100", &servers[0]), ("Among 100,000", &servers[1])]
        .map(|(name, server)| Target::of(name, server, "/validate/p", &body));
    let figures = measure::compare(&targets);
    measure::print_table(&targets, &figures);
    println!("\nIt costs {:.2} times as much.\n", figures[1].cpu_micros / figures[0].cpu_micros);
    drop(servers);

    let finding = "lookup.find('networking.k8s.io/v1', 'Ingress', '/spec/rules/host', object.spec.rules[0].host) == []";
    let compiled = folder.write("hosts.wasm", rego::compile(WALKING, "hosts/violation"));
    println!(
        "| Among 100,000, with 4 clients | CPU per request | Resident | Peak |\n|---|---|---|---|"
    );
    // No request may fault for memory, so each row also shows that its limit is enough.
    for (name, policy, memory) in [
        ("CEL's `lookup.find`", Policy::cel("p", finding), "32Mi"),
        ("The SDK's `list`", Policy::guest("p", "listing"), "1Gi"),
        ("A walk in `std:rego`, limited to 32 MiB", in_rego(WALKING), "32Mi"),
        ("That walk from `opa build`", Policy::new("p", compiled.to_str().unwrap()), "1Gi"),
    ] {
        let limits = json!({"memory": memory, "timeout": "9s"});
        let server = serve(&clusters[1], policy.with("rules", rules()).with("limits", limits));
        measure::reset_peak_memory(server.process.id());
        let figures = Target::of("", &server, "/validate/p", &body).over(4).run(10);
        assert_eq!(server.metrics().sum("tollgate_faults_total", &[("cause", "memory")]), 0.0);
        let [resident, peak] =
            ["VmRSS", "VmHWM"].map(|it| measure::mebibytes(server.process.id(), it));
        println!(
            "| {name} | {:.2} ms | {resident:.0} MiB | {peak:.0} MiB |",
            figures.cpu_micros / 1e3
        );
    }
}
