//! Token formats that are distinctive enough to recognise without knowing the value.

use std::ops::Range;

pub const PRIVATE_KEY: &str = "a private key";
/// No token runs longer, which bounds what a redactor holds back.
pub const MAX_TOKEN_BYTES: usize = 16 * 1024;
/// A placeholder shows itself within this much of its start.
const MAX_JUDGED_BYTES: usize = 256;

pub struct Format {
    pub name: &'static str,
    pub prefix: &'static str,
    /// The fewest characters after the prefix.
    shortest: usize,
    allows: fn(&u8) -> bool,
}

const fn format(
    name: &'static str,
    prefix: &'static str,
    shortest: usize,
    allows: fn(&u8) -> bool,
) -> Format {
    Format {
        name,
        prefix,
        shortest,
        allows,
    }
}

const ALPHANUMERIC: fn(&u8) -> bool = u8::is_ascii_alphanumeric;
const URL_SAFE: fn(&u8) -> bool = |b| b.is_ascii_alphanumeric() || b"-_".contains(b);
const CAPITALS: fn(&u8) -> bool = |b| b.is_ascii_uppercase() || b.is_ascii_digit();
const ARMOURED: fn(&u8) -> bool = |b| b.is_ascii_alphanumeric() || b"+/=\\\r\n ".contains(b);

pub static FORMATS: [Format; 21] = [
    format("a GitHub token", "ghp_", 36, ALPHANUMERIC),
    format("a GitHub token", "gho_", 36, ALPHANUMERIC),
    format("a GitHub token", "ghu_", 36, ALPHANUMERIC),
    format("a GitHub token", "ghs_", 36, ALPHANUMERIC),
    format("a GitHub token", "ghr_", 36, ALPHANUMERIC),
    format("a GitHub token", "github_pat_", 60, URL_SAFE),
    format("a GitLab token", "glpat-", 20, URL_SAFE),
    format("an AWS access key", "AKIA", 16, CAPITALS),
    format("a Slack token", "xoxb-", 24, URL_SAFE),
    format("a Slack token", "xoxp-", 24, URL_SAFE),
    format("a Stripe key", "sk_live_", 24, ALPHANUMERIC),
    format("an Anthropic key", "sk-ant-", 40, URL_SAFE),
    format("an OpenAI key", "sk-proj-", 40, URL_SAFE),
    format("an npm token", "npm_", 36, ALPHANUMERIC),
    format("a PyPI token", "pypi-AgE", 50, URL_SAFE),
    format(PRIVATE_KEY, "BEGIN PRIVATE KEY-----", 60, ARMOURED),
    format(PRIVATE_KEY, "BEGIN RSA PRIVATE KEY-----", 60, ARMOURED),
    format(PRIVATE_KEY, "BEGIN DSA PRIVATE KEY-----", 60, ARMOURED),
    format(PRIVATE_KEY, "BEGIN EC PRIVATE KEY-----", 60, ARMOURED),
    format(PRIVATE_KEY, "BEGIN OPENSSH PRIVATE KEY-----", 60, ARMOURED),
    format(
        PRIVATE_KEY,
        "BEGIN PGP PRIVATE KEY BLOCK-----",
        60,
        ARMOURED,
    ),
];

impl Format {
    /// The token whose prefix begins at `start`, and whether it is long enough yet. A short one is
    /// returned only if it reaches the end of the text, where more may follow.
    /// `read_to` is where this format's last token ended. Without it, a flood of prefixes is read again for each.
    pub fn token_at(
        &self,
        text: &[u8],
        start: usize,
        read_to: &mut usize,
    ) -> Option<(Range<usize>, bool)> {
        if self.allows_only_capitals() && follows_word(text, start) {
            return None;
        }
        let body = start + self.prefix.len();
        let known = read_to.saturating_sub(body);
        let more = text
            .get(body + known..)?
            .iter()
            .take(MAX_TOKEN_BYTES - known);
        let length = known + more.take_while(|byte| (self.allows)(byte)).count();
        *read_to = body + length;
        let complete = length >= self.shortest;
        (complete || body + length == text.len()).then_some((start..body + length, complete))
    }

    /// Whether a token in a file is more likely real than a placeholder, or an accident in encoded data.
    pub fn is_convincing(&self, text: &[u8], token: &Range<usize>) -> bool {
        let body = &text[token.start + self.prefix.len()..token.end];
        let judged = &body[..body.len().min(MAX_JUDGED_BYTES)];
        // A format allows only ASCII.
        let distinct = judged
            .iter()
            .fold(0u128, |seen, byte| seen | 1 << (byte & 0x7f))
            .count_ones();
        let is_example = || {
            judged
                .windows(7)
                .any(|window| window.eq_ignore_ascii_case(b"example"))
        };
        let overruns = self.allows_only_capitals()
            && (body.len() > self.shortest
                || text.get(token.end).is_some_and(u8::is_ascii_alphanumeric));
        distinct >= 10 && !is_example() && !overruns && !follows_word(text, token.start)
    }

    /// Such a prefix also occurs inside ordinary words and in base64.
    fn allows_only_capitals(&self) -> bool {
        !(self.allows)(&b'a')
    }
}

fn follows_word(text: &[u8], start: usize) -> bool {
    text[..start].last().is_some_and(u8::is_ascii_alphanumeric)
}
