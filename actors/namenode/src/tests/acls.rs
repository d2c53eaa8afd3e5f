use howdah_protocol::hdfs::acl_entry::{Kind, Scope};

use super::permissions::with_home;
use super::*;

const NOTES: &str = "/home/notes";

/// From words such as `user:bob:6` and `default:mask::7`.
pub fn entries(text: &str) -> Vec<AclEntry> {
    let entry = |word: &str| {
        let scope = if word.starts_with("default:") { Scope::Default } else { Scope::Access };
        let parts: Vec<_> = word.trim_start_matches("default:").split(':').collect();
        AclEntry {
            kind: Kind::from_str_name(&parts[0].to_uppercase()).unwrap().into(),
            scope: scope.into(),
            bits: parts[2].parse().unwrap(),
            name: Some(parts[1].into()).filter(|name: &String| !name.is_empty()),
        }
    };
    text.split_whitespace().map(entry).collect()
}

async fn modify(rig: &Rig, path: &str, text: &str) -> Result<Empty> {
    rig.call(ModifyAclEntries { path: path.into(), entries: entries(text) }).await
}

async fn remove(rig: &Rig, path: &str, text: &str) -> Result<Empty> {
    rig.call(RemoveAclEntries { path: path.into(), entries: entries(text) }).await
}

async fn assert_acl(rig: &Rig, path: &str, mode: u32, text: &str) {
    let acl = rig.call(GetAclStatus { path: path.into() }).await.unwrap().status;
    assert_eq!((acl.permission.unwrap().bits, acl.entries), (mode, entries(text)));
    assert_eq!(rig.status(path).await.unwrap().flags(), u32::from(!text.is_empty()));
}

async fn may(rig: &Rig, user: &'static str, bits: u32) -> bool {
    rig.by(user).call(CheckAccess { path: NOTES.into(), bits }).await.is_ok()
}

#[test]
fn the_first_class_that_a_user_is_in_decides_and_the_mask_limits_it() {
    with_home(0o755, async |rig| {
        modify(&rig.by("ada"), NOTES, "user:eve:6 group:ops:2 other::1").await.unwrap();
        assert_acl(&rig, NOTES, 0o661, "user:eve:6 group::4 group:ops:2").await;
        assert!(may(&rig, "eve", 6).await && !may(&rig, "eve", 1).await && may(&rig, "zed", 1).await);
        // Each of bob's groups has one of the two bits.
        assert!(may(&rig, "bob", 4).await && may(&rig, "bob", 2).await && !may(&rig, "bob", 6).await);
        assert!(!may(&rig, "bob", 1).await);

        rig.call(SetPermission { path: NOTES.into(), permission: Permission { bits: 0o640 } }).await.unwrap();
        assert!(may(&rig, "eve", 4).await && !may(&rig, "eve", 2).await && may(&rig, "ada", 6).await);
        assert_eq!(class_of(modify(&rig.by("eve"), NOTES, "mask::7").await), "AccessControl");
    });
}

#[test]
fn a_mask_is_worked_out_unless_it_is_given_and_goes_with_the_acl() {
    with_home(0o1755, async |rig| {
        modify(&rig, "/home", "user:eve:7 mask::1 default:group:ops:2").await.unwrap();
        let default = "default:user::7 default:group::5 default:group:ops:2 default:mask::7 default:other::5";
        assert_acl(&rig, "/home", 0o1715, &format!("user:eve:7 group::5 {default}")).await;
        remove(&rig, "/home", "user:eve:0").await.unwrap();
        assert_acl(&rig, "/home", 0o1755, &format!("group::5 {default}")).await;
        let replacement = entries("user::7 user:bob:2 group::4 other::0");
        rig.call(SetAcl { path: "/home".into(), entries: replacement }).await.unwrap();
        assert_acl(&rig, "/home", 0o1760, &format!("user:bob:2 group::4 {default}")).await;
        rig.call(RemoveDefaultAcl { path: "/home".into() }).await.unwrap();
        assert_acl(&rig, "/home", 0o1760, "user:bob:2 group::4").await;
        rig.call(RemoveAcl { path: "/home".into() }).await.unwrap();
        assert_acl(&rig, "/home", 0o1740, "").await;
    });
}

#[test]
fn a_default_acl_passes_down_and_takes_the_place_of_the_umask() {
    with_home(0o755, async |rig| {
        modify(&rig, "/home", "default:user:eve:7 default:other::0").await.unwrap();
        let (permission, unmasked) = (Permission { bits: 0o700 }, Some(Permission { bits: 0o777 }));
        rig.call(Mkdirs { path: "/home/d".into(), permission, create_parent: false, unmasked, claim: None })
            .await
            .unwrap();
        let default = "default:user::7 default:user:eve:7 default:group::5 default:mask::7 default:other::0";
        assert_acl(&rig, "/home/d", 0o770, &format!("user:eve:7 group::5 {default}")).await;
        for (path, mode, acl) in [("/home/d/e/f", 0o660, "user:eve:7 group::5"), ("/plain", 0o644, "")] {
            rig.call(Create { unmasked: Some(Permission { bits: 0o666 }), ..creation(path) }).await.unwrap();
            assert_acl(&rig, path, mode, acl).await;
        }
    });
}

#[test]
fn an_unsound_acl_is_refused_and_changes_nothing() {
    with_home(0o755, async |rig| {
        modify(&rig, NOTES, "user:eve:4").await.unwrap();
        let too_many: String = (0..28).map(|number| format!("user:u{number}:4 ")).collect();
        for wrong in ["default:user::7", "user:bob:4 user:bob:6", "other:eve:4", "user:bob:8", &too_many] {
            assert_eq!(class_of(modify(&rig, NOTES, wrong).await), "Acl", "{wrong}");
        }
        for needed in ["mask::0", "group::0"] {
            assert_eq!(class_of(remove(&rig, NOTES, needed).await), "Acl");
        }
        assert_eq!(class_of(rig.call(SetAcl { path: NOTES.into(), entries: entries("user::7") }).await), "Acl");
        assert_acl(&rig, NOTES, 0o644, "user:eve:4 group::4").await;
    });
}
