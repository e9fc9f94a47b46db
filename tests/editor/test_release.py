"""Where a project's requirement on TileLang is found, when TileLang is not installed."""

import pytest

from tile_lsp.workspace import settings


@pytest.mark.parametrize(
    ("name", "text", "oldest"),
    [
        ("setup.py", 'setup(install_requires=["torch", "tilelang==0.1.9"])', (0, 1, 9)),
        ("setup.py", '# "tilelang==0.1.9"', (0, 1, 16)),
        ("setup.cfg", "[options]\ninstall_requires =\n    tilelang>=0.1.8\n", (0, 1, 8)),
        ("requirements-gpu.txt", "tilelang==0.1.10  # pinned", (0, 1, 10)),
        ("requirements/cuda.txt", 'tilelang==0.1.11; sys_platform == "linux"', (0, 1, 11)),
        ("library/requirements.txt", "tilelang==0.1.6", (0, 1, 6)),
        ("pyproject.toml", '[project]\nname = "tilelang"\nkeywords = [\n  "tilelang",\n]', (0, 1, 16)),
    ],
)
def test_the_nearest_requirement_counts(tmp_path, monkeypatch, name, text, oldest):
    monkeypatch.setattr(settings, "installed_release", lambda: None)
    for folder in (".git", "requirements", "library/ops"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / name).write_text(text)
    loaded = settings.load_settings(str(tmp_path / "library" / "ops"))
    assert loaded.oldest_release == oldest
    assert str(tmp_path / name) in loaded.files
