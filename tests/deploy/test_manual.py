"""The setup pages show the same files that the tests run."""

import re

import pytest

from filterd.config.settings import Settings
from filterd.config.yaml_file import read_yaml
from testkit.programs import ROOT

DEPLOY_FILES = sorted(path for name in ("postfix", "exim", "sieve") for path in (ROOT / "deploy" / name).iterdir())


@pytest.mark.parametrize("path", DEPLOY_FILES, ids=lambda path: path.name)
def test_each_shipped_file_is_on_a_page(path):
    pages = [ROOT / f"docs/{name}.md" for name in ("postfix", "milter", "exim", "sieve")]
    assert any(path.read_text() in page.read_text() for page in pages)


@pytest.mark.parametrize("page", ["policy", "configuration"])
def test_the_sample_settings_are_valid(page, tmp_path):
    [sample] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text())
    (tmp_path / "filterd.yaml").write_text(sample)
    assert read_yaml(tmp_path / "filterd.yaml", Settings).policy != Settings().policy
