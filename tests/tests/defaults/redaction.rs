//! Secrets stay out of what is printed and stored.
