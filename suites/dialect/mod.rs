//! How majors differ in wording and catalogs. No suite tests a version itself.

pub(crate) mod conflicts;
