//! The calls that the NameNode serves: who decides each, and what kind of call it is.

mod cluster;
mod files;
mod tokens;

use std::sync::Arc;

use howdah_protocol::Rpc;
use howdah_protocol::hdfs::{RefreshNodes, RefreshUserToGroupsMappings};
use howdah_runtime::ipc::Router;
use prost::Message;

use crate::group::Group;
use crate::namesystem::{Caller, Namesystem, Outcome};

/// The first five are the leader's to answer, and their replies wait until all that they may show is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Changes nothing: its method takes `&self`.
    Query,
    /// A query that may also leave an access time for the journal, which its reply does not wait for.
    Access,
    /// A change, or news that is kept only in memory, that is taken in safe mode too.
    Control,
    /// Refused in safe mode. Running it twice in a row does no harm.
    Change,
    /// A change that must not run twice, so a repeat gets the first reply.
    AtMostOnce,
    /// For monitoring, which must see a leader that cannot commit. Passed on to the leader, and answered at once.
    Status,
    /// Each NameNode answers for itself. The leader's reply waits, since its commands follow from edits.
    Heartbeat,
    /// Tells each NameNode of a DataNode's replicas. Answered at once.
    Report,
    /// A query that each NameNode answers for itself, at once.
    Local,
}

impl Kind {
    pub fn is_query(self) -> bool {
        matches!(self, Self::Query | Self::Status | Self::Local)
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Change | Self::AtMostOnce)
    }

    pub fn needs_leader(self) -> bool {
        !matches!(self, Self::Status | Self::Heartbeat | Self::Report | Self::Local)
    }
}

pub trait Operation: Rpc<Reply: Message + Default> {
    const KIND: Kind;

    fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply>;
}

macro_rules! operations {
    (@borrow Query $namesystem:ident) => { &*$namesystem };
    (@borrow Status $namesystem:ident) => { &*$namesystem };
    (@borrow Local $namesystem:ident) => { &*$namesystem };
    (@borrow $kind:ident $namesystem:ident) => { $namesystem };
    (@route Heartbeat $router:ident $group:ident $request:ty) => { $router.actor::<$request, _>(&$group.namenode) };
    (@route Local $router:ident $group:ident $request:ty) => { $router.actor::<$request, _>(&$group.namenode) };
    (@route Report $router:ident $group:ident $request:ty) => {{
        let group = $group.clone();
        $router.route::<$request, _>(move |call| group.report(call))
    }};
    (@route $kind:ident $router:ident $group:ident $request:ty) => {{
        let group = $group.clone();
        $router.route::<$request, _>(move |call| group.ask_leader(call))
    }};
    ($($kind:ident { $($request:ty => $method:ident,)+ })+) => {
        use $crate::namesystem::{Caller, Namesystem, Outcome};

        $($(impl super::Operation for $request {
            const KIND: super::Kind = super::Kind::$kind;

            fn decide(&self, namesystem: &mut Namesystem, caller: &Caller<'_>) -> Outcome<Self::Reply> {
                Namesystem::$method(super::operations!(@borrow $kind namesystem), caller, self).into()
            }
        })+)+

        pub fn route(mut router: super::Router, group: &super::Arc<super::Group>) -> super::Router {
            $($(router = super::operations!(@route $kind router group $request);)+)+
            router
        }
    };
}
use operations;

pub fn router(group: &Arc<Group>) -> Router {
    let router = Router::default().actor::<RefreshNodes, _>(&group.namenode);
    let router = router.actor::<RefreshUserToGroupsMappings, _>(&group.namenode);
    [cluster::route, files::route, tokens::route].iter().fold(router, |router, route| route(router, group))
}
