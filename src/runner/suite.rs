//! A named group of cases.

use super::Case;
use crate::digest::fingerprint;

/// The cases of one topic, usually one file.
#[must_use]
pub struct Suite {
    pub(crate) name: &'static str,
    pub(crate) cases: Vec<Case>,
    sources: Vec<&'static str>,
}

impl Suite {
    /// Its trials are named `name::case::async` and `name::case::sync`.
    pub fn new(name: &'static str, cases: Vec<Case>) -> Self {
        Self { name, cases, sources: Vec::new() }
    }

    /// Adds source text, from `include_str!`, to the fingerprint that records store. `compare`
    /// then tells when two records measured different versions of the suite.
    pub fn source(mut self, text: &'static str) -> Self {
        self.sources.push(text);
        self
    }

    pub(crate) fn fingerprint(&self) -> String {
        let names = self.cases.iter().map(|case| case.name);
        // A checkout with other line endings is the same suite.
        let lines = self.sources.iter().flat_map(|text| text.lines());
        fingerprint(names.chain(lines).collect::<Vec<_>>().join("\n"))
    }
}
