//! Does what the object's name says. The tests find each line by the comment at its end.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tollgate::policy::stack;
use tollgate_sdk::prelude::*;
use tollgate_sdk::{Level, log};

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package tollgate:crashing; world crashing { import tollgate:policy/stack@1.0.0; }",
    world: "tollgate:crashing/crashing",
    generate_all,
});

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    /// Rounds of a loop for every request.
    work: u64,
}

#[policy(validate)]
fn crashing(request: &Request, settings: &Settings) -> Result<Verdict> {
    let object = request.object::<Value>()?.unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    log(Level::Info, &format!("judging {name}"));
    work(settings.work);
    match name {
        "panic" => inlined(&object), // calls inlined
        "index" => _ = index(&[]),   // calls index
        "spin" => work(u64::MAX),    // calls work
        "recurse" => recurse(),      // calls recurse
        "allocate" => allocate(),    // calls allocate
        "throw" => {
            stack::crash(&format!("TypeError: {object}"), &script(&object["spec"].to_string()))
        }
        "interpret" => interpret(),
        _ => {}
    }
    Ok(allow())
}

#[inline(always)]
fn inlined(object: &Value) {
    assert!(object.is_null(), "no way out of {object}\n::notice::\u{1b}[2J"); // panics
}

#[inline(never)]
fn index(empty: &[u8]) -> u8 {
    black_box(black_box(empty)[3]) // indexes
}

#[inline(never)]
fn work(rounds: u64) {
    let mut round = 0;
    while black_box(round) < rounds {
        round += 1;
    }
}

static DEPTH: AtomicU64 = AtomicU64::new(0);

/// Keeps nothing in linear memory, so it is the engine's own stack that runs out.
#[inline(never)]
fn recurse() {
    if DEPTH.fetch_add(1, SeqCst) < u64::MAX {
        recurse(); // recurses
        DEPTH.fetch_sub(1, SeqCst);
    }
}

#[inline(never)]
fn allocate() {
    black_box(vec![1_u8; 1 << 30]); // allocates
}

/// Loops as an interpreter would, which says where its script is when the host asks.
fn interpret() {
    loop {
        work(10_000);
        if stack::is_sample_due() {
            stack::sample(&script("looping"));
        }
    }
}

fn script(function: &str) -> [stack::Frame; 2] {
    let frame = |function: &str, line| stack::Frame {
        function: function.into(),
        file: "policy.script".into(),
        line,
    };
    [frame(function, 12), frame("main", 3)]
}
