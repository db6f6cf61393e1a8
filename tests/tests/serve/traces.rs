//! OpenTelemetry traces, received as a collector receives them.

use serde_json::json;
use tollgate_tests::collector::{Collector, Span};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn serve(endpoint: &str) -> cli::Tollgate {
    let asking = Policy::cel("asking", "authorizer.path('/metrics').check('get').allowed()")
        .with("capabilities", json!({"authorizer": true}));
    let policies = [
        Policy::denying("quoting", "the password is hunter2"),
        Policy::denying("elsewhere", "no").with("namespaces", json!(["other"])),
        asking,
    ];
    let serve = cli::serve().policies(&policies.map(|policy| policy.with("path", "/all")));
    serve
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("NO_PROXY", "127.0.0.1")
        .env("KUBECONFIG", "none")
}

fn admit(server: &Server, flags: &str) {
    let request = server.client.post("/all", Review::pod().0.to_string());
    let answer =
        request.header("traceparent", format!("00-{TRACE}-{CALLER}-{flags}")).send().unwrap();
    assert_eq!(answer.status(), 200);
}

#[test]
fn a_trace_continues_the_callers_with_a_span_for_each_policy_and_capability_call() {
    let collector = Collector::default();
    let mut server =
        Server::start(serve(&collector.url).env("OTEL_EXPORTER_OTLP_HEADERS", "tenant=blue"));
    admit(&server, "01");
    admit(&server, "00");
    server.stop();

    let spans = collector.spans();
    let named = |name: &str| spans.iter().find(|span| span.name == name).expect(name);
    let is_within = |inner: &Span, outer: &Span| {
        inner.parent_span_id == outer.span_id
            && outer.start_time_unix_nano <= inner.start_time_unix_nano
            && inner.start_time_unix_nano <= inner.end_time_unix_nano
    };
    assert_eq!(spans.len(), 4, "{spans:#?}");
    assert!(spans.iter().all(|span| hex::encode(&span.trace_id) == TRACE));
    assert_eq!(hex::encode(&named("admission").parent_span_id), CALLER);
    assert!(is_within(named("policy quoting"), named("admission")));
    assert!(is_within(named("policy asking"), named("admission")));
    assert!(is_within(named("capability authorizer"), named("policy asking")));
    assert_eq!(named("capability authorizer").status.as_ref().unwrap().message, "no answer");
    assert_contains!(format!("{:?}", named("policy quoting").attributes), "denied");
    for export in collector.exports() {
        assert_contains!(export.head, "post /v1/traces", "application/x-protobuf", "tenant: blue");
        assert!(!String::from_utf8_lossy(&export.body).contains("hunter2"));
    }
}

#[test]
fn the_variables_can_turn_it_off_and_an_unknown_protocol_is_refused() {
    let collector = Collector::default();
    for (name, value) in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_SAMPLER", "always_off")] {
        let mut server = Server::start(serve(&collector.url).env(name, value));
        admit(&server, "01");
        server.stop();
        assert!(collector.spans().is_empty(), "{name}");
    }
    let grpc = serve(&collector.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    assert_contains!(grpc.run().exits(2).stderr, "grpc is not supported", "4318");
}
