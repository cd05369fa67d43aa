# shellcheck shell=sh
# Installs what a project and its tests declare. The project itself is only put on the path, so imports
# always lead to the captured source.
set -e
python3 -m venv .venv
.venv/bin/python - >/tmp/declared.txt <<'PYTHON'
import configparser, glob, os, re, site

for path in sorted(glob.glob("*requirements*.txt") + glob.glob("requirements/*.txt")):
    if re.search(r"^requirements\.txt$|test|dev|base", path):
        lines = open(path).read().splitlines()
        kept = [line for line in lines if not re.match(r"(-e\s*)?\.(\[|/?\s*$)", line)]
        open(path, "w").write("\n".join(kept))
        print("-r", os.path.abspath(path))
if os.path.exists("pyproject.toml"):
    try:
        import tomllib
    except ImportError:
        from pip._vendor import tomli as tomllib
    manifest = tomllib.load(open("pyproject.toml", "rb"))
    project = manifest.get("project", {})
    groups = {**project.get("optional-dependencies", {}), **manifest.get("dependency-groups", {})}
    for_tests = next((groups[name] for name in ("test", "tests", "testing", "dev") if name in groups), [])
    for entry in project.get("dependencies", []) + for_tests:
        if isinstance(entry, str) and not entry.startswith(project.get("name", "") + "["):
            print(entry)
settings = configparser.ConfigParser(interpolation=None)
settings.read("setup.cfg")
print(settings.get("options", "install_requires", fallback=""))
print("pytest")
with open(os.path.join(site.getsitepackages()[0], "proctor.pth"), "w") as paths:
    print(os.path.abspath("src"), os.getcwd(), sep="\n", file=paths)
PYTHON
.venv/bin/python -m pip install --disable-pip-version-check --requirement /tmp/declared.txt
