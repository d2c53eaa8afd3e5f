//! The roles of a cluster, and the handle by which one is stopped and started.

use std::fmt;
use std::sync::Arc;

use super::ClusterError;
use super::role_set::RoleSet;

/// One server of a cluster. Those of a kind count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The file system's namespace.
    NameNode,
    /// The file system's blocks.
    DataNode(usize),
    /// The tables' catalog.
    Master,
    /// The tables' rows.
    RegionServer(usize),
    /// The ZooKeeper, Thrift and REST endpoints.
    Gateway,
    /// The SecondaryNameNode, which merges the NameNode's journal into an image.
    Secondary,
    /// A further NameNode of this process. These count from 1.
    NameNodePeer(usize),
    /// A further Master of this process. These count from 1.
    MasterPeer(usize),
}

impl Role {
    pub(super) fn namenode(number: usize) -> Self {
        if number == 0 { Self::NameNode } else { Self::NameNodePeer(number) }
    }

    pub(super) fn master(number: usize) -> Self {
        if number == 0 { Self::Master } else { Self::MasterPeer(number) }
    }

    pub(super) fn is_namenode(self) -> bool {
        matches!(self, Self::NameNode | Self::NameNodePeer(_))
    }

    pub(super) fn is_master(self) -> bool {
        matches!(self, Self::Master | Self::MasterPeer(_))
    }

    /// Whether it serves under an id that its directory keeps.
    pub(super) fn has_id(self) -> bool {
        self.is_master() || matches!(self, Self::RegionServer(_))
    }
}

/// Also the name of the role's directory, and its label in the metrics.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NameNode => write!(f, "namenode"),
            Self::DataNode(number) => write!(f, "datanode-{number}"),
            Self::Master => write!(f, "master"),
            Self::RegionServer(number) => write!(f, "regionserver-{number}"),
            Self::Gateway => write!(f, "gateway"),
            Self::Secondary => write!(f, "secondary"),
            Self::NameNodePeer(number) => write!(f, "namenode-{number}"),
            Self::MasterPeer(number) => write!(f, "master-{number}"),
        }
    }
}

/// The reverse of `Display`. Without a number, a name is that of the first of its kind.
impl std::str::FromStr for Role {
    type Err = ClusterError;

    fn from_str(name: &str) -> Result<Self, ClusterError> {
        Ok(match name.split_once('-').map_or((name, None), |(kind, number)| (kind, Some(number.parse()))) {
            ("namenode", None) => Self::NameNode,
            ("secondary", None) => Self::Secondary,
            ("master", None) => Self::Master,
            ("namenode", Some(Ok(number))) => Self::namenode(number),
            ("master", Some(Ok(number))) => Self::master(number),
            ("gateway", None) => Self::Gateway,
            ("datanode", None) => Self::DataNode(0),
            ("datanode", Some(Ok(number))) => Self::DataNode(number),
            ("regionserver", None) => Self::RegionServer(0),
            ("regionserver", Some(Ok(number))) => Self::RegionServer(number),
            _ => {
                let roles = "namenode[-N], secondary, datanode-N, master[-N], regionserver-N or gateway";
                return Err(ClusterError::new(format_args!("{name:?} is no role: expected {roles}")));
            }
        })
    }
}

/// Made by [`Cluster::role`](super::Cluster::role). Each call fails if the cluster has no such role.
#[derive(Clone)]
pub struct RoleHandle {
    pub(super) role_set: Arc<RoleSet>,
    pub(super) role: Role,
}

impl RoleHandle {
    /// Lets the role finish what it must, and ends it.
    pub async fn stop(&self) -> Result<(), ClusterError> {
        self.on_worker(|role_set, role| async move { role_set.stop(role).await }).await
    }

    /// Ends the role at once, as `kill -9` would.
    pub async fn kill(&self) -> Result<(), ClusterError> {
        self.on_worker(|role_set, role| async move { role_set.kill(role).await }).await
    }

    /// Kills the role if it runs, and starts it on the same data and ports. Returns once it serves, which waits for
    /// the roles that it depends on.
    pub async fn restart(&self) -> Result<(), ClusterError> {
        self.on_worker(|role_set, role| async move { role_set.restart(role).await }).await
    }

    /// The change goes through even if the caller stops waiting.
    async fn on_worker<F>(&self, change: impl FnOnce(Arc<RoleSet>, Role) -> F) -> Result<(), ClusterError>
    where
        F: Future<Output = Result<(), ClusterError>> + Send + 'static,
    {
        let task = self.role_set.env.spawn(change(self.role_set.clone(), self.role));
        task.await.map_err(|_| ClusterError::new("the cluster has stopped"))?
    }
}

impl fmt::Debug for RoleHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RoleHandle").field(&self.role).finish()
    }
}
