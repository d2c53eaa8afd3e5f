//! Which tokens still hold. Only the NameNodes know of revocations and renewals, so a process asks them about a token
//! when it first sees it, and then each second for as long as it is in use.
//!
//! While the NameNodes are out of reach nothing can be revoked, so the tokens that are known go on, and others wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::{INVALID_TOKEN, STANDBY};
use howdah_protocol::hdfs::{CLIENT_PROTOCOL, CheckTokens};
use parking_lot::Mutex;

use crate::wire::CallError;
use crate::{Env, Watched, ipc};

const PERIOD: Duration = Duration::from_secs(1);
/// So that a client which connects anew for each request does not cost a call each time.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(10);
pub const VOID: &str = "the token has expired, or has been revoked";

/// Becomes true when the token is void. It is watched over for as long as somebody holds this.
pub type Standing = Arc<Watched<bool>>;

pub struct Standings {
    env: Env,
    namenodes: ipc::Client,
    /// By id, each with when it was last shown. Absent while no task watches them.
    known: Mutex<Option<BTreeMap<u32, (Standing, Instant)>>>,
}

impl Standings {
    pub fn new(env: &Env, namenodes: &str, user: &str) -> Arc<Self> {
        let namenodes = ipc::Client::new(env, namenodes, CLIENT_PROTOCOL, user).with_timeout(TIMEOUT);
        Arc::new(Self { env: env.clone(), namenodes, known: Mutex::default() })
    }

    /// Unless `asks_anew`, the answer may be a second old.
    pub async fn hold(self: &Arc<Self>, id: u32, asks_anew: bool) -> Result<Standing, RemoteError> {
        if asks_anew || !self.known.lock().as_ref().is_some_and(|known| known.contains_key(&id)) {
            let away =
                |error| RemoteError::new(STANDBY, format!("the NameNode cannot be asked about the token: {error}"));
            if !self.void_among(vec![id]).await.map_err(away)?.is_empty() {
                return Err(RemoteError::new(INVALID_TOKEN, VOID));
            }
        }
        let (mut known, now) = (self.known.lock(), self.env.now());
        let known = known.get_or_insert_with(|| {
            self.env.spawn(self.clone().watch());
            BTreeMap::new()
        });
        let (standing, shown) = known.entry(id).or_insert_with(|| (Standing::default(), now));
        *shown = now;
        Ok(standing.clone())
    }

    async fn void_among(&self, ids: Vec<u32>) -> Result<Vec<u32>, CallError> {
        Ok(self.namenodes.call(CheckTokens { ids }).await?.void)
    }

    async fn watch(self: Arc<Self>) {
        loop {
            self.env.sleep(PERIOD).await;
            let Some(ids) = self.ids_in_use() else { return };
            for id in self.void_among(ids).await.unwrap_or_default() {
                let void = self.known.lock().as_mut().and_then(|known| known.remove(&id));
                void.inspect(|(standing, _)| standing.set(true));
            }
        }
    }

    fn ids_in_use(&self) -> Option<Vec<u32>> {
        let (mut known, now) = (self.known.lock(), self.env.now());
        known.as_mut()?.retain(|_, (standing, shown)| Arc::strong_count(standing) > 1 || now < *shown + REMEMBERED_FOR);
        known.take_if(|known| known.is_empty());
        Some(known.as_ref()?.keys().copied().collect())
    }
}
