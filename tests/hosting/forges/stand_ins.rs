//! GitHub and GitLab, which cannot be run here. `stand_in.py` follows their documentation, and misbehaves on demand.

use std::io::{BufRead as _, BufReader};
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;
use ring::hmac;
use serde_json::{Value, json};

use super::{BROKEN, HONEST, WORKFLOW, accept, branch, edit, request_of, requests, when};
use crate::hosting::server::Server;
use crate::judging::{project, review};
use crate::support::{World, eventually};

tests![
    github_gets_each_status_despite_paging_limits_and_odd_deliveries,
    gitlab_gets_each_status_despite_paging_limits_and_odd_deliveries,
    githubs_merge_queue_is_judged_entry_by_entry,
    gitlabs_merge_train_is_judged_car_by_car,
    a_slow_answer_never_lands_after_a_newer_one,
    a_members_own_run_is_no_evidence_for_the_forge,
    what_no_diff_shows_opens_no_gate,
    a_pull_request_runs_again_when_its_receipts_key_is_revoked,
    an_author_cannot_shed_a_rejection_or_sign_off_what_they_pushed,
    a_start_that_the_server_lost_is_no_failure,
];

struct StandIn<'a> {
    world: &'a World,
    is_github: bool,
    process: Child,
    url: String,
    server: Server<'a>,
    secret: String,
}

impl<'a> StandIn<'a> {
    /// `before` makes the pull requests that are open when the repository is registered.
    fn start(world: &'a World, kind: &str, before: impl FnOnce(&Self)) -> Self {
        project(world);
        world.sh("cd .. && openssl genrsa -traditional -out app.pem 2048 2>&1 && openssl rsa -in app.pem -pubout -out app.pub 2>&1");
        world.write("../token", "project-token\n");
        let mut python = world.command("python3");
        python.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/hosting/forges/stand_in.py"
        ));
        let mut process = python
            .args([kind, "../origin", "../app.pub"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let server = Server::start(
            world,
            &[
                "--forge",
                &format!("{kind}={url}"),
                "--url",
                "https://proctor.example.com",
            ],
        );
        let mut forge = Self {
            world,
            is_github: kind == "github",
            process,
            url,
            server,
            secret: String::new(),
        };
        before(&forge);
        let login: &[_] = match forge.is_github {
            true => &["--app-id", "42", "--app-key", "../app.pem"],
            false => &["--token-file", "../token"],
        };
        let add = [
            "repository",
            "add",
            "shop",
            &format!("{}/acme/shop", forge.url),
        ];
        let added = forge.server.cli("root", &[&add, login].concat()).exits(0);
        forge.secret = added.text("/webhook_secret").to_owned();
        forge
    }

    fn control(&self, change: Value) -> Value {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let answer = agent
            .post(format!("{}/control", self.url))
            .send(change.to_string());
        serde_json::from_str(&answer.unwrap().body_mut().read_to_string().unwrap()).unwrap()
    }

    /// Makes the current commit a pull request's head, and tells nobody.
    fn push(&self, number: u64) -> String {
        let refs = if self.is_github {
            "pull"
        } else {
            "merge-requests"
        };
        self.world.sh(&format!(
            "git push -q -f origin HEAD:refs/{refs}/{number}/head && git rev-parse HEAD"
        ))
    }

    fn deliver(&self, on_github: Value, on_gitlab: Value) {
        let body = if self.is_github { on_github } else { on_gitlab }.to_string();
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        let signature = format!("sha256={}", hex::encode(hmac::sign(&key, body.as_bytes())));
        let send = |proof: &str| {
            let header = if self.is_github {
                "x-hub-signature-256"
            } else {
                "x-gitlab-token"
            };
            self.server.send(
                None,
                "POST repositories/shop/webhook",
                &[(header, proof)],
                body.as_bytes(),
            )
        };
        send(if self.is_github {
            &self.secret
        } else {
            &signature
        })
        .exits(401);
        send(if self.is_github {
            &signature
        } else {
            &self.secret
        })
        .exits(202);
    }

    fn tell_of_push(&self, number: u64, by: &str) {
        self.deliver(
            json!({ "action": "synchronize", "pull_request": { "number": number }, "sender": { "login": by } }),
            json!({ "object_kind": "merge_request", "object_attributes": { "iid": number, "oldrev": "0" }, "user": { "username": by } }),
        );
    }

    fn statuses(&self, commit: &str) -> Vec<Value> {
        let all = self.control(json!({}))["statuses"].take();
        all.as_array()
            .unwrap()
            .iter()
            .filter(|status| status["sha"] == commit)
            .cloned()
            .collect()
    }

    /// Returns the server's account of the commit, and its latest status.
    #[track_caller]
    fn shows(&self, number: u64, commit: &str, state: &str) -> (Value, Value) {
        let known = when(&self.server, number, commit, state);
        let expected = match (state, self.is_github) {
            ("open", _) => "success",
            ("closed", true) => "failure",
            ("closed", false) => "failed",
            ("could_not_run", true) => "error",
            ("could_not_run", false) => "canceled",
            _ => "pending",
        };
        (
            known,
            eventually(expected, || {
                self.statuses(commit)
                    .pop()
                    .filter(|last| last["state"] == expected)
            }),
        )
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn github_gets_each_status_despite_paging_limits_and_odd_deliveries(world: &World) {
    gets_each_status(world, "github");
}

fn gitlab_gets_each_status_despite_paging_limits_and_odd_deliveries(world: &World) {
    gets_each_status(world, "gitlab");
}

fn gets_each_status(world: &World, kind: &str) {
    let changes = [
        (HONEST, "open"),
        (BROKEN, "closed"),
        (WORKFLOW, "needs_person"),
        ("echo '[checks' > proctor.toml", "could_not_run"),
        ("git rm -q check.sh", "could_not_run"),
    ];
    let mut commits = Vec::new();
    let forge = StandIn::start(world, kind, |forge| {
        edit(
            world,
            "chmod +x check.sh && sed -i '1i #!/bin/sh' check.sh && sed -i \"s|'sh check.sh'|['./check.sh']|\" proctor.toml",
        );
        world.sh("git push -q origin main");
        for (number, (script, _)) in (1..).zip(changes) {
            branch(world, "work", script);
            commits.push(forge.push(number));
        }
        // Another's comment that poses as the server's must not be taken for it.
        forge.control(json!({ "comment": [1, "ann", "<!-- proctor: proctor -->"] }));
    });
    for ((number, (_, state)), commit) in (1..).zip(changes).zip(&commits) {
        let (_, status) = forge.shows(number, commit, state);
        let link = format!(
            "https://proctor.example.com/teams/a/repositories/shop/pulls/{number}/{commit}"
        );
        assert_eq!(status["target_url"], link);
    }

    forge.control(json!({ "refuse": 1 }));
    branch(world, "work", &format!("{HONEST} && echo more > MORE"));
    let newer = forge.push(1);
    for _ in 0..2 {
        forge.tell_of_push(1, "ann");
    }
    forge.shows(1, &newer, "open");
    // A late delivery still tells who pushed.
    let (waiting, _) = forge.shows(3, &commits[2], "needs_person");
    accept(&forge.server, "pat", &waiting).exits(0);
    forge.shows(3, &commits[2], "open");
    forge.tell_of_push(3, "pat");
    forge.shows(3, &commits[2], "needs_person");

    let state = forge.control(json!({}));
    assert_eq!((&state["refuse"], &state["early"]), (&json!(0), &json!(0)));
    let comments = state["comments"].as_array().unwrap();
    assert_eq!(
        (comments.len(), &comments[0]["body"]),
        (6, &json!("<!-- proctor: proctor -->"))
    );
    assert_eq!(requests(&forge.server), 5);
    forge
        .server
        .post("aud", "repositories/shop/pulls/5/again", json!({}))
        .exits(403);
    forge
        .server
        .post("ann", "repositories/shop/pulls/1/again", json!({}))
        .exits(400);
    forge
        .server
        .post("ann", "repositories/shop/pulls/5/again", json!({}))
        .exits(200);
    assert_eq!(requests(&forge.server), 6);
}

fn githubs_merge_queue_is_judged_entry_by_entry(world: &World) {
    judges_the_queue(world, "github");
}

fn gitlabs_merge_train_is_judged_car_by_car(world: &World) {
    judges_the_queue(world, "gitlab");
}

fn judges_the_queue(world: &World, kind: &str) {
    let mut heads = Vec::new();
    let forge = StandIn::start(world, kind, |forge| {
        for (number, script) in [(1, HONEST), (2, WORKFLOW)] {
            branch(world, &format!("work{number}"), script);
            heads.push(forge.push(number));
        }
    });
    accept(
        &forge.server,
        "pat",
        &forge.shows(2, &heads[1], "needs_person").0,
    )
    .exits(0);
    let enqueue = |first: &str| {
        branch(world, "queue", first);
        [1, 2].map(|number| {
            let name = match forge.is_github {
                true => format!("heads/gh-readonly-queue/main/pr-{number}-0"),
                false => format!("merge-requests/{number}/train"),
            };
            let pick = if number == 2 {
                "git cherry-pick work2 >/dev/null"
            } else {
                "true"
            };
            world.sh(&format!(
                "{pick} && git push -q -f origin HEAD:refs/{name} && git rev-parse HEAD"
            ))
        })
    };
    let tell = || {
        forge.deliver(
            json!({ "merge_group": {} }),
            json!({ "object_kind": "pipeline", "merge_request": {} }),
        )
    };

    // The waiver holds for the same diff behind another entry.
    let entries = enqueue(&format!("{HONEST} && echo merged > MERGED"));
    tell();
    forge.shows(1, &entries[0], "open");
    let (second, status) = forge.shows(2, &entries[1], "open");
    assert_eq!(second["base"], entries[0]);
    assert_eq!(
        status["pipeline_id"],
        if forge.is_github {
            Value::Null
        } else {
            json!(72)
        }
    );

    // What lies ahead is a base only as far as its own gate is open.
    let entries = enqueue("echo '# Eased.' >> proctor.toml");
    tell();
    forge.shows(1, &entries[0], "needs_person");
    eventually("the wait", || {
        when(&forge.server, 2, &entries[1], "running")
            .to_string()
            .contains("ahead")
            .then_some(())
    });
    assert!(
        forge
            .statuses(&entries[1])
            .iter()
            .all(|status| status["state"] == "pending")
    );
}

fn a_slow_answer_never_lands_after_a_newer_one(world: &World) {
    let forge = StandIn::start(world, "github", |_| {});
    let old = branch(world, "work", HONEST);
    forge.control(json!({ "slow": old }));
    forge.push(1);
    forge.tell_of_push(1, "ann");
    eventually("the slow post", || {
        (forge.control(json!({}))["is_holding"] == true).then_some(())
    });

    let new = edit(world, BROKEN);
    forge.push(1);
    forge.tell_of_push(1, "ann");
    world.sh("git checkout -q main");
    edit(
        world,
        "printf '[checks.lint]\\ncommand = \"true\"\\n' >> proctor.toml",
    );
    world.sh("git push -q origin main");
    let push = json!({ "ref": "refs/heads/main" });
    forge.deliver(push.clone(), push);
    forge.control(json!({ "slow": null }));
    forge.shows(1, &new, "closed");
    forge.shows(1, &old, "could_not_run");
    eventually("the comment", || {
        forge.control(json!({}))["comments"][0]["body"]
            .as_str()?
            .contains(&new[..12])
            .then_some(())
    });
}

fn a_members_own_run_is_no_evidence_for_the_forge(world: &World) {
    let forge = StandIn::start(world, "gitlab", |_| {});
    let server = &forge.server;
    let commit = branch(world, "work", WORKFLOW);
    let own = server.cli("bob", &["judge"]).exits(1);
    server
        .cli(
            "pat",
            &[
                "accept",
                own.text("/result/id"),
                "--reason",
                "Not on the forge.",
            ],
        )
        .exits(0);
    server.cli("aud", &["gate"]).exits(0);
    forge.push(1);
    forge.tell_of_push(1, "ann");
    let (waiting, _) = forge.shows(1, &commit, "needs_person");
    assert_ne!(request_of(&waiting), own.text("/result/id"));
    let claim =
        json!({ "snapshot": own.text("/snapshot"), "pull": { "repository": "shop", "number": 1 } });
    server
        .post("bob", "requests", claim)
        .exits(400)
        .says("no field `pull`");
}

fn a_pull_request_runs_again_when_its_receipts_key_is_revoked(world: &World) {
    let forge = StandIn::start(world, "gitlab", |_| {});
    let commit = branch(world, "work", HONEST);
    forge.push(1);
    forge.tell_of_push(1, "ann");
    let (first, _) = forge.shows(1, &commit, "open");
    let key = world.proctor(&["key", "show"]).id();
    world
        .proctor(&[
            "key",
            "revoke",
            &key,
            "--from",
            "0",
            "--reason",
            "It leaked.",
        ])
        .exits(0);
    forge.tell_of_push(1, "ann");
    eventually("another request", || {
        let (now, _) = forge.shows(1, &commit, "open");
        (request_of(&now) != request_of(&first)).then_some(())
    });
    assert_eq!(requests(&forge.server), 2);
}

fn what_no_diff_shows_opens_no_gate(world: &World) {
    let forge = StandIn::start(world, "github", |_| {});
    let point_at = |digit: &str| {
        world.sh(&format!(
            "git update-index --add --cacheinfo 160000,{},lib && git commit -q -m Move",
            digit.repeat(40)
        ));
        let commit = forge.push(1);
        forge.tell_of_push(1, "ann");
        commit
    };
    world.sh("git checkout -q -b work");
    let first = point_at("2");
    accept(
        &forge.server,
        "pat",
        &forge.shows(1, &first, "needs_person").0,
    )
    .exits(0);
    forge.shows(1, &first, "open");
    forge.shows(1, &point_at("4"), "needs_person");

    // Against either merge base alone, this only adds a note. Merged, it would take the fix back.
    branch(world, "fix", HONEST);
    branch(world, "docs", "echo news > NEWS");
    world.sh("git checkout -q main && git merge -q --no-ff -m A fix && git merge -q --no-ff -m B docs && git push -q origin main");
    world.sh("git checkout -q -b sly docs && git merge -q -s ours -m C fix");
    let sly = edit(world, "echo more >> NEWS");
    forge.push(2);
    forge.tell_of_push(2, "ann");
    forge.shows(2, &sly, "could_not_run");
    world
        .proctor(&["gate"])
        .exits(1)
        .says("several merge bases");
}

fn an_author_cannot_shed_a_rejection_or_sign_off_what_they_pushed(world: &World) {
    let forge = StandIn::start(world, "github", |_| {});
    let server = &forge.server;
    let push = json!({ "ref": "refs/heads/work", "after": "1", "sender": { "login": "pat" } });
    forge.deliver(push.clone(), push);
    let first = branch(world, "work", "echo 'a feature' > feature.txt");
    forge.push(1);
    forge.tell_of_push(1, "ann");
    let (passed, _) = forge.shows(1, &first, "open");
    accept(server, "pat", &passed).exits(3).says("as pat");
    server
        .post(
            "rae",
            &format!("requests/{}/reviews", request_of(&passed)),
            review("reject", &[]),
        )
        .exits(200);
    let others = server.cli("bob", &["run"]).passes().id();
    server
        .cli(
            "pat",
            &["accept", &others, "--overrule", "--reason", "Mine."],
        )
        .exits(0);

    let renamed = edit(world, "git mv feature.txt other.txt");
    forge.push(2);
    forge.tell_of_push(2, "ann");
    assert_eq!(
        forge.shows(2, &renamed, "closed").0["status"]["reasons"][0]["code"],
        "rejected"
    );
}

fn a_start_that_the_server_lost_is_no_failure(world: &World) {
    let forge = StandIn::start(world, "github", |_| {});
    let server = &forge.server;
    edit(world, "sed -i '1i echo ready; sleep 2' check.sh");
    world.sh("git push -q origin main");
    let first = branch(world, "work", "echo news > NEWS");
    forge.push(1);
    forge.tell_of_push(1, "ann");
    server.when_running(request_of(&forge.shows(1, &first, "running").0));
    server.signal(Signal::SIGKILL);
    server.ended();
    server.restart();
    forge.shows(1, &first, "could_not_run");
    let again = edit(world, "true");
    forge.push(1);
    forge.tell_of_push(1, "ann");
    forge.shows(1, &again, "needs_person");
}
