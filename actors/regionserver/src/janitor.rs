//! Removes what a fault has left on the file system, and nothing else would.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::{Env, Watched};

use crate::files::Files;

/// Any further ones stay until their regions are next opened.
const MAX_DRAFTS: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const SWEEP_PERIOD: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct Janitor {
    drafts: Watched<VecDeque<String>>,
}

impl Janitor {
    pub fn start(env: &Env, files: Arc<dyn Files>, log_directory: String) -> Self {
        let (janitor, own) = (Self::default(), env.clone());
        let drafts = janitor.drafts.clone();
        env.spawn(async move {
            tokio::join!(biased; delete_drafts(&own, &*files, drafts), sweep(&own, &*files, &log_directory));
        });
        janitor
    }

    /// For a draft that could not be deleted at once. It may still be open, and no other file ever has its path.
    pub fn delete_later(&self, draft: String) {
        self.drafts.update(|drafts| drafts.extend((drafts.len() < MAX_DRAFTS).then_some(draft)));
    }
}

async fn delete_drafts(env: &Env, files: &dyn Files, drafts: Watched<VecDeque<String>>) {
    loop {
        let draft = drafts.wait_for(|drafts| drafts.front().cloned()).await;
        match files.delete(&draft).await {
            Ok(()) => drop(drafts.update(VecDeque::pop_front)),
            Err(_) => env.sleep(RETRY_PAUSE).await,
        }
    }
}

async fn sweep(env: &Env, files: &dyn Files, log_directory: &str) {
    loop {
        env.sleep(SWEEP_PERIOD).await;
        if let Err(error) = delete_unused_log_directories(files, log_directory).await {
            log::debug!("{} cannot look for unused log directories: {error}", env.name());
        }
    }
}

/// An earlier incarnation may have made its directory only after the Master had expired it, and so found none to
/// delete.
async fn delete_unused_log_directories(files: &dyn Files, own: &str) -> io::Result<()> {
    let life_of = |path: &str| path.rsplit_once(',').and_then(|(id, code)| Some((id.to_owned(), code.parse().ok()?)));
    let (Some((parent, _)), Some::<(_, u64)>((own_id, own_code))) = (own.rsplit_once('/'), life_of(own)) else {
        return Ok(());
    };
    for path in files.list(parent).await?.into_iter().map(|name| format!("{parent}/{name}")) {
        let is_earlier = life_of(&path).is_some_and(|(id, code)| id == own_id && code < own_code);
        if is_earlier && files.list(&path).await?.is_empty() {
            files.delete(&path).await?;
        }
    }
    Ok(())
}
