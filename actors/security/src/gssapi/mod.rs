//! SASL's GSSAPI (RFC 4752): Kerberos, through the system's library.
//!
//! Once the ticket is accepted, the server offers protections and the client chooses one. Each of those two messages is
//! a bit for each protection and three bytes of buffer size, signed.

mod library;

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
pub use library::{Context, default_principal};
use parking_lot::Mutex;

use crate::layer::{Layer, Unwrap, Wrap};
use crate::{Denied, Protection};

pub const MECHANISM: &str = "GSSAPI";
/// 64 KiB, as in Java.
const BUFFER_SIZE: [u8; 3] = [1, 0, 0];

fn bit(protection: Protection) -> u8 {
    1 << protection as u8
}

impl Context {
    /// The server's offer, or the client's choice.
    pub fn name_protections(&mut self, protections: &[Protection]) -> Result<Vec<u8>, Denied> {
        let bits = protections.iter().fold(0, |bits, protection| bits | bit(*protection));
        let size = if bits == bit(Protection::Authentication) { [0; 3] } else { BUFFER_SIZE };
        self.wrap(&[&[bits][..], &size].concat(), false)
    }

    /// The client's choice from an offer.
    pub fn choose(&mut self, offer: &[u8], accepted: &[Protection]) -> Result<Protection, Denied> {
        let offered = self.protections_in(offer)?;
        offered.iter().copied().find(|it| accepted.contains(it)).ok_or_else(|| Protection::none_shared(&offered))
    }

    /// What the client has chosen. The Go client sends the whole offer back, and is given the weakest, since it
    /// protects no call of its own.
    pub fn chosen(&mut self, choice: &[u8], offered: &[Protection]) -> Result<Protection, Denied> {
        let chosen = self.protections_in(choice)?.into_iter().rfind(|it| offered.contains(it));
        chosen.ok_or_else(|| Protection::none_shared(offered))
    }

    /// The strongest first.
    fn protections_in(&mut self, wrapped: &[u8]) -> Result<Vec<Protection>, Denied> {
        let [bits, _, _, _, ..] = self.unwrap(wrapped, false)?[..] else {
            return Err("a message of GSSAPI is cut short".into());
        };
        Ok(Protection::ALL.into_iter().filter(|it| bits & bit(*it) != 0).collect())
    }

    pub fn into_layer(self, protection: Protection) -> Option<Layer> {
        let way = Way { context: Arc::new(Mutex::new(self)), encrypts: protection == Protection::Privacy };
        (protection != Protection::Authentication)
            .then(|| Layer { sending: Box::new(way.clone()), receiving: Box::new(way) })
    }
}

#[derive(Clone)]
struct Way {
    context: Arc<Mutex<Context>>,
    encrypts: bool,
}

impl Wrap for Way {
    fn wrap(&mut self, buffer: &mut Vec<u8>, start: usize) -> io::Result<()> {
        let wrapped = self.context.lock().wrap(&buffer[start..], self.encrypts)?;
        buffer.truncate(start);
        buffer.extend(wrapped);
        Ok(())
    }
}

impl Unwrap for Way {
    fn unwrap(&mut self, wrapped: BytesMut) -> io::Result<BytesMut> {
        Ok(bytes::Bytes::from(self.context.lock().unwrap(&wrapped, self.encrypts)?).into())
    }
}
