use howdah_protocol::hdfs::xattr::Prefix;
use howdah_protocol::hdfs::xattr_flag::{CREATE, REPLACE};

use super::permissions::with_home;
use super::*;

const NOTES: &str = "/home/notes";

pub fn xattr(prefix: Prefix, name: &str, value: &str) -> Xattr {
    Xattr { prefix: prefix.into(), name: name.into(), value: (!value.is_empty()).then(|| value.to_owned().into()) }
}

pub async fn set(rig: &Rig, path: &str, xattr: Xattr, flags: u32) -> Result<Empty> {
    rig.call(SetXattr { path: path.into(), xattr: Some(xattr), flags: Some(flags) }).await
}

async fn get(rig: &Rig, names: &[&str]) -> Result<Vec<Xattr>> {
    let xattrs = names.iter().map(|name| xattr(Prefix::User, name, "")).collect();
    Ok(rig.call(GetXattrs { path: NOTES.into(), xattrs }).await?.xattrs)
}

#[test]
fn attributes_are_created_replaced_and_removed_as_the_flags_allow() {
    with_home(0o755, async |rig| {
        let of_user = |name, value| xattr(Prefix::User, name, value);
        assert_eq!(class_of(set(&rig, NOTES, of_user("a", "1"), REPLACE).await), "IO");
        set(&rig, NOTES, of_user("a", "1"), CREATE).await.unwrap();
        assert_eq!(class_of(set(&rig, NOTES, of_user("a", "2"), CREATE).await), "IO");
        set(&rig, NOTES, of_user("a", "2"), REPLACE).await.unwrap();
        set(&rig, NOTES, of_user("b", "3"), CREATE | REPLACE).await.unwrap();
        assert_eq!(get(&rig, &["a"]).await.unwrap(), [of_user("a", "2")]);
        let listed = rig.call(ListXattrs { path: NOTES.into() }).await.unwrap().xattrs;
        assert_eq!(listed, [of_user("b", ""), of_user("a", "")]);

        let removal = RemoveXattr { path: NOTES.into(), xattr: Some(of_user("a", "")) };
        rig.call(removal.clone()).await.unwrap();
        assert_eq!(class_of(rig.call(removal).await), "IO");
        assert_eq!(class_of(get(&rig, &["b", "a"]).await), "XAttrNotFound");
        rig.delete(NOTES, false).await.unwrap();
        rig.touch(NOTES).await.unwrap();
        assert_eq!(get(&rig, &[]).await.unwrap(), []);
    });
}

#[test]
fn trusted_attributes_are_for_superusers_and_a_sticky_directory_for_its_owner() {
    with_home(0o1777, async |rig| {
        let (ada, bob) = (rig.by("ada"), rig.by("bob"));
        set(&rig, NOTES, xattr(Prefix::Trusted, "t", "1"), CREATE).await.unwrap();
        assert_eq!((get(&rig, &[]).await.unwrap().len(), get(&ada, &[]).await.unwrap().len()), (1, 0));
        for (who, path, prefix) in [
            (&ada, NOTES, Prefix::Trusted),
            (&rig, NOTES, Prefix::System),
            (&bob, NOTES, Prefix::User),
            (&bob, "/home", Prefix::User),
        ] {
            assert_eq!(class_of(set(who, path, xattr(prefix, "x", "1"), CREATE).await), "AccessControl");
        }
        set(&ada, "/home", xattr(Prefix::User, "x", "1"), CREATE).await.unwrap();
    });
}

#[test]
fn the_size_and_the_number_of_attributes_are_limited() {
    with_namenode(async |rig| {
        let put = async |name: &str, bytes| set(&rig, "/", xattr(Prefix::User, name, &"v".repeat(bytes)), 3).await;
        assert_eq!(class_of(put("0", 16_384).await), "HadoopIllegalArgument");
        for number in 0..32 {
            put(&number.to_string(), 1).await.unwrap();
        }
        assert_eq!(class_of(put("32", 1).await), "IO");
        put("0", 16_383).await.unwrap();
    });
}
