//! Denies with its prepared bytes and the object that it was sent, so that tests can see both.

use tollgate_sdk::prelude::*;
use tollgate_sdk::{Level, log, lookup};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    word: String,
    /// A core kind to state as a look-up.
    states: Option<String>,
}

fn prepare(settings: Settings) -> Result<Prepared> {
    log(Level::Info, "preparing");
    let prepared = Prepared::new(settings.word.to_uppercase())
        .reads(["/spec/containers/name"])
        .rule(json!({"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}));
    Ok(settings.states.iter().fold(prepared, |prepared, kind| prepared.looks_up("v1", kind)))
}

#[policy(validate, prepare = prepare)]
fn echo(request: &Request, word: &[u8]) -> Result<Verdict> {
    match word {
        b"SECRETS" => drop(lookup::list::<Value>("v1", "Secret", None)?),
        b"ACCESS" => drop(tollgate_sdk::authorizer::check(&json!({"user": "ann"}))?),
        _ => {}
    }
    Ok(deny!("{} {}", str::from_utf8(word)?, json!(request.object::<Value>()?)))
}
