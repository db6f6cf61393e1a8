//! Denies with what the registry says of a pod's first image, so that tests can see it.

use tollgate_sdk::prelude::*;
use tollgate_sdk::registry::{self, Check, Trust};

#[derive(Deserialize)]
struct Container {
    image: String,
}

#[policy(validate, workloads)]
fn read(request: &Request, trust: &Trust) -> Result<Verdict> {
    let containers = request.containers::<Container>()?;
    let image = &*containers[0].image;
    let evidence = registry::verify(&[Check::new(image, trust.clone())])?.remove(0);
    let signatures = evidence.iter().flat_map(|evidence| &evidence.signatures);
    let signatures: Vec<_> = signatures.map(|it| json!([it.key, it.annotations])).collect();
    let seen = json!({
        "digests": registry::digests(&[image])?,
        "manifest": registry::manifest(image)?.map(|it| it.manifest),
        "arm": registry::config(image, "linux/arm64")?.map(|it| json!([it.digest, it.config])),
        "signatures": signatures,
    });
    Ok(deny!("{seen}"))
}
