//! OCI images on the native backend.

use serde_json::json;

use crate::support::World;

tests![
    layers_and_whiteouts_give_the_images_files,
    a_link_in_an_image_cannot_lead_to_the_host,
    a_malformed_image_is_named_and_stores_nothing,
    a_replaced_or_removed_image_blocks,
];

/// Builds `../image.tar`, an OCI layout with a layer of the host's shell and then one for each script.
fn build_image(world: &World, layers: &[&str]) {
    let base = "cp --parents -L /bin/bash /bin/cat /bin/ls $(ldd /bin/bash /bin/ls | grep -o '/[^ :]*' | grep -v ^/bin | sort -u) . && ln -s bash bin/sh";
    world.sh("rm -rf ../oci && mkdir -p ../oci/blobs/sha256");
    let keep = |make: &str| {
        world.sh(&format!("cd ../oci && {{ {make}; }} > blob && name=$(sha256sum blob | cut -c1-64) && mv blob blobs/sha256/$name && echo sha256:$name"))
    };
    let mut diff_ids = Vec::new();
    let mut descriptors = Vec::new();
    for script in [base].iter().chain(layers) {
        let diff_id = world.sh(&format!("rm -rf ../layer && mkdir ../layer && cd ../layer && {script} && tar -cf ../layer.tar . && sha256sum < ../layer.tar"));
        diff_ids.push(format!("sha256:{diff_id:.64}"));
        descriptors.push(json!({ "digest": keep("gzip -1 < ../layer.tar") }));
    }
    let architecture = if cfg!(target_arch = "x86_64") {
        "amd64"
    } else {
        "arm64"
    };
    let config = json!({ "os": "linux", "architecture": architecture, "config": { "Env": ["PATH=/bin", "FROM=image"] }, "rootfs": { "diff_ids": diff_ids } });
    let manifest =
        json!({ "config": { "digest": keep(&format!("echo '{config}'")) }, "layers": descriptors });
    let entry = json!({ "digest": keep(&format!("echo '{manifest}'")), "annotations": { "org.opencontainers.image.ref.name": "demo:1" } });
    world.write(
        "../oci/index.json",
        json!({ "manifests": [entry] }).to_string(),
    );
    world.sh("tar -C ../oci -cf ../image.tar .");
}

fn import(world: &World) -> crate::support::Ran {
    world.proctor(&["image", "import", "../image.tar"])
}

const IN_IMAGE: [&str; 4] = ["--backend", "native", "--image", "demo:1"];

fn layers_and_whiteouts_give_the_images_files(world: &World) {
    let first = "mkdir -p data/{opaque,gone,empty} && cd data && touch opaque/old gone/f removed && echo first > file && ln file hard && cd ..";
    let second = "mkdir -p data/opaque && cd data && touch opaque/.wh..wh..opq opaque/+new .wh.gone .wh.removed && echo second > file && cd ..";
    build_image(world, &[first, second]);
    import(world).has("/reference", "demo:1").exits(0);
    let script = "echo $PWD $FROM $(cat top.txt) $(ls -A /data /data/opaque) $(cat /data/file /data/hard); ! (: > /data/file) 2>/dev/null && test ! -e /usr/bin";
    let ran = world
        .run(&[&[script][..], &IN_IMAGE].concat())
        .passes()
        .has("/environment/host", ());
    assert_eq!(
        ran.tail(),
        "/workspace image top /data: empty file hard opaque /data/opaque: +new second first\n"
    );
}

fn a_link_in_an_image_cannot_lead_to_the_host(world: &World) {
    let bait = world.path("work/bait");
    world.sh(&format!("mkdir -m 777 {bait}"));
    build_image(world, &[&format!("mkdir -p .{bait} && ln -s {bait} etc")]);
    import(world).exits(0);
    world.run(&[&["true"][..], &IN_IMAGE].concat()).passes();
    assert_eq!(world.sh(&format!("ls {bait}")), "");
}

fn a_malformed_image_is_named_and_stores_nothing(world: &World) {
    let damages = [
        (
            "cd ../oci && echo >> $(ls -S blobs/sha256/* | head -1) && tar -cf ../image.tar .",
            "does not have its digest",
        ),
        (
            "cd ../oci && rm $(ls -S blobs/sha256/* | head -1) && tar -cf ../image.tar .",
            "has no blobs/sha256/",
        ),
        (
            "cd ../oci && echo '{' > index.json && tar -cf ../image.tar .",
            "malformed index.json",
        ),
        ("truncate -s 100000 ../image.tar", "cut off"),
    ];
    for (damage, named) in damages {
        build_image(world, &[]);
        world.sh(damage);
        import(world)
            .invalid("invalid_image")
            .says("image.tar")
            .says(named);
    }
    world.proctor(&["image", "list"]).has("/images", json!([]));
    assert!(!world.store.join("objects").exists());
}

fn a_replaced_or_removed_image_blocks(world: &World) {
    build_image(world, &[]);
    import(world).exits(0);
    let create = || world.create(&[&["true"][..], &IN_IMAGE].concat());
    let id = create().id();
    build_image(world, &["touch more"]);
    import(world).exits(0);
    world
        .proctor(&["request", "run", &id])
        .blocked("environment_mismatch")
        .says("image.digest");
    world.plain(&["image", "list"]).says("demo:1");
    world.proctor(&["image", "remove", "demo:1"]).exits(0);
    create().refused("image_unavailable").says("image import");
}
