//! A repository on a real Gitea, with a server as its required check.

use serde_json::{Value, json};

use super::{branch, request_of, when};
use crate::hosting::gitea::Gitea;
use crate::hosting::server::Server;
use crate::judging::{project, review};
use crate::support::{Ran, World, eventually};

const REPOSITORY: &str = "repos/root/shop";

pub struct Shop<'a> {
    world: &'a World,
    pub gitea: Gitea<'a>,
    pub server: Server<'a>,
}

impl<'a> Shop<'a> {
    /// A private repository, to which `ann` and `bob` may push. The server posts as `bot`.
    pub fn open(world: &'a World) -> Self {
        project(world);
        let gitea = Gitea::start(world, &["ann", "bob", "bot"]);
        let mut server =
            Server::start_on_a_known_port(world, &["--forge", &format!("gitea={}", gitea.url)]);
        for (member, name, email) in [
            ("Ann", "Ann", None),
            ("git", "laptop", Some(world.sh("git log -1 --format=%ae"))),
        ] {
            let mut arguments = vec![
                "token",
                "create",
                "--team",
                "a",
                "--name",
                name,
                "--role",
                "approver,reviewer",
            ];
            arguments.extend(email.iter().flat_map(|email| ["--email", email]));
            server.tokens.insert(
                member,
                world.plain(&arguments).exits(0).stdout.trim().to_owned(),
            );
        }
        let shop = Self {
            world,
            gitea,
            server,
        };
        shop.gitea
            .call(
                "root",
                "POST user/repos",
                json!({ "name": "shop", "private": true }),
            )
            .exits(201);
        for account in ["ann", "bob", "bot"] {
            shop.call(
                "root",
                &format!("PUT collaborators/{account}"),
                json!({ "permission": "write" }),
            )
            .exits(204);
        }
        shop.push("root", "main");
        let scopes = json!({ "name": "proctor", "scopes": ["write:repository", "write:issue", "read:user"] });
        let token = shop
            .gitea
            .call("bot", "POST users/bot/tokens", scopes)
            .exits(201);
        world.write("../token", format!("\u{feff}{}\r\n", token.text("/sha1")));
        let added = shop
            .register("root", &format!("{}/root/shop.git", shop.gitea.url))
            .exits(0);
        let config = json!({ "url": added.text("/webhook_url"), "secret": added.text("/webhook_secret"), "content_type": "json" });
        let events = ["push", "pull_request_only", "pull_request_sync"];
        shop.call(
            "root",
            "POST hooks",
            json!({ "type": "gitea", "active": true, "events": events, "config": config }),
        )
        .exits(201);
        let rule = json!({ "rule_name": "main", "enable_status_check": true, "status_check_contexts": ["proctor"] });
        shop.call("root", "POST branch_protections", rule)
            .exits(201);
        shop
    }

    pub fn register(&self, member: &str, url: &str) -> Ran {
        self.server.cli(
            member,
            &["repository", "add", "shop", url, "--token-file", "../token"],
        )
    }

    pub fn call(&self, account: &str, call: &str, body: Value) -> Ran {
        self.gitea.call(
            account,
            &call.replacen(' ', &format!(" {REPOSITORY}/"), 1),
            body,
        )
    }

    pub fn remote(&self, account: &str, owner: &str) -> String {
        format!(
            "{}/{owner}/shop.git",
            self.gitea
                .url
                .replace("://", &format!("://{account}:password@"))
        )
    }

    pub fn push(&self, account: &str, branch: &str) {
        self.world.sh(&format!(
            "git push -q -f {} {branch} 2>&1",
            self.remote(account, "root")
        ));
    }

    pub fn open_pull(&self, account: &str, head: &str) -> u64 {
        let pull = json!({ "base": "main", "head": head, "title": format!("<b>{head}</b>") });
        eventually("the branch", || {
            self.call(account, "POST pulls", pull.clone()).json["number"].as_u64()
        })
    }

    /// Returns its number and its commit.
    pub fn propose(&self, account: &str, name: &str, script: &str) -> (u64, String) {
        let commit = branch(self.world, name, script);
        self.push(account, name);
        (self.open_pull(account, name), commit)
    }

    /// Waits for the server's state, and then for the status that Gitea must show for it.
    #[track_caller]
    pub fn shows(&self, number: u64, commit: &str, state: &str) -> Value {
        let known = when(&self.server, number, commit, state);
        let expected = match state {
            "open" => "success",
            "closed" => "failure",
            "could_not_run" => "error",
            _ => "pending",
        };
        eventually(expected, || {
            let status = self.call("root", &format!("GET commits/{commit}/status"), Value::Null);
            (status.json["statuses"][0]["status"] == expected).then_some(())
        });
        known
    }

    pub fn merge(&self, number: u64) -> Ran {
        self.merge_as("ann", number, json!({ "Do": "merge" }))
    }

    pub fn merge_as(&self, account: &str, number: u64, how: Value) -> Ran {
        eventually("Gitea's test of the merge", || {
            let merged = self.call(account, &format!("POST pulls/{number}/merge"), how.clone());
            (!merged.stdout.contains("try again later")).then_some(merged)
        })
    }

    pub fn review(&self, member: &str, commit: &Value, verdict: &str) -> Ran {
        self.server.post(
            member,
            &format!("requests/{}/reviews", request_of(commit)),
            review(verdict, &[]),
        )
    }

    pub fn comments(&self, number: u64) -> Vec<String> {
        let all = self
            .call(
                "root",
                &format!("GET issues/{number}/comments"),
                Value::Null,
            )
            .json;
        all.as_array()
            .unwrap()
            .iter()
            .map(|one| one["body"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn has_one_comment(&self, number: u64, text: &str) {
        eventually(text, || {
            self.comments(number)
                .first()
                .filter(|first| first.contains(text))
                .map(drop)
        });
        assert_eq!(self.comments(number).len(), 1);
    }
}
