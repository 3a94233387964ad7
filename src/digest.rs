//! Short names for content.

use sha2::{Digest, Sha256};

/// The first 64 bits of the SHA-256, in hex. Records store these, so they must not change.
pub(crate) fn fingerprint(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
