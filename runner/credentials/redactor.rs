//! Redaction of a stream, with the same result wherever its writes happen to be split.

use super::Secrets;
use super::formats::MAX_TOKEN_BYTES;

const MARKER: &[u8] = b"[redacted]";

pub struct Redactor<'a> {
    secrets: &'a Secrets,
    /// One byte that was already passed on, for context, and then what is held back.
    buffer: Vec<u8>,
    /// Up to here, the buffer has been passed on or is covered by the last marker.
    done: usize,
}

impl Secrets {
    pub fn redact(&self, text: &str) -> String {
        let mut redactor = Redactor::new(self);
        let mut safe = Vec::new();
        redactor.push(text.as_bytes(), &mut safe);
        redactor.finish(&mut safe);
        String::from_utf8_lossy(&safe).into_owned()
    }
}

impl<'a> Redactor<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self {
            secrets,
            buffer: vec![b'\n'],
            done: 1,
        }
    }

    /// Appends to `safe` all that cannot be part of a credential, and holds back the rest.
    pub fn push(&mut self, bytes: &[u8], safe: &mut Vec<u8>) {
        self.buffer.extend_from_slice(bytes);
        let unfinished = self
            .secrets
            .unfinished_from(&self.buffer, 1)
            .unwrap_or(self.buffer.len());
        self.release(unfinished, true, safe);
    }

    pub fn finish(&mut self, safe: &mut Vec<u8>) {
        self.release(self.buffer.len(), false, safe);
    }

    fn release(&mut self, mut hold_from: usize, more_may_follow: bool, safe: &mut Vec<u8>) {
        for hit in self.secrets.hits(&self.buffer, 1) {
            let may_grow = more_may_follow
                && hit.range.end == self.buffer.len()
                && hit.range.len() <= MAX_TOKEN_BYTES + self.secrets.longest;
            if hit.range.start >= hold_from || may_grow {
                hold_from = hold_from.min(hit.range.start);
                break;
            }
            if hit.complete {
                if hit.range.start >= self.done {
                    safe.extend_from_slice(&self.buffer[self.done..hit.range.start]);
                    safe.extend_from_slice(MARKER);
                }
                self.done = self.done.max(hit.range.end);
            }
        }
        if hold_from > self.done {
            safe.extend_from_slice(&self.buffer[self.done..hold_from]);
            self.done = hold_from;
        }
        self.buffer.drain(..hold_from - 1);
        self.done -= hold_from - 1;
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine as _;

    use super::super::secrets_of;
    use super::*;

    #[test]
    fn splitting_a_stream_never_changes_what_is_redacted() {
        let values = ["abcabcab", "abcabcabXYZ12", "XYZ12-tail-9"];
        let secrets = secrets_of(&values);
        let token = format!("ghp_{}", "A1b2".repeat(9));
        let pieces = [
            values[0], values[1], values[2], "-tail-9", "abc", "cab", "ghp_", "AKIA", " ", "\n",
            &token,
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..10))
                .map(|_| *random.choice(&pieces).unwrap())
                .collect();
            let mut redactor = Redactor::new(&secrets);
            let mut safe = Vec::new();
            let mut rest = text.as_bytes();
            while !rest.is_empty() {
                let (chunk, tail) = rest.split_at(random.usize(1..=rest.len().min(9)));
                redactor.push(chunk, &mut safe);
                rest = tail;
            }
            redactor.finish(&mut safe);
            let safe = String::from_utf8(safe).unwrap();
            assert_eq!(safe, secrets.redact(&text), "{text:?}");
            assert!(
                values
                    .iter()
                    .chain([&token.as_str()])
                    .all(|value| !safe.contains(value)),
                "{text:?}"
            );
        }
    }

    #[test]
    fn overlapping_secrets_leave_no_fragment() {
        let secrets = secrets_of(&["prefix-12", "prefix-12-and-more", "more-34567"]);
        assert_eq!(secrets.redact("<prefix-12-and-more-34567>"), "<[redacted]>");
    }

    #[test]
    fn encoded_forms_are_redacted() {
        let secrets = secrets_of(&["p@ss/word 1234"]);
        for login in ["", "a:", "ab:", "abc:"] {
            let encoded = base64::engine::general_purpose::STANDARD
                .encode(format!("{login}p@ss/word 1234\n"));
            assert!(secrets.redact(&encoded).contains("[redacted]"), "{login}");
        }
        assert_eq!(secrets.redact("x=p%40ss%2Fword+1234"), "x=[redacted]");
        assert_eq!(
            secrets.redact(r#"{"x":"p@ss\/word 1234"}"#),
            r#"{"x":"[redacted]"}"#
        );
        let big_endian: Vec<_> = "p@ss/word 1234"
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect();
        assert!(secrets.find(&big_endian).is_some());
        assert_eq!(secrets.redact(&hex::encode("p@ss/word 1234")), "[redacted]");
    }

    #[test]
    fn ordinary_text_is_not_held_back() {
        let secrets = secrets_of(&["secret-123"]);
        let mut safe = Vec::new();
        Redactor::new(&secrets).push(b"running 3 tests...", &mut safe);
        assert_eq!(safe, b"running 3 tests...");
    }
}
