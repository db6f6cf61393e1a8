//! `Summary` groups a replay's differences by policy, namespace and message, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use tollgate_api::config::API_VERSION;
use tollgate_api::review::{Request, clip};
use tollgate_engine::rollout::audit_log::Gap;
use tollgate_engine::rollout::replay::{Difference, Past, Replayed, Replayer};
use tollgate_engine::rollout::{BlindSpot, Change};

use crate::style::{self, BAD, DIM, GOOD, NOTE, plain};

/// Past this many groups, further messages are counted together.
const MAX_GROUPS: usize = 2000;
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_TESTS: usize = 200;
/// The most redacted fields that are named for one policy.
const MAX_FIELDS: usize = 10;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    policy: String,
    namespace: String,
    change: Change,
    message: String,
}

struct Group {
    count: u64,
    /// The first object, as `KIND NAME`.
    example: String,
}

/// The requests for which one policy saw or wrote a placeholder in place of a secret.
#[derive(Serialize)]
struct Blindness {
    policy: Arc<str>,
    requests: u64,
    fields: BTreeSet<String>,
    /// False if the policy does not state what it reads.
    certain: bool,
}

#[derive(Default)]
pub struct Summary {
    pub requests: u64,
    pub changed: u64,
    /// How many requests a policy matched.
    pub matched: u64,
    without_body: u64,
    /// Of those without a body, the ones that a policy judges and a higher audit level would have
    /// logged, by resource.
    pub unjudged: BTreeMap<String, u64>,
    /// The ones that a policy judges and no audit level logs.
    unloggable: u64,
    groups: BTreeMap<Key, Group>,
    blindness: BTreeMap<Arc<str>, Blindness>,
    /// The PolicyTests for `--save-tests`. None without that flag.
    tests: Option<Vec<Value>>,
}

impl Summary {
    pub fn new(keep_tests: bool) -> Self {
        Self { tests: keep_tests.then(Vec::new), ..Self::default() }
    }

    pub fn add(&mut self, past: &Past, replayed: Replayed, replayer: &Replayer) {
        let Replayed { is_matched, differences, blind_spots } = replayed;
        blind_spots.into_iter().for_each(|spot| self.add_blind_spot(spot));
        self.matched += u64::from(is_matched);
        self.requests += 1;
        self.changed += u64::from(!differences.is_empty());
        let attributes = &past.subject.request.attributes;
        for Difference { change, policy, message } in differences {
            let message = message.chars().take(MAX_MESSAGE_CHARS).collect();
            let mut key = Key { policy, namespace: attributes.namespace.clone(), change, message };
            if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
                key.namespace = "*".into();
                key.message = "(further messages)".into();
            }
            let example = || format!("{} {}", attributes.kind.kind, past.subject.name);
            if !self.groups.contains_key(&key) {
                self.keep_test(&key, &example(), past, replayer);
            }
            self.groups
                .entry(key)
                .or_insert_with(|| Group { count: 0, example: example() })
                .count += 1;
        }
    }

    fn add_blind_spot(&mut self, BlindSpot { policy, fields, is_stated }: BlindSpot) {
        let new = || Blindness {
            policy: policy.clone(),
            requests: 0,
            fields: BTreeSet::new(),
            certain: is_stated,
        };
        let known = self.blindness.entry(policy.clone()).or_insert_with(new);
        known.requests += 1;
        for field in fields {
            if known.fields.len() < MAX_FIELDS {
                known.fields.insert(clip(&field, MAX_MESSAGE_CHARS));
            }
        }
    }

    /// Counts a request whose object is not in the log.
    pub fn leave_out(&mut self, request: &Request, gap: Gap, replayer: &Replayer) {
        self.without_body += 1;
        if !replayer.may_judge(request) {
            return;
        }
        if gap == Gap::Unloggable {
            self.unloggable += 1;
            return;
        }
        let attributes = &request.attributes;
        let mut name = attributes.resource.resource.clone();
        for (separator, part) in
            [(".", &attributes.resource.group), ("/", &attributes.sub_resource)]
        {
            if !part.is_empty() {
                name.extend([separator, part]);
            }
        }
        if self.unjudged.len() >= MAX_GROUPS && !self.unjudged.contains_key(&name) {
            name = "others".into();
        }
        *self.unjudged.entry(name).or_default() += 1;
    }

    /// Such as `deployments.apps (3), pods (1)`.
    pub fn unjudged_resources(&self) -> String {
        let each = self.unjudged.iter().map(|(name, count)| format!("{} ({count})", plain(name)));
        each.collect::<Vec<_>>().join(", ")
    }

    fn keep_test(&mut self, key: &Key, example: &str, past: &Past, replayer: &Replayer) {
        let Some(tests) = self.tests.as_mut().filter(|tests| tests.len() < MAX_TESTS) else {
            return;
        };
        // A test runs every policy as `enforce`, so an unrelated one that only warns would always
        // fail it.
        let policies = replayer.policies(past).into_iter();
        let names: Vec<_> = policies
            .filter(|policy| {
                policy.spec.mode == tollgate_api::config::Mode::Enforce
                    || *policy.name == key.policy
            })
            .map(|policy| policy.name.clone())
            .collect();
        let case = past.as_case(&format!("{}: {example}", key.change.words()));
        if let Some(case) = case.filter(|_| !names.is_empty()) {
            tests.push(json!({
                "apiVersion": API_VERSION,
                "kind": "PolicyTest",
                "metadata": {"name": format!("replay-{}", tests.len() + 1)},
                "spec": {"policies": names, "cases": [case]},
            }));
        }
    }

    pub fn tests(&self) -> Result<String> {
        let mut text = String::from(
            "# Each case expects the answer that was recorded. Where the new one is right, change `expect`.\n",
        );
        for test in self.tests.iter().flatten() {
            text.extend(["---\n", &style::yaml(test)?]);
        }
        Ok(text)
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut heading = (None, None);
        for (Key { policy, namespace, change, message }, Group { count, example }) in &self.groups {
            if heading.0 != Some(policy) {
                writeln!(out, "policy {}", plain(policy))?;
            }
            if heading != (Some(policy), Some(namespace)) {
                let place = if namespace.is_empty() {
                    "cluster-scoped".into()
                } else {
                    format!("namespace {}", plain(namespace))
                };
                writeln!(out, "  {place}")?;
            }
            heading = (Some(policy), Some(namespace));
            let style =
                if matches!(change, Change::NewDenial | Change::Fault) { BAD } else { NOTE };
            writeln!(
                out,
                "  {count:>7} {style}{}{style:#}: {} {DIM}(such as {}){DIM:#}",
                change.words(),
                plain(message),
                plain(example)
            )?;
        }
        let style = if self.changed == 0 { GOOD } else { BAD };
        writeln!(
            out,
            "{style}{} of {} requests would change{style:#}",
            self.changed, self.requests
        )?;
        for Blindness { policy, requests, fields, certain } in self.blindness.values() {
            let fields: Vec<_> = fields.iter().map(|field| plain(field)).collect();
            writeln!(
                out,
                "{NOTE}policy {} {} what was redacted{NOTE:#} in {requests} requests, so its answers in a cluster may differ: {}",
                plain(policy),
                if *certain { "reads or writes" } else { "may read" },
                fields.join(", ")
            )?;
        }
        if self.without_body > 0 {
            writeln!(
                out,
                "{} requests were logged without their object, and are left out",
                self.without_body
            )?;
        }
        if self.unloggable > 0 {
            writeln!(
                out,
                "{NOTE}a policy judges {} of them that no audit log can hold{NOTE:#}: connections, \
                 and patches or deletions that were denied",
                self.unloggable
            )?;
        }
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        let groups: Vec<_> = (self.groups.iter())
            .map(|(Key { policy, namespace, change, message }, Group { count, example })| {
                json!({"policy": policy, "namespace": namespace, "change": change, "message": message, "count": count, "example": example})
            })
            .collect();
        json!({
            "requests": self.requests,
            "matched": self.matched,
            "changed": self.changed,
            "withoutBody": self.without_body,
            "unjudged": self.unjudged,
            "unloggable": self.unloggable,
            "groups": groups,
            "readsRedacted": self.blindness.values().collect::<Vec<_>>(),
        })
    }
}
