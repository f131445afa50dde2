import subprocess
import sys
from contextlib import closing

from service.store import process_dir


def test_a_process_is_known_to_be_dead_by_its_lock_and_its_files_are_removed(tmp_path):
    script = (
        "import pathlib, sys; from service.store.process_dir import ProcessDir\n"
        "process_dir = ProcessDir(pathlib.Path(sys.argv[1]))\n"
        "with process_dir.scratch(): print(process_dir.id, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as other:
        other_id = other.stdout.readline().strip()
        with closing(process_dir.ProcessDir(tmp_path)) as own:
            assert not any(map(own.has_died, [own.id, other_id, "on-another-machine"]))
            assert list(tmp_path.rglob(f"{other_id}/*"))
            other.kill()
            other.wait()
            assert own.has_died(other_id)
            own.tidy()
            assert not list(tmp_path.rglob(f"{other_id}*"))
            assert process_dir.is_in_use(tmp_path)
    assert not process_dir.is_in_use(tmp_path)
