//! A connection to an API server, for callers that are not async.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context as _;
use hyper_util::client::legacy::Error as ClientError;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, Resource};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::model::cluster::Namespace;
use crate::model::{Blocker, BlockerCode, HostPath, Result};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How to find the credentials again. It holds none of them.
#[derive(Clone, Serialize, Deserialize)]
pub enum Access {
    Kubeconfig {
        files: Vec<HostPath>,
        context: Option<String>,
    },
    InCluster,
}

impl Access {
    /// As kubectl does: `KUBECONFIG`, then the file in the home folder, then the pod's own account.
    pub fn discover(variables: &BTreeMap<String, OsString>) -> Result<Self> {
        let named = variables.get("KUBECONFIG").filter(|list| !list.is_empty());
        let candidates: Vec<PathBuf> = match named {
            Some(list) => std::env::split_paths(list).collect(),
            None => variables
                .get("HOME")
                .map(|home| Path::new(home).join(".kube/config"))
                .into_iter()
                .collect(),
        };
        let found = candidates
            .iter()
            .filter(|file| file.exists())
            .filter_map(|file| std::path::absolute(file).ok());
        let files: Vec<_> = found.map(HostPath).collect();
        match named {
            _ if !files.is_empty() => Ok(Self::Kubeconfig {
                files,
                context: None,
            }),
            None if variables.contains_key("KUBERNETES_SERVICE_HOST") => Ok(Self::InCluster),
            None => Err(unconfigured("there is no kubeconfig, and proctor is not in a pod").into()),
            Some(list) => {
                Err(unconfigured(&format!("KUBECONFIG names no file: {}", list.display())).into())
            }
        }
    }

    /// Also fixes the context, so that a later sweep reaches this cluster whichever is current by then.
    fn load(&mut self) -> Result<Config, String> {
        let Self::Kubeconfig { files, context } = self else {
            return Config::incluster().map_err(|cause| cause.to_string());
        };
        let mut merged = Kubeconfig::default();
        for file in files {
            let read = Kubeconfig::read_from(&**file).and_then(|next| merged.merge(next));
            merged = read.map_err(|cause| format!("{file}: {cause}"))?;
        }
        *context = context.take().or(merged.current_context);
        merged.current_context = context.clone();
        let has_proxy = merged
            .clusters
            .iter()
            .filter_map(|named| named.cluster.as_ref())
            .any(|cluster| cluster.proxy_url.is_some());
        let mut config = Config::try_from(merged).map_err(|cause| cause.to_string())?;
        // HTTPS_PROXY is the setup steps' way to a registry, and kube would take it whatever NO_PROXY says.
        config.proxy_url.take_if(|_| !has_proxy);
        Ok(config)
    }
}

#[derive(Clone)]
pub struct ApiServer {
    pub access: Access,
    pub address: String,
    pub client: Client,
    pub runtime: Handle,
}

impl ApiServer {
    /// Sends nothing yet.
    pub fn connect(mut access: Access) -> Result<Self> {
        let mut config = access.load().map_err(|cause| unconfigured(&cause))?;
        // An exec that was sent again could run a check twice.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let address = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let runtime = runtime()?;
        let _entered = runtime.enter();
        let client = Client::try_from(config).map_err(|cause| unconfigured(&cause.to_string()))?;
        Ok(Self {
            access,
            address,
            client,
            runtime: runtime.clone(),
        })
    }

    pub fn own_namespace(&self) -> Result<Namespace> {
        Ok(self
            .client
            .default_namespace()
            .to_owned()
            .try_into()
            .map_err(|cause: String| unconfigured(&cause))?)
    }

    /// Objects of one kind as plain JSON, of which only a few fields are ever read.
    pub fn objects<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &Namespace,
    ) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.client.clone(),
            namespace.as_str(),
            &ApiResource::erase::<K>(&()),
        )
    }

    pub fn pods(&self, namespace: &Namespace) -> Api<DynamicObject> {
        self.objects::<Pod>(namespace)
    }

    pub fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, Fault> {
        self.runtime.block_on(within(CALL_TIMEOUT, call))
    }

    /// What a fault means for a check that has not started.
    pub fn failed(&self, doing: &str, fault: &Fault) -> Blocker {
        let remedy = match fault.status {
            None => "Check the cluster with `kubectl version`, then run the check again.",
            Some(401) => "Renew the credentials in the kubeconfig.",
            Some(403 | 404) => {
                "Apply images/kubernetes/checks.yaml, bind its Role to this user, and check the policy's [kubernetes] section."
            }
            Some(400 | 422) => "Correct the policy's [kubernetes] section.",
            Some(_) => "Run the check again once the cluster is well.",
        };
        let verb = if fault.status.is_some() {
            "refused"
        } else {
            "did not answer"
        };
        let message = format!(
            "The cluster at {} {verb} when asked to {doing}: {}.",
            self.address, fault.message
        );
        Blocker::new(BlockerCode::SandboxUnavailable, message, remedy)
    }
}

/// One for the process, because a server makes a backend for each request.
fn runtime() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| {
        Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
    });
    Ok(runtime
        .as_ref()
        .map(Runtime::handle)
        .context("starting the async runtime")?)
}

fn unconfigured(cause: &str) -> Blocker {
    // A parser's later lines quote the file, with its tokens.
    let cause = cause.lines().next().unwrap_or_default();
    Blocker::new(
        BlockerCode::SandboxUnavailable,
        format!("No cluster is configured: {cause}."),
        "Point KUBECONFIG at a file with which `kubectl version` works, or choose another backend.",
    )
}

#[derive(Clone, Debug)]
pub struct Fault {
    /// The status of the API server's answer, if it gave one.
    pub status: Option<u16>,
    pub message: String,
    /// Set if no connection could be made.
    is_unsent: bool,
}

impl Fault {
    /// Whether the call is known to have done nothing.
    pub fn had_no_effect(&self) -> bool {
        self.is_unsent || matches!(self.status, Some(400..500))
    }
}

pub async fn within<T>(
    timeout: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Fault> {
    let mut is_unsent = false;
    let (status, message) = match tokio::time::timeout(timeout, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => (Some(status.code), status.message),
        Ok(Err(cause)) => {
            let causes = || anyhow::Chain::new(&cause);
            is_unsent =
                causes().any(|cause| cause.downcast_ref().is_some_and(ClientError::is_connect));
            (
                None,
                causes().last().map(ToString::to_string).unwrap_or_default(),
            )
        }
        Err(_) => (None, "the call timed out".to_owned()),
    };
    Err(Fault {
        status,
        message: message.trim().trim_end_matches('.').to_owned(),
        is_unsent,
    })
}

/// How long a workspace may take to get in, and its writes to get out.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
