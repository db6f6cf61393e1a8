//! The host's side of the WIT interfaces `http` and `external-data`.

use tollgate_api::http::{HttpResponse, Method};
use wasmtime::component::HasSelf;

use self::bindings::tollgate::policy::{external_data, http};
use super::{Destination, NAME};
use crate::capability::granted::{Asker, Interface, call};
use crate::runtime::State;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../../wit",
        inline: "package tollgate:host; world host {
            import tollgate:policy/http@1.0.0;
            import tollgate:policy/external-data@1.0.0;
        }",
        imports: {
            "tollgate:policy/http": async | trappable,
            "tollgate:policy/external-data": async | trappable,
        },
    });
}

pub(in crate::capability) fn http<A: Asker>() -> Interface<A> {
    Interface {
        name: "tollgate:policy/http",
        capability: NAME,
        link: |linker| http::add_to_linker::<_, HasSelf<_>>(linker, |state| state),
    }
}

pub(in crate::capability) fn external_data<A: Asker>() -> Interface<A> {
    Interface {
        name: "tollgate:policy/external-data",
        capability: NAME,
        link: |linker| external_data::add_to_linker::<_, HasSelf<_>>(linker, |state| state),
    }
}

impl<A: Asker> http::Host for State<A> {
    async fn send(&mut self, sent: http::Call) -> wasmtime::Result<Result<http::Response, String>> {
        let http::Call { method, url, headers, body, ca_bundle, timeout_ms } = sent;
        let destination = Destination { url, ca_bundle, timeout_ms };
        let method = match method {
            http::Method::Get => Method::Get,
            http::Method::Post => Method::Post,
        };
        Ok(match call(self, |granted| granted.send(destination, method, headers, body)).await? {
            Ok(HttpResponse { status, headers, body }) => {
                Ok(http::Response { status, headers, body: body.into() })
            }
            Err(why) => Err(why.to_string()),
        })
    }
}

impl<A: Asker> external_data::Host for State<A> {
    async fn ask(
        &mut self,
        provider: external_data::Provider,
        keys: Vec<String>,
        is_cached: bool,
    ) -> wasmtime::Result<Vec<u8>> {
        let external_data::Provider { url, ca_bundle, timeout_ms } = provider;
        let destination = Destination { url, ca_bundle, timeout_ms };
        Ok(call(self, |granted| granted.ask_provider(destination, keys, is_cached)).await?.into())
    }
}
