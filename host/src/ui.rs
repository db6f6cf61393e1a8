//! `tollgate ui` serves the status page of a whole installation on the user's own machine.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tollgate_api::config::is_dns_label;
use tollgate_plan::Service;
use tollgate_server::LocalPage;

use super::Finding;

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve the page; it must be a loopback address
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9441")]
    listen: SocketAddr,
    /// Show the Events and reports of this namespace [default: all, or the kubeconfig's if you may not list all]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Tollgate's Service [default: the one that the cluster has]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service: Option<Service>,
}

fn namespace(text: &str) -> Result<String> {
    ensure!(is_dns_label(text), "give the name of a namespace, such as shop");
    Ok(text.into())
}

pub async fn run(args: Args) -> Result<Finding> {
    let page = LocalPage::open(args.listen, args.service, args.namespace).await?;
    super::print(|out| writeln!(out, "The page is at http://{}/ until Ctrl-C", page.address))?;
    match page.serve().await {}
}
