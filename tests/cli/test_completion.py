import subprocess

import pytest

from filterd import cli
from testkit.programs import require_program


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tr", "train"),
        ("train --mail", "--mail-root"),
        ("train --algorithm fo", "forest"),
        ("train --spam Ju", "Junk"),
        ("model ro", "rollback"),
    ],
)
def test_bash_completes_commands_flags_choices_and_paths(tmp_path, capsys, line, expected):
    assert cli.main(["completion", "bash"]) == 0
    (tmp_path / "Junk").mkdir()
    request = f'COMP_WORDS=(filterd {line}); COMP_CWORD={len(line.split())}; _shtab_filterd; echo "${{COMPREPLY[@]}}"'
    script = f"{capsys.readouterr().out}\n{request}"
    result = subprocess.run([require_program("bash")], input=script, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == [expected]
