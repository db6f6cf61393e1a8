//! The status page, in a real browser.

use base64::prelude::*;
use serde_json::json;
use tollgate_tests::browser::Browser;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, paths, wait};

const MARKUP: &str = "<script>document.title='ran'</script><marquee>";
const DESKTOP: u32 = 1280;
const PHONE: u32 = 375;

fn exposing(policies: &[Policy]) -> Server {
    Server::start(cli::serve().policies(policies).arg("--expose-decisions"))
}

fn open(server: &Server) -> Option<Browser> {
    Browser::open(&format!("http://{}/ui/", server.health_address), DESKTOP)
}

#[test]
fn a_broken_policy_comes_first_and_users_text_stays_text() {
    let policy =
        Policy::validator("pods", json!({})).with("shadow", json!({"settings": {"deny": MARKUP}}));
    let serve = cli::serve().policies(std::slice::from_ref(&policy)).arg("std:no-privileged");
    let server = Server::start(serve.arg("--expose-decisions"));
    let Some(mut browser) = open(&server) else { return };
    assert_eq!(browser.texts(".state"), ["Ready"]);
    server.admit("/validate/pods", &Review::pod().named(MARKUP).with("userInfo/username", MARKUP));
    wait::until("the shadow has run", || server.policy("pods")["shadow"]["newDenials"] == 1);
    server.rewrite(&[policy.with("module", format!("{MARKUP}.wasm"))]);

    browser.wait_for("document.querySelector('.state').innerText == 'Degraded'");
    let revision = server.policy("pods")["revision"].take();
    let first = &browser.texts("#policies tbody tr")[0];
    assert_contains!(
        first,
        "pods",
        "Stale",
        "an older version is serving",
        MARKUP,
        revision.as_str().unwrap()
    );
    assert_eq!(browser.texts("#shadows tbody tr")[0].matches(MARKUP).count(), 3);
    assert_eq!(
        browser.value("[document.title, document.querySelectorAll('marquee').length]"),
        json!(["Tollgate", 0])
    );
    for width in [DESKTOP, PHONE] {
        browser.resize(width);
        assert_eq!(
            browser.value("document.querySelector('#shadows td.text').offsetWidth > 250"),
            true
        );
    }
    drop(server);
    browser.wait_for("document.getElementById('lost').checkVisibility()");
}

#[test]
fn refusals_can_be_searched_and_what_would_have_happened_is_apart() {
    let server = exposing(&[
        Policy::denying("strict", "the password is hunter2").with("path", "/all"),
        Policy::denying("trial", "too few replicas").with("path", "/all").with("mode", "audit"),
        Policy::validator("broken", json!({"act": {"fail": "as scripted"}})),
    ]);
    let secret = Review::pod().with("resource/resource", "secrets").with("kind/kind", "Secret");
    server.admit("/all", &secret.named("vault"));
    assert!(!server.probe("/ui").text().unwrap().contains("hunter2"));
    let pod = Review::pod().in_namespace("shop").named("web").with("userInfo/username", "deployer");
    for path in ["/all", "/all", "/validate/broken"] {
        server.admit(path, &pod);
    }
    let held_back =
        |policy| server.metrics().sum("tollgate_unenforced_decisions_total", &[("policy", policy)]);
    assert_eq!((held_back("trial"), held_back("strict")), (3.0, 0.0));

    let Some(mut browser) = open(&server) else { return };
    assert_eq!(browser.texts("#refusals tbody tr").len(), 5);
    assert_contains!(
        browser.texts("#refusals tbody tr")[0],
        "Fault, denied",
        "broken",
        "as scripted"
    );
    browser.type_into("#refusals input", "Shop replicas");
    let [only] = &browser.texts("#refusals tbody tr")[..] else { panic!("not one row") };
    assert_contains!(only, "Would deny", "2 times", "trial", "CREATE Pod web", "deployer");
    let column = |browser: &mut Browser, heading| {
        browser.texts(&format!("#policies td[data-heading='{heading}']"))
    };
    assert_eq!(column(&mut browser, "Denied"), ["0", "3", "0"]);
    assert_eq!(column(&mut browser, "Would deny"), ["0", "0", "3"]);
}

#[test]
fn two_hundred_long_names_can_be_read_filtered_and_sorted_and_a_refresh_moves_nothing() {
    let name = |n: usize| format!("{}{n:03}", "averylongnamewithnobreak".repeat(5));
    let policies: Vec<_> = (0..200).map(|n| Policy::new(&name(n), "std:no-privileged")).collect();
    let server = exposing(&policies);
    let deny = |n| server.admit(&format!("/validate/{}", name(n)), &Review::privileged_pod());
    deny(150);
    let Some(mut browser) = open(&server) else { return };
    for width in [PHONE, DESKTOP] {
        browser.resize(width);
        assert_eq!(
            browser.value("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "at {width}"
        );
        assert_eq!(
            browser.value("document.querySelector('#policies td.name').offsetWidth > 250"),
            true,
            "at {width}"
        );
        let picture = BASE64_STANDARD.decode(browser.screenshot()).unwrap();
        std::fs::write(paths::root(&format!("target/status-page-{width}.png")), picture).unwrap();
    }
    browser.type_into("#policies input", "break1");
    browser.value("[...document.querySelectorAll('#policies button')].find(it => it.innerText == 'Denied').click()");
    let names = browser.texts("#policies td.name");
    assert!(names.len() == 100 && names[0].starts_with(&name(150)), "{names:?}");

    let seen = "document.querySelectorAll('#policies tbody tr:not([hidden])')[50].getBoundingClientRect().top";
    browser.value("scrollTo(0, 3000)");
    let before = browser.value(seen);
    deny(150);
    browser.wait_for("document.querySelector('#refusals').innerText.includes('2 times')");
    assert_eq!((browser.value(seen), browser.texts("#policies td.name")), (before, names));
}

#[test]
fn the_page_is_only_on_the_health_port_and_shows_no_request_unasked() {
    let server = Server::with(&[Policy::no_privileged()]);
    server.admit("/validate/no-privileged", &Review::privileged_pod().named("private-name"));
    assert_eq!(server.client.get("/ui").status(), 404);
    let page = server.probe("/ui");
    assert_contains!(
        page.headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'"
    );
    assert!(!page.text().unwrap().contains("private-name"));
}
