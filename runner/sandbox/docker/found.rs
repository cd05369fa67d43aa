//! An image as the engine describes it.

use bollard::models::ImageInspect;

pub struct Found {
    /// What the engine knows it by, which depends on its image store.
    pub id: String,
    /// Only the containerd store has one, and only from API 1.48.
    pub has_descriptor: bool,
    pub os: String,
    pub architecture: String,
    /// `NAME=value`.
    pub variables: Vec<String>,
    pub has_volumes: bool,
    /// The digests of its uncompressed layers.
    pub layers: Vec<String>,
}

impl Found {
    pub fn of(image: ImageInspect) -> Option<Self> {
        let config = image.config.unwrap_or_default();
        Some(Self {
            id: image.id?,
            has_descriptor: image.descriptor.is_some(),
            os: image.os.unwrap_or_default(),
            architecture: image.architecture.unwrap_or_default(),
            variables: config.env.unwrap_or_default(),
            has_volumes: config.volumes.is_some_and(|volumes| !volumes.is_empty()),
            layers: image
                .root_fs
                .and_then(|root| root.layers)
                .unwrap_or_default(),
        })
    }

    pub fn platform(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}
