//! The linker leaves five bytes for each call and address, unless it is told to shorten them. That
//! takes a twentieth off the module, and changes no instruction.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        // Debugging sections would point to the old offsets, so the linker insists on dropping them.
        println!("cargo::rustc-link-arg-cdylib=--strip-debug");
        println!("cargo::rustc-link-arg-cdylib=--compress-relocations");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
