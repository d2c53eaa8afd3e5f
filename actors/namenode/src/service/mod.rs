//! The calls that the NameNode serves: who decides each, and what kind of call it is.

mod cluster;
mod files;

use actix::Addr;
use howdah_protocol::Rpc;
use howdah_protocol::hdfs::RefreshNodes;
use howdah_runtime::ipc::Router;

use crate::NameNode;
use crate::namesystem::{Caller, Namesystem, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Answered at once.
    Read,
    /// Waits for the journal, because it vouches for a change or passes on a command that follows from one.
    Barrier,
    /// Waits for the journal, and is refused in safe mode.
    Change,
    /// A change that must not run twice, so a repeat gets the first reply.
    AtMostOnce,
}

pub trait Operation: Rpc<Reply: Clone> {
    const KIND: Kind;

    fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply>;
}

macro_rules! operations {
    ($($kind:ident { $($request:ty => $method:ident,)+ })+) => {
        use $crate::namesystem::{Caller, Namesystem, Outcome};

        $($(impl super::Operation for $request {
            const KIND: super::Kind = super::Kind::$kind;

            fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply> {
                namesystem.$method(caller, self).into()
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
