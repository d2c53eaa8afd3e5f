//! Granting, revoking and listing what users may do.

use howdah::table::{Admin, Grant, Resource};
use serde_json::json;

use super::escaped::Escaped;
use super::{Outcome, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a user or a group do more
    #[command(after_help = "Examples:
  howdah table grant ada RW users
  howdah table grant @analysts R users info born
  howdah table grant ada C @shop")]
    Grant(Change),
    /// Take actions out of one grant; those on wider and narrower things stay
    #[command(after_help = "Example:\n  howdah table revoke ada W users")]
    Revoke(Change),
    /// Print the grants on a table and its columns, on a namespace, or the global ones
    #[command(after_help = "Examples:\n  howdah table permissions users\n  howdah table permissions @shop --json")]
    Permissions(Place),
}

#[derive(clap::Args)]
pub struct Change {
    /// A user, or @GROUP
    user: String,
    /// Some of the letters RWXCA: read, write, execute, create, administer
    actions: String,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Place {
    /// A table, or @NAMESPACE [default: all tables, and the cluster itself]
    table: Option<String>,
    /// Only this family of the table
    family: Option<String>,
    /// Only this column of the family
    qualifier: Option<Escaped>,
}

impl Place {
    fn resource(self) -> Outcome<Resource> {
        let Some(table) = self.table else { return Ok(Resource::Global) };
        Ok(match (table.strip_prefix('@'), self.family.map(String::into_bytes), self.qualifier) {
            (Some(namespace), None, _) => Resource::Namespace(namespace.into()),
            (Some(_), Some(_), _) => return Err("a namespace has no families: name a table".into()),
            (None, None, _) => Resource::Table(table),
            (None, Some(family), None) => Resource::Family { table, family },
            (None, Some(family), Some(Escaped(qualifier))) => Resource::Column { table, family, qualifier },
        })
    }
}

pub async fn run(command: Command, admin: &Admin, output: &mut Output) -> Outcome {
    match command {
        Command::Grant(Change { user, actions, place }) => {
            let resource = place.resource()?;
            check_exists(&resource, admin).await?;
            admin.grant(&user, &actions, &resource).await?;
        }
        Command::Revoke(Change { user, actions, place }) => admin.revoke(&user, &actions, &place.resource()?).await?,
        Command::Permissions(place) => {
            for grant in admin.permissions(&place.resource()?).await? {
                print(&grant, output)?;
            }
        }
    }
    Ok(())
}

/// The Master would keep a grant on a mistyped name, for whichever table or namespace gets that name later.
async fn check_exists(resource: &Resource, admin: &Admin) -> Outcome {
    match resource {
        Resource::Global => {}
        Resource::Namespace(name) if admin.list_namespaces().await?.contains(name) => {}
        Resource::Namespace(name) => return Err(format!("namespace {name} does not exist").into()),
        Resource::Table(table) | Resource::Family { table, .. } | Resource::Column { table, .. } => {
            admin.is_enabled(table).await?;
        }
    }
    Ok(())
}

/// A line has the words that `grant` takes.
fn print(Grant { user, actions, resource, .. }: &Grant, output: &mut Output) -> std::io::Result<()> {
    let (namespace, table, family, qualifier) = match resource {
        Resource::Global => (None, None, None, None),
        Resource::Namespace(name) => (Some(name), None, None, None),
        Resource::Table(table) => (None, Some(table), None, None),
        Resource::Family { table, family } => (None, Some(table), Some(family), None),
        Resource::Column { table, family, qualifier } => (None, Some(table), Some(family), Some(qualifier)),
    };
    let [family, qualifier] = [family, qualifier].map(|part| part.map(|part| Escaped(part).to_string()));
    let json = json!({
        "user": user, "actions": actions, "namespace": namespace, "table": table, "family": family, "qualifier": qualifier,
    });
    let place = [namespace.map(|name| format!("@{name}")), table.cloned(), family, qualifier];
    let words = [user.clone(), actions.clone()].into_iter().chain(place.into_iter().flatten());
    output.line(&json, Vec::from_iter(words).join("\t"))
}
