//! The gateway acts as each of its callers, with no more rights than that caller has. A connection to a server belongs
//! to one user, so there is a client for each who has called lately.

use std::collections::VecDeque;

use howdah_protocol::{Proof, Scope};
use howdah_runtime::Env;
use parking_lot::Mutex;

/// A client that is pushed out lives on until its requests end.
const MAX_CLIENTS: usize = 128;

/// The Env of a client that acts for the caller with this proof. The client has to be given the caller's name too.
pub fn acting_for(env: &Env, proof: &Proof) -> Env {
    env.with_login(env.login().acting_for(proof))
}

/// All that a server learns from such a client. Callers who differ in any of it cannot share one.
#[derive(PartialEq, Eq)]
struct Identity {
    user: String,
    /// The token's id, its scope, and who acts for the user.
    standing: Option<(u32, Scope, String)>,
}

pub struct Clients<T> {
    env: Env,
    /// The last used first.
    recent: Mutex<VecDeque<(Identity, T)>>,
}

impl<T: Clone> Clients<T> {
    pub fn new(env: &Env) -> Self {
        Self { env: env.clone(), recent: Mutex::default() }
    }

    /// There is no proof without authentication. If a client is lacking, `start` makes it on the Env that it is given.
    pub fn of(&self, user: &str, proof: Option<&Proof>, start: impl FnOnce(Env) -> T) -> T {
        let standing = proof.map(|proof| (proof.token_id, proof.scope(), proof.real_user().into()));
        let (identity, mut recent) = (Identity { user: user.into(), standing }, self.recent.lock());
        let client = match recent.iter().position(|(known, _)| *known == identity).and_then(|it| recent.remove(it)) {
            Some((_, client)) => client,
            None => start(proof.map_or_else(|| self.env.clone(), |proof| acting_for(&self.env, proof))),
        };
        recent.truncate(MAX_CLIENTS - 1);
        recent.push_front((identity, client.clone()));
        client
    }
}

#[cfg(test)]
mod tests {
    use howdah_runtime::sim::Sim;

    use super::*;

    #[test]
    fn a_client_is_shared_only_by_the_same_user_with_the_same_standing_and_only_while_it_is_recent() {
        Sim::run(1, async |sim| {
            let clients = Clients::new(sim.env());
            let own = Proof { scope: Scope::Everything.into(), token_id: 7, ..Proof::default() };
            let callers = [
                ("ada", own.clone()),
                ("bob", own.clone()),
                ("ada", Proof { token_id: 8, ..own.clone() }),
                ("ada", Proof { scope: Scope::Files.into(), ..own.clone() }),
                ("ada", Proof { real_user: Some("hue".into()), ..own.clone() }),
            ];
            for offset in [0, 10] {
                for (number, (user, proof)) in callers.iter().enumerate() {
                    assert_eq!(clients.of(user, Some(proof), |_| offset + number), number);
                }
            }
            (0..MAX_CLIENTS).for_each(|number| _ = clients.of(&number.to_string(), None, |_| 0));
            assert_eq!(clients.of("ada", Some(&own), |_| 99), 99);
        });
    }
}
