//! How proofs are made, and what the store is told of secrets.
//!
//! A proof is derived from a seed and a random salt, and the store keeps the salt. With a request
//! id as the seed, a repeated acquire gets its proof again although the store never held it.

use fence_common::Proof;
use fence_common::wire::Credentials;
use sha2::{Digest, Sha256};

use crate::store::Presented;

/// `purpose` keeps a hash that is stored from ever being equal to a proof.
fn digest<'a>(purpose: &'a str, parts: impl IntoIterator<Item = &'a str>) -> [u8; 16] {
    let mut hasher = Sha256::new();
    for part in [purpose].into_iter().chain(parts) {
        hasher.update(part);
        hasher.update([0]);
    }
    let mut short = [0_u8; 16];
    short.copy_from_slice(&hasher.finalize()[..16]);
    short
}

pub fn proof(seed: &str, salt: &str) -> Proof {
    digest("proof", [seed, salt]).into()
}

pub fn proof_hash(proof: &Proof) -> String {
    hex::encode(digest("proof hash", [proof.expose()]))
}

pub fn request_key(request_id: &str) -> String {
    hex::encode(digest("request key", [request_id]))
}

pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(digest("fingerprint", parts))
}

pub fn presented(credentials: &Credentials) -> Presented {
    Presented { token: credentials.token, proof_hash: Some(proof_hash(&credentials.proof)) }
}
