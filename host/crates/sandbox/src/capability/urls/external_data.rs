//! `ProviderCache` speaks to Gatekeeper's providers of external data, and keeps each key's item.
//!
//! It follows Gatekeeper: an item is kept even if it is an error, a system error is never kept, and
//! the HTTP status is passed on without being judged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tollgate_api::digest::Digest;
use tollgate_api::http::{HttpCall, MAX_BODY_BYTES, Method, decode};
use tollgate_api::json::{self, or_default};
use tollgate_api::review::Fault;

use crate::capability::{Answerer, Answering, Question};

/// Gatekeeper's default.
const LIFETIME: Duration = Duration::from_secs(180);
const MAX_KEYS: usize = 10_000;
const MAX_CACHE_BYTES: usize = 32 << 20;
/// About what an entry takes besides its text.
const ENTRY_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeysQuestion {
    /// It lacks only its body.
    pub(super) call: HttpCall,
    pub(super) keys: Vec<String>,
    is_cached: bool,
}

/// A provider's `response`, which with the status code is also what a guest is told.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Response {
    #[serde(skip_deserializing)]
    pub status_code: u16,
    /// Whether the system error is the host's, since no response came.
    #[serde(skip_deserializing)]
    has_failed: bool,
    #[serde(deserialize_with = "or_default")]
    pub idempotent: bool,
    #[serde(deserialize_with = "or_default")]
    pub system_error: String,
    #[serde(deserialize_with = "or_default")]
    pub items: Vec<Item>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Item {
    #[serde(deserialize_with = "or_default")]
    pub key: String,
    value: Option<Box<RawValue>>,
    #[serde(deserialize_with = "or_default")]
    error: String,
}

/// Answers questions about keys with HTTP calls to `source`, and passes the others on.
pub struct ProviderCache {
    source: Arc<dyn Answerer>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// By the digest of the provider's URL and CA, and the key.
    entries: HashMap<(Digest, String), Entry>,
    bytes: usize,
}

struct Entry {
    item: Item,
    is_idempotent: bool,
    received: Instant,
}

impl KeysQuestion {
    pub(super) fn new(call: HttpCall, keys: Vec<String>, is_cached: bool) -> Result<Self, Fault> {
        if keys.len() > MAX_KEYS || keys.iter().map(String::len).sum::<usize>() > MAX_BODY_BYTES {
            let problem = format!("a provider is asked for over {MAX_KEYS} keys, or 4 MiB of them");
            return Err(Fault::Output(problem));
        }
        let headers = vec![("content-type".into(), "application/json".into())];
        let call = HttpCall { method: Method::Post, headers, is_for_a_provider: true, ..call };
        Ok(Self { call, keys, is_cached })
    }

    /// An answer that was had under another CA must not count.
    fn provider(&self) -> Digest {
        Digest::of(json::bytes(&(self.call.url.as_str(), &self.call.ca_bundle)))
    }
}

impl Response {
    pub fn failure(system_error: String) -> Self {
        Self { status_code: 500, has_failed: true, system_error, ..Self::default() }
    }
}

impl ProviderCache {
    pub fn new(source: Arc<dyn Answerer>) -> Self {
        Self { source, kept: Mutex::default() }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn respond(&self, question: &KeysQuestion) -> Result<Response, String> {
        let provider = question.provider();
        let mut response = Response { idempotent: true, ..Response::default() };
        let mut missing = Vec::new();
        for key in &question.keys {
            match self.kept().get(provider, key).filter(|_| question.is_cached) {
                Some(entry) => {
                    response.items.push(entry.item.clone());
                    response.idempotent &= entry.is_idempotent;
                }
                None => missing.push(key.as_str()),
            }
        }
        if missing.is_empty() {
            return Ok(response);
        }
        let mut fresh = match self.send(question, &missing).await? {
            Ok(fresh) => fresh,
            Err(why) => return Ok(Response::failure(why)),
        };
        if question.is_cached {
            self.kept().keep(provider, &fresh);
        }
        response.items.append(&mut fresh.items);
        let idempotent = response.idempotent && fresh.idempotent;
        Ok(Response { items: response.items, idempotent, ..fresh })
    }

    /// The outer error is a fault, and the inner one is for the guest.
    async fn send(
        &self,
        question: &KeysQuestion,
        keys: &[&str],
    ) -> Result<Result<Response, String>, String> {
        #[derive(Deserialize)]
        struct Envelope {
            response: Option<Response>,
        }
        let body = json::bytes(&json!({
            "apiVersion": "externaldata.gatekeeper.sh/v1beta1",
            "kind": "ProviderRequest",
            "request": {"keys": keys},
        }));
        let call = Question::Http(HttpCall { body: body.into(), ..question.call.clone() });
        let answer = self.source.answer(&call).await?;
        let reply = match answer.as_ref().and_then(decode).ok_or("there is no reply")? {
            Ok(reply) => reply,
            Err(why) => return Ok(Err(format!("failed to send external data request: {why}"))),
        };
        Ok(match serde_json::from_slice::<Envelope>(&reply.body) {
            Ok(Envelope { response }) => {
                Ok(Response { status_code: reply.status, ..response.unwrap_or_default() })
            }
            // The parser's error may quote the body.
            Err(_) => Err(format!(
                "failed to unmarshal external data response: it has the status {} and is no ProviderResponse",
                reply.status
            )),
        })
    }
}

impl Answerer for ProviderCache {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        let Question::Keys(question) = question else { return self.source.answer(question) };
        Box::pin(async move { Ok(Some(json::bytes(&self.respond(question).await?).into())) })
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        let Item { key, value, error } = &self.item;
        ENTRY_BYTES + 2 * key.len() + error.len() + value.as_ref().map_or(0, |it| it.get().len())
    }
}

impl Kept {
    fn get(&self, provider: Digest, key: &str) -> Option<&Entry> {
        self.entries.get(&(provider, key.to_owned())).filter(|it| it.received.elapsed() < LIFETIME)
    }

    fn keep(&mut self, provider: Digest, response: &Response) {
        let received = Instant::now();
        for item in response.items.iter().take(MAX_KEYS) {
            let entry = Entry { item: item.clone(), is_idempotent: response.idempotent, received };
            self.bytes += entry.bytes();
            let replaced = self.entries.insert((provider, item.key.clone()), entry);
            self.bytes -= replaced.as_ref().map_or(0, Entry::bytes);
        }
        if self.bytes <= MAX_CACHE_BYTES {
            return;
        }
        // Half is freed at once, the oldest first, so that the sorting is seldom done.
        let mut entries: Vec<_> = self.entries.drain().collect();
        entries.sort_by_key(|(_, entry)| entry.received);
        for (key, entry) in entries {
            if self.bytes > MAX_CACHE_BYTES / 2 {
                self.bytes -= entry.bytes();
            } else {
                self.entries.insert(key, entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use serde_json::Value;
    use tollgate_api::http::{HttpResponse, NoResponse, encode};

    use super::*;

    /// Notes the keys of each call. It is down for the key `down`, and has an error for `bad`.
    #[derive(Default)]
    struct Provider(Mutex<Vec<Value>>);

    impl Answerer for Provider {
        fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
            let Question::Http(call) = question else { panic!("{question:?}") };
            let keys = json::tree::<Value>(&call.body).unwrap()["request"]["keys"].take();
            self.0.lock().unwrap().push(keys.clone());
            let keys = keys.as_array().unwrap();
            let item = |key: &Value| match key == "bad" {
                true => json!({"key": key, "error": "no"}),
                false => json!({"key": key, "value": 1}),
            };
            let response = json!({"response": {"items": Vec::from_iter(keys.iter().map(item))}});
            let body = json::bytes(&response).into();
            let reply = match keys.contains(&json!("down")) {
                true => Err(NoResponse::Unreachable),
                false => Ok(HttpResponse { status: 200, headers: Vec::new(), body }),
            };
            Box::pin(std::future::ready(Ok(Some(encode(&reply)))))
        }
    }

    fn about(url: &str, keys: &[&str], is_cached: bool) -> KeysQuestion {
        let call = HttpCall {
            method: Method::Get,
            url: url.parse().unwrap(),
            headers: Vec::new(),
            body: Bytes::new(),
            ca_bundle: None,
            timeout: Duration::ZERO,
            is_for_a_provider: false,
        };
        KeysQuestion::new(call, keys.iter().map(|it| it.to_string()).collect(), is_cached).unwrap()
    }

    #[tokio::test]
    async fn only_the_keys_that_are_not_kept_are_sent() {
        let provider = Arc::new(Provider::default());
        let cache = ProviderCache::new(provider.clone());
        for (url, keys, is_cached, sent, status, items) in [
            ("https://a.example", &["a", "bad"][..], true, json!([["a", "bad"]]), 200, 2),
            ("https://a.example", &["bad", "a"], true, json!([]), 0, 2),
            ("https://a.example", &["a", "b"], true, json!([["b"]]), 200, 2),
            ("https://a.example", &["a", "c"], false, json!([["a", "c"]]), 200, 2),
            ("https://a.example", &["a", "c", "down"], true, json!([["c", "down"]]), 500, 0),
            ("https://b.example", &["a"], true, json!([["a"]]), 200, 1),
        ] {
            let response = cache.respond(&about(url, keys, is_cached)).await.unwrap();
            assert_eq!(json!(std::mem::take(&mut *provider.0.lock().unwrap())), sent);
            assert_eq!((response.status_code, response.items.len()), (status, items), "{keys:?}");
            assert_eq!(response.system_error.is_empty(), status != 500);
        }
    }

    #[test]
    fn the_cache_is_bounded_in_bytes() {
        let mut kept = Kept::default();
        let provider = Digest::of(b"");
        for number in 0..80 {
            let item = Item { key: number.to_string(), error: "x".repeat(1 << 20), value: None };
            kept.keep(provider, &Response { items: vec![item], ..Response::default() });
            assert!(kept.bytes <= MAX_CACHE_BYTES);
            assert!(kept.get(provider, &number.to_string()).is_some());
        }
        assert_eq!(kept.bytes, kept.entries.values().map(Entry::bytes).sum::<usize>());
        assert!(kept.get(provider, "0").is_none());
    }
}
