//! This module renders the status page, for `tollgate ui` and for a replica's `/ui`.
//!
//! `cluster` and `replica` each make a `View` of what they know, and the other modules write it out.
//! Users' text is escaped in `html`. One script only searches, sorts and refreshes the page.

mod cluster;
mod exceptions;
mod html;
mod incidents;
mod local;
mod overview;
mod plot;
mod policies;
mod replica;
mod rollouts;
mod safety;
mod shadows;
mod view;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderName, StatusCode};
pub use local::{LocalPage, PageError};
use sha2::{Digest, Sha256};

use self::view::View;
use crate::reply::{self, Reply};
use crate::state::Server;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The browser takes no script and no style but those with these digests, and no site may frame
/// the page.
static SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    let style = BASE64_STANDARD.encode(Sha256::digest(STYLE));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'"
    )
});

/// A replica's own page.
pub fn page(server: &Server) -> Reply {
    answer(render(&replica::view(server)))
}

fn render(view: &View) -> Bytes {
    let page = format!(
        include_str!("page.html"),
        style = STYLE,
        script = SCRIPT,
        overview = overview::render(view),
        refusals = incidents::render(view),
        rollouts = rollouts::render(view),
        shadows = shadows::render(view),
        policies = policies::render(view),
        exceptions = exceptions::render(view),
        replicas = overview::replicas(view),
    );
    page.into()
}

fn answer(page: Bytes) -> Reply {
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY.as_str()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    let reply = reply::with_type(StatusCode::OK, "text/html; charset=utf-8", page);
    headers.into_iter().fold(reply, |reply, (name, value)| reply::with_header(reply, name, value))
}
