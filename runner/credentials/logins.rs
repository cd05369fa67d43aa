//! The logins in a package tool's settings file, in whichever syntax it has.

use std::sync::LazyLock;

use regex::Regex;

use super::variables::url_password;
use crate::ecosystem::support::pattern;

/// A shorter value would be found in honest files everywhere.
const MIN_PROTECTED_BYTES: usize = 8;

/// Bundler keeps a login under its host's name.
static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)_auth|authident|passw|passphrase|token|secret|api_?key|^bundle_[a-z0-9]+(_[a-z0-9]+)*(___?[a-z0-9]+)+:",
    )
});
static OTHER_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)credential|username|login"));
static XML_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?s)<servers>.*</servers>|<packageSourceCredentials>.*</packageSourceCredentials>|<apikeys>.*</apikeys>",
    )
});
static XML_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)<pass(?:word|phrase)>\s*([^<]*?)\s*<|password"\s+value="([^"]*)""#)
});
static VARIABLE_AS_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^[^=\s]*\s*[=:]\s*["']?\$\{[\w.]+\??\}["']?\s*$|^\s+\w+:\s*["']?\$\{\w+\}["']?\s*$"#)
});
static URL_LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/\s]*@"));
static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)https?://[^\s"'<]*"#));

/// A line that only refers to a variable holds nothing. A host's name may have any word in it.
fn has(key: &Regex, line: &str) -> bool {
    let is_setting = line.starts_with("BUNDLE_MIRROR") || line.starts_with("BUNDLE_BUILD");
    !is_setting && key.is_match(&URL.replace_all(line, "")) && !VARIABLE_AS_VALUE.is_match(line)
}

/// Errs on the side of leaving a line out.
pub fn without_logins(text: &str) -> String {
    let text = XML_BLOCK.replace_all(text, "");
    let text = URL_LOGIN.replace_all(&text, "://");
    let is_harmless = |line: &&str| !has(&SECRET_KEY, line) && !has(&OTHER_KEY, line);
    text.split_inclusive('\n').filter(is_harmless).collect()
}

/// The passwords and tokens.
pub fn logins_in(text: &str) -> Vec<String> {
    let in_xml = text.contains('<').then(|| XML_SECRET.captures_iter(text));
    let in_xml = in_xml.into_iter().flatten();
    let in_xml = in_xml.map(|found| found.extract::<1>().1[0]);
    let in_urls = URL
        .find_iter(text)
        .filter_map(|url| str::from_utf8(url_password(url.as_str().as_bytes())?).ok());
    let lines = text
        .lines()
        .filter(|line| !line.contains('<') && has(&SECRET_KEY, line));
    let last_words = lines.filter_map(|line| {
        line.split([' ', '\t', '=', ':', '"', '\'', '}'])
            .map(|word| word.trim_start_matches('-'))
            .rfind(|word| !word.is_empty())
    });
    let all = in_xml.chain(in_urls).chain(last_words);
    all.filter(|value| value.len() >= MIN_PROTECTED_BYTES && !value.contains("${"))
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_found_and_left_out_in_each_syntax_and_the_registry_stays() {
        for text in [
            "registry=https://token.example/\n//token.example/:_authToken=pw-12345678\n",
            "registry=https://token.example/\n//${HOST}/:_authToken=pw-12345678\n//a/:_authToken=${A}\n",
            "npmRegistryServer: https://token.example\nnpmAuthToken: \"${TOKEN:-pw-12345678}\"\n",
            "[global]\nindex-url = https://me:pw-12345678@token.example/simple\n",
            "[registries.a]\nindex = \"sparse+https://token.example/\"\ntoken = \"Bearer pw-12345678\"\n",
            "npmRegistryServer: https://token.example\r\nnpmAuthIdent: \"me:pw-12345678\"\r\n",
            "BUNDLE_MIRROR__ALL: \"https://token.example\"\nBUNDLE_GEMS__MY___CORP__EXAMPLE: \"me:pw-12345678\"\n",
            "<settings><servers><server><password>\n pw-12345678\n</password></server></servers><url>https://token.example</url></settings>",
            "<add value=\"https://token.example\" />\n<packageSourceCredentials>\n<add key=\"ClearTextPassword\" value=\"pw-12345678\" /></packageSourceCredentials>",
            "# https://token.example\nmachine a login me password pw-12345678",
        ] {
            assert_eq!(logins_in(text), ["pw-12345678"], "{text}");
            let left = without_logins(text);
            assert!(
                !left.contains("pw-") && left.contains("https://token.example"),
                "{left}"
            );
        }
    }
}
