//! POSIX access control lists: what they allow, how they change, and what a new inode inherits.
//!
//! An inode stores its mode and the entries that the mode cannot hold. [`Acl`] is the two put together.

use std::collections::BTreeMap;

use howdah_protocol::hdfs::AclEntry;
use howdah_protocol::hdfs::acl_entry::{Kind, Scope};

use crate::namespace::Attributes;

const MAX_ENTRIES: usize = 32;

/// Whom an entry is about. These sort as clients expect to get them.
type Subject = (Kind, Option<String>);
type Refusal = &'static str;

const OWNER: Subject = (Kind::User, None);
const GROUP: Subject = (Kind::Group, None);
const MASK: Subject = (Kind::Mask, None);
const OTHERS: Subject = (Kind::Other, None);

/// The entries of one scope.
#[derive(Clone, Default)]
struct List(BTreeMap<Subject, u32>);

pub struct Acl {
    access: List,
    /// Empty, or whole.
    default: List,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Add,
    Remove,
    /// Each scope that is named starts afresh.
    Replace,
}

/// Whether an inode gives `wanted` to a user in these groups. The first class that the user belongs to decides.
pub fn allows(inode: &Attributes, user: &str, groups: &[String], wanted: u16) -> bool {
    let covers = |bits: u16| bits & wanted == wanted;
    if *inode.owner == *user {
        return covers(inode.mode >> 6);
    }
    let is_in = |group: &str| groups.iter().any(|own| own == group);
    let entries = || inode.acl.iter().filter(|entry| entry.scope() == Scope::Access);
    if entries().next().is_none() {
        return covers(if is_in(&inode.group) { inode.mode >> 3 } else { inode.mode });
    }
    let grants = |entry: &AclEntry| covers(entry.bits as u16 & (inode.mode >> 3));
    if let Some(own) = entries().find(|entry| entry.kind() == Kind::User && entry.name() == user) {
        return grants(own);
    }
    let of_groups =
        entries().filter(|entry| entry.kind() == Kind::Group && is_in(entry.name.as_deref().unwrap_or(&inode.group)));
    of_groups.map(grants).reduce(|one, other| one || other).unwrap_or_else(|| covers(inode.mode))
}

impl List {
    fn of(entries: &[AclEntry], scope: Scope) -> Self {
        let entries = entries.iter().filter(|entry| entry.scope() == scope);
        Self(entries.map(|entry| ((entry.kind(), entry.name.clone()), entry.bits)).collect())
    }

    fn has(&self, subject: &Subject) -> bool {
        self.0.contains_key(subject)
    }

    fn has_names(&self) -> bool {
        self.0.keys().any(|(_, name)| name.is_some())
    }

    /// The three entries that are the mode, each with its place in it.
    fn in_mode(&self) -> [(Subject, u32); 3] {
        [(OWNER, 6), (if self.has(&MASK) { MASK } else { GROUP }, 3), (OTHERS, 0)]
    }

    /// Gives whether the mask is left to be worked out.
    fn change(&mut self, how: Change, given: Self) -> Result<bool, Refusal> {
        if how == Change::Remove {
            let (count, drops_mask) = (self.0.len(), self.has(&MASK) && given.has(&MASK));
            self.0.retain(|subject, _| !given.has(subject));
            if drops_mask && self.has_names() {
                return Err("the mask must stay while there are named entries");
            }
            return Ok(self.0.len() < count);
        }
        if given.0.is_empty() {
            return Ok(false);
        }
        if how == Change::Replace {
            self.0.clear();
        }
        let names_mask = given.has(&MASK);
        self.0.extend(given.0);
        Ok(!names_mask)
    }

    /// Makes the mask, where one is called for, just wide enough to take nothing away.
    fn fit_mask(&mut self) {
        if self.has(&MASK) || self.has_names() {
            let masked = self.0.iter().filter(|(subject, _)| subject.1.is_some() || **subject == GROUP);
            self.0.insert(MASK, masked.fold(0, |all, (_, bits)| all | bits));
        }
    }

    fn check(&self) -> Result<(), Refusal> {
        if self.0.len() > MAX_ENTRIES {
            Err("a scope can have at most 32 entries")
        } else if self.0.keys().any(|(kind, name)| name.is_some() && matches!(kind, Kind::Mask | Kind::Other)) {
            Err("only user and group entries can have a name")
        } else {
            Ok(())
        }
    }

    fn into_entries(self, scope: Scope) -> impl Iterator<Item = AclEntry> {
        self.0.into_iter().map(move |((kind, name), bits)| AclEntry {
            kind: kind.into(),
            scope: scope.into(),
            bits,
            name,
        })
    }
}

impl Acl {
    pub fn of(inode: &Attributes) -> Self {
        let mut access = List::of(&inode.acl, Scope::Access);
        let middle = if access.0.is_empty() { GROUP } else { MASK };
        let bits = |shift: u32| u32::from(inode.mode) >> shift & 7;
        access.0.extend([(OWNER, bits(6)), (middle, bits(3)), (OTHERS, bits(0))]);
        Self { access, default: List::of(&inode.acl, Scope::Default) }
    }

    /// For a child that is made with `mode`, if its directory has a default ACL.
    pub fn inherited(directory: &Attributes, mode: u32, is_directory: bool) -> Option<Self> {
        let default = Some(List::of(&directory.acl, Scope::Default)).filter(|list| !list.0.is_empty())?;
        let mut access = default.clone();
        for (subject, shift) in access.in_mode() {
            access.0.entry(subject).and_modify(|bits| *bits &= mode >> shift);
        }
        Some(Self { access, default: if is_directory { default } else { List::default() } })
    }

    pub fn changed(mut self, how: Change, entries: &[AclEntry], is_directory: bool) -> Result<Self, Refusal> {
        let is_known = |entry: &AclEntry| Kind::try_from(entry.kind).is_ok() && Scope::try_from(entry.scope).is_ok();
        if entries.len() > 2 * MAX_ENTRIES || entries.iter().any(|entry| !is_known(entry) || entry.bits > 7) {
            return Err("there are too many entries, or one has an unknown kind, scope or permission");
        }
        let (access, default) = (List::of(entries, Scope::Access), List::of(entries, Scope::Default));
        if how != Change::Remove && access.0.len() + default.0.len() < entries.len() {
            return Err("two entries are about the same user or group");
        }
        if self.access.change(how, access)? {
            self.access.fit_mask();
        }
        let needs_mask = self.default.change(how, default)?;
        if self.default.0.keys().all(|subject| *subject == MASK) {
            self.default.0.clear();
        }
        for subject in [OWNER, GROUP, OTHERS] {
            let bits = self.access.0.get(&subject).ok_or("the entries user::, group:: and other:: are required")?;
            if !self.default.0.is_empty() {
                self.default.0.entry(subject).or_insert(*bits);
            }
        }
        if needs_mask {
            self.default.fit_mask();
        }
        if !is_directory && !self.default.0.is_empty() {
            return Err("only a directory can have default entries");
        }
        self.access.check().and(self.default.check()).map(|()| self)
    }

    pub fn without_default(self) -> Self {
        Self { default: List::default(), ..self }
    }

    /// Only what a mode can say.
    pub fn plain(mut self) -> Self {
        self.access.0.retain(|subject, _| [OWNER, GROUP, OTHERS].contains(subject));
        self.without_default()
    }

    /// The nine bits of the mode, and the entries to store beside it.
    pub fn into_parts(mut self) -> (u32, Vec<AclEntry>) {
        let in_mode = self.access.in_mode();
        let mode = in_mode.iter().map(|(subject, shift)| self.access.0.remove(subject).unwrap_or(0) << shift).sum();
        (mode, self.access.into_entries(Scope::Access).chain(self.default.into_entries(Scope::Default)).collect())
    }
}
