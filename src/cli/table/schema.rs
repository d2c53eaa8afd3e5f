//! Creating, changing, describing and dropping tables.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use howdah::table::{Admin, ErrorKind, FamilyDescriptor, NamespaceDescriptor, TableDescriptor};
use serde_json::json;

use super::escaped::Escaped;
use super::{Outcome, Output, write_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a table
    #[command(after_help = "Examples:
  howdah table create users info
  howdah table create events raw counts --versions 3 --ttl 86400 --compression zstd --split g --split p")]
    Create {
        table: String,
        #[arg(required = true, value_name = "FAMILY")]
        families: Vec<String>,
        /// Begin a region at this key; may be repeated
        #[arg(long, value_name = "KEY")]
        split: Vec<Escaped>,
        #[command(flatten)]
        options: Options,
    },
    /// Add, change or drop families
    #[command(after_help = "Examples:
  howdah table alter users info --versions 5
  howdah table alter users --add visits --ttl 86400
  howdah table alter users --drop visits")]
    Alter {
        table: String,
        /// The families that get the options [default: those added, or else all]
        #[arg(value_name = "FAMILY")]
        families: Vec<String>,
        /// Add this family; may be repeated
        #[arg(long, value_name = "FAMILY")]
        add: Vec<String>,
        /// Delete this family with its cells; may be repeated
        #[arg(long, value_name = "FAMILY")]
        drop: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Print a table's families, options and regions
    #[command(after_help = "Example:\n  howdah table describe users --json")]
    Describe { table: String },
    /// Print the names of the tables
    #[command(after_help = "Example:\n  howdah table list")]
    List,
    /// Delete a table with all of its rows
    #[command(after_help = "Example:\n  howdah table drop users --if-exists")]
    Drop {
        table: String,
        /// Succeed if there is no such table
        #[arg(long)]
        if_exists: bool,
        /// Do not ask first at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Delete all rows of a table
    #[command(after_help = "Example:\n  howdah table truncate users")]
    Truncate {
        table: String,
        /// Do not ask first at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Take a table out of service
    #[command(after_help = "Example:\n  howdah table disable users")]
    Disable { table: String },
    /// Put a table back in service
    #[command(after_help = "Example:\n  howdah table enable users")]
    Enable { table: String },
    /// Move what a table holds in memory to files
    #[command(after_help = "Example:\n  howdah table flush users")]
    Flush { table: String },
    /// Start merging a table's files
    #[command(after_help = "Example:\n  howdah table compact users --major")]
    Compact {
        table: String,
        /// Merge all files, which drops what has been deleted
        #[arg(long)]
        major: bool,
    },
    /// Create, list or drop namespaces, in which tables are named NAMESPACE:TABLE
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  howdah table namespace create shop\n  howdah table create shop:orders info")]
    Namespace(NamespaceCommand),
}

#[derive(clap::Subcommand)]
pub enum NamespaceCommand {
    /// Create a namespace
    #[command(after_help = "Example:\n  howdah table namespace create shop")]
    Create { namespace: String },
    /// Print the names of the namespaces
    #[command(after_help = "Example:\n  howdah table namespace list")]
    List,
    /// Delete a namespace that has no tables
    #[command(after_help = "Example:\n  howdah table namespace drop shop")]
    Drop { namespace: String },
}

#[derive(clap::Args)]
pub struct Options {
    /// Keep so many versions of each column
    #[arg(long, value_name = "N")]
    versions: Option<u32>,
    /// Let cells expire so long after their timestamps
    #[arg(long, value_name = "SECONDS")]
    ttl: Option<u32>,
    /// Compress the files so
    #[arg(long, value_name = "CODEC", ignore_case = true, value_parser = ["none", "gz", "snappy", "lz4", "zstd"])]
    compression: Option<String>,
    /// Any option of a family, by HBase's name; an empty value takes it away
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    set: Vec<(String, String)>,
    /// The same for an option of the table
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    set_table: Vec<(String, String)>,
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

impl Options {
    fn of_families(&self) -> Vec<(String, String)> {
        let named = [
            ("VERSIONS", self.versions.map(|versions| versions.to_string())),
            ("TTL", self.ttl.map(|seconds| seconds.to_string())),
            ("COMPRESSION", self.compression.as_deref().map(str::to_uppercase)),
        ];
        named.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).chain(self.set.clone()).collect()
    }

    /// Sets the options of the table, and of these families, which are added if they are new.
    fn apply(&self, mut table: TableDescriptor, families: &[String]) -> TableDescriptor {
        for (key, value) in &self.set_table {
            table = if value.is_empty() { table.without_option(key) } else { table.with_option(key, value) };
        }
        for name in families {
            let mut family = table.family(name).cloned().unwrap_or_else(|| FamilyDescriptor::new(name));
            for (key, value) in self.of_families() {
                family = if value.is_empty() { family.without_option(&key) } else { family.with_option(key, value) };
            }
            table = table.with_family(family);
        }
        table
    }
}

/// Scripts are not asked, since nobody would answer.
async fn confirm(verb: &str, table: &str, is_sure: bool, admin: &Admin) -> Outcome {
    if is_sure || !io::stdin().is_terminal() || !io::stderr().is_terminal() || !admin.table_exists(table).await? {
        return Ok(());
    }
    eprint!("{verb} {table}, and lose all of its rows? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(format!("{table} is left as it was").into()),
    }
}

pub async fn run(command: Command, admin: &Admin, output: &mut Output) -> Outcome {
    let mut list = |names: Vec<String>| names.iter().try_for_each(|name| output.line(&json!({ "name": name }), name));
    match command {
        Command::Create { table, families, split, options } => {
            admin.create_split_table(&options.apply(TableDescriptor::new(table), &families), split).await?;
        }
        Command::Alter { table, families, add, drop, options } => {
            admin.modify_table(&altered(admin.describe(&table).await?, families, add, &drop, &options)?).await?;
        }
        Command::Describe { table } => describe(&table, admin, output).await?,
        Command::List => list(admin.list_tables().await?)?,
        Command::Drop { table, if_exists, yes } => {
            confirm("Drop", &table, yes, admin).await?;
            match disable(&table, admin).await {
                Err(error) if if_exists && error.kind() == ErrorKind::TableNotFound => {}
                disabled => {
                    disabled?;
                    admin.delete_table(&table).await?;
                }
            }
        }
        Command::Truncate { table, yes } => {
            confirm("Truncate", &table, yes, admin).await?;
            disable(&table, admin).await?;
            admin.truncate_table(&table).await?;
        }
        Command::Disable { table } => disable(&table, admin).await?,
        Command::Enable { table } if admin.is_enabled(&table).await? => {}
        Command::Enable { table } => admin.enable_table(&table).await?,
        Command::Flush { table } => admin.flush(&table).await?,
        Command::Compact { table, major: true } => admin.major_compact(&table).await?,
        Command::Compact { table, major: false } => admin.compact(&table).await?,
        Command::Namespace(NamespaceCommand::Create { namespace }) => {
            admin.create_namespace(&NamespaceDescriptor::new(namespace)).await?;
        }
        Command::Namespace(NamespaceCommand::List) => list(admin.list_namespaces().await?)?,
        Command::Namespace(NamespaceCommand::Drop { namespace }) => admin.delete_namespace(&namespace).await?,
    }
    Ok(())
}

async fn disable(table: &str, admin: &Admin) -> howdah::table::Result<()> {
    if admin.is_enabled(table).await? { admin.disable_table(table).await } else { Ok(()) }
}

fn altered(
    table: TableDescriptor,
    mut families: Vec<String>,
    add: Vec<String>,
    drop: &[String],
    options: &Options,
) -> Outcome<TableDescriptor> {
    if add.is_empty() && drop.is_empty() && options.of_families().is_empty() && options.set_table.is_empty() {
        return Err("nothing to change: give --add, --drop or an option such as --versions".into());
    }
    if let Some(name) = families.iter().chain(drop).find(|name| table.family(name).is_none()) {
        return Err(no_family(&table, name.as_bytes()).into());
    }
    if let Some(name) = add.iter().find(|name| table.family(name).is_some()) {
        return Err(format!("table {} already has a family {name}", table.name()).into());
    }
    families.extend(add);
    if families.is_empty() {
        families = table.families().iter().map(|family| family.name().into()).collect();
    }
    Ok(drop.iter().fold(options.apply(table, &families), |table, name| table.without_family(name)))
}

pub fn no_family(table: &TableDescriptor, name: &[u8]) -> String {
    let known: Vec<_> = table.families().iter().map(|family| Escaped(family.name()).to_string()).collect();
    format!("table {} has no family \"{}\", only {}", table.name(), Escaped(name), known.join(", "))
}

async fn describe(name: &str, admin: &Admin, Output { json, stream }: &mut Output) -> Outcome {
    let (table, enabled, regions) =
        (admin.describe(name).await?, admin.is_enabled(name).await?, admin.regions(name).await?);
    if *json {
        let families = table
            .families()
            .iter()
            .map(|it| json!({ "name": it.name(), "options": BTreeMap::from_iter(it.options()) }));
        let regions = regions.iter().map(|it| {
            let [start, end] = [it.start_key(), it.end_key()].map(Escaped);
            json!({ "name": it.encoded_name(), "start": start, "end": end, "server": it.server() })
        });
        let (options, families, regions) =
            (BTreeMap::from_iter(table.options()), Vec::from_iter(families), Vec::from_iter(regions));
        let all = json!({ "name": table.name(), "enabled": enabled, "options": options, "families": families, "regions": regions });
        return Ok(write_json(&all, stream)?);
    }
    let pair = |(key, value): (&str, &str)| format!(" {}={}", Escaped(key), Escaped(value));
    let state = if enabled { "enabled" } else { "disabled" };
    writeln!(stream, "table {} ({state}){}", table.name(), String::from_iter(table.options().map(pair)))?;
    for family in table.families() {
        writeln!(stream, "family {}{}", Escaped(family.name()), String::from_iter(family.options().map(pair)))?;
    }
    for region in regions {
        let ([start, end], server) = ([region.start_key(), region.end_key()].map(Escaped), region.server());
        let server = Escaped(server.unwrap_or("no server"));
        writeln!(stream, "region {} from \"{start}\" to \"{end}\" on {server}", region.encoded_name())?;
    }
    Ok(())
}
