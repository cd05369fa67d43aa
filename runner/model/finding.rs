//! Remarks on a result. A finding can warn or lower a verdict; nothing raises one.

use serde::{Deserialize, Serialize};

use super::named_enum;

named_enum! {
    FindingCode {
        SourceModified = "source_modified",
        WritesUnknown = "writes_unknown",
        TooFewTests = "too_few_tests",
        ReportDisagrees = "report_disagrees",
        RunnerUnfinished = "runner_unfinished",
        FlakyTests = "flaky_tests",
        PassesOnBase = "passes_on_base",
        NothingChanged = "nothing_changed",
        ProtectedPathChanged = "protected_path_changed",
        BaseNotMeasured = "base_not_measured",
        NetworkUnenforced = "network_unenforced",
        CannotFail = "cannot_fail",
        CommandNotFound = "command_not_found",
        WriteRefused = "write_refused",
        OutOfMemory = "out_of_memory",
        OutOfDisk = "out_of_disk",
        EarlierAttemptFailed = "earlier_attempt_failed",
        CrlfLineEnds = "crlf_line_ends",
        FilesWithheld = "files_withheld",
        IgnoredFiles = "ignored_files",
        EmptyFolders = "empty_folders",
        CrossDevice = "cross_device",
        DependenciesMissing = "dependencies_missing",
        NetworkAttempted = "network_attempted",
        ArtifactsOmitted = "artifacts_omitted",
    }
}

named_enum! {
    Effect {
        Warns = "warns",
        Lowers = "lowers",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Finding {
    pub code: FindingCode,
    pub check: Option<usize>,
    pub effect: Effect,
    pub message: String,
}

impl Finding {
    pub fn new(code: FindingCode, check: usize, message: impl Into<String>) -> Self {
        let effect = match code {
            FindingCode::SourceModified
            | FindingCode::WritesUnknown
            | FindingCode::TooFewTests
            | FindingCode::ReportDisagrees
            | FindingCode::RunnerUnfinished
            | FindingCode::PassesOnBase => Effect::Lowers,
            _ => Effect::Warns,
        };
        Self {
            code,
            check: Some(check),
            effect,
            message: message.into(),
        }
    }
}
