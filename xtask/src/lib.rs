//! The Rust samples in the README and the docs, as documentation tests.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )+

        #[test]
        fn no_page_with_rust_in_it_is_left_out() {
            for page in std::fs::read_dir("../docs").unwrap().map(|entry| entry.unwrap().path()) {
                let has_rust = std::fs::read_to_string(&page).is_ok_and(|text| text.contains("```rust"));
                assert!(!has_rust || [$($path),+].iter().any(|path| page.ends_with(path)), "{page:?}");
            }
        }
    };
}

pages! {
    readme: "README.md",
    adversarial: "docs/adversarial.md",
    autoregressive: "docs/autoregressive.md",
    diffusion: "docs/diffusion.md",
    energy: "docs/energy.md",
    evaluation: "docs/evaluation.md",
    extending: "docs/extending.md",
    flows: "docs/flows.md",
    latent: "docs/latent.md",
    report: "docs/report.md",
    sequences: "docs/sequences.md",
    service: "docs/service.md",
    tables: "docs/tables.md",
    text: "docs/text.md",
    translation: "docs/translation.md",
}
