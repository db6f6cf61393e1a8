//! What both Kubewarden guests do, as their settings tell them.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::Deserialize;
use serde_json::Value;

static CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    /// Refuses the settings with this text.
    pub invalid: Option<String>,
    /// Denies a pod of this name.
    forbid: Option<String>,
    /// Sets the label `set-by` to this.
    label: Option<String>,
    /// A namespace, an operation and a payload. Denies with what the host answers.
    call: Option<(String, String, Value)>,
    misbehave: Option<String>,
    sleep_millis: Option<u64>,
}

fn sleep(millis: u64) {
    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    unsafe extern "C" {
        fn poll_oneoff(asked: &[u64; 6], event: &mut [u64; 4], count: u32, ready: &mut u32) -> u32;
    }
    const MONOTONIC_CLOCK: u64 = 1;
    let subscription = [0, 0, MONOTONIC_CLOCK, millis * 1_000_000, 0, 0];
    // SAFETY: the arrays have the sizes of one subscription and of one event.
    assert_eq!(unsafe { poll_oneoff(&subscription, &mut [0; 4], 1, &mut 0) }, 0);
}

pub enum Step {
    Accept,
    Reject(String),
    Mutate(Value),
    Garbage,
}

impl Script {
    pub fn run(
        &self,
        mut object: Value,
        host: impl Fn(&str, &str, &[u8]) -> Result<Vec<u8>, String>,
    ) -> Step {
        self.sleep_millis.into_iter().for_each(sleep);
        match self.misbehave.as_deref() {
            Some("spin") => loop {
                black_box(());
            },
            Some("allocate") => loop {
                black_box(vec![1_u8; 1 << 20]).leak();
            },
            Some("panic") => panic!("as told"),
            Some("garbage") => return Step::Garbage,
            Some("count") => {
                return Step::Reject(format!("count {}", CALLS.fetch_add(1, Ordering::Relaxed)));
            }
            _ => {}
        }
        if let Some((namespace, operation, payload)) = &self.call {
            return Step::Reject(
                match host(namespace, operation, payload.to_string().as_bytes()) {
                    Ok(reply) => format!("reply {}", String::from_utf8_lossy(&reply)),
                    Err(error) => format!("error {error}"),
                },
            );
        }
        if let Some(name) = self.forbid.as_ref().filter(|name| object["metadata"]["name"] == **name)
        {
            return Step::Reject(format!("{name} is forbidden"));
        }
        let Some(label) = &self.label else { return Step::Accept };
        object["metadata"]["labels"]["set-by"] = label.as_str().into();
        Step::Mutate(object)
    }
}
