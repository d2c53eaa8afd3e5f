//! The calls that the NameNode serves: who decides each, and what kind of call it is.

mod cluster;
mod files;

use actix::Addr;
use howdah_protocol::Rpc;
use howdah_protocol::hdfs::RefreshNodes;
use howdah_runtime::ipc::Router;

use crate::NameNode;
use crate::namesystem::{Caller, Namesystem, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Changes nothing: its method takes `&self`. Answered at once.
    Query,
    /// A query that may also leave an access time for the journal, which its reply does not wait for.
    Access,
    /// Tells of what is kept only in memory: a DataNode, its replicas, or that a client is alive. Answered at once.
    Report,
    /// A query that waits for the journal, because its reply vouches for a change.
    SyncedQuery,
    /// Served in safe mode too. Waits for the journal, because it makes a change or passes on a command that follows
    /// from one.
    Control,
    /// Waits for the journal, and is refused in safe mode.
    Change,
    /// A change that must not run twice, so a repeat gets the first reply.
    AtMostOnce,
}

impl Kind {
    pub fn is_query(self) -> bool {
        matches!(self, Self::Query | Self::SyncedQuery)
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Change | Self::AtMostOnce)
    }

    pub fn waits_for_journal(self) -> bool {
        !matches!(self, Self::Query | Self::Access | Self::Report)
    }
}

pub trait Operation: Rpc<Reply: Clone> {
    const KIND: Kind;

    fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply>;
}

macro_rules! operations {
    (@borrow Query $namesystem:ident) => { &*$namesystem };
    (@borrow SyncedQuery $namesystem:ident) => { &*$namesystem };
    (@borrow $kind:ident $namesystem:ident) => { $namesystem };
    ($($kind:ident { $($request:ty => $method:ident,)+ })+) => {
        use $crate::namesystem::{Caller, Namesystem, Outcome};

        $($(impl super::Operation for $request {
            const KIND: super::Kind = super::Kind::$kind;

            fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply> {
                Namesystem::$method(super::operations!(@borrow $kind namesystem), caller, self).into()
            }
        })+)+

        pub fn route(router: super::Router, namenode: &super::Addr<super::NameNode>) -> super::Router {
            router$($(.actor::<$request, _>(namenode))+)+
        }
    };
}
use operations;

pub fn router(namenode: &Addr<NameNode>) -> Router {
    files::route(cluster::route(Router::default().actor::<RefreshNodes, _>(namenode), namenode), namenode)
}
