//! Chooses one image among those that an archive holds.

/// An image as the archive's index lists it.
pub struct Listed {
    /// Whole references, or in an OCI layout often bare tags.
    pub names: Vec<String>,
    /// Entries with the same key are one image.
    pub key: String,
}

/// The position of the image that `wanted` names. An archive's only image may be given any name. An error completes
/// the sentence "The archive …".
pub fn choose(images: &[Listed], wanted: Option<&str>) -> Result<usize, String> {
    let is_one_image = |found: &[usize]| {
        found
            .iter()
            .all(|&at| images[at].key == images[found[0]].key)
    };
    let named = |fits: fn(&str, &str) -> bool| -> Vec<usize> {
        let is_wanted = |name: &String| wanted.is_some_and(|wanted| fits(name, wanted));
        (0..images.len())
            .filter(|&at| images[at].names.iter().any(is_wanted))
            .collect()
    };
    let all = (0..images.len()).collect();
    let closest_first = [
        named(|name, wanted| name == wanted),
        named(is_same_reference),
        named(is_same_tag),
        all,
    ];
    match closest_first.iter().find(|found| !found.is_empty()) {
        None => Err("has no image for this machine".to_owned()),
        Some(found) if is_one_image(found) => Ok(found[0]),
        Some(_) => {
            let names: Vec<_> = images
                .iter()
                .map(|image| image.names.first().map_or("no name", String::as_str))
                .collect();
            let ending = wanted
                .map(|wanted| format!(", and `{wanted}` does not name one of them"))
                .unwrap_or_default();
            Err(format!(
                "holds several images ({}){ending}",
                names.join(", ")
            ))
        }
    }
}

/// Engines add a registry and a tag to a name that has none.
fn is_same_reference(name: &str, wanted: &str) -> bool {
    fn shortest(reference: &str) -> &str {
        let registries = ["docker.io/library/", "docker.io/", "localhost/"];
        let short = registries
            .iter()
            .find_map(|registry| reference.strip_prefix(registry))
            .unwrap_or(reference);
        short.strip_suffix(":latest").unwrap_or(short)
    }
    shortest(name) == shortest(wanted)
}

/// One of the two is a bare tag, and the other ends in it.
fn is_same_tag(name: &str, wanted: &str) -> bool {
    name.ends_with(&format!(":{wanted}")) || wanted.ends_with(&format!(":{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(names: &[&str]) -> Vec<Listed> {
        names
            .iter()
            .map(|&name| Listed {
                names: vec![name.to_owned()],
                key: name.to_owned(),
            })
            .collect()
    }

    #[test]
    fn the_closest_name_wins() {
        let images = listed(&[
            "v1",
            "v2",
            "docker.io/library/app:latest",
            "localhost/app:v3",
            "other:v2",
        ]);
        for (wanted, at) in [
            ("v2", 1),
            ("shop:v1", 0),
            ("app", 2),
            ("app:v3", 3),
            ("v3", 3),
            ("other:v2", 4),
        ] {
            assert_eq!(choose(&images, Some(wanted)), Ok(at), "{wanted}");
        }
    }

    #[test]
    fn only_a_sole_image_needs_no_name() {
        assert_eq!(choose(&listed(&["v1", "v1"]), Some("renamed")), Ok(0));
        for wanted in [None, Some("v2"), Some("c")] {
            assert!(
                choose(&listed(&["a:v2", "b:v2"]), wanted)
                    .unwrap_err()
                    .contains("(a:v2, b:v2)")
            );
        }
    }
}
