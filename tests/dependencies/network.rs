//! What a setup step can reach, on every backend.

use serde_json::json;

use crate::support::{Mood, Ran, Registry, SECRET, World};

tests![
    a_step_reaches_the_allowed_host_and_nothing_else,
    a_layer_that_holds_a_granted_credential_is_refused
];

const GET: &str =
    r#"get() { if command -v curl >/dev/null; then curl -fsSL "$1"; else wget -qO- "$1"; fi; }"#;
const PERL: &str = "take perl && cp -r --parents /usr/lib/*/perl-base .";

fn declare(world: &World, script: &str) {
    let command = format!("{GET}\nmkdir deps && cd deps\n{script}");
    world.write(
        "proctor.toml",
        format!("[setup]\ncommand = '''{command}'''\ninputs = ['probe']\noutputs = ['deps']"),
    );
}

/// The test image has nothing that could carry connections.
fn image_with(world: &World, edit: &str) -> Option<String> {
    (!world.is_native())
        .then(|| crate::engines::derive_image(world, edit, &["ENV PATH=/bin:/usr/bin"]))
}

fn run_under(world: &World, image: Option<&str>, settings: &str, check: &str) -> Ran {
    let policy = world.policy(&format!(
        "kubernetes.canary_image = 'proctor/test'\n[setup]\n{settings}"
    ));
    let backend = world
        .backend()
        .split_last()
        .map_or(&[][..], |(_, flags)| flags);
    world.proctor(
        &[
            &["run", check, "--policy", &policy],
            backend,
            image.as_slice(),
        ]
        .concat(),
    )
}

fn a_step_reaches_the_allowed_host_and_nothing_else(world: &World) {
    let registry = Registry::start(world);
    let outsider = Registry::start(world);
    let port = outsider.address.port();
    world.add_probe();
    world.sh(&format!("seq 500000 > {}", world.path("registry/package")));
    let sum = world.sh("seq 500000 | md5sum");
    let (ours, theirs) = (&registry.url, &outsider.url);
    declare(world, &format!(
        "for copy in 1 2 3 4 5 6; do get {ours}/package | md5sum > $copy & done; wait
        for url in {theirs} http://localhost:{port} http://2130706433:{port} http://0.0.0.0:{port} {ours}/to/{theirs}; do
            ! get $url/package || exit; done
        ! ../probe connect {} && ../probe connect {}",
        outsider.address, registry.address
    ));
    let image = image_with(world, PERL);
    let check = format!(
        "cat deps/? | uniq && ! ./probe connect {} 2>/dev/null >&2",
        registry.address
    );
    // A wildcard opens no address of this machine's.
    let hosts = format!("hosts = ['{}', '*:{port}']", registry.address);

    let held = run_under(world, image.as_deref(), &hosts, &check).blocked("approval_required");
    assert_eq!(registry.requests(), [""; 0]);
    world.proctor(&["request", "approve", &held.id()]).exits(0);
    let ran = world.proctor(&["request", "run", &held.id()]).passes();
    let ran = ran.has("/checks/0/layers/0/hosts", json!([registry.address]));
    assert_eq!(ran.tail().trim_end(), sum);
    assert_eq!(outsider.requests(), [""; 0]);
    world
        .proctor(&["receipt", "export", &ran.id(), "--out", "../bundle"])
        .exits(0);
    world.sh(&format!(
        "cut -d'\"' -f8 ../bundle/receipt.json | base64 -d | grep -F '\"hosts\":[\"{}\"]'",
        registry.address
    ));

    // A layer that is already made needs neither an approval nor the registry.
    drop(registry);
    run_under(world, image.as_deref(), &hosts, "cat deps/1").passes();
}

fn a_layer_that_holds_a_granted_credential_is_refused(world: &World) {
    world.set("REGISTRY_TOKEN", SECRET);
    let image = image_with(world, PERL);
    let run = |granted: &str, check: &str| {
        run_under(
            world,
            image.as_deref(),
            &format!("network = 'allow'\ncredentials = [{granted}]"),
            check,
        )
    };
    declare(
        world,
        "echo ${#REGISTRY_TOKEN} > length && echo $REGISTRY_TOKEN",
    );
    let ran = run(
        "'REGISTRY_TOKEN'",
        r#"cat deps/length; test -z "$REGISTRY_TOKEN""#,
    )
    .passes();
    assert_eq!(ran.tail(), format!("{}\n", SECRET.len()));
    declare(world, "echo $REGISTRY_TOKEN > leak");
    run("'REGISTRY_TOKEN'", "true")
        .blocked("protected_credential")
        .says("deps/leak")
        .never_says(SECRET);
    assert_eq!(run("", "cat deps/leak").passes().tail(), "\n");
    assert_eq!(world.stored_files_with(SECRET), "");
}

pub mod names {
    use super::*;

    tests![
        a_refusal_names_the_host_and_its_remedy_works,
        a_name_keeps_its_first_address_and_never_leads_to_loopback_by_itself,
        the_machines_own_proxy_is_used_and_its_login_stays_outside,
        a_private_authority_is_trusted_and_a_status_inside_tls_is_named,
        a_step_waits_for_the_registries_that_its_tools_name_and_gets_no_other,
    ];

    fn a_refusal_names_the_host_and_its_remedy_works(world: &World) {
        let registry = Registry::start(world);
        let address = registry.address;
        world.write(world.path("registry/package"), "fetched");
        declare(world, &format!("get {}/package > file", registry.url));
        let run = |settings: &str| {
            run_under(
                world,
                None,
                &format!("network = 'allow'\n{settings}"),
                "cat deps/file",
            )
        };
        let refused = run("")
            .blocked("setup_failed")
            .says(&format!("refused {address}"));
        let (_, entry) = refused.text("/blocker/remedy").split_once("add ").unwrap();
        let hosts = format!(
            "hosts = [{}]",
            entry.split_once(" to `setup.hosts`").unwrap().0
        );
        run(&format!("{hosts}\ndeny_hosts = ['127.0.0.1']"))
            .blocked("setup_failed")
            .says("setup.deny_hosts");
        run("hosts = ['*', 'localhost', '127.0.0.1']").blocked("setup_failed");
        run_under(world, None, &format!("network = 'deny'\n{hosts}"), "true")
            .blocked("setup_failed")
            .says("had no network");
        assert_eq!(registry.requests(), [""; 0]);
        assert_eq!(run(&hosts).passes().tail(), "fetched");
        // The cached layer came from a host that is now denied.
        run(&format!("{hosts}\ndeny_hosts = ['{address}']")).blocked("setup_failed");
        run("hosts = ['a b']")
            .exits(2)
            .says("expected a host such as");
    }

    /// In a mount namespace whose resolver knows only these names.
    fn run_with_names(world: &World, names: &str, policy: &str, check: &str) -> Ran {
        world.write("../hosts", names);
        world.write("../nsswitch.conf", "hosts: files\npasswd: files\n");
        let script = r#"mount --bind ../hosts /etc/hosts && mount --bind ../nsswitch.conf /etc/nsswitch.conf && exec "$@""#;
        let mut command = world.command("unshare");
        command
            .args(["--mount", "sh", "-c", script, "sh"])
            .arg(&world.binary);
        let policy = world.policy(&format!("[setup]\nnetwork = 'allow'\n{policy}"));
        command
            .args(["--json", "run", check, "--policy", &policy])
            .output()
            .unwrap()
            .into()
    }

    fn a_name_keeps_its_first_address_and_never_leads_to_loopback_by_itself(world: &World) {
        let registry = Registry::start(world);
        let port = registry.address.port();
        let outsider = Registry::at(&format!("127.0.0.2:{port}"), world.root.join("registry"));
        world.write(world.path("registry/package"), "fetched\n");
        let hosts_file = world.root.join("work/hosts");
        registry
            .on_request(move |_| std::fs::write(&hosts_file, "127.0.0.2 packages.test\n").unwrap());
        let url = format!("http://packages.test:{port}/package");
        declare(world, &format!("get {url} > file && get {url} >> file"));
        let policy = format!("hosts = ['packages.test:{port}', '127.0.0.1:{port}']");

        run_with_names(world, "127.0.0.2 packages.test\n", &policy, "true")
            .blocked("setup_failed")
            .says("at the local address 127.0.0.2");
        let ran =
            run_with_names(world, "127.0.0.1 packages.test\n", &policy, "cat deps/file").passes();
        assert_eq!(ran.tail(), "fetched\nfetched\n");
        assert_eq!(outsider.requests(), [""; 0]);
    }

    fn the_machines_own_proxy_is_used_and_its_login_stays_outside(world: &World) {
        let upstream = Registry::start(world);
        upstream.set(Mood::Private("Basic bWU6cHctMTIzNDU2Nzg=".to_owned()));
        world.set(
            "http_proxy",
            &format!("http://me:pw-12345678@{}", upstream.address),
        );
        world.write(
            world.path("registry/http:/packages.test/package"),
            "fetched\n",
        );
        // The second request on the connection is for a host that is not allowed.
        let smuggle = r"printf 'GET http://packages.test/ HTTP/1.1\r\n\r\nGET http://other.test/ HTTP/1.1\r\n\r\n' | socat - TCP:${http_proxy#*//}";
        declare(
            world,
            &format!(
                "get http://packages.test/package > file && echo $http_proxy >> file && ! get http://other.test/ && {{ {smuggle}; true; }}"
            ),
        );
        let ran = run_with_names(world, "", "hosts = ['packages.test']", "cat deps/file").passes();
        assert_eq!(ran.tail(), "fetched\nhttp://127.0.0.1:3128\n");
        let requests = upstream.requests();
        assert!(
            requests
                .iter()
                .all(|line| line.starts_with("GET http://packages.test/")),
            "{requests:?}"
        );
    }

    /// The machine's proxy stands in for the public network.
    fn a_step_waits_for_the_registries_that_its_tools_name_and_gets_no_other(world: &World) {
        let upstream = Registry::start(world);
        world.set("http_proxy", &upstream.url);
        world.write(
            world.path("registry/http:/packages.test/package"),
            "fetched\n",
        );
        let go = world.path("tools/bin/go");
        world.write(
            &go,
            "#!/bin/sh\n[ $2 != GOPROXY ] || { sleep 0.5; echo http://packages.test; }\n",
        );
        world.sh(&format!("chmod +x {go}"));
        world.set(
            "PATH",
            &format!("{}:/usr/bin:/bin", world.path("tools/bin")),
        );
        world.write("go.mod", "module shop\n");
        declare(
            world,
            "get http://other.test/ & get http://packages.test/package > file && ! wait $!",
        );
        let ran = run_with_names(world, "", "", "cat deps/file").passes();
        let ran = ran.has("/checks/0/layers/0/hosts", json!(["packages.test:80"]));
        assert_eq!(ran.tail(), "fetched\n");
        assert_eq!(upstream.requests().len(), 1);
    }

    fn a_private_authority_is_trusted_and_a_status_inside_tls_is_named(world: &World) {
        let registry = Registry::start(world);
        world.write(world.path("registry/package"), "fetched");
        world.sh("cd .. && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem 2>/dev/null && cat key.pem certificate.pem > both.pem");
        let address = world.listener().local_addr().unwrap();
        let listen = format!(
            "OPENSSL-LISTEN:{},bind=127.0.0.1,reuseaddr,fork,cert=../both.pem,verify=0",
            address.port()
        );
        let mut front = world.command("timeout");
        let mut front = front
            .args(["60", "socat", &listen, &format!("TCP:{}", registry.address)])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        crate::support::eventually("the TLS server", || {
            std::net::TcpStream::connect(address).ok()
        });
        world.set("NODE_EXTRA_CA_CERTS", &world.path("work/both.pem"));
        declare(
            world,
            &format!("! grep PRIVATE $SSL_CERT_FILE && get https://{address}/package > file"),
        );
        let run = || {
            run_under(
                world,
                None,
                &format!("network = 'allow'\nhosts = ['{address}']"),
                "cat deps/file; test -z \"$https_proxy$SSL_CERT_FILE\"",
            )
        };

        registry.set(Mood::Answers(429));
        run().blocked("setup_failed").says("answered 429");
        registry.set(Mood::Up);
        assert_eq!(run().passes().tail(), "fetched");
        world.sh(&format!("kill {}", front.id()));
        front.wait().unwrap();
    }
}

pub mod relays {
    use super::*;

    tests![an_image_needs_one_of_three_interpreters];

    fn an_image_needs_one_of_three_interpreters(world: &World) {
        let registry = Registry::start(world);
        world.sh(&format!("seq 500000 > {}", world.path("registry/package")));
        let get = format!("get {}/package | md5sum", registry.url);
        declare(
            world,
            &format!("for copy in 1 2 3 4; do {get} > $copy & done; wait"),
        );
        let settings = format!("network = 'allow'\nhosts = ['{}']", registry.address);
        run_under(world, Some(crate::support::IMAGE), &settings, "true")
            .blocked("image_unavailable")
            .says("none of perl, python3 and node");
        let python = "take python3 && cp -r --parents /usr/lib/python3.*/{*.py,encodings,collections,lib-dynload} .";
        let node = "take node && { [ ! -d /usr/share/nodejs/undici ] || cp -rL --parents /usr/share/nodejs/{undici,acorn*,cjs*} .; }";
        for edit in [python, node] {
            let ran = run_under(
                world,
                image_with(world, edit).as_deref(),
                &settings,
                "cat deps/? | uniq",
            );
            assert_eq!(
                ran.passes().tail().trim_end(),
                world.sh("seq 500000 | md5sum")
            );
        }
    }
}
