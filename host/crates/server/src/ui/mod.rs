//! This module renders the status page. The server writes all of it, with users' text escaped in
//! `html`, and one script only filters, sorts and refreshes it.

mod html;
mod overview;
mod policies;
mod requests;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use sha2::{Digest, Sha256};

use crate::reply::{self, Reply};
use crate::state::Server;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The browser runs no script but the one with this digest.
static SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let digest = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; script-src 'sha256-{digest}'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:"
    )
});

pub fn page(server: &Server) -> Reply {
    let catalog = server.catalog.borrow().clone();
    let page = format!(
        include_str!("page.html"),
        style = STYLE,
        script = SCRIPT,
        overview = overview::render(server, &catalog),
        refusals = requests::refusals(server),
        policies = policies::render(&catalog),
        shadows = requests::shadows(server, &catalog),
    );
    let reply = reply::with_type(StatusCode::OK, "text/html; charset=utf-8", page);
    let reply = reply::with_header(reply, CACHE_CONTROL, "no-store");
    reply::with_header(reply, CONTENT_SECURITY_POLICY, &SECURITY_POLICY)
}
