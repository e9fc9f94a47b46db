import pytest

from tile_lsp.workspace import settings


def configure(project, text, folder="."):
    project.write(f"{folder}/pyproject.toml", "[tool.tile-lint]\n" + text)


def test_select_ignore_and_the_command_line(project):
    project.write("a.py", project.bad)
    configure(project, 'ignore = ["rank-mismatch"]')
    assert project.found() == []
    assert project.found("--select", "rank-mismatch") == [("a.py", 13, "rank-mismatch")]
    configure(project, 'select = ["ascend"]')
    assert project.found() == []
    configure(project, 'select = ["ALL"]')
    assert project.found() == [("a.py", 13, "rank-mismatch")]
    assert project.found("--ignore", "rank-mismatch,unknown-api") == []


def test_severity_decides_the_exit_status(project):
    project.write("a.py", project.bad)
    configure(project, 'severity = { rank-mismatch = "warning" }')
    assert project() == 1
    assert "warning[rank-mismatch]" in project.out
    configure(project, 'severity = { rank-mismatch = "hint" }')
    assert project("--hints") == 0
    assert "hint[rank-mismatch]" in project.out


def test_per_file_ignores_and_exclude(project):
    for name in ("a.py", "tests/b.py", "old/c.py"):
        project.write(name, project.bad)
    configure(project, 'exclude = ["old"]\nper-file-ignores = { "tests/*" = ["rank-mismatch"] }')
    assert [path for path, _, _ in project.found()] == ["a.py"]
    assert len(project.found("old/c.py")) == 1
    assert project.found("old/c.py", "--force-exclude") == []


def test_nearest_section_wins(project):
    configure(project, 'ignore = ["rank-mismatch"]')
    configure(project, "", "strict")
    project.write("plain/pyproject.toml", "[project]\nname = 'plain'\n")
    for folder in ("strict", "plain"):
        project.write(f"{folder}/a.py", project.bad)
    assert [path for path, _, _ in project.found()] == ["strict/a.py"]


def test_arguments_and_target_by_strength(project):
    def used(*words):
        (row,) = project.json("kernels", *words)
        return row["arguments"]["n"], row["target"]

    project.write("a.py", project.good)
    assert used() == ({"value": 256, "source": "default"}, "sm_90a")
    configure(project, 'target = "sm_80"\narguments = { n = 512 }')
    assert used() == ({"value": 512, "source": "settings"}, "sm_80")
    project.write("a.py", project.good.replace("@tilelang", '# <typecheck> n=128, target="sm_89"\n@tilelang'))
    assert used() == ({"value": 128, "source": "typecheck"}, "sm_89")
    assert used("--arg", "n=4*256", "--target", "sm_100a") == ({"value": 1024, "source": "--arg"}, "sm_100a")


def test_source_roots(project):
    project.write("lib/sizes.py", "N = 1 << 20\n")
    project.write("app/a.py", "from sizes import N\n" + project.good.replace("n=256", "n=N"))
    assert project.found() == []
    configure(project, 'src = ["lib"]')
    assert [rule for _, _, rule in project.found()] == ["shared-memory-limit"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("selct = []", "Did you mean `select`?"),
        ('ignore = ["rank-mismach"]', "Did you mean `rank-mismatch`?"),
        ('target = "sm_90"', "Did you mean `sm_90a`?"),
        ('exclude = "old"', "must be a list of strings"),
        ('severity = { rank-mismatch = "fatal" }', '"error", "warning" or "hint"'),
        ('tilelang-version = "new"', "must be a release"),
        ("select = [", "pyproject.toml"),
    ],
)
def test_bad_settings_say_what_is_wrong(project, text, said):
    project.write("a.py", project.good)
    configure(project, text)
    assert project() == 2
    assert said in project.err


@pytest.mark.parametrize(
    ("document", "installed", "wanted"),
    [
        ("", None, ((0, 1, 16), (0, 1, 16))),
        ('[project]\ndependencies = ["tilelang>=0.1.9"]', None, ((0, 1, 9), (0, 1, 16))),
        ('[project]\ndependencies = ["tilelang-extras>=0.1.9"]', None, ((0, 1, 16), (0, 1, 16))),
        ('[project.optional-dependencies]\ngpu = ["tilelang==0.1.7.post3"]', None, ((0, 1, 7), (0, 1, 16))),
        ('[project]\ndependencies = ["tilelang>=0.1.9"]', (0, 1, 13), ((0, 1, 13), (0, 1, 13))),
        ('[tool.tile-lint]\ntilelang-version = "0.1.12"', (0, 1, 13), ((0, 1, 12), (0, 1, 12))),
    ],
)
def test_release(project, monkeypatch, document, installed, wanted):
    monkeypatch.setattr(settings, "installed_release", lambda: installed)
    project.write("pyproject.toml", document)
    loaded = settings.load_settings(str(project.root))
    assert (loaded.oldest_release, loaded.release) == wanted


@pytest.mark.parametrize("command", ["check", "kernels"])
def test_a_misspelt_argument_is_a_wrong_call(project, command):
    project.write("a.py", project.good)
    project.write("b.py", project.good.replace("n=256", "n=256, width=4"))
    for _ in ("fresh", "cached"):
        assert project(command, "--arg", "widht=8") == 2
        assert "Did you mean `width`?" in project.err
        assert project(command, "--arg", "width=8") == 0


def test_a_size_given_at_launch_is_a_known_argument(project):
    project.write("a.py", project.good.replace("def double(n=256):", 'def double(n=T.dynamic("rows")):'))
    project("--arg", "rows=8")
    assert "no kernel has" not in project.err


def test_flags_may_be_written_in_lower_case(project):
    project.write("a.py", project.good.replace("n=256", "n=256, causal=True, kind='sum'"))
    (row,) = project.json("kernels", "--arg", "causal=false")
    assert row["arguments"]["causal"]["value"] is False
    assert row["arguments"]["kind"]["value"] == "sum"
