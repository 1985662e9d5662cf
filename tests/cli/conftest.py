import shlex
from types import SimpleNamespace

import pytest

from gapfit.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        try:
            main(shlex.split(command))
            ended = 0
        except SystemExit as stop:
            ended = stop.code
        out, err = capsys.readouterr()
        assert ended == code, err
        return SimpleNamespace(out=out, err=err)

    return run
