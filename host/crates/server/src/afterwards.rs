//! This module hands a request to shadows and the recorder only after its answer is written, so
//! neither adds latency.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tollgate_api::review::{Decision, Request};
use tollgate_engine::rollout::record::Exchange;
use tollgate_engine::serving::Route;

use crate::state::Server;

/// The answer's bytes. The connection drops them once they are written, and `drop` then submits the
/// exchange.
struct Answer {
    json: Vec<u8>,
    server: Arc<Server>,
    route: Arc<Route>,
    exchange: Option<(Request, Decision)>,
    record: bool,
}

pub fn body(
    server: &Arc<Server>,
    route: &Arc<Route>,
    request: Request,
    decision: Decision,
) -> Bytes {
    let json = tollgate_api::review::encode(&request, &decision);
    let record = server.options.recorder.as_ref().is_some_and(|recorder| recorder.samples());
    if !record && !route.has_shadows {
        return json.into();
    }
    Bytes::from_owner(Answer {
        json,
        server: server.clone(),
        route: route.clone(),
        exchange: Some((request, decision)),
        record,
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
