use howdah::table::{Get, Put, TableDescriptor};
use howdah::{Cluster, Role};

#[tokio::test]
async fn a_row_outlives_its_server() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::builder().start().await?;
    let tables = cluster.tables()?;
    tables.admin().create_table(&TableDescriptor::new("users").with_family("info")).await?;
    let users = tables.table("users")?;
    users.put(Put::new("ada").column("info", "born", "1815")).await?;

    cluster.role(Role::RegionServer(0)).restart().await?;

    let row = users.get(Get::new("ada")).await?.expect("the row exists");
    assert_eq!(row.value("info", "born").unwrap(), b"1815");
    Ok(())
}
