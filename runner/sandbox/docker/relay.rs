//! Starts the relay beside a setup step.

use std::io;

use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use futures_util::TryStreamExt as _;
use tokio_util::io::StreamReader;

use crate::sandbox::proxy::relay;
use crate::sandbox::{Proxy, launcher};

/// For a container that has started. If this fails, its supervisor gives up waiting, and says so.
pub async fn run(api: bollard::Docker, container: String, proxy: Proxy) -> io::Result<()> {
    let shell = [launcher::SHELL.to_owned()].into_iter();
    let config = ExecConfig {
        cmd: Some(shell.chain(relay::arguments(&proxy)).collect()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        ..Default::default()
    };
    let started = async {
        let exec = api.create_exec(&container, config).await?;
        api.start_exec(&exec.id, None).await
    };
    let StartExecResults::Attached { output, input } = started.await.map_err(io::Error::other)?
    else {
        return Ok(());
    };
    let output = output.map_ok(|frame| frame.into_bytes());
    relay::carry(
        proxy,
        StreamReader::new(output.map_err(io::Error::other)),
        input,
    )
    .await
}
