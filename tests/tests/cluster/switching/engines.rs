//! The engines that a switch starts from: their Helm releases, and perhaps their real servers.

use std::process::Command;

use serde_json::{Value, json};
use tollgate_tests::{
    cluster::Cluster,
    folder::Folder,
    markdown,
    peers::{Engine, Options, Peer},
    process,
};

use super::{apply, documents, own_crds};

/// It never ends, so an uninstall that runs it fails the test.
const ENDLESS_HOOK: &str = "apiVersion: batch/v1
kind: Job
metadata: {name: hook, annotations: {helm.sh/hook: pre-delete}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: hook, image: hook}]}}}";

/// As it is once the guide's upgrade has run. Its chart takes exceptions only when told to.
const KYVERNO_FLAGS: &[&str] =
    &["--forceFailurePolicyIgnore=true", "--enablePolicyException", "--exceptionNamespace=*"];

pub struct Engines {
    pub kyverno: Option<Peer>,
    pub gatekeeper: Option<Peer>,
    charts: Folder,
}

impl Engines {
    /// The real servers, beside releases that hold nothing of theirs.
    pub fn real(cluster: &Cluster) -> Self {
        Engine::ALL.iter().for_each(|engine| engine.install(cluster));
        let options = Options { flags: KYVERNO_FLAGS, ..Options::default() };
        let kyverno = Engine::Kyverno.start(cluster, options);
        let gatekeeper = Engine::Gatekeeper.start(cluster, Options::default());
        gatekeeper.register(cluster);
        let engines = Self {
            kyverno: Some(kyverno),
            gatekeeper: Some(gatekeeper),
            charts: Folder::default(),
        };
        engines.install_releases(cluster);
        engines
    }

    /// No servers. The releases hold CRDs as the real charts do, and the webhooks call nothing.
    pub fn idle(cluster: &Cluster) -> Self {
        let charts = Folder::default();
        let crds =
            format!("{{{{ if .Values.crds.install }}}}\n{}{{{{ end }}}}", own_crds("kyverno"));
        charts.write("kyverno/templates/crds.yaml", crds);
        charts.write("gatekeeper/crds/crds.yaml", own_crds("gatekeeper"));
        let engines = Self { kyverno: None, gatekeeper: None, charts };
        engines.install_releases(cluster);
        let configurations = [
            documents::webhook_configuration("kyverno", "webhook.kyverno.io/managed-by", "kyverno"),
            documents::webhook_configuration("gatekeeper", "gatekeeper.sh/system", "yes"),
        ];
        apply(cluster, &configurations);
        engines
    }

    fn install_releases(&self, cluster: &Cluster) {
        self.charts.write("kyverno/values.yaml", "crds: {install: true}");
        install(&self.charts, cluster, "kyverno", "kyverno");
        self.charts.write("gatekeeper/templates/hook.yaml", ENDLESS_HOOK);
        install(&self.charts, cluster, "gatekeeper", "gatekeeper-system");
    }

    pub fn are_real(&self) -> bool {
        self.kyverno.is_some()
    }

    /// Applies a template, and makes its CRD as Gatekeeper would if that is idle.
    pub fn apply_template(&self, cluster: &Cluster, kind: &str) {
        apply(cluster, &[documents::template(kind)]);
        if !self.are_real() {
            apply(cluster, &[constraint_crd(kind)]);
        }
    }

    /// Follows the guide. Each server stops where the guide uninstalls it.
    pub fn remove(&mut self, cluster: &Cluster) {
        for (heading, server) in
            [("Remove Kyverno", &mut self.kyverno), ("Remove Gatekeeper", &mut self.gatekeeper)]
        {
            let [prepare, uninstall] = &guide(heading)[..] else { panic!("{heading} has changed") };
            run(prepare, &self.charts, cluster);
            drop(server.take());
            run(uninstall, &self.charts, cluster);
        }
    }
}

/// Installs a release in the place of Kubewarden's controller, and removes it as the guide says.
pub fn install_and_remove_kubewarden(cluster: &Cluster) {
    let charts = Folder::default();
    charts.write("kubewarden-controller/templates/hook.yaml", ENDLESS_HOOK);
    install(&charts, cluster, "kubewarden-controller", "kubewarden");
    guide("Remove Kubewarden").iter().for_each(|script| run(script, &charts, cluster));
}

fn guide(heading: &str) -> Vec<String> {
    markdown::blocks_under("docs/switch/switching.md", heading)
}

fn install(charts: &Folder, cluster: &Cluster, name: &str, namespace: &str) {
    let chart = json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
    charts.write(&format!("{name}/Chart.yaml"), chart.to_string());
    run(
        &format!("helm install {name} ./{name} -n {namespace} --create-namespace"),
        charts,
        cluster,
    );
}

#[track_caller]
fn run(script: &str, charts: &Folder, cluster: &Cluster) {
    let mut shell: Command =
        markdown::shell(&format!("set -euo pipefail\n{script}"), charts.path());
    shell.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", charts.path());
    shell.env("CHART", "./kyverno").env("VERSION", "1.0.0");
    process::run(shell).exits(0);
}

fn constraint_crd(kind: &str) -> Value {
    let plural = kind.to_lowercase();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.constraints.gatekeeper.sh"),
            "labels": {"gatekeeper.sh/constraint": "yes"},
        },
        "spec": {
            "group": "constraints.gatekeeper.sh",
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1beta1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}
