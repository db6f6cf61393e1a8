//! This module hands a request to shadows, the recorder and the table of incidents only after its
//! answer is written, so none of them adds latency.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tollgate_api::review::{Decision, Request};
use tollgate_engine::activity::Incidents;
use tollgate_engine::rollout::record::Exchange;
use tollgate_engine::serving::Route;

use crate::state::Server;

/// Up to this size, noting a request's incidents takes some microseconds.
const SMALL_REQUEST_BYTES: usize = 32 << 10;
/// How many larger requests may be noted on other threads at once. Each keeps its objects in memory.
static LARGE_NOTES: Semaphore = Semaphore::const_new(8);

/// The answer's bytes. The connection drops them once they are written, and `drop` then submits the
/// exchange.
struct Answer {
    json: Vec<u8>,
    server: Arc<Server>,
    route: Arc<Route>,
    exchange: Option<(Request, Decision)>,
    record: bool,
    has_incidents: bool,
}

pub fn body(
    server: &Arc<Server>,
    route: &Arc<Route>,
    request: Request,
    decision: Decision,
) -> Bytes {
    let json = tollgate_api::review::encode(&request, &decision);
    let record = server.options.recorder.as_ref().is_some_and(|recorder| recorder.samples());
    let has_incidents = Incidents::may_be_in(&request, &decision);
    if !record && !route.has_shadows && !has_incidents {
        return json.into();
    }
    Bytes::from_owner(Answer {
        json,
        server: server.clone(),
        route: route.clone(),
        exchange: Some((request, decision)),
        record,
        has_incidents,
    })
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        let Some((request, decision)) = self.exchange.take() else { return };
        let options = &self.server.options;
        let route = &self.route;
        if self.has_incidents {
            note_incidents(&options.incidents, route, &request, &decision);
        }
        if !self.record && !route.has_shadows {
            return;
        }
        let request = Arc::new(request.detached());
        let chains = route.chains_for(&request);
        options.shadows.submit(&chains, &request, &decision);
        if let Some(recorder) =
            options.recorder.as_ref().filter(|_| self.record && !route.chains().is_empty())
        {
            let mut paths: Vec<_> =
                chains.iter().map(|chain| chain.members[0].path.clone()).collect();
            if paths == [route.path.as_str()] {
                paths.clear();
            }
            recorder.submit(Exchange {
                time: Timestamp::now(),
                path: route.path.clone(),
                paths,
                phase: route.phase,
                request,
                decision,
            });
        }
    }
}

/// The connection's next request waits for this, so a large request is noted on another thread.
fn note_incidents(
    incidents: &Arc<Incidents>,
    route: &Arc<Route>,
    request: &Request,
    decision: &Decision,
) {
    fn note(incidents: &Incidents, route: &Route, request: &Request, decision: &Decision) {
        let chains = route.chains_for(request);
        incidents.note(chains.iter().flat_map(|chain| &chain.members), request, decision);
    }
    if request.size() > SMALL_REQUEST_BYTES
        && let Ok(runtime) = Handle::try_current()
        && let Ok(permit) = LARGE_NOTES.try_acquire()
    {
        let incidents = incidents.clone();
        let route = route.clone();
        let request = request.clone();
        let decision = decision.clone();
        runtime.spawn_blocking(move || {
            note(&incidents, &route, &request, &decision);
            drop(permit);
        });
    } else {
        note(incidents, route, request, decision);
    }
}
