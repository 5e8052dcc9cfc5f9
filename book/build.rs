//! Makes each page a module's documentation, so that rustdoc tests its samples.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, absolute};

/// The folders whose samples need a feature of this crate.
const FEATURES: [(&str, &str); 3] =
    [("src/cluster", "cluster"), ("src/recipes", "service"), ("src/service", "service")];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    let mut modules = String::new();
    for page in glob::glob("src/**/*.md")?.chain(glob::glob("../README.md")?) {
        let page = page?;
        let lacks = |feature: &str| std::env::var_os(format!("CARGO_FEATURE_{}", feature.to_uppercase())).is_none();
        if FEATURES.iter().any(|(folder, feature)| page.starts_with(folder) && lacks(feature)) {
            continue;
        }
        let name = page.to_string_lossy().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_lowercase();
        writeln!(modules, "#[doc = include_str!({:?})] mod {name} {{}}", absolute(page)?)?;
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
