use std::io::{Read as _, repeat};

use super::super::{MAX_CASES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES};
use super::*;

fn suite(cases: &str) -> Counted {
    reported(&format!("<testsuite>{cases}</testsuite>"))
}

#[test]
fn a_test_ends_as_its_children_say() {
    for (children, expected) in [
        ("<system-out>&lt;failure/></system-out>", (1, 0, 0)),
        (
            "<flakyFailure/><flakyError><stackTrace>x</stackTrace></flakyError>",
            (1, 0, 0),
        ),
        ("<failure/><rerunFailure/><error/>", (0, 1, 0)),
        ("<error/><skipped/>", (0, 1, 0)),
        ("<skipped/><failure/>", (0, 1, 0)),
        ("<skipped/>", (0, 0, 1)),
    ] {
        assert_eq!(
            numbers(&suite(&format!("<testcase name='a'>{children}</testcase>"))),
            expected,
            "{children}"
        );
    }
}

#[test]
fn the_cases_are_counted_and_a_header_can_only_claim_more_failures() {
    for (xml, expected, claimed) in [
        ("<testsuite tests='9'/>", (0, 0, 0), 0),
        (
            "<testsuite failures='2'><testcase><failure/><failure/></testcase></testsuite>",
            (0, 1, 0),
            0,
        ),
        (
            "<testsuite failures='0'><testcase><failure/></testcase></testsuite>",
            (0, 1, 0),
            0,
        ),
        (
            "<testsuite failures='1' errors='1'><testcase><failure/></testcase></testsuite>",
            (0, 1, 0),
            0,
        ),
        (
            "<testsuite failures='3'><testcase><failure/></testcase></testsuite>",
            (0, 1, 0),
            2,
        ),
        (
            "<testsuites errors='2'><testsuite errors='1' failures='1'><testcase/></testsuite></testsuites>",
            (1, 0, 0),
            2,
        ),
        (
            "<testsuite errors='1'><error message='no database'/></testsuite>",
            (0, 1, 0),
            0,
        ),
        (
            "<testsuite failures='1'><testcase><skipped type='todo'/><failure/></testcase></testsuite>",
            (0, 0, 1),
            0,
        ),
    ] {
        let counted = reported(xml);
        assert_eq!(
            (numbers(&counted), counted.claimed_failures),
            (expected, claimed),
            "{xml}"
        );
    }
}

#[test]
fn two_cases_of_one_name_are_two_tests_unless_the_runner_reruns_that_way() {
    let counted = suite("<testcase name='a'><failure/></testcase><testcase name='a'/>");
    assert_eq!((numbers(&counted), counted.flaky.len()), ((1, 1, 0), 0));
    let counted = reported(
        "<testsuite name='pytest'><testcase name='a'><failure/></testcase><testcase name='a'/></testsuite>",
    );
    assert_eq!(numbers(&counted), (0, 1, 0));
}

#[test]
fn encodings_give_the_same_names() {
    let xml = "<testsuite><testcase name='café'/></testsuite>";
    let marked = format!("\u{feff}<?xml version='1.0'?>{xml}");
    let latin1 = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{xml}");
    for bytes in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        latin1
            .chars()
            .map(|letter| u8::try_from(letter).unwrap())
            .collect(),
        marked.into_bytes(),
    ] {
        assert_eq!(
            names(&read_junit(bytes.as_slice()).unwrap(), Status::Passed),
            ["café"]
        );
    }
}

#[test]
fn characters_survive_the_ends_of_chunks() {
    let name = "🛒".repeat(99);
    let xml = format!(
        "<testsuite>{}</testsuite>",
        format!("<testcase name='{name}'/>").repeat(900)
    );
    for bytes in [
        xml.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        xml.into_bytes(),
    ] {
        assert_eq!(
            names(&read_junit(bytes.as_slice()).unwrap(), Status::Passed),
            [name.as_str(); 900]
        );
    }
}

#[test]
fn messages_are_plain_text_and_declared_entities_stay_unexpanded() {
    let counted = reported(
        "<!DOCTYPE testsuite [<!ENTITY big 'expanded'>]><testsuite><testcase name='a &amp; &#233;&big;'>\
         <failure>\x1b[31m1 &lt; 2\0&#27;[0m <![CDATA[<b>&amp;]]> & &big;</failure></testcase></testsuite>",
    );
    assert_eq!(message(&counted, "a & é&big;"), "1 < 2 <b>&amp; & &big;");
}

#[test]
fn a_bad_report_is_refused_with_its_line_and_cause() {
    let deep = "<testsuite>".repeat(1_000);
    for (xml, expected) in [
        ("", "line 1: the report is empty"),
        (
            "<testsuite>\n\n<testcase>",
            "line 3: the element testcase is never closed",
        ),
        (
            "<testsuite>\n<testcase name='a",
            "line 2: the report is cut off",
        ),
        (
            "<testsuite><testcase>\n</testsuite>",
            "line 2: testsuite is closed while the element testcase from line 1",
        ),
        ("<html/>", "the root element is html"),
        (
            "{\"tests\": 3}",
            "line 1: there is text outside any element",
        ),
        (
            "<testsuite failures='many'/>",
            "line 1: failures=\"many\" is not a count",
        ),
        (&deep, "line 1: elements are nested more than 100 deep"),
    ] {
        let error = read_junit(xml.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn an_endless_text_or_attribute_is_refused() {
    for start in ["<testsuite>", "<testsuite name='"] {
        let error = read_junit(start.as_bytes().chain(repeat(b'x')))
            .unwrap_err()
            .to_string();
        assert_eq!(error, "line 1: one tag or text is larger than 16 MiB");
    }
}

#[test]
fn bounds_keep_the_counts_and_the_failures() {
    let long = "é".repeat(2_000);
    let failure = format!("<testcase name='{long}'><failure message='{long}'/></testcase>");
    let mut counted = suite(&("<testcase/>".repeat(MAX_CASES + 5) + &failure));
    counted.add(suite(&failure));
    counted.trim();
    assert_eq!(
        (numbers(&counted), counted.cases.len()),
        ((MAX_CASES as u64 + 5, 2, 0), MAX_CASES)
    );
    assert_eq!(
        names(&counted, Status::Failed),
        [&long[..MAX_NAME_BYTES]; 2]
    );
    assert_eq!(
        message(&counted, &long[..MAX_NAME_BYTES]).len(),
        MAX_MESSAGE_BYTES
    );
}
