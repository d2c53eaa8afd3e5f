//! Keeps the client's lease alive while it has a file open for writing. One lease covers all its files.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, WrapFuture};
use howdah_protocol::hdfs::RenewLease;
use howdah_runtime::{Env, ipc};

/// Half of the 60 s after which another writer may take a file.
const INTERVAL: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct LeaseRenewer {
    namenode: ipc::Client,
    client_name: String,
    open_files: usize,
    /// A renewal is waiting for its time or for its reply.
    renewing: bool,
}

/// At most two a stream, so the mailbox needs no bound of its own.
enum File {
    Opened,
    Closed,
}

impl Message for File {
    type Result = ();
}

impl LeaseRenewer {
    pub fn start(env: &Env, namenode: ipc::Client, client_name: String) -> Addr<Self> {
        // A renewal that hangs must leave time for another.
        let namenode = namenode.with_timeout(INTERVAL / 2);
        env.start_actor(|_| Self { namenode, client_name, open_files: 0, renewing: false })
    }

    fn renew(&mut self, context: &mut Context<Self>) {
        self.renewing = self.open_files > 0;
        if !self.renewing {
            return;
        }
        let (namenode, request) = (self.namenode.clone(), RenewLease { client: self.client_name.clone() });
        let renewal = async move { namenode.call(request).await };
        context.spawn(renewal.into_actor(self).map(|outcome, _, context| {
            let outcome = outcome.inspect_err(|error| log::debug!("cannot renew the lease: {error}"));
            context.run_later(if outcome.is_ok() { INTERVAL } else { RETRY_PAUSE }, Self::renew);
        }));
    }
}

impl Actor for LeaseRenewer {
    type Context = Context<Self>;
}

impl Handler<File> for LeaseRenewer {
    type Result = ();

    fn handle(&mut self, file: File, context: &mut Context<Self>) {
        match file {
            File::Opened => self.open_files += 1,
            File::Closed => self.open_files -= 1,
        }
        if self.open_files > 0 && !self.renewing {
            self.renewing = true;
            context.run_later(INTERVAL, Self::renew);
        }
    }
}

/// The lease is renewed for as long as one of these exists.
pub(crate) struct Lease(Addr<LeaseRenewer>);

impl Lease {
    pub fn hold(renewer: &Addr<LeaseRenewer>) -> Self {
        renewer.do_send(File::Opened);
        Self(renewer.clone())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.do_send(File::Closed);
    }
}
