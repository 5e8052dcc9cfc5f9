//! Makes each page a module's documentation, so that rustdoc tests its samples.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, absolute};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    let mut modules = String::new();
    for page in glob::glob("src/**/*.md")?.chain(glob::glob("../README.md")?) {
        let page = page?;
        if page.starts_with("src/cluster") && std::env::var_os("CARGO_FEATURE_CLUSTER").is_none() {
            continue;
        }
        let name = page.to_string_lossy().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_lowercase();
        writeln!(modules, "#[doc = include_str!({:?})] mod {name} {{}}", absolute(page)?)?;
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
