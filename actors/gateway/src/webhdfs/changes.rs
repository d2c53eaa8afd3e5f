//! The operations that change the namespace. Each is one call of the NameNode.

use howdah_dfs_client::{acl, xattr};
use howdah_protocol::hdfs::{self, AclEntry, Permission, Verdict, Xattr, xattr_flag};
use howdah_runtime::http::Response;

use super::query::{absolute, missing};
use super::{Call, Failure, Outcome, done, json};

const DIRECTORY_MODE: u16 = 0o755;
const TIME_UNCHANGED: u64 = u64::MAX;
const QUOTA_UNCHANGED: u64 = i64::MAX as u64;

fn verdict(Verdict { result }: Verdict) -> Response {
    json::reply("boolean", result)
}

impl Call<'_> {
    pub async fn mkdirs(self) -> Outcome {
        let permission = self.permission("permission")?.unwrap_or(Permission { bits: DIRECTORY_MODE.into() });
        let unmasked = self.permission("unmaskedpermission")?;
        Ok(verdict(
            self.client
                .call(hdfs::Mkdirs { path: self.path, permission, create_parent: true, unmasked, claim: None })
                .await?,
        ))
    }

    /// Without options it is the older rename, which says no where the newer one fails.
    pub async fn rename(self) -> Outcome {
        let (source, target) = (self.path, absolute("destination", self.query.required("destination")?)?);
        Ok(match self.query.choices("renameoptions", ["none", "overwrite", "to_trash"])? {
            [false, false, false] => verdict(self.client.call(hdfs::Rename { source, target }).await?),
            [_, overwrite, to_trash] => {
                done(self.client.call(hdfs::Rename2 { source, target, overwrite, to_trash: Some(to_trash) }).await?)
            }
        })
    }

    pub async fn delete(self) -> Outcome {
        let recursive = self.query.flag("recursive", false)?;
        Ok(verdict(self.client.call(hdfs::Delete { path: self.path, recursive }).await?))
    }

    pub async fn concat(self) -> Outcome {
        let sources = self.query.required("sources")?.split(',').map(|source| absolute("sources", source));
        Ok(done(self.client.file_system().concat(&self.path, &sources.collect::<Outcome<Vec<_>>>()?).await?))
    }

    pub async fn truncate(self) -> Outcome {
        let length = self.query.long("newlength", 0)?.ok_or_else(|| missing("newlength"))?;
        let client = self.client.name().to_owned();
        Ok(verdict(self.client.call(hdfs::Truncate { path: self.path, length, client }).await?))
    }

    pub async fn set_replication(self) -> Outcome {
        let replication = match self.query.replication()? {
            Some(replication) => replication.into(),
            None => self.client.server_defaults().await?.replication,
        };
        Ok(verdict(self.client.call(hdfs::SetReplication { path: self.path, replication }).await?))
    }

    pub async fn set_owner(self) -> Outcome {
        match (self.query.text("owner"), self.query.text("group")) {
            (None, None) => Err(Failure::parameter("owner", "an owner or a group is required")),
            (owner, group) => Ok(done(self.client.file_system().set_owner(&self.path, owner, group).await?)),
        }
    }

    pub async fn set_permission(self) -> Outcome {
        let mode = self.query.mode("permission")?.unwrap_or(DIRECTORY_MODE);
        Ok(done(self.client.file_system().set_permission(&self.path, mode).await?))
    }

    pub async fn set_times(self) -> Outcome {
        let time = |name| self.query.long(name, -1).map(|time| time.unwrap_or(TIME_UNCHANGED));
        let (modification_time, access_time) = (time("modificationtime")?, time("accesstime")?);
        Ok(done(self.client.call(hdfs::SetTimes { path: self.path, modification_time, access_time }).await?))
    }

    pub async fn set_quota(self) -> Outcome {
        let quota = |name| self.query.long(name, -1).map(|quota| quota.unwrap_or(QUOTA_UNCHANGED));
        let (names, space) = (quota("namespacequota")?, quota("storagespacequota")?);
        Ok(done(self.client.call(hdfs::SetQuota { path: self.path, names, space, storage_type: None }).await?))
    }

    pub async fn set_acl(self) -> Outcome {
        Ok(done(self.client.call(hdfs::SetAcl { entries: self.acl_entries(true)?, path: self.path }).await?))
    }

    pub async fn modify_acl(self) -> Outcome {
        Ok(done(self.client.call(hdfs::ModifyAclEntries { entries: self.acl_entries(true)?, path: self.path }).await?))
    }

    pub async fn remove_acl_entries(self) -> Outcome {
        Ok(done(self.client.call(hdfs::RemoveAclEntries { entries: self.acl_entries(false)?, path: self.path }).await?))
    }

    pub async fn remove_default_acl(self) -> Outcome {
        Ok(done(self.client.file_system().remove_default_acl(&self.path).await?))
    }

    pub async fn remove_acl(self) -> Outcome {
        Ok(done(self.client.file_system().remove_acl(&self.path).await?))
    }

    pub async fn set_xattr(self) -> Outcome {
        let value = self.query.text("xattr.value").map(xattr::decode).transpose()?;
        let xattr = Some(Xattr { value, ..xattr::named(self.query.required("xattr.name")?)? });
        let flags = match self.query.choices("flag", ["create", "replace"])? {
            [false, false] => return Err(missing("flag")),
            [true, false] => xattr_flag::CREATE,
            [false, true] => xattr_flag::REPLACE,
            [true, true] => xattr_flag::CREATE | xattr_flag::REPLACE,
        };
        Ok(done(self.client.call(hdfs::SetXattr { path: self.path, xattr, flags: Some(flags) }).await?))
    }

    pub async fn remove_xattr(self) -> Outcome {
        Ok(done(self.client.file_system().remove_xattr(&self.path, self.query.required("xattr.name")?).await?))
    }

    fn permission(&self, name: &str) -> Outcome<Option<Permission>> {
        Ok(self.query.mode(name)?.map(|mode| Permission { bits: mode.into() }))
    }

    fn acl_entries(&self, with_permissions: bool) -> Outcome<Vec<AclEntry>> {
        let spec = self.query.required("aclspec")?;

        acl::parse(spec, with_permissions).map_err(|error| Failure::parameter("aclspec", error))
    }
}
