"""The launcher prefix, through a real ssh client and a real sshd that listens on loopback for this test alone."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.editor.conftest import CACHE
from tests.support import ROOT, tile_lint
from tile_lsp.run.client import Runner
from tile_lsp.run.job import Job

SEARCHED = f"{os.environ.get('PATH', '')}:/usr/sbin:{CACHE}/sshd/bin"
SSH, SSHD, KEYGEN = (shutil.which(name, path=SEARCHED) for name in ("ssh", "sshd", "ssh-keygen"))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    if not (SSH and SSHD and KEYGEN):
        pytest.skip("OpenSSH is not installed: run scripts/install-sshd")
    folder = tmp_path_factory.mktemp("sshd")
    for key in ("host", "user"):
        subprocess.run([KEYGEN, "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        f"AuthenticationMethods publickey\nStrictModes no\nSetEnv PYTHONPATH={ROOT}:{ROOT}/compiler\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # as root, it insists on this empty folder
    with open(folder / "log", "w") as log:
        server = subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "config"], stderr=log)
    try:
        eventually(lambda: server.poll() is not None or "listening" in (folder / "log").read_text())
        assert server.poll() is None, (folder / "log").read_text()
        options = (f"UserKnownHostsFile={folder}/known", "BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none")
        identity = ("-i", str(folder / "user"), "-p", str(port), f"{getpass.getuser()}@127.0.0.1")
        yield [SSH, "-F", "none", *(f"-o{option}" for option in options), *identity]
    finally:
        server.terminate()
        server.wait()


def test_the_file_its_modules_and_its_tensors_travel(ssh, scale, tmp_path):
    project = tmp_path / "a $(project) of mine"
    project.mkdir()
    (project / "constants.py").write_text("FACTOR = 5.0")
    (project / "k.py").write_text("from constants import FACTOR\n" + scale.read_text().replace("3.0", "FACTOR"))
    np.savez(project / "in.npz", x=np.ones((3, 96)))
    remote = ("--launcher", shlex.join(ssh), "--python", sys.executable, "--device", "cpu", "--reference", "right")
    result = tile_lint("run", "k.py", *remote, "--inputs", "in.npz", "--save", "out.npz", cwd=project)
    assert result.returncode == 0 and "matches `right`" in result.stdout, result.stdout + result.stderr
    np.testing.assert_array_equal(np.load(project / "out.npz")["y"], np.full((3, 96), 5))


def test_cancelling_ends_the_far_process(ssh, spin, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho a login banner\necho $$ > {tmp_path}/pid\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with Runner(ssh, str(python)) as runner:
        report = runner.run(Job(str(spin), device="cpu"), lambda step: "interpreter" in step and runner.cancel())
    assert report.cancelled and report.path == str(spin)
    pid = (tmp_path / "pid").read_text().strip()
    eventually(lambda: subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout[:1] in b"Z")


def test_a_far_machine_without_tile_lint_is_explained(ssh, scale):
    with Runner(ssh, "/no/such/python") as runner:
        message = runner.run(Job(str(scale))).failure.message
    assert "/no/such/python" in message and "needs tile-lint" in message
