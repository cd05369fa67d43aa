//! The forms that a protected value takes when a program prints it.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// A derived form shorter than this would match innocent text.
const MIN_FORM_BYTES: usize = 8;
const MIN_LINE_BYTES: usize = 24;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const ESCAPED_IN_PATHS: &AsciiSet = &ESCAPED.remove(b'/');
const ESCAPED_BY_JAVASCRIPT: &AsciiSet = &ESCAPED
    .remove(b'!')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

/// The value itself is not among them.
pub fn forms(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let mut forms = BTreeSet::from([
        hex::encode(value).into_bytes(),
        hex::encode_upper(value).into_bytes(),
    ]);
    for escaped in [ESCAPED, ESCAPED_IN_PATHS, ESCAPED_BY_JAVASCRIPT] {
        let encoded = percent_encode(value, escaped).to_string();
        forms.extend([
            encoded.replace("%20", "+").into_bytes(),
            encoded.into_bytes(),
        ]);
    }
    // Inside a longer text, such as `user:password`, the value falls on any of three alignments.
    for shift in 0..3 {
        let shifted = [&[0, 0][..shift], value].concat();
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            let encoded = engine.encode(&shifted).into_bytes();
            // The characters at either end also carry bits of the neighbours.
            forms.extend(
                encoded
                    .get((shift * 8).div_ceil(6)..shifted.len() * 8 / 6)
                    .map(<[u8]>::to_vec),
            );
        }
    }
    let alone = STANDARD.encode(value).into_bytes();
    // `base64` and `openssl` wrap their lines, and a key of many lines may be printed with indentation.
    let stable = &alone[..value.len() * 8 / 6];
    let lines = stable
        .chunks(76)
        .chain(stable.chunks(64))
        .filter(|line| line.len() >= MIN_FORM_BYTES);
    forms.extend(lines.map(<[u8]>::to_vec));
    let is_opaque = |line: &&[u8]| line.len() >= MIN_LINE_BYTES && !line.contains(&b' ');
    forms.extend(
        value
            .split(|&b| b == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(is_opaque)
            .map(<[u8]>::to_vec),
    );
    forms.insert(alone);
    if let Ok(text) = std::str::from_utf8(value) {
        let in_json = serde_json::Value::from(text).to_string();
        let in_json = &in_json[1..in_json.len() - 1];
        forms.extend([in_json.into(), in_json.replace('/', "\\/").into()]);
        // Without its last byte, the little-endian form of ASCII is found in big-endian text too.
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        forms.insert(utf16[..utf16.len().saturating_sub(1)].to_vec());
    }
    forms.retain(|form| form.len() >= MIN_FORM_BYTES && form != value);
    forms
}
