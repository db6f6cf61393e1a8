//! A release with its replicas. The fixture plays the Deployment's controller and the kubelet.

use serde_json::{Value, json};

use crate::{
    chart::Release,
    documents::{Policy, yaml},
    load::Load,
    server::Server,
    wait,
};

const CONFIG_MAP: &str = "/api/v1/namespaces/tollgate/configmaps/tollgate";
pub const POLICY_FILE: &str = "etc/tollgate/config/policies.yaml";

pub struct Fleet {
    /// Those that the Service leads to, the oldest first.
    pub replicas: Vec<Server>,
    pub release: Release,
    started: usize,
}

impl Fleet {
    /// Installs the chart and starts two replicas, of which the first leads.
    pub fn start(values: Value) -> Option<Self> {
        let mut fleet = Self::install(values)?;
        fleet.grow();
        fleet.grow();
        Some(fleet)
    }

    /// With no replica yet.
    pub fn install(mut values: Value) -> Option<Self> {
        // Long enough for the API server to be told to close its connections.
        values["shutdownDelay"] = "1s".into();
        let release = Release::install(values)?;
        release.set_endpoint("a", true);
        Some(Self { replicas: Vec::new(), release, started: 0 })
    }

    /// Starts a pod with an empty state directory, and waits until it listens.
    pub fn spawn(&mut self) -> Server {
        self.started += 1;
        Server::ready(self.release.spawn(&format!("pod-{}", self.started)), Some(""))
    }

    /// Waits until the pod is ready, and then leads the Service to it as well.
    pub fn add(&mut self, mut replica: Server) {
        replica.wait_until_ready();
        self.replicas.push(replica);
        self.route();
    }

    pub fn grow(&mut self) {
        let replica = self.spawn();
        self.add(replica);
    }

    pub fn terminate_oldest(&mut self) {
        let mut oldest = self.replicas.remove(0);
        self.route();
        oldest.process.signal(libc::SIGTERM);
        oldest.process.finish().exits(0);
    }

    /// As `kubectl rollout restart` does.
    pub fn restart(&mut self) {
        for _ in 0..self.replicas.len() {
            self.grow();
            self.terminate_oldest();
        }
    }

    fn route(&self) {
        self.release.route_to(&self.replicas.iter().collect::<Vec<_>>());
    }

    /// Changes the chart's ConfigMap, which only pods that start later see at once.
    pub fn configure(&self, policies: &[Policy]) {
        let patch = json!({"data": {"policies.yaml": yaml(policies)}});
        self.release.cluster.merge_patch(CONFIG_MAP, &patch).is(200);
    }

    /// Updates one replica's copy of the ConfigMap.
    pub fn deliver(&self, replica: usize) {
        let stored = self.release.cluster.get(CONFIG_MAP).is(200).body;
        let text = stored["data"]["policies.yaml"].as_str().unwrap();
        self.replicas[replica].work.write(POLICY_FILE, text);
    }

    /// Waits until every replica has just these policies, and the API server calls them all.
    #[track_caller]
    pub fn wait_until_live(&self, names: &[&str]) {
        wait::until(&format!("{names:?} are live"), || {
            self.replicas.iter().all(|replica| {
                let policies = replica.policies();
                policies.len() == names.len()
                    && policies.iter().all(|each| {
                        each["state"] == "live" && names.iter().any(|name| each["name"] == *name)
                    })
            })
        });
    }

    pub fn traffic(&self) -> Load {
        self.release.traffic()
    }
}
