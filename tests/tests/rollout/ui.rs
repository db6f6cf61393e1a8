use serde_json::json;
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, process, tools, wait};

const MARKUP: &str = "<script>document.title='ran'</script><marquee>";

/// The page as a browser has it after loading.
fn rendered(url: &str) -> String {
    let profile = Folder::default();
    let mut chromium = tools::command("chromium");
    chromium.args([
        "--headless",
        "--dump-dom",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    // SAFETY: geteuid takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", profile.path().display())).arg(url);
    process::run(chromium).exits(0).stdout
}

#[test]
fn the_page_shows_the_state_and_users_text_stays_text() {
    if tools::skip_without(&["chromium"]) {
        return;
    }
    let policy =
        Policy::validator("pods", json!({})).with("shadow", json!({"settings": {"deny": MARKUP}}));
    let server = Server::start(
        cli::serve().policies(std::slice::from_ref(&policy)).arg("--expose-decisions"),
    );
    server.admit("/validate/pods", &Review::pod().named(MARKUP).with("userInfo/username", MARKUP));
    wait::until("the shadow has run", || server.policy("pods")["shadow"]["newDenials"] == 1);
    server.rewrite(&[policy.with(MARKUP, true)]);
    server.wait_for_error("pods", "unknown field");

    let page = rendered(&format!("http://{}/ui", server.health_address));
    let digest = server.policy("pods")["digest"].as_str().unwrap()[7..23].to_owned();
    assert_contains!(
        page,
        "<title>Tollgate</title>",
        "/validate/pods",
        &digest,
        "enforce",
        "Expires"
    );
    assert_contains!(
        page,
        "Shadow of pods",
        "new denial",
        "unknown field",
        "<td class=\"number\">1</td>"
    );
    assert!(page.matches("&lt;marquee&gt;").count() >= 4, "{page}");
    assert!(!["<script", "<marquee", "://"].iter().any(|markup| page.contains(markup)), "{page}");
}

#[test]
fn the_page_is_only_on_the_health_port() {
    let server = Server::with(&[Policy::no_privileged()]);
    assert_eq!(server.client.get("/ui").status(), 404);
    assert_contains!(
        server.probe("/ui").headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'"
    );
}
