//! Asking an ecosystem's tools for their own registries. The step runs meanwhile, and its proxy waits for the answer.

use super::execution::Execution;
use super::setup_files::inputs_of;
use super::setup_network::Network;
use crate::machine::joined;
use crate::model::{
    Address, BackendKind, Check, Command, Digest, Ending, Environment, Exit, RepoPath, Request,
    Result, SetupStep, WorkspaceMode, matches_name,
};
use crate::project::ecosystems_of;
use crate::sandbox::Learnt;
use crate::snapshot::{Files, empty_tree};

const SURVEY_TIMEOUT_MS: u64 = 60_000;

/// Surveys the step's ecosystems while `run` runs it.
pub(super) fn beside_survey<T>(
    network: &Network,
    step: &SetupStep,
    request: &Request,
    execution: &Execution,
    run: impl FnOnce() -> T,
) -> Result<T> {
    let survey = || survey(network, step, request, execution);
    // A second pod may wait for room for longer than a tool waits for its proxy.
    if request.environment.backend == BackendKind::Kubernetes {
        return survey().map(|()| run());
    }
    std::thread::scope(|scope| {
        let survey = scope.spawn(survey);
        let ran = run();
        joined(survey).map(|()| ran)
    })
}

fn survey(
    network: &Network,
    step: &SetupStep,
    request: &Request,
    execution: &Execution,
) -> Result<()> {
    let _on_exit = CompleteOnDrop(&network.learnt);
    let granted = &execution.terms.policy.settings.setup.credentials;
    let mut variables = execution.invoker.context.variables.keys();
    let has_logins =
        !network.settings.logins.is_empty() || variables.any(|name| matches_name(granted, name));
    // A tree can choose its image, whose tools could then name a host to send the logins to.
    if has_logins && request.environment.image.is_some() {
        return Ok(());
    }
    let ecosystems = ecosystems_of(step, &request.snapshot.manifests).into_iter();
    for script in ecosystems
        .map(|known| known.registries.survey)
        .filter(|script| !script.is_empty())
    {
        let own = network.for_survey(step, request, execution);
        network
            .learnt
            .add(ask(&own, script, step, request, execution)?);
    }
    Ok(())
}

/// However the survey ends, the step's connections must not wait for ever.
struct CompleteOnDrop<'a>(&'a Learnt);

impl Drop for CompleteOnDrop<'_> {
    fn drop(&mut self) {
        self.0.complete();
    }
}

/// The sandbox has nothing of the tree's or the request's.
fn ask(
    network: &Network,
    script: &str,
    step: &SetupStep,
    request: &Request,
    execution: &Execution,
) -> Result<Vec<Address>> {
    let invoker = execution.invoker;
    let mut environment = Environment {
        workspace: WorkspaceMode::Overlay,
        layers: Vec::new(),
        ..request.environment.clone()
    };
    for asked in &request.judging.asked.env {
        environment
            .variables
            .remove(asked.split('=').next().unwrap_or_default());
    }
    let survey = SetupStep {
        command: script.to_owned(),
        cwd: RepoPath::root(),
        inputs: Vec::new(),
        inputs_digest: empty_tree(),
        stubs: Vec::new(),
        outputs: Vec::new(),
        by_hand: None,
        ..step.clone()
    };
    let key = Digest::of_json(&("survey", environment.setup_key(&survey, &[])));
    let learnt = invoker.store.recall::<Vec<String>>(key);
    if let Some(learnt) = learnt {
        return Ok(learnt
            .iter()
            .filter_map(|text| Address::parse(text))
            .collect());
    }

    let script = network.join(&mut environment, script);
    // A variable that holds a login is not needed to name a host.
    environment
        .variables
        .retain(|_, value| execution.terms.secrets.find(value.as_bytes()).is_none());
    let nothing = Files::Stored(&invoker.store.objects, empty_tree());
    let snapshot = inputs_of(
        &survey,
        nothing,
        network.authorities(),
        invoker,
        execution.terms,
    )?;
    let timeout = execution
        .terms
        .policy
        .settings
        .setup
        .timeout
        .0
        .min(SURVEY_TIMEOUT_MS);
    let check = Check::internal(Command::Shell(script), RepoPath::root(), timeout);
    let (observation, said) = invoker.ask(&environment, snapshot, &check, Some(&network.proxy));
    let traffic = network.proxy.finish();
    let is_whole =
        observation.ending == Ending::Exited(Exit::Code(0)) && traffic.outages().next().is_none();
    let tried = traffic
        .reached
        .into_iter()
        .chain(traffic.unreachable.into_keys())
        .chain(traffic.refused.into_keys());
    let learnt: Vec<_> = Address::all_in(&said).chain(tried).collect();
    if is_whole {
        invoker
            .store
            .remember(key, &Vec::from_iter(learnt.iter().map(Address::to_string)))?;
    }
    Ok(learnt)
}
