//! Denies an Ingress whose hosts another has, by listing them all.

use tollgate_sdk::lookup;
use tollgate_sdk::prelude::*;

#[derive(Deserialize, PartialEq)]
struct Ingress {
    spec: Spec,
}

#[derive(Deserialize, PartialEq)]
struct Spec {
    rules: Vec<Rule>,
}

#[derive(Deserialize, PartialEq)]
struct Rule {
    host: String,
}

#[policy(validate)]
fn listing(request: &Request) -> Result<Verdict> {
    let all = lookup::list("networking.k8s.io/v1", "Ingress", None)?;
    let is_taken = request.object::<Ingress>()?.is_some_and(|own| all.contains(&own));
    Ok(if is_taken { deny!("taken") } else { allow() })
}
