//! This module shows a long compilation on the terminal, with the time that it has taken.

use std::fmt::Debug;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tollgate_sandbox::Compiling;
use tracing::Subscriber;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::style;

const TEMPLATE: &str = "{spinner} {elapsed} {wide_msg}";
const TICK: Duration = Duration::from_millis(100);

/// Spins until it is dropped. It draws nothing unless standard error is a terminal.
pub fn spin(doing: &str) -> ProgressBar {
    let look = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
    let spinner = ProgressBar::new_spinner().with_style(look).with_finish(ProgressFinish::AndClear);
    spinner.set_message(style::plain(doing));
    spinner.enable_steady_tick(TICK);
    spinner
}

/// Spins while the sandbox compiles a module.
pub struct Spinner;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spinner {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let is_compiling = attributes.metadata().target() == Compiling::SPAN_TARGET;
        let Some(span) = context.span(id).filter(|_| is_compiling) else { return };
        attributes.record(&mut |_: &Field, module: &dyn Debug| {
            let doing = format!("Compiling {module:?}; the code will be cached");
            span.extensions_mut().replace(spin(&doing));
        });
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        if let Some(span) = context.span(&id) {
            span.extensions_mut().remove::<ProgressBar>();
        }
    }
}
