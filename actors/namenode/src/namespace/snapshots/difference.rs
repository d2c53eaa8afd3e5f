//! What has changed between two snapshots, in the terms that `distcp -diff` expects.
//!
//! Only the top of a subtree that was made or deleted is named. Inodes are followed through renames within the scope,
//! and whatever changed below a renamed directory is named by its earlier path. Times do not count as a change.

use super::{InodeView, SnapshotId};
use crate::namespace::{Namespace, Slot};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Modified,
    Deleted,
    /// To this path.
    Renamed(String),
    Created,
}

struct Comparison<'a> {
    namespace: &'a Namespace,
    scope: Slot,
    earlier: Option<SnapshotId>,
    later: Option<SnapshotId>,
}

impl Namespace {
    /// By their paths below `scope`. Without `later` it compares with the present. It looks only at what has a history,
    /// and at the entries of directories that have changed.
    pub fn differences(
        &self,
        scope: Slot,
        earlier: SnapshotId,
        later: Option<SnapshotId>,
    ) -> Vec<(String, Difference)> {
        let comparison = Comparison { namespace: self, scope, earlier: Some(earlier), later };
        let ends_between = |until| earlier < until && later.is_none_or(|later| until <= later);
        let histories = self.snapshots.histories.iter();
        let changed = histories.filter(|(_, history)| history.versions.iter().any(|it| ends_between(it.until)));
        let mut found: Vec<_> =
            changed.filter_map(|(id, _)| self.tree.find(*id)).flat_map(|inode| comparison.of(inode)).collect();
        found.sort();
        found
    }
}

impl Comparison<'_> {
    fn of(&self, inode: Slot) -> Vec<(String, Difference)> {
        let (before, after) = self.views(inode);
        let Some(path) = self.lasting_path(before) else { return Vec::new() };
        let path_of = |name| format!("{path}/{}", String::from_utf8_lossy(name)).trim_start_matches('/').to_owned();
        let (mut found, mut has_other_children) = (Vec::new(), false);
        for (name, child) in before.children_from(b"").filter(|(_, child)| self.has_moved(child.slot)) {
            let target = self.views(child.slot).1.path_below(self.scope);
            found.push((path_of(name), target.map_or(Difference::Deleted, Difference::Renamed)));
        }
        for (name, child) in after.children_from(b"").filter(|(_, child)| self.has_moved(child.slot)) {
            has_other_children = true;
            if self.views(child.slot).0.place().and_then(|(source, _)| self.lasting_path(source)).is_none() {
                found.push((path_of(name), Difference::Created));
            }
        }
        let is_same = (before.attributes(), before.xattrs(), before.quota())
            == (after.attributes(), after.xattrs(), after.quota())
            && before.blocks().eq(after.blocks().filter(|(_, length)| *length > 0));
        if !is_same || has_other_children || !found.is_empty() {
            found.push((path, Difference::Modified));
        }
        found
    }

    fn views(&self, inode: Slot) -> (InodeView<'_>, InodeView<'_>) {
        (self.namespace.view_at(inode, self.earlier), self.namespace.view_at(inode, self.later))
    }

    fn has_moved(&self, inode: Slot) -> bool {
        let (before, after) = self.views(inode);
        let [from, to] = [before, after].map(|view| view.place().map(|(parent, name)| (parent.slot, name)));
        from != to
    }

    /// Its earlier path, unless it or a directory above it has since left the scope.
    fn lasting_path(&self, before: InodeView<'_>) -> Option<String> {
        let path = before.path_below(self.scope)?;
        let lineage = std::iter::successors(Some(before), |view| Some(view.place()?.0));
        let mut moved = lineage.take_while(|view| view.slot != self.scope).filter(|view| self.has_moved(view.slot));
        moved.all(|view| self.views(view.slot).1.path_below(self.scope).is_some()).then_some(path)
    }
}
