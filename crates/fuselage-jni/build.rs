//! Keeps the library mapped after the JVM unloads its class loader, since worker threads still run its code.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
