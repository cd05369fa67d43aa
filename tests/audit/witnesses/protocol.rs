//! `proctor witness serve`, as another client of the protocol meets it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest as _, Sha256};

use super::{Witness, publish_keys};
use crate::support::World;

tests![
    each_call_gets_the_status_of_the_protocol,
    of_two_forks_that_come_at_once_one_is_cosigned,
    a_witness_is_never_made_by_accident,
];

struct Answer {
    status: u16,
    kind: String,
    body: String,
}

/// A POST if there is a body.
fn call(address: &str, path: &str, body: Option<&[u8]>) -> Answer {
    let config = ureq::Agent::config_builder().http_status_as_error(false);
    let agent = ureq::Agent::from(config.proxy(None).build());
    let url = format!("http://{address}/{path}");
    let mut response = match body {
        Some(body) => agent.post(url).send(body),
        None => agent.get(url).call(),
    }
    .unwrap();
    let kind = response.headers().get("content-type");
    Answer {
        status: response.status().as_u16(),
        kind: kind.map_or("", |kind| kind.to_str().unwrap()).to_owned(),
        body: response.body_mut().read_to_string().unwrap(),
    }
}

fn add(address: &str, body: &str) -> Answer {
    call(address, "add-checkpoint", Some(body.as_bytes()))
}

fn note(world: &World) -> String {
    world.plain(&["ledger", "checkpoint"]).exits(0).stdout
}

/// The call that takes a witness from the checkpoint in `../old` to the ledger as it is.
fn growth(world: &World) -> String {
    let proof = world
        .proctor(&["ledger", "prove", "--since", "../old"])
        .exits(0);
    let hashes = proof.json["hashes"].as_array().unwrap().iter();
    let lines =
        hashes.map(|hash| STANDARD.encode(hex::decode(hash.as_str().unwrap()).unwrap()) + "\n");
    let lines = String::from_iter(lines);
    format!(
        "old {}\n{lines}\n{}",
        proof.json["old_size"],
        proof.text("/checkpoint")
    )
}

/// By the specification's words, with a library that proctor does not sign with.
fn assert_cosigned(key: &str, note: &str, line: &str) {
    let [name, id, typed] = Vec::from_iter(key.splitn(3, '+'))[..] else {
        panic!("{key}");
    };
    let typed = STANDARD.decode(typed).unwrap();
    assert_eq!(typed[0], 4);
    let digest = Sha256::digest([name.as_bytes(), b"\n", &typed].concat());
    assert_eq!(hex::encode(&digest[..4]), id);
    let encoded = line.strip_prefix(&format!("— {name} ")).unwrap();
    let bytes = STANDARD
        .decode(encoded.strip_suffix('\n').unwrap())
        .unwrap();
    assert_eq!(bytes[..4], digest[..4]);
    let time = i64::from_be_bytes(bytes[4..12].try_into().unwrap());
    assert!((0..600).contains(&(jiff::Timestamp::now().as_second() - time)));
    let body = note.split_once("\n\n").unwrap().0;
    let message = format!("cosignature/v1\ntime {time}\n{body}\n");
    ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, &typed[1..])
        .verify(message.as_bytes(), &bytes[12..])
        .unwrap();
}

fn each_call_gets_the_status_of_the_protocol(world: &World) {
    let empty = note(world);
    world.run(&["true"]).passes();
    let old = note(world);
    world.write("../old", &old);
    world.run(&["echo more"]).passes();
    let new = note(world);
    publish_keys(world);
    let origin = old.lines().next().unwrap();
    let witness = Witness::start(world, "w", &["--ledger", origin]);
    let address = &witness.address;
    let latest = || {
        call(
            address,
            &format!("{}/checkpoint", hex::encode(Sha256::digest(origin))),
            None,
        )
    };
    assert_eq!(latest().status, 404);

    let hash = STANDARD.encode([7; 32]) + "\n";
    let (body, signature) = old.split_once("\n\n").unwrap();
    let strangers = format!("— stranger {}\n", STANDARD.encode([1; 68]));
    let news = new.split_once("\n\n").unwrap().1;
    let calls = [
        (400, String::new()),
        (400, old.clone()),
        (400, format!("old 00\n\n{old}")),
        (400, format!("old +0\n\n{old}")),
        (400, format!("old 0\nnot a hash\n\n{old}")),
        (400, format!("old 0\n{}\n{old}", hash.repeat(64))),
        (400, format!("old 0\n\n{body}\n")),
        (400, format!("old 3\n\n{old}")),
        (413, format!("old 0\n\n{old}{}", strangers.repeat(400))),
        (
            404,
            format!("old 0\n\n{}", old.replace(origin, "another/log")),
        ),
        (403, format!("old 0\n\n{body}\n\n{strangers}")),
        (403, format!("old 0\n\n{}", old.replace("\n2\n", "\n3\n"))),
        (403, format!("old 0\n\n{body}\nunsigned\n\n{signature}")),
        (403, format!("old 0\n\n{old}{news}")),
        (409, format!("old 1\n\n{old}")),
        (422, format!("old 0\n{hash}\n{old}")),
        (200, format!("old 0\n\n{empty}")),
        (200, format!("old 0\n\n{body}\n\n{strangers}{signature}")),
        (200, format!("old 2\n\n{old}")),
        (422, format!("old 2\n{hash}\n{old}")),
        (422, format!("old 2\n\n{new}")),
        (422, format!("old 2\n{hash}\n{new}")),
    ];
    for (status, body) in calls {
        let answer = add(address, &body);
        assert_eq!(answer.status, status, "{body}\n{}", answer.body);
    }
    assert_eq!(
        call(address, "add-checkpoint", Some(b"old 0\n\n\xff")).status,
        400
    );
    assert_eq!(call(address, "add-checkpoint", None).status, 405);

    let cosigned = add(address, &growth(world)).body;
    assert_cosigned(&witness.key, &new, &cosigned);
    witness.restart(&["--ledger", origin]);
    assert_eq!(latest().body, format!("{new}{cosigned}"));
    let late = add(address, &format!("old 0\n\n{old}"));
    assert_eq!(
        (late.status, &*late.kind, &*late.body),
        (409, "text/x.tlog.size", "4\n")
    );
    // Nothing of that speaks against the ledger.
    witness.status().exits(0);
}

fn of_two_forks_that_come_at_once_one_is_cosigned(world: &World) {
    world.run(&["true"]).passes();
    let old = note(world);
    world.write("../old", &old);
    publish_keys(world);
    let forks = ["left", "right"].map(|name| {
        world.sh(&format!("cp -a ../../store ../../{name}"));
        world.set("PROCTOR_HOME", &world.path(name));
        world.run(&[&format!("echo {name}")]).passes();
        growth(world)
    });
    // Two processes on one state.
    let witnesses = [(); 2].map(|()| Witness::start(world, "w", &["--any-ledger"]));
    assert_eq!(
        add(&witnesses[0].address, &format!("old 0\n\n{old}")).status,
        200
    );

    let start = std::sync::Barrier::new(16);
    let mut statuses: Vec<_> = std::thread::scope(|scope| {
        let calls = Vec::from_iter((0..16).map(|number| {
            let address = &witnesses[number / 8].address;
            let body = &forks[number % 2];
            let start = &start;
            scope.spawn(move || {
                start.wait();
                add(address, body).status
            })
        }));
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[409; 15]].concat());
    assert_eq!(witnesses[0].causes(), ["fork"]);
    let since = [
        "witness",
        "status",
        "--state",
        &world.path("w"),
        "--since",
        "2999-01-01",
    ];
    world.plain(&since).exits(0).says("size 4");
}

fn a_witness_is_never_made_by_accident(world: &World) {
    publish_keys(world);
    let witness = |arguments: &[&str]| {
        world.proctor(&[&["witness"], arguments, &["--state", "../w"]].concat())
    };
    let serve = [
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--key",
        "../followed.pem",
    ];
    witness(&[&serve[..], &["--any-ledger"]].concat()).invalid("invalid_path");
    witness(&["status"]).invalid("invalid_path");
    witness(&["key", "--name", "two words"]).invalid("invalid_usage");
    let made = witness(&["key", "--name", "w"]).exits(0);
    witness(&["key"]).has("/key", made.text("/key"));
    witness(&["key", "--name", "other"]).invalid("invalid_path");
    witness(&serve).exits(2).says("--ledger");
    assert_eq!(world.sh("find ../w -perm /077"), "");
}
