//! The checks of the Pod Security Standards, at every version.

mod baseline;
mod pod;
mod restricted;
mod review;
mod settings;

pub use pod::Pod;
pub use review::{Finding, Review};
pub use settings::Settings;
use tollgate_sdk::Located;

/// Runs every check that the settings ask for.
pub fn review(pod: Located<Pod>, settings: &Settings) -> Review {
    let review = Review::new(pod, settings);
    baseline::check(&review);
    if settings.level == settings::Level::Restricted {
        restricted::check(&review);
    }
    review
}
