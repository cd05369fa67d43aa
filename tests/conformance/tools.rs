//! Sandboxes with programs that the test image lacks.

use crate::support::{Ran, World};

pub struct Equipped<'a> {
    world: &'a World,
    flags: Vec<String>,
}

impl<'a> Equipped<'a> {
    /// Where there is an image, the host's programs are copied into it with their libraries.
    pub fn with(world: &'a World, programs: &str) -> Self {
        let mut flags: Vec<_> = world
            .backend()
            .iter()
            .map(|&flag| flag.to_owned())
            .collect();
        if let Some(image) = flags.last_mut() {
            let copy = format!(
                r"for name in {programs}; do cp -L --parents /usr/bin/$name $(ldd /usr/bin/$name | grep -o '/[^ ]*') .; done"
            );
            *image = world.derive_image(&copy, "ENV PATH=/usr/bin:/bin");
        }
        Self { world, flags }
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        let flags = self.flags.iter().map(String::as_str);
        self.world.proctor(
            &["run"]
                .into_iter()
                .chain(flags)
                .chain(arguments.iter().copied())
                .collect::<Vec<_>>(),
        )
    }
}
