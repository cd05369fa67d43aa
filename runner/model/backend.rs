//! The kinds of sandbox, and of workspace in one.

use super::named_enum;

named_enum! {
    BackendKind {
        Native = "native",
        Docker = "docker",
        Kubernetes = "kubernetes",
    }
}

named_enum! {
    WorkspaceMode {
        ReadOnly = "read-only",
        Overlay = "overlay",
    }
}
