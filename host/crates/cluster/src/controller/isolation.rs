//! A replica that alone has lost the API server makes itself unready, so that changes go on without it.
//!
//! While it is ready the others wait for it, which is safe but stops every change. It cannot learn
//! from the API server whether the others have lost that too, and if they have, all must go on
//! serving. So it asks them, on their health ports. If they cannot be asked, it stays ready.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tollgate_plan::{LONGEST_LAG, Peers, SETTLING, Stage};

use super::announcer::{Announcer, HEALTH_PART};
use super::context::Context;
use super::replicas::Replicas;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub async fn step_aside_when_alone(context: Arc<Context>, own: Announcer, replicas: Replicas) {
    let pause = own.timing.retry_period;
    let is_cut_off = || own.since_renewal() >= own.timing.lease_duration;
    loop {
        sleep(pause).await;
        // When all lose the API server, or get it back, they do not notice in the same instant.
        // So a peer is asked twice.
        if !is_cut_off() || find_peer_in_touch(&replicas).await.is_none() {
            continue;
        }
        sleep(pause).await;
        let Some(peer) = find_peer_in_touch(&replicas).await.filter(|_| is_cut_off()) else {
            continue;
        };
        let reason = format!("it has lost the API server, and replica {peer} has not");
        context.health.set_isolated(Some(reason));
        while is_cut_off() {
            sleep(pause).await;
        }
        context.health.set_isolated(Some("it is catching up with the other replicas".into()));
        // The others must have heard of it again, and it of what they did without it.
        let back_at = Instant::now();
        sleep(2 * SETTLING).await;
        while is_cut_off()
            || !replicas.has_seen_own_renewal_since(back_at)
            || (back_at.elapsed() < LONGEST_LAG && !has_caught_up(&context, &replicas))
        {
            sleep(SETTLING / 5).await;
        }
        context.health.set_isolated(None);
    }
}

fn has_caught_up(context: &Context, replicas: &Replicas) -> bool {
    let Ok(roster) = replicas.current() else { return false };
    let catalog = context.catalog.borrow().clone();
    let own = &catalog.plan.announcement;
    let peers = Peers::read(&roster, own);
    let accepts = context.accepted.borrow().fingerprints();
    let mut serving = peers.iter().filter(|(_, it)| it.stage == Stage::Serving && !it.is_cut_off);
    serving.all(|(_, peer)| {
        peer.policies == own.policies
            && own.faulting.is_subset(&peer.faulting)
            && peer.accepts.as_ref().is_none_or(|theirs| theirs.is_subset(&accepts))
    })
}

/// A peer, as last seen, that is ready and is renewing its Lease.
async fn find_peer_in_touch(replicas: &Replicas) -> Option<String> {
    let view = replicas.view();
    let questions = view.seen()?.iter().map(|(pod, peer)| async move {
        let address = peer.health_address.as_ref()?.parse().ok()?;
        let health: Value = serde_json::from_str(&get(address, "/health").await?).ok()?;
        let is_in_touch = health["parts"][HEALTH_PART]["status"] == "up";
        (is_in_touch && get(address, "/readyz").await? == "ok").then(|| pod.clone())
    });
    join_all(questions).await.into_iter().flatten().next()
}

/// The body of the answer. Under HTTP/1.0 it is simply all that follows the head.
async fn get(address: SocketAddr, path: &str) -> Option<String> {
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut answer = String::new();
        stream.take(MAX_ANSWER_BYTES).read_to_string(&mut answer).await?;
        std::io::Result::Ok(answer)
    };
    let answer = timeout(ANSWER_TIMEOUT, exchange).await.ok()?.ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.trim().to_owned())
}
