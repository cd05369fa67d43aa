//! A key pair in a PKCS #11 token. One session serves the whole process, and is opened anew after any fault.

use std::sync::Mutex;

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::AuthPin;
use pkcs8::ObjectIdentifier;
use pkcs8::der::asn1::{OctetStringRef, UintRef};
use pkcs8::der::{Decode as _, Encode as _};

use super::driver::{Driver, KeyVersion, misconfigured, outage};
use super::pkcs11_uri::Pkcs11Uri;
use crate::machine::locked;
use crate::model::{Digest, Error, Result};
use crate::receipt::PublicKey;
use crate::receipt::public_key::P256;

const CHECK_THE_TOKEN: &str = "Check that the token is present and that its module is set up, as with `pkcs11-tool --list-token-slots`.";
const CHECK_THE_KEY: &str = "Give the `object` or the `id` of one Ed25519 or P-256 pair that `pkcs11-tool --list-objects --login` shows.";

pub struct Token {
    uri: Pkcs11Uri,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    module: Option<Pkcs11>,
    session: Option<Session>,
    /// A token locks itself after a few wrong PINs, so none is tried twice in a row.
    refused_pin: Option<Digest>,
}

fn failed(cause: TokenError) -> Error {
    let cause = match cause {
        // Its own text is a paragraph of the standard.
        TokenError::Pkcs11(code, function) => format!("{code:?} in {function:?}"),
        other => other.to_string(),
    };
    outage(
        format!("the PKCS #11 module failed with {cause}"),
        CHECK_THE_TOKEN,
    )
}

impl Token {
    pub fn new(uri: Pkcs11Uri) -> Self {
        Self {
            uri,
            state: Mutex::default(),
        }
    }

    fn in_session<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let state = &mut *locked(&self.state);
        let session = state.session.take().map_or_else(|| self.open(state), Ok);
        let done = session.and_then(|session| {
            let done = work(&session)?;
            state.session = Some(session);
            Ok(done)
        });
        // Some modules see a token that has come back only when they start again.
        if let (Err(_), Some(module)) = (&done, &state.module) {
            let _ = module.clone().finalize();
        }
        done
    }

    fn open(&self, state: &mut State) -> Result<Session> {
        let module = match &state.module {
            Some(module) => module.clone(),
            None => state.module.insert(self.load()?).clone(),
        };
        match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
            Err(cause) => return Err(failed(cause)),
        }
        let (slot, token) = self.find_token(&module)?;
        let session = module.open_ro_session(slot).map_err(failed)?;
        self.log_in(&session, &token, &mut state.refused_pin)?;
        Ok(session)
    }

    fn load(&self) -> Result<Pkcs11> {
        Pkcs11::new(&self.uri.module).map_err(|_| {
            let problem = match self.uri.module.metadata() {
                Ok(_) => "is not a PKCS #11 module that this build of proctor can load".to_owned(),
                Err(cause) => format!("cannot be read: {cause}"),
            };
            misconfigured(
                format!("its `module-path` {problem}"),
                "Give the path of the token's shared library. `ldd` shows whether it lacks another.",
            )
        })
    }

    fn find_token(&self, module: &Pkcs11) -> Result<(Slot, TokenInfo)> {
        let uri = &self.uri;
        let is_named = |(slot, token): &(Slot, TokenInfo)| {
            let texts = [
                (&uri.token, token.label()),
                (&uri.manufacturer, token.manufacturer_id()),
                (&uri.model, token.model()),
                (&uri.serial, token.serial_number()),
            ];
            token.token_initialized()
                && uri.slot.is_none_or(|wanted| wanted == slot.id())
                && (texts.iter())
                    .all(|(wanted, text)| wanted.as_ref().is_none_or(|wanted| wanted == text))
        };
        let slots = module.get_slots_with_token().map_err(failed)?.into_iter();
        let tokens = slots.filter_map(|slot| Some((slot, module.get_token_info(slot).ok()?)));
        let mut named = tokens.filter(is_named);
        match (named.next(), named.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(outage("no token fits the key's URI", CHECK_THE_TOKEN)),
            (Some(_), Some(_)) => Err(misconfigured(
                "several tokens fit its URI",
                "Add the `token` or the `serial` of one.",
            )),
        }
    }

    fn log_in(
        &self,
        session: &Session,
        token: &TokenInfo,
        refused: &mut Option<Digest>,
    ) -> Result<()> {
        let Some(login) = &self.uri.pin else {
            if token.login_required() {
                return Err(misconfigured(
                    "the token needs a PIN",
                    "Add `pin-source=FILE` to the URI.",
                ));
            }
            return Ok(());
        };
        let pin = login.read().map_err(|cause| {
            let problem = format!("its `pin-source` cannot be read: {cause}");
            misconfigured(problem, "Give the path of a file that holds the PIN.")
        })?;
        let wrong_pin = || {
            misconfigured(
                "the token refused the PIN",
                "Correct the PIN in `pin-source` or `pin-value`.",
            )
        };
        let digest = Digest::of(&pin);
        if pin.is_empty() {
            return Err(misconfigured(
                "its PIN is empty",
                "Put the PIN in `pin-source` or `pin-value`.",
            ));
        }
        if *refused == Some(digest) {
            return Err(wrong_pin());
        }
        if token.user_pin_final_try() || token.user_pin_locked() {
            return Err(misconfigured(
                "the token is locked, or one more wrong PIN would lock it",
                "Unlock it, or log in once yourself, as with `pkcs11-tool --login --list-objects`.",
            ));
        }
        match session.login(UserType::User, Some(&AuthPin::from(pin))) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(()),
            Err(TokenError::Pkcs11(
                RvError::PinIncorrect | RvError::PinLenRange | RvError::PinInvalid,
                _,
            )) => {
                *refused = Some(digest);
                Err(wrong_pin())
            }
            Err(cause) => Err(failed(cause)),
        }
    }

    fn private_half(&self, session: &Session) -> Result<ObjectHandle> {
        let mut template = vec![Attribute::Class(ObjectClass::PRIVATE_KEY)];
        template.extend(
            self.uri
                .object
                .clone()
                .map(|label| Attribute::Label(label.into())),
        );
        template.extend(self.uri.id.clone().map(Attribute::Id));
        only_object(session, &template, "private key")
    }

    /// The halves of a pair share an id, and often not a label.
    fn public_half(&self, session: &Session) -> Result<ObjectHandle> {
        let names = [AttributeType::Id, AttributeType::Label];
        let names = session
            .get_attributes(self.private_half(session)?, &names)
            .map_err(failed)?;
        let shared = names
            .into_iter()
            .find(|name| *name != Attribute::Id(Vec::new()));
        let mut template = vec![Attribute::Class(ObjectClass::PUBLIC_KEY)];
        template.extend(shared);
        only_object(session, &template, "public key")
    }
}

fn only_object(session: &Session, template: &[Attribute], what: &str) -> Result<ObjectHandle> {
    match session.find_objects(template).map_err(failed)?[..] {
        [only] => Ok(only),
        [] => Err(misconfigured(
            format!("the token has no {what} that fits its URI"),
            CHECK_THE_KEY,
        )),
        _ => Err(misconfigured(
            format!("several {what}s fit its URI"),
            CHECK_THE_KEY,
        )),
    }
}

fn public_key(attributes: &[Attribute]) -> Option<PublicKey> {
    let [
        Attribute::KeyType(kind),
        Attribute::EcParams(curve),
        Attribute::EcPoint(point),
    ] = attributes
    else {
        return None;
    };
    let parse = match *kind {
        KeyType::EC if ObjectIdentifier::from_der(curve) == Ok(P256) => PublicKey::p256,
        KeyType::EC_EDWARDS => PublicKey::ed25519,
        _ => return None,
    };
    // Modules differ on whether the point is wrapped in DER.
    parse(point).or_else(|| parse(<&OctetStringRef>::from_der(point).ok()?.as_bytes()))
}

/// A token gives the two integers side by side.
fn in_der(signature: &[u8]) -> pkcs8::der::Result<Vec<u8>> {
    let (r, s) = signature.split_at(signature.len() / 2);
    [UintRef::new(r)?, UintRef::new(s)?].to_der()
}

impl Driver for Token {
    fn latest(&self) -> Result<KeyVersion> {
        self.in_session(|session| {
            let wanted = [
                AttributeType::KeyType,
                AttributeType::EcParams,
                AttributeType::EcPoint,
            ];
            let found = session
                .get_attributes(self.public_half(session)?, &wanted)
                .map_err(failed)?;
            let public = public_key(&found).ok_or_else(|| {
                misconfigured("it is neither Ed25519 nor ECDSA P-256", CHECK_THE_KEY)
            })?;
            Ok(KeyVersion { public, number: 0 })
        })
    }

    fn sign(&self, key: &KeyVersion, message: &[u8]) -> Result<Vec<u8>> {
        self.in_session(|session| {
            let private = self.private_half(session)?;
            match key.public {
                PublicKey::Ed25519(_) => {
                    let pure = Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure));
                    session.sign(&pure, private, message).map_err(failed)
                }
                // Not every token can hash for itself.
                PublicKey::P256(_) => {
                    let signature =
                        session.sign(&Mechanism::Ecdsa, private, &Digest::of(message).0);
                    in_der(&signature.map_err(failed)?).map_err(|_| {
                        outage("the token gave a malformed signature", CHECK_THE_TOKEN)
                    })
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_with_leading_zeros_or_a_high_bit_are_encoded_as_der_demands() {
        assert_eq!(
            in_der(&[0, 0, 1, 0, 0x80, 2]).unwrap(),
            [0x30, 8, 2, 1, 1, 2, 3, 0, 0x80, 2]
        );
    }
}
