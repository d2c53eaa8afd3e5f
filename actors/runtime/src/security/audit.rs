//! The parts of the audit log that all servers share. Its lines are in Apache's format.

use std::fmt::{self, Display, Write};

use howdah_protocol::{CallContext, Scope};

/// Its lines are at the debug level, so that it is off unless asked for.
pub const TARGET: &str = "audit";

/// A user's text, which cannot end a field or a line.
pub struct Field<'a>(pub Option<&'a str>);

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.unwrap_or("null").chars().try_for_each(|letter| match letter {
            '\\' | '\t' | '\n' | '\r' => write!(f, "{}", letter.escape_default()),
            _ if letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}') => {
                write!(f, "\\u{:04X}", u32::from(letter))
            }
            _ => f.write_char(letter),
        })
    }
}

/// The fields `ugi` and `ip`: who has called, by what right, and from where.
pub struct Who<'a>(pub &'a CallContext);

impl Display for Who<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CallContext { user, proof, peer, .. } = self.0;
        let (user, proof) = (Field(Some(user)), proof.as_deref());
        let principal = proof.and_then(|proof| proof.principal.as_deref());
        let method = match proof.map(|proof| proof.scope()) {
            None | Some(Scope::Nothing) => "SIMPLE",
            Some(Scope::Server) => "SERVER",
            Some(_) if principal.is_some() => "KERBEROS",
            Some(_) => "TOKEN",
        };
        match (proof.and_then(|proof| proof.real_user.as_deref()), principal) {
            (Some(real), _) => write!(f, "ugi={user} (auth:PROXY) via {}", Field(principal.or(Some(real))))?,
            (None, Some(_)) => write!(f, "ugi={}", Field(principal))?,
            (None, None) => write!(f, "ugi={user}")?,
        }
        write!(f, " (auth:{method})\tip=/{}", peer.ip())
    }
}

pub fn refusal(context: &CallContext, command: &str, cause: &str) {
    let [command, cause] = [command, cause].map(|text| Field(Some(text)));
    log::debug!(target: TARGET, "allowed=false\t{}\tcmd={command}\tcause={cause}", Who(context));
}
