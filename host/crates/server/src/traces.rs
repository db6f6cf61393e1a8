//! This module exports OpenTelemetry traces over OTLP, as the standard `OTEL_*` variables direct.
//!
//! Spans are made from a request's journal once it is decided, so no other crate knows of them.
//! With no endpoint, and for a request that is not sampled, there is no journal either.

use std::env;
use std::sync::Arc;
use std::time::SystemTime;

use http::HeaderMap;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{ExporterBuildError, Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use tollgate_api::review::{Decision, Outcome, Request};
use tollgate_engine::chain::{Journal, Turn};

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(
        "OTLP over {0} is not supported; use http/protobuf, which a collector serves on port 4318"
    )]
    Protocol(String),
    #[error("OTEL_TRACES_EXPORTER is {0}; Tollgate has only otlp and none")]
    Exporter(String),
    #[error("cannot export traces; check the OTEL_* variables: {0}")]
    Build(#[from] ExporterBuildError),
}

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    propagator: TraceContextPropagator,
}

/// The trace of one sampled request.
pub struct Trace<'a> {
    pub journal: Arc<Journal>,
    tracer: &'a SdkTracer,
    /// Holds the request's own span.
    context: Context,
}

struct Headers<'a>(&'a HeaderMap);

impl Traces {
    /// None unless an endpoint or the exporter is named.
    pub fn from_environment() -> Result<Option<Self>, TraceError> {
        let variable =
            |name: &str| env::var(format!("OTEL_{name}")).ok().filter(|it| !it.is_empty());
        let otlp = |name: &str| {
            variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
        };
        match variable("TRACES_EXPORTER").as_deref() {
            _ if variable("SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => {
                return Ok(None);
            }
            Some("otlp") => {}
            None if otlp("ENDPOINT").is_some() => {}
            None | Some("none") => return Ok(None),
            Some(other) => return Err(TraceError::Exporter(other.into())),
        }
        if let Some(protocol) =
            otlp("PROTOCOL").filter(|it| it != "http/protobuf" && it != "http/json")
        {
            return Err(TraceError::Protocol(protocol));
        }
        let mut exporter = SpanExporter::builder().with_http();
        // The library would choose JSON, where the specification's default is protobuf.
        if otlp("PROTOCOL").is_none() {
            exporter = exporter.with_protocol(Protocol::HttpBinary);
        }
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let is_named =
            variable("RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        if !is_named && variable("SERVICE_NAME").is_none() {
            resource = resource.with_service_name("tollgate");
        }
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build()?)
            .with_resource(resource.build())
            .build();
        Ok(Some(Self {
            tracer: provider.tracer("tollgate"),
            provider,
            propagator: TraceContextPropagator::new(),
        }))
    }

    /// Continues the caller's `traceparent`. None if the request is not sampled.
    pub fn begin(&self, headers: &HeaderMap, path: &str) -> Option<Trace<'_>> {
        let caller = self.propagator.extract(&Headers(headers));
        let builder = self.tracer.span_builder("admission").with_kind(SpanKind::Server);
        let mut span = builder.start_with_context(&self.tracer, &caller);
        span.is_recording().then(|| {
            span.set_attribute(KeyValue::new("url.path", path.to_owned()));
            Trace { journal: Arc::default(), tracer: &self.tracer, context: caller.with_span(span) }
        })
    }

    /// Sends what is still queued. The library gives up after five seconds.
    pub async fn flush(&self) {
        let provider = self.provider.clone();
        tokio::task::spawn_blocking(move || provider.shutdown()).await.ok();
    }
}

impl Trace<'_> {
    /// No span holds a message or any part of an object, since a collector is not trusted with them.
    pub fn end(self, request: &Request, decision: &Decision) {
        self.journal.take().into_iter().for_each(|turn| self.add(turn));
        let attributes = &request.attributes;
        let span = self.context.span();
        span.set_attributes([
            KeyValue::new("tollgate.request.uid", attributes.uid.clone()),
            KeyValue::new("tollgate.request.operation", attributes.operation.to_string()),
            KeyValue::new("tollgate.request.kind", attributes.kind.kind.clone()),
            KeyValue::new("k8s.namespace.name", attributes.namespace.clone()),
            KeyValue::new("tollgate.allowed", decision.allowed()),
        ]);
        span.end();
    }

    fn add(&self, Turn { policy, started, elapsed, result, calls }: Turn) {
        let Ok(outcome) = result else { return };
        let mut span = self.span(
            format!("policy {}", policy.name),
            SpanKind::Internal,
            started,
            &self.context,
        );
        span.set_attributes([
            KeyValue::new("tollgate.policy", policy.name.clone()),
            KeyValue::new("tollgate.revision", policy.revision.clone()),
            KeyValue::new("tollgate.mode", policy.spec.mode.to_string()),
            KeyValue::new("tollgate.outcome", outcome.name()),
        ]);
        if let Outcome::Fault(fault) = &outcome {
            span.set_status(Status::error(fault.cause()));
        }
        let own = self.context.with_span(span);
        let ended = started + elapsed;
        for call in calls {
            let mut span = self.span(
                format!("capability {}", call.capability),
                SpanKind::Client,
                call.started,
                &own,
            );
            if !call.has_answer {
                span.set_status(Status::error("no answer"));
            }
            span.end_with_timestamp(call.ended.unwrap_or(ended));
        }
        own.span().end_with_timestamp(ended);
    }

    fn span(
        &self,
        name: String,
        kind: SpanKind,
        started: SystemTime,
        parent: &Context,
    ) -> <SdkTracer as Tracer>::Span {
        let builder = self.tracer.span_builder(name).with_kind(kind).with_start_time(started);
        builder.start_with_context(self.tracer, parent)
    }
}

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
