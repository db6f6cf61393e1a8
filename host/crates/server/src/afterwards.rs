//! Handing a request to shadows and the recorder once its answer has gone out.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tollgate_api::review::{Decision, Request};
use tollgate_engine::chain::Chain;
use tollgate_engine::rollout::record::Exchange;

use super::ports::Server;

/// The answer's bytes, which the connection drops when it has written them.
struct Answer {
    json: Vec<u8>,
    server: Arc<Server>,
    chain: Arc<Chain>,
    exchange: Option<(Request, Decision)>,
    record: bool,
}

pub fn body(
    server: &Arc<Server>,
    chain: &Arc<Chain>,
    request: Request,
    decision: Decision,
) -> Bytes {
    let json = tollgate_api::review::encode(&request, &decision);
    let record = server.options.recorder.as_ref().is_some_and(|recorder| recorder.samples());
    if !record && chain.members.iter().all(|policy| policy.shadow().is_none()) {
        return json.into();
    }
    Bytes::from_owner(Answer {
        json,
        server: server.clone(),
        chain: chain.clone(),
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
        let (Some((request, decision)), Some(member)) =
            (self.exchange.take(), self.chain.members.first())
        else {
            return;
        };
        let (options, request) = (&self.server.options, Arc::new(request.detached()));
        options.shadows.submit(&self.chain, &request, &decision);
        if let Some(recorder) = options.recorder.as_ref().filter(|_| self.record) {
            let (path, phase) = (member.path.clone(), self.chain.phase);
            recorder.submit(Exchange { time: Timestamp::now(), path, phase, request, decision });
        }
    }
}
