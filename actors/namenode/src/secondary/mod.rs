//! The SecondaryNameNode: it keeps the NameNode's journal short, and keeps a copy of the namespace.
//!
//! Its directory is always one that a NameNode can start on.

mod checkpoint;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, AsyncContext, Context, fut};
use howdah_runtime::{Counter, Env, SettingError, Settings};

use checkpoint::{Checkpointer, Progress};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Config {
    directory: PathBuf,
    namenode: String,
    user: String,
    period: Duration,
    transactions: u64,
    check_period: Duration,
}

impl Config {
    /// `namenode` is `host:port`, and `user` one of its superusers.
    pub fn from_settings(
        settings: &Settings,
        directory: PathBuf,
        namenode: &str,
        user: &str,
    ) -> Result<Self, SettingError> {
        let positive = |key, default_seconds: u32| {
            let value = settings.duration(key, default_seconds * SECOND, SECOND)?;
            settings.require(key, !value.is_zero(), "above zero").map(|()| value)
        };
        let period = positive("dfs.namenode.checkpoint.period", 3600)?;
        Ok(Self {
            directory,
            namenode: namenode.into(),
            user: user.into(),
            period,
            transactions: settings.number("dfs.namenode.checkpoint.txns", 1_000_000)?,
            check_period: positive("dfs.namenode.checkpoint.check.period", 60)?.min(period),
        })
    }
}

/// Returns once the NameNode has answered, however long that takes. Fails if the directory is another cluster's.
pub async fn start(env: Env, config: Config) -> io::Result<()> {
    let (checkpointer, kept) = Checkpointer::open(&env, &config).await?;
    let secondary = SecondaryNameNode {
        checkpoints: env.metrics().counter("checkpoints", "Images made and handed to the NameNode"),
        env: env.clone(),
        checkpointer: Arc::new(checkpointer),
        schedule: Schedule { period: config.period, transactions: config.transactions, kept, kept_at: None },
        check_period: config.check_period,
    };
    env.start_actor(|_| secondary);
    Ok(())
}

#[derive(Clone, Copy)]
struct Schedule {
    period: Duration,
    transactions: u64,
    /// The last transaction of the Secondary's own image.
    kept: u64,
    /// A new process does not know, and makes an image at its first look.
    kept_at: Option<Instant>,
}

impl Schedule {
    fn is_due(&self, Progress { last, checkpoint }: Progress, now: Instant) -> bool {
        let behind = last.saturating_sub(checkpoint.min(self.kept));
        let is_old = self.kept_at.is_none_or(|then| now - then >= self.period);
        behind > 0 && (is_old || behind >= self.transactions)
    }
}

struct SecondaryNameNode {
    env: Env,
    checkpointer: Arc<Checkpointer>,
    schedule: Schedule,
    check_period: Duration,
    checkpoints: Counter,
}

impl SecondaryNameNode {
    fn check(&mut self, context: &mut Context<Self>) {
        let (checkpointer, schedule, began) = (self.checkpointer.clone(), self.schedule, self.env.now());
        let work = async move {
            let progress = checkpointer.progress(schedule.kept).await?;
            if schedule.is_due(progress, began) { checkpointer.checkpoint().await.map(Some) } else { Ok(None) }
        };
        context.spawn(fut::wrap_future(work).map(move |outcome, secondary: &mut Self, context| {
            match outcome {
                Ok(Some(number)) => {
                    log::debug!("made an image of transaction {number}");
                    secondary.schedule = Schedule { kept: number, kept_at: Some(began), ..schedule };
                    secondary.checkpoints.inc();
                }
                Ok(None) => {}
                Err(error) => log::warn!("no checkpoint was made: {error}"),
            }
            context.run_later(secondary.check_period, Self::check);
        }));
    }
}

impl Actor for SecondaryNameNode {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_later(self.check_period, Self::check);
    }
}
