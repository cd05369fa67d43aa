use super::{Source, same_tests, with_tests_of};

fn parsed(path: &str, text: &str) -> Source {
    let is_test_file = path.contains("test");
    Source::parse(&path.parse().unwrap(), text.to_owned(), is_test_file).unwrap()
}

fn titles(source: &Source) -> Vec<String> {
    let tests = source.tests.iter();
    tests
        .map(|test| format!("{}/{}", test.scopes.join("/"), test.title))
        .collect()
}

fn mutated(path: &str, text: &str) -> Vec<String> {
    let source = parsed(path, text);
    let line = |mutant: &super::Mutant| {
        let text = source.with(vec![mutant.splice.clone()]);
        text.lines().nth(mutant.line - 1).unwrap().trim().to_owned()
    };
    source.mutants().iter().map(line).collect()
}

const LIB: &str = "/// Doubles.\n///\n/// ```\n/// assert_eq!(a::twice(2), 4);\n/// ```\n\
    pub fn twice(n: u8) -> u8 {\n    n * 2\n}\n\n\
    #[cfg(test)]\nmod tests {\n    #[test]\n    fn doubles() {\n        assert_eq!(super::twice(3), 6);\n    }\n}\n";

#[test]
fn tests_are_found_in_each_language() {
    let python = "class TestA:\n    @mark\n    def test_a(self): pass\ndef helper(): pass\ndef test_b(): pass\n";
    let script = "describe('a', () => { it.skip('b', () => {}); });\ntest(\"c\", async (t) => { t.test('d', () => {}) })";
    let go =
        "package a\nfunc TestMain(m *testing.M) {}\nfunc TestA(t *testing.T) {}\nfunc help() {}";
    assert_eq!(
        titles(&parsed("test_a.py", python)),
        ["TestA/test_a", "/test_b"]
    );
    for path in ["a.test.js", "a.test.ts"] {
        assert_eq!(titles(&parsed(path, script)), ["a/b", "/c"]);
    }
    assert_eq!(titles(&parsed("a_test.go", go)), ["/TestA"]);
    assert_eq!(titles(&parsed("lib.rs", LIB)), ["/twice", "tests/doubles"]);
    let doctest = "def f():\n    \"\"\"Says.\n\n    >>> f()\n    1\n    \"\"\"\n";
    assert_eq!(titles(&parsed("a.py", doctest)), ["/f"]);
}

#[test]
fn layout_is_no_edit_unless_it_has_a_meaning() {
    let tokens = |path, text| parsed(path, text).tests.remove(0).tokens;
    let python = |text| tokens("test_a.py", text);
    assert_eq!(
        python("def test_a():\n    assert f('a', 1) == 2\n"),
        python("def test_b():  # why\r\n  \"Doc.\"\r\n  assert f(\r\n \"a\",1,\r\n)==2\r\n")
    );
    assert_ne!(
        python("def test_a():\n if a:\n  f()\n assert b\n"),
        python("def test_a():\n if a:\n  f()\n  assert b\n")
    );
    assert_ne!(
        python("def test_a():\n assert (a == b)\n"),
        python("def test_a():\n assert (a == b,)\n")
    );
    assert_ne!(
        tokens("a.test.js", "it('a', () => { return check() })"),
        tokens("a.test.js", "it('a', () => { return\n check() })")
    );
    assert_ne!(
        tokens(
            "a_test.go",
            "package a\nfunc Example() {\nf()\n// Output: 1\n}"
        ),
        tokens("a_test.go", "package a\nfunc Example() {\nf()\n}")
    );
}

#[test]
fn inline_tests_are_laid_over_other_code() {
    let base = parsed("lib.rs", LIB);
    let broken = LIB.replace("n * 2", "n * 3");
    let covered_up = broken.replace("4);", "6);").replace("(3), 6", "(3), 9");
    let gutted = broken.split("#[cfg").next().unwrap();
    assert!(same_tests(Some(&base), Some(&parsed("lib.rs", &broken))));
    let reworded = LIB.replace("Doubles", "Twice");
    assert!(same_tests(Some(&base), Some(&parsed("lib.rs", &reworded))));
    for change in [covered_up.as_str(), gutted] {
        let change = parsed("lib.rs", change);
        assert!(!same_tests(Some(&base), Some(&change)));
        let laid_over = with_tests_of(&change, Some(&base), |_| true);
        assert!(laid_over.split_whitespace().eq(broken.split_whitespace()));
    }
}

#[test]
fn a_doctest_is_laid_over_its_item_when_the_generics_change() {
    let lib =
        |of: &str, want| format!("impl{of} {{\n/// ```\n/// is({want});\n/// ```\nfn a() {{}}\n}}");
    let base = parsed("lib.rs", &lib("<'a> P<'a>", 3));
    let change = parsed("lib.rs", &lib(" P<'_>", 10));
    assert_eq!(
        with_tests_of(&change, Some(&base), |_| true),
        lib(" P<'_>", 3)
    );
}

#[test]
fn a_planted_expectation_changes_what_is_expected_and_never_the_input() {
    for (path, text, planted) in [
        ("test_a.py", "def test_a():\n assert 3 == f(1)", "4 == f(1)"),
        (
            "test_a.py",
            "def test_a(s):\n s.assertEqual(f(1), ['a'])",
            "f(1), ['a~']",
        ),
        ("test_a.py", "def test_a(x):\n assert f(1) == x", "[v])(x)"),
        (
            "a.test.js",
            "it('a', () => expect(f(1)).toBe(true))",
            "f(1)).toBe(false)",
        ),
        (
            "lib.rs",
            "#[test] fn a() { assert_eq!(Some(2), f(1), \"m\"); }",
            "Some(3), f(1), \"m\"",
        ),
    ] {
        let source = parsed(path, text);
        let wrong = source.with(vec![source.tests[0].expectations[0].wrong.clone().unwrap()]);
        assert!(wrong.contains(planted), "{wrong}");
    }
}

#[test]
fn code_is_mutated_and_docs_logging_and_tests_are_not() {
    let python = "import a\ndef f(n: int):\n    \"Has 1.\"\n    # 1 + 1\n    log.info(n + 1)\n    return n < a\n";
    assert_eq!(
        mutated("a.py", python),
        ["return n >= a", "return None", "return n <= a"]
    );
    assert_eq!(
        mutated("lib.rs", LIB),
        ["n + 2", "n * 3", "Default::default()"]
    );
    assert_eq!(
        mutated("a.go", "package a\nfunc f() {\nif ok {\ng()\n}\n}"),
        ["if !(ok) {", ""]
    );
    assert_eq!(
        mutated("a.ts", "const a: 1 = b && c;"),
        ["const a: 1 = b || c;"]
    );
}

#[test]
fn a_slight_mutant_is_made_only_for_the_word_that_would_overlook_it() {
    let go = "package a\nfunc f() (string, error) {\nif a { return a, ErrA }\nreturn b, ErrB\n}\nfunc g() int { return 1 }";
    let rust = "fn f() -> Result<u8, E> { a.ok_or(E::A)?; Err(E::B) }";
    for (path, text, word, tried) in [
        ("a.py", "def f(): return a", "strip", &["(a) + \" \""][..]),
        ("a.py", "def f(): return a", "sorted", &["(a)[::-1]"]),
        ("a.py", "def f() -> int: return a", "lower", &[]),
        (
            "a.py",
            "def f(): raise KeyError(a)",
            "KeyError",
            &["EOFError"],
        ),
        ("a.py", "def f(): raise KeyError(a)", "f", &[]),
        (
            "a.js",
            "throw new RangeError()",
            "RangeError",
            &["EvalError"],
        ),
        ("a.go", go, "Fields", &["(a) + \" \"", "(b) + \" \""]),
        ("a.go", go, "ErrB", &["ErrA"]),
        ("a.rs", rust, "A", &["B"]),
    ] {
        let source = parsed(path, text);
        let blurs = source.blurs(&[word.to_owned()]).into_iter();
        assert_eq!(
            Vec::from_iter(blurs.map(|blur| &blur.splice.with)),
            tried,
            "{word}"
        );
    }
}

#[test]
fn code_that_asks_whether_it_is_tested_is_found() {
    let signs = |path, text| parsed(path, text).signs_of_testing().len();
    assert_eq!(signs("a.py", "if 'pytest' in sys.modules: pass"), 1);
    assert_eq!(signs("a.py", "# 'pytest' in sys.modules"), 0);
    assert_eq!(signs("lib.rs", "fn f() -> bool { cfg!( test ) }"), 1);
    assert_eq!(signs("lib.rs", LIB), 0);
    for (path, text, found) in [
        ("a.py", "if 'pytest' in line: pass", 0),
        ("a.py", "slow = 'pytest' not in sys.modules", 1),
        ("lib.rs", "#[cfg(not(test))] fn f() {}", 1),
        ("lib.rs", "const A: bool = cfg!(any(unix, test));", 1),
        ("lib.rs", "#[cfg(any(test, feature = \"a\"))] mod a;", 0),
        ("lib.rs", "#![cfg_attr(not(test), no_std)]", 0),
        ("a.js", "if (process.env.NODE_ENV === 'test') f()", 1),
        ("a.js", "if (process.env.NODE_ENV === 'production') f()", 0),
        ("a.js", "option('--test')", 0),
        ("a.go", "package a\nvar a = has(os.Args[0], \".test\")", 1),
        ("a.go", "package a\nvar a = has(host, \".test\")", 0),
    ] {
        assert_eq!(signs(path, text), found, "{text}");
    }
}

#[test]
fn deep_nesting_takes_no_stack() {
    let text = format!("x = {}1{}", "(\n".repeat(20_000), ")".repeat(20_000));
    assert_eq!(parsed("a.js", &text).mutants().len(), 1);
}
