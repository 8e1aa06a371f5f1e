"""Boards for `profile --host`: one real sshd on loopback, with its own keys and configuration, under several names."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
BUSYBOX_TOOLS = ["sh", "cat", "chmod", "mktemp", "rm", "sleep", "tar", "touch", "uname"]


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Boards:
    """`environment` gives a command an ssh whose configuration leads every name to loopback."""

    def __init__(self, folder, port, closed_port):
        self.folder, self.temporary = folder, folder / "board tmp"
        self.temporary.mkdir()
        for key in ("server_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text("board " + (folder / "server_key.pub").read_text())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/server_key\nAuthorizedKeysFile {folder}/user_key.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\n"
            f'DisableForwarding yes\nAcceptEnv BOARD\nSetEnv HOME={folder} "TMPDIR={self.temporary}"\n'
            f"ForceCommand exec {folder}/login\n"
        )
        write_program(
            folder / "login",
            f"echo Welcome\nexport SESSION=$PPID PATH={folder}/boards/$BOARD\n"
            'test "$BOARD" = busybox || PATH=$PATH:/usr/bin:/bin\neval "$SSH_ORIGINAL_COMMAND"',
        )
        self.common = (
            f"Host down\n Port {closed_port}\nHost *\n HostName 127.0.0.1\n Port {port}\n User {getpass.getuser()}\n"
            f" IdentityFile {folder}/user_key\n IdentitiesOnly yes\n IdentityAgent none\n BatchMode yes\n"
            f" HostKeyAlias board\n UserKnownHostsFile {folder}/known_hosts\n GlobalKnownHostsFile none\n"
            " KexAlgorithms curve25519-sha256\n"
        )
        self.names = set()
        self.add("plain")
        write_program(folder / "bin/ssh", f'exec {shutil.which("ssh")} -F {folder}/ssh_config "$@"')
        self.environment = {**os.environ, "PATH": f"{folder}/bin:{os.environ['PATH']}"}

    def add(self, name, **programs):
        """A board whose PATH starts with these shell scripts. They find their connection's process in $SESSION."""
        self.names.add(name)
        for program, script in programs.items():
            write_program(self.folder / "boards" / name / program, script)
        hosts = "".join(f"Host {each}\n SetEnv BOARD={each}\n" for each in self.names)
        (self.folder / "ssh_config").write_text(hosts + self.common)
        return name

    def add_machine(self, machine):
        return self.add(machine, uname=f'test "$1" = -s && echo Linux || echo {shlex.quote(machine)}')

    def add_busybox(self):
        """A board with nothing but BusyBox."""
        busybox = shutil.which("busybox") or pytest.skip("BusyBox is not installed")
        (self.folder / "boards/busybox").mkdir(parents=True)
        for tool in BUSYBOX_TOOLS:
            (self.folder / "boards/busybox" / tool).symlink_to(busybox)
        return self.add("busybox")

    def is_clean(self):
        return not any(self.temporary.iterdir())


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serve(folder):
    if not SSHD:
        pytest.skip("sshd is not installed")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # as root it insists on this empty folder
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        boards = Boards(folder, port, closed.getsockname()[1])
        with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", folder / "sshd.log"]) as server:
            try:
                wait_until(lambda: server.poll() is not None or _listens(port))
                assert server.poll() is None, (folder / "sshd.log").read_text()
                yield boards
            finally:
                server.terminate()
