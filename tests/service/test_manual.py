"""Runs the examples in the manual, as they are written there, against a real server.

A `sh` block runs if it starts with `curl` or `boundwise`, and every `python` block does. A `text` block that follows
one is what it must print, with `…` for what is left out. Figures may differ, as they may on another CPU.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from boundwise import Client
from tests.service.harness import PENGUINS, ROOT, Site

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?", re.M | re.S)
RUNNABLE = re.compile(r"curl|boundwise (?!serve|worker|migrate|backup|restore)")
NOT_HERE = re.compile(r"scripts/|\b(git|docker|pip) ")
FAILURE = re.compile(r'"status": ?(?:[45]\d\d|"failed"|"cancelled"|"queued"|"running")')
QUIET_CURL = 'curl() { command curl --silent --show-error --noproxy "*" "$@"; echo; }\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The pages share it, so each uses names of its own."""
    with closing(Site(tmp_path_factory.mktemp("manual"))) as site:
        yield site.serve().base_url.netloc.decode()


def shape(text):
    return re.sub(r"\d+(\.\d+)?", "0", " ".join(text.split()))


def run_shell(script):
    command = ["bash", "-euo", "pipefail", "-c", QUIET_CURL + script]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/client.md"])
def test_the_examples_work(page, server, tmp_path, monkeypatch, capsys):
    shutil.copytree(PENGUINS.parent, tmp_path / PENGUINS.parent.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("BOUNDWISE_URL", server)
    monkeypatch.delenv("BOUNDWISE_KEY", raising=False)
    text = re.sub(r"(localhost|127\.0\.0\.1):8000", server, (ROOT / page).read_text())
    names, ran = {}, 0
    try:
        for language, code, promised in BLOCK.findall(text):
            if language == "python":
                exec(compile(code, page, "exec"), names)
                printed = capsys.readouterr().out
            elif language == "sh" and RUNNABLE.match(code) and not NOT_HERE.search(code):
                # A busy machine may need longer than a reader's does.
                printed = run_shell(re.sub(r"\bwait=\d+", "wait=500", code))
            else:
                continue
            ran += 1
            assert bool(FAILURE.search(printed)) == ('"code":' in promised), f"{code}\n{printed}"
            for piece in re.split("[…\n]", promised):
                assert shape(piece) in shape(printed), f"{code}\n{printed}"
    finally:
        for client in names.values():
            if isinstance(client, Client):
                client.close()
    assert ran
