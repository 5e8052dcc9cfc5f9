//! `wasm-bindgen --target web`, at the version in the lock file, which must be the one that built the module.

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, folder] = arguments.as_slice() else { anyhow::bail!("usage: identity-bindgen MODULE.wasm FOLDER") };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(module).web(true)?.omit_default_module_path(false).remove_name_section(true).generate(folder)
}
