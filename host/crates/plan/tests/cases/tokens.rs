//! The token of the registered paths changes with no gap.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use tollgate_api::config::Phase;
use tollgate_plan::{
    Accepted, Access, Announcement, Registration, Roster, Stage, Token, hide_tokens, split_token,
};

use crate::fixture::{at, entries, registration};

fn token(number: u8) -> Token {
    Token::from_random([number; 16])
}

fn behind(number: u8) -> Access {
    Access::Token(token(number))
}

fn accepting(all: &[Access]) -> Announcement {
    let mut accepted = Accepted::default();
    accepted.update(all.iter().cloned().collect(), &Roster::new(), Duration::ZERO);
    Announcement { accepts: Some(accepted.fingerprints()), ..Announcement::default() }
}

fn of_the_last_release(stage: Stage) -> Announcement {
    Announcement { stage, ..Announcement::default() }
}

#[test]
fn the_leader_registers_what_every_replica_accepts() {
    use Access::Open;
    let all = || accepting(&[behind(1), behind(2), Open]);
    let waiting = Announcement { stage: Stage::Waiting, ..accepting(&[]) };
    let cases = [
        ("an install", Some(2), vec![], all(), Some(behind(2))),
        ("an install, and a peer that lags", Some(2), vec![], accepting(&[]), None),
        ("an install with no Secret", None, vec![], all(), None),
        ("a change", Some(2), vec![behind(1)], all(), Some(behind(2))),
        ("a peer that lags", Some(2), vec![behind(1)], accepting(&[behind(1)]), Some(behind(1))),
        ("a peer that takes no requests", Some(2), vec![behind(1)], waiting, Some(behind(2))),
        ("a Secret that cannot be read", None, vec![behind(1), Open], all(), Some(behind(1))),
        ("a peer that accepts nothing", Some(2), vec![behind(1)], accepting(&[]), Some(behind(1))),
        ("an upgrade", Some(2), vec![Open], of_the_last_release(Stage::Draining), Some(Open)),
        ("its end", Some(2), vec![Open], all(), Some(behind(2))),
        ("a rollback", Some(2), vec![behind(2)], of_the_last_release(Stage::Waiting), Some(Open)),
    ];
    for (case, kept, registered, peer, expected) in cases {
        let peers = Roster::from([("peer".into(), peer)]);
        let registered = registered.into_iter().collect();
        let chosen = Access::to_register(kept.map(token).as_ref(), &registered, &all(), &peers);
        assert_eq!(chosen, expected, "{case}");
    }
}

#[test]
fn a_rollback_waits_until_the_new_replicas_have_opened_their_paths() {
    let peers = Roster::from([("old".into(), of_the_last_release(Stage::Waiting))]);
    let registered = BTreeSet::from([behind(1)]);
    let choose = |own| Access::to_register(Some(&token(1)), &registered, &own, &peers);
    assert_eq!(choose(accepting(&[behind(1)])), Some(behind(1)));

    let mut accepted = Accepted::default();
    accepted.update(registered.clone(), &peers, Duration::ZERO);
    assert!(accepted.admits(None));
    let own = Announcement { accepts: Some(accepted.fingerprints()), ..Announcement::default() };
    assert_eq!(choose(own), Some(Access::Open));
}

#[test]
fn an_old_token_is_accepted_for_a_while_but_no_longer_announced() {
    let mut accepted = Accepted::default();
    assert!(!accepted.admits(None));
    let mut use_only = |number, seconds| {
        accepted.update([behind(number)].into(), &Roster::new(), Duration::from_secs(seconds));
        accepted.clone()
    };
    let first = use_only(1, 0);
    let old = token(1);
    let old = old.reveal();
    assert!(first.admits(Some(old)) && first.next_expiry().is_none());
    for wrong in
        [None, Some(""), Some(&old[1..]), Some(&format!("{old}0")), Some(token(2).reveal())]
    {
        assert!(!first.admits(wrong), "{wrong:?}");
    }
    let changed = use_only(2, 100);
    assert_eq!(Some(changed.fingerprints()), accepting(&[behind(2)]).accepts);
    assert_eq!(changed.next_expiry(), Some(Duration::from_secs(110)));
    assert!(use_only(2, 109).admits(Some(old)));
    assert!(!use_only(2, 110).admits(Some(old)));
}

#[test]
fn planning_and_messages_never_see_a_token() {
    let secret = token(7);
    let path = behind(7).path_to("/a/b");
    assert_eq!(split_token(&path), (Some(secret.reveal()), "/a/b"));
    for plain in ["/a/b", "/token/short/a", "/token/", &format!("/token/{}", secret.reveal())] {
        assert_eq!(split_token(plain), (None, plain));
    }
    assert_eq!(
        hide_tokens(&format!("{path:?} or {path}")),
        r#""/token/.../a/b" or /token/.../a/b"#
    );
    assert!(!format!("{:?} {:?}", behind(7), accepting(&[behind(7)])).contains(secret.reveal()));

    let wanted = entries(&[&at("a", "/a/b")]);
    let open = registration().write(&wanted[0]).unwrap();
    let mut closed = open.clone();
    closed["clientConfig"]["service"]["path"] = path.into();
    let stored = json!({"webhooks": [closed, open]});
    assert_eq!(registration().read(Phase::Validate, &stored), wanted);
    assert_eq!(Registration::access(&stored), [behind(7), Access::Open].into());
}
