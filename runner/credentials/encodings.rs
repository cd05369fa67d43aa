//! The forms that a protected value takes when a program prints it.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// A derived form shorter than this would match innocent text.
const SHORTEST_FORM: usize = 8;
const SHORTEST_LINE: usize = 24;

pub fn forms(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let mut forms = BTreeSet::from([hex::encode(value).into_bytes(), hex::encode_upper(value).into_bytes()]);
    for space in ["%20", "+"] {
        for kept in ["-._~", "-._~/", "-._~!*'()"] {
            forms.insert(percent_encode(value, kept, space));
        }
    }
    // Inside a longer text, such as `user:password`, the value falls on any of three alignments.
    for shift in 0..3 {
        let shifted = [&[0, 0][..shift], value].concat();
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            let encoded = engine.encode(&shifted).into_bytes();
            // The characters at either end also carry bits of the neighbours.
            forms.extend(encoded.get((shift * 8).div_ceil(6)..shifted.len() * 8 / 6).map(<[u8]>::to_vec));
        }
    }
    let alone = STANDARD.encode(value).into_bytes();
    // `base64` and `openssl` wrap their lines, and a key of many lines may be printed with indentation.
    let stable = &alone[..value.len() * 8 / 6];
    let lines = stable.chunks(76).chain(stable.chunks(64)).filter(|line| line.len() >= SHORTEST_FORM);
    forms.extend(lines.map(<[u8]>::to_vec));
    let is_opaque = |line: &&[u8]| line.len() >= SHORTEST_LINE && !line.contains(&b' ');
    forms.extend(value.split(|&b| b == b'\n').map(<[u8]>::trim_ascii).filter(is_opaque).map(<[u8]>::to_vec));
    forms.insert(alone);
    forms.retain(|form| form.len() >= SHORTEST_FORM);
    forms.insert(value.to_vec());
    forms
}

fn percent_encode(value: &[u8], kept: &str, space: &str) -> Vec<u8> {
    let mut encoded = Vec::new();
    for &byte in value {
        match byte {
            b' ' => encoded.extend(space.bytes()),
            _ if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) => encoded.push(byte),
            _ => encoded.extend(format!("%{byte:02X}").bytes()),
        }
    }
    encoded
}
