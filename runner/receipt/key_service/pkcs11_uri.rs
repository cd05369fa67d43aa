//! A `pkcs11:` URI, as in RFC 7512. The PIN may also be among the path's attributes, where many guides put it.
//!
//! No error quotes the URI, since any part of a mistyped one may be the PIN.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::driver::misconfigured;
use super::login::Login;
use crate::model::Result;

const FORM: &str = "Set PROCTOR_SIGNING_KEY as in `pkcs11:token=LABEL;object=LABEL?module-path=/path/to/module.so&pin-source=/path/to/pin`.";

#[derive(Clone, Default)]
pub struct Pkcs11Uri {
    pub module: PathBuf,
    pub pin: Option<Login>,
    pub token: Option<String>,
    pub manufacturer: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub slot: Option<u64>,
    pub object: Option<String>,
    pub id: Option<Vec<u8>>,
    /// The attributes that say which key it is, and not how to reach it.
    pub name: String,
}

impl Pkcs11Uri {
    /// `text` is what follows the scheme.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |problem: &str| misconfigured(format!("its URI {problem}"), FORM);
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        let attributes = path.split(';').chain(query.split('&'));
        let mut uri = Self::default();
        let mut seen = Vec::new();
        let mut naming = Vec::new();
        for attribute in attributes.filter(|attribute| !attribute.is_empty()) {
            let (name, value) = attribute
                .split_once('=')
                .ok_or_else(|| invalid("has an attribute with no value"))?;
            if seen.contains(&name) {
                return Err(invalid("has an attribute twice"));
            }
            seen.push(name);
            // It would be shown as part of a label or a path.
            if value.contains("pin-value") {
                return Err(invalid("lacks the right separator before `pin-value`"));
            }
            let bytes = Vec::from_iter(percent_decode_str(value));
            let value = String::from_utf8_lossy(&bytes).into_owned();
            match name {
                "token" => uri.token = Some(value),
                "manufacturer" => uri.manufacturer = Some(value),
                "model" => uri.model = Some(value),
                "serial" => uri.serial = Some(value),
                "object" => uri.object = Some(value),
                "id" => uri.id = Some(bytes),
                "slot-id" => {
                    let slot = value.parse().ok();
                    uri.slot =
                        Some(slot.ok_or_else(|| invalid("has a `slot-id` that is no number"))?);
                }
                // Tools list both halves of a pair, and either names it.
                "type" if ["private", "public"].contains(&&*value) => continue,
                "type" => return Err(invalid("has a `type` that is not a key pair's")),
                "module-path" => {
                    uri.module = value.into();
                    continue;
                }
                "pin-value" | "pin-source" if uri.pin.is_some() => {
                    return Err(invalid("has both `pin-value` and `pin-source`"));
                }
                "pin-value" => {
                    uri.pin = Some(Login::Given(value));
                    continue;
                }
                "pin-source" => {
                    let file = value
                        .strip_prefix("file://")
                        .or(value.strip_prefix("file:"));
                    uri.pin = Some(Login::File(file.unwrap_or(&value).into()));
                    continue;
                }
                _ => {
                    return Err(invalid(
                        "has an attribute other than token, manufacturer, model, serial, slot-id, object, id, type, module-path, pin-source and pin-value",
                    ));
                }
            }
            naming.push(attribute);
        }
        // The loader would look for any other in the folder that the user stands in, which may be under test.
        if !uri.module.is_absolute() {
            return Err(invalid("has no absolute `module-path`"));
        }
        uri.name = format!("pkcs11:{}", naming.join(";"));
        Ok(uri)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_is_read_as_tools_print_it() {
        let listed =
            "model=SoftHSM%20v2;serial=0a1b;token=My%20token;id=%01%ff;object=k;type=private";
        for login in ["?pin-value=p%26n&", ";pin-value=p%26n?"] {
            let uri = Pkcs11Uri::parse(&format!("{listed}{login}module-path=/m.so")).unwrap();
            assert_eq!(uri.token.unwrap(), "My token");
            assert_eq!(uri.id.unwrap(), [1, 255]);
            assert_eq!(uri.pin.unwrap().read().unwrap(), "p&n");
            assert!(uri.name.ends_with(";object=k"));
        }
        for source in ["/run/pin", "file:/run/pin", "file:///run/pin"] {
            let uri = Pkcs11Uri::parse(&format!("?module-path=/m.so&pin-source={source}")).unwrap();
            assert_eq!(uri.pin.unwrap().file().unwrap(), "/run/pin");
        }
    }

    #[test]
    fn a_mistyped_uri_is_refused_and_not_quoted() {
        for text in [
            "token=t?pin-value=9731",
            "token=t?module-path=m.so&pin-value=9731",
            "token=t&pin-value=9731?module-path=/m.so",
            "token=t?module-path=/m.so;pin-value=9731",
            "token=t?module-path=/m.so&pin=9731",
            "token=t?module-path=/m.so&pin-value=1&9731",
            "token=t?module-path=/m.so&pin-value=9731&pin-source=/pin",
            "token=t;token=u?module-path=/m.so",
            "type=cert?module-path=/m.so",
        ] {
            let refusal = Pkcs11Uri::parse(text).err().unwrap().to_string();
            assert!(!refusal.contains("9731"), "{refusal}");
        }
    }
}
