//! Which registries a policy reaches.
