//! An inode's attributes as an fsimage has them: bit fields, in which each name is a number from a table of strings.
//!
//! | | Its bits, from the top |
//! |---|---|
//! | A permission | owner 24, group 24, mode 16 |
//! | An ACL's entry | 2 unused, name 24, scope 1, kind 2, permission 3 |
//! | An extended attribute's name | prefix 2, name 24, the prefix's third bit, 5 unused |

use std::collections::{BTreeMap, HashMap};
use std::io;

use howdah_protocol::hdfs::acl_entry::Kind;
use howdah_protocol::hdfs::xattr::Prefix;
use howdah_protocol::hdfs::{AclEntry, Xattr};

use super::container::{ImageWriter, Section};
use super::messages::{self, NO_QUOTA, ROOT_QUOTA, StringEntry, StringsHeader, section};
use super::{Obstacle, Outcome};
use crate::namespace::edit::{Make, NewFile, Quota, StoredVersion};
use crate::namespace::{InodeView, ROOT};

const NAME_BITS: u32 = (1 << 24) - 1;
const MODE_BITS: u64 = 0o1777;
const PROVIDED_POLICY: u32 = 1;

/// From Hadoop 3.2 on, each has numbers of its own.
#[derive(Clone, Copy)]
enum Table {
    Users = 1,
    Groups = 2,
    Xattrs = 3,
}

pub struct Unpacker {
    strings: HashMap<u32, String>,
    mask_bits: u32,
}

/// An inode's state, without its blocks and children, and what it has that is left out.
pub type Unpacked = (StoredVersion, Vec<Obstacle>);

impl Unpacker {
    pub fn read(mut section: Section) -> Outcome<Self> {
        let (StringsHeader { count, mask_bits }, mut strings) = (section.expect()?, HashMap::new());
        for _ in 0..count {
            let StringEntry { id, text } = section.expect()?;
            strings.insert(id, text);
        }
        if mask_bits > 8 {
            Err("its table of strings has too many parts".into())
        } else {
            Ok(Self { strings, mask_bits })
        }
    }

    pub fn file(&self, file: &messages::File) -> Outcome<Unpacked> {
        let (mut state, mut obstacles) = self.common(file.permission, &file.acl, &file.xattrs)?;
        let (replication, block_size) = (file.replication.max(1), file.block_size);
        if block_size == 0 || replication > u16::MAX.into() {
            return Err("a file has a block size or a replication that cannot be".into());
        }
        state.inode.file = Some(NewFile { replication, block_size, client: String::new() });
        (state.inode.time, state.accessed) = (file.modified, file.accessed);
        obstacles.extend(file.is_striped.then_some(Obstacle::ErasureCodedFile));
        obstacles.extend(match file.storage_policy {
            0 => None,
            PROVIDED_POLICY => Some(Obstacle::ProvidedFile),
            _ => Some(Obstacle::StoragePolicy),
        });
        Ok((state, obstacles))
    }

    pub fn directory(&self, directory: &messages::Directory) -> Outcome<Unpacked> {
        let (mut state, mut obstacles) = self.common(directory.permission, &directory.acl, &directory.xattrs)?;
        let [names, space] =
            [directory.name_quota, directory.space_quota].map(|it| Some(it).filter(|it| *it < ROOT_QUOTA));
        state.quota = Some(Quota { names, space }).filter(|quota| *quota != Quota::default());
        state.inode.time = directory.modified;
        obstacles.extend(
            directory.storage_type_quotas.as_ref().filter(|it| !it.is_empty()).map(|_| Obstacle::StorageTypeQuota),
        );
        Ok((state, obstacles))
    }

    fn common(
        &self,
        permission: u64,
        acl: &Option<messages::Acl>,
        xattrs: &Option<messages::Xattrs>,
    ) -> Outcome<Unpacked> {
        let owner = self.string(Table::Users, (permission >> 40) as u32)?.unwrap_or_default();
        let group = self.string(Table::Groups, (permission >> 16) as u32)?.unwrap_or_default();
        let entry = |bits: &u32| {
            let kind = (bits >> 3 & 3) as i32;
            let name = self.string(if kind == Kind::Group as i32 { Table::Groups } else { Table::Users }, bits >> 6)?;
            Ok(AclEntry { kind, scope: (bits >> 5 & 1) as i32, bits: bits & 7, name })
        };
        let acl = acl.iter().flat_map(|acl| &acl.entries).map(entry).collect::<Outcome<_>>()?;
        let inode = Make { owner, group, mode: (permission & MODE_BITS) as u32, acl, ..Make::default() };
        let (mut state, mut obstacles) = (StoredVersion { inode, ..StoredVersion::default() }, Vec::new());
        for messages::Xattr { name, value } in xattrs.iter().flat_map(|xattrs| &xattrs.entries) {
            let prefix = (name >> 30 | (name >> 5 & 1) << 2) as i32;
            let name = self.string(Table::Xattrs, name >> 6)?.unwrap_or_default();
            if prefix <= Prefix::Trusted as i32 {
                state.xattrs.push(Xattr { prefix, name, value: value.clone() });
            } else {
                obstacles.push(Obstacle::of_xattr(&name));
            }
        }
        Ok((state, obstacles))
    }

    fn string(&self, table: Table, bits: u32) -> Outcome<Option<String>> {
        let part = (table as u32).checked_shl(u32::BITS - self.mask_bits).unwrap_or(0);
        let look_up =
            |number| self.strings.get(&(number | part)).cloned().ok_or("a name is not in its table of strings");
        Ok(Some(bits & NAME_BITS).filter(|number| *number > 0).map(look_up).transpose()?)
    }
}

/// It makes one table for all kinds of names, which every release reads.
#[derive(Default)]
pub struct Packer(BTreeMap<String, u32>);

impl Packer {
    /// Without its blocks and its writer.
    pub fn file(&mut self, view: InodeView<'_>) -> messages::File {
        let ((permission, acl, xattrs), attributes) = (self.common(view), view.attributes());
        messages::File {
            replication: attributes.replication.into(),
            modified: view.modified(),
            accessed: view.accessed(),
            block_size: attributes.block_size,
            permission,
            acl,
            xattrs,
            ..messages::File::default()
        }
    }

    pub fn directory(&mut self, view: InodeView<'_>) -> messages::Directory {
        let ((permission, acl, xattrs), Quota { names, space }) = (self.common(view), view.quota());
        let name_quota = names.unwrap_or(if view.slot == ROOT { ROOT_QUOTA } else { NO_QUOTA });
        let (modified, space_quota) = (view.modified(), space.unwrap_or(NO_QUOTA));
        messages::Directory { modified, name_quota, space_quota, permission, acl, xattrs, storage_type_quotas: None }
    }

    pub fn write(self, output: &mut ImageWriter) -> io::Result<()> {
        if self.0.len() > NAME_BITS as usize {
            return Err(io::Error::other("there are more users, groups and attributes' names than Apache can number"));
        }
        output.put(&StringsHeader { count: self.0.len() as u32, mask_bits: 0 })?;
        self.0.into_iter().try_for_each(|(text, id)| output.put(&StringEntry { id, text }))?;
        output.end_section(section::STRINGS);
        Ok(())
    }

    fn common(&mut self, view: InodeView<'_>) -> (u64, Option<messages::Acl>, Option<messages::Xattrs>) {
        let attributes = view.attributes();
        let [owner, group] = [&attributes.owner, &attributes.group].map(|name| u64::from(self.number(name)));
        let entry = |entry: &AclEntry| {
            let name = entry.name.as_deref().map_or(0, |name| self.number(name));
            name << 6 | (entry.scope as u32) << 5 | (entry.kind as u32) << 3 | entry.bits
        };
        let acl = messages::Acl { entries: attributes.acl.iter().map(entry).collect() };
        let xattr = |xattr: &Xattr| messages::Xattr {
            name: (xattr.prefix as u32) << 30 | self.number(&xattr.name) << 6,
            value: xattr.value.clone(),
        };
        let xattrs = messages::Xattrs { entries: view.xattrs().iter().map(xattr).collect() };
        let permission = owner << 40 | group << 16 | u64::from(attributes.mode);
        (permission, Some(acl).filter(|it| !it.entries.is_empty()), Some(xattrs).filter(|it| !it.entries.is_empty()))
    }

    fn number(&mut self, name: &str) -> u32 {
        let next = self.0.len() as u32 + 1;
        self.0.get(name).copied().unwrap_or_else(|| *self.0.entry(name.into()).or_insert(next))
    }
}
