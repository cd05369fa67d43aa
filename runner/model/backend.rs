//! The kinds of sandbox, and of workspace in one.

use super::named_enum;

named_enum! {
    #[derive(Default)]
    BackendKind {
        #[default]
        Native = "native",
        Docker = "docker",
        Kubernetes = "kubernetes",
    }
}

named_enum! {
    #[derive(Default)]
    WorkspaceMode {
        #[default]
        ReadOnly = "read-only",
        Overlay = "overlay",
    }
}
