use super::*;

const TRASH: &str = "/user/ada/.Trash";

async fn entries(rig: &Rig) -> Vec<String> {
    let listing = rig.list(TRASH, "").await.unwrap().unwrap();
    listing.entries.iter().map(|entry| String::from_utf8_lossy(&entry.name).into_owned()).collect()
}

#[test]
fn what_is_in_the_trash_becomes_a_checkpoint_and_goes_after_the_interval() {
    let settings = Settings::default().with("fs.trash.interval", 10).with("fs.trash.checkpoint.interval", 2);
    with_settings(settings, async |rig| {
        rig.touch(&format!("{TRASH}/Current/f")).await.unwrap();
        rig.touch(&format!("{TRASH}/keepsake")).await.unwrap();
        rig.wait(121).await;
        let checkpoint = entries(&rig).await.remove(0);
        assert!(checkpoint.len() == 12 && rig.status(&format!("{TRASH}/{checkpoint}/f")).await.is_some());
        rig.wait(9 * 60).await;
        assert_eq!(entries(&rig).await, [&checkpoint, "keepsake"]);
        rig.wait(3 * 60).await;
        assert_eq!(entries(&rig).await, ["keepsake"]);
    });
}

#[test]
fn a_checkpoint_with_an_old_name_stays_for_the_interval_after_its_last_change() {
    with_settings(Settings::default().with("fs.trash.interval", 10), async |rig| {
        rig.wait(60).await;
        rig.touch(&format!("{TRASH}/000101000000-1/f")).await.unwrap();
        rig.wait(10 * 60).await;
        assert_eq!(entries(&rig).await.len(), 1);
        rig.wait(10 * 60).await;
        assert_eq!(entries(&rig).await.len(), 0);
    });
}

#[test]
fn without_an_interval_the_trash_is_left_alone() {
    with_namenode(async |rig| {
        rig.touch(&format!("{TRASH}/Current/f")).await.unwrap();
        rig.wait(3600).await;
        assert_eq!(entries(&rig).await, ["Current"]);
    });
}
