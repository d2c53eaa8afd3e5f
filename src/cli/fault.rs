//! `howdah fault`: breaks a cluster on purpose, through its HTTP port.

use howdah::Order;
use hyper::Method;

use crate::Outcome;
use crate::http::HttpFlag;

#[derive(clap::Args)]
#[command(after_help = "\
The cluster must have been started with --faults.

Examples:
  howdah fault drop Scan.next --reply --count 2
  howdah fault delay addBlock --millis 5000 --chance 0.1 --seed 7
  howdah fault pause regionserver-1
  howdah fault clear")]
pub struct Flags {
    #[command(flatten)]
    http: HttpFlag,
    #[command(subcommand)]
    order: Order,
}

pub async fn run(Flags { http, order }: Flags) -> Outcome {
    print!("{}", http.ask(Method::POST, "/faults", serde_json::to_string(&order)?).await?);
    Ok(())
}
