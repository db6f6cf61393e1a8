//! A replica's own status page, in a real browser.

use serde_json::json;
use tollgate_tests::browser::{Browser, DESKTOP, PHONE};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, wait};

const MARKUP: &str = "<script>document.title='ran'</script><marquee>";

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
    browser.wait_until_in_view("#lost");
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
    browser.wait_for("document.querySelectorAll('#refusals tbody tr').length == 5");
    let rows = browser.texts("#refusals tbody tr");
    assert!(rows[3..].iter().all(|row| row.starts_with("Would deny")), "{rows:?}");
    let fault = rows.iter().find(|row| row.starts_with("Fault, denied")).unwrap();
    assert_contains!(fault, "broken", "as scripted");
    browser.type_into("#refusals input", "Shop replicas");
    let [only] = &browser.texts("#refusals tbody tr")[..] else { panic!("not one row") };
    assert_contains!(only, "Would deny", "2 times", "trial", "CREATE Pod web", "deployer");
    let column = |browser: &mut Browser, heading| {
        browser.texts(&format!("#policies td[data-heading='{heading}']"))
    };
    assert_eq!(column(&mut browser, "Denied"), ["1", "3", "0"]);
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
            browser.value("document.querySelector('#policies td.name').offsetWidth > 250"),
            true,
            "at {width}"
        );
    }
    browser.save_pictures("status-page");
    let revision = server.policy(&name(0))["revision"].take();
    let revision = revision.as_str().unwrap();
    for (query, found) in [("137", 1), (&revision[..6], 0), (&revision[..8], 200)] {
        browser.type_into("#policies input", query);
        assert_eq!(browser.texts("#policies output"), [format!("{found} of 200")], "{query}");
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

    browser.double_click("#policies tbody tr:not([hidden]) td.name");
    browser.wait_until_in_view("#paused");
    deny(150);
    browser.value("document.querySelector('#paused button').click()");
    browser.wait_for_text("#refusals", "3 times");
    assert!(browser.texts("#paused").is_empty());
    browser.value("scrollTo(0, 3000)");
    drop(server);
    browser.wait_until_in_view("#lost");
}

#[test]
fn in_audit_mode_a_fault_is_a_would_be_denial_and_a_mutator_shows_its_object_and_path() {
    let server = exposing(&[
        Policy::validator("broken", json!({"act": {"fail": "as scripted"}})).with("mode", "audit"),
        Policy::inject("labels", json!({"labels": {"added": "yes"}})).with("mode", "audit"),
    ]);
    for path in ["/validate/broken", "/mutate/labels"] {
        assert!(server.admit(path, &Review::pod().in_namespace("shop").named("web")).allowed);
    }
    wait::until("both are listed", || page(&server).matches("result warn").count() == 2);
    assert_contains!(
        page(&server),
        "Fault, would deny",
        "it would refuse 1 request",
        "Pod shop/web",
        "labels: would patch /metadata/labels"
    );
}

fn page(server: &Server) -> String {
    server.probe("/ui").text().unwrap()
}

#[test]
fn one_typo_in_a_file_of_many_policies_is_told_once_with_its_policys_name() {
    let policy = |number| Policy::new(&format!("policy-{number}"), "std:no-privileged");
    let mut policies: Vec<_> = (0..200).map(policy).collect();
    let server = Server::with(&policies);
    for (field, value) in [("settings", json!({"typo": 1})), ("typo", json!(1))] {
        policies[137] = policy(137).with(field, value);
        server.rewrite(&policies);
        let place = if field == "typo" { "spec.typo" } else { "spec.settings" };
        let page = wait::for_value(place, || Some(page(&server)).filter(|it| it.contains(place)));
        let told: Vec<_> = page.split('<').filter(|text| text.contains(place)).collect();
        assert_eq!(told.len(), 1, "{told:?}");
        assert_contains!(told[0], "policy-137");
        assert!(page.matches("class=\"error\"").count() <= 3);
    }
}

#[test]
fn equal_differences_of_a_shadow_are_counted_together_and_a_rare_one_stays() {
    let checking = |message: &str| json!({"validations": [{"expression": "false", "messageExpression": message}]});
    let shadowed = |name, message| {
        Policy::cel(name, "true").with("shadow", json!({"settings": checking(message)}))
    };
    let server = exposing(&[shadowed("equal", "'no'"), shadowed("naming", "object.metadata.name")]);
    for policy in ["equal", "naming"] {
        let path = format!("/validate/{policy}");
        server.admit(&path, &Review::pod().in_namespace("lab").named(&format!("rare-{policy}")));
        for number in 0..25 {
            server.admit(&path, &Review::pod().named(&format!("web-{number}")));
        }
        wait::until("the shadow has run", || server.policy(policy)["shadow"]["newDenials"] == 26);
    }
    assert_eq!(server.policy("equal")["shadow"]["differences"][0]["count"], 25);
    assert_contains!(page(&server), "25 times", "rare-equal", "rare-naming");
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
    wait::until("the refusal is listed", || self::page(&server).contains("result bad"));
    assert!(!self::page(&server).contains("private-name"));
}
