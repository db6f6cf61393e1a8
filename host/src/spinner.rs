//! `Spinner` shows a long compilation on the terminal, with the time that it has taken.

use std::fmt::Debug;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tollgate_sandbox::Compiling;
use tracing::Subscriber;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::style;

const TEMPLATE: &str = "{spinner} {elapsed} Compiling {wide_msg}";
const TICK: Duration = Duration::from_millis(100);

/// It draws nothing unless standard error is a terminal.
pub struct Spinner;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spinner {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let is_compiling = attributes.metadata().target() == Compiling::SPAN_TARGET;
        let Some(span) = context.span(id).filter(|_| is_compiling) else { return };
        let look = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let spinner = ProgressBar::new_spinner().with_style(look);
        attributes.record(&mut |_: &Field, module: &dyn Debug| {
            spinner.set_message(style::plain(&format!("{module:?}; the code will be cached")));
        });
        spinner.enable_steady_tick(TICK);
        span.extensions_mut().insert(spinner);
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let span = context.span(&id);
        if let Some(spinner) = span.and_then(|span| span.extensions_mut().remove::<ProgressBar>()) {
            spinner.finish_and_clear();
        }
    }
}
