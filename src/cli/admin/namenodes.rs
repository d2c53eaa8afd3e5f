//! The members of a group of NameNodes, and their leader.

use howdah::fs::FileSystem;
use howdah_protocol::group::member_list::Member;
use howdah_protocol::group::{AddMember, GetMembers, RemoveMember, TransferLeadership};
use serde_json::json;

use super::output::{Output, or_dash, shown};
use super::{Outcome, Verdict};
use crate::role::parse_address;

/// Show or change the NameNodes, and which of them leads
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah admin namenodes\n  howdah admin namenodes transfer 10.0.0.2:8020")]
pub struct Namenodes {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a running NameNode a vote. One that starts with --peers and no data asks for it by itself
    #[command(after_help = "Example:\n  howdah admin namenodes add 10.0.0.4:8020")]
    Add {
        #[arg(value_name = "HOST:PORT", value_parser = parse_address)]
        address: String,
    },
    /// Take a NameNode out of the group, whether it runs or not
    #[command(after_help = "Example:\n  howdah admin namenodes remove 10.0.0.3:8020")]
    Remove {
        #[arg(value_name = "HOST:PORT", value_parser = parse_address)]
        address: String,
    },
    /// Have another NameNode lead
    #[command(after_help = "Example:\n  howdah admin namenodes transfer 10.0.0.2:8020")]
    Transfer {
        /// [default: the one that is furthest along]
        #[arg(value_name = "HOST:PORT", value_parser = parse_address)]
        address: Option<String>,
    },
}

impl Namenodes {
    /// A listing ends with status 3 unless every member leads or follows.
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        let (client, is_listing) = (fs.client(), self.action.is_none());
        match self.action {
            Some(Action::Add { address }) => drop(client.call(AddMember { address }).await?),
            Some(Action::Remove { address }) => drop(client.call(RemoveMember { address }).await?),
            Some(Action::Transfer { address }) => drop(client.call(TransferLeadership { address }).await?),
            None => {}
        }
        let list = client.call(GetMembers {}).await?;
        out.list(
            &list.members,
            ["ADDRESS", "ROLE", "TRANSACTION", "LAG"],
            |it| [shown(&it.address), it.role().into(), or_dash(it.applied()), or_dash(list.lag_of(it))],
            |it| json!({"address": it.address, "role": it.role(), "transaction": it.applied(), "lag": list.lag_of(it), "term": list.term}),
        )?;
        Ok(Verdict::good_if(!is_listing || list.members.iter().all(Member::is_well)))
    }
}
