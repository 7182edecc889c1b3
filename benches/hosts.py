"""`--hosts` beside GNU parallel and plain ssh, against an sshd of our own on loopback that cannot see the inputs."""

import asyncio
import contextlib
import os
import pathlib
import re
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator

from rig import CORES, NODE, SCRATCH, race, run, show, timed

SSH, WORK = SCRATCH / "ssh", SCRATCH / "work"
DELAY = 0.02


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Each read arrives DELAY later, whatever else is on its way."""
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 18):
            loop.call_later(DELAY, writer.write, data)
    loop.call_later(DELAY, writer.close)


async def relay(port: int, to: int) -> None:
    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", to)
        await asyncio.gather(pass_on(reader, far_writer), pass_on(far_reader, writer))

    await (await asyncio.start_server(join, "127.0.0.1", port)).serve_forever()


@contextlib.contextmanager
def sshd() -> Iterator[None]:
    """Its hosts are `near`; `master`, which has a ControlMaster; and `far`, which is behind the delay."""
    port, delayed = free_port(), free_port()
    for folder in (SSH / "home", SSH / "hidden", WORK):
        folder.mkdir(parents=True)
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", SSH / key)
    (SSH / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {SSH}/host\nAuthorizedKeysFile {SSH}/user.pub\nStrictModes no\n"
        f"PidFile none\nPermitUserRC no\nSetEnv HOME={SSH}/home\n"
    )
    (SSH / "config").write_text(
        f"Host master\nControlMaster auto\nControlPath {SSH}/master\nControlPersist 60\nHost far\nPort {delayed}\n"
        f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {SSH}/user\nUserKnownHostsFile {SSH}/known\n"
        "StrictHostKeyChecking accept-new\nLogLevel ERROR\n"
    )
    apart = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.getuid() else [])]
    serve = f"mount --bind {SSH}/hidden {WORK} && exec /usr/sbin/sshd -D -f {SSH}/sshd_config"
    threading.Thread(target=asyncio.run, args=[relay(delayed, port)], daemon=True).start()
    with subprocess.Popen([*apart, "sh", "-c", serve]) as server:
        try:
            while subprocess.call(["ssh", "-q", "-F", SSH / "config", "near", "true"]):
                assert server.poll() is None, "sshd has not started"
            yield
        finally:
            subprocess.call(["ssh", "-q", "-F", SSH / "config", "-O", "exit", "master"])
            server.terminate()


def seconds(line: str) -> float:
    """Of a shell line, which starts with no outputs."""
    shutil.rmtree(WORK / "out", ignore_errors=True)
    (WORK / "out").mkdir()
    return float(timed("bash", "-c", line, cwd=WORK)())


def commands(ours: str, ssh: str) -> None:
    parallel = f"parallel --will-cite -j{CORES} -S '{ssh} master' --wd {WORK}"
    mine, theirs = race(
        lambda: seconds(f"seq 10000 | {ours} near --map /bin/true") / 10000,
        lambda: seconds(f"seq 300 | {parallel} /bin/true") / 300,
        times=3,
    )
    work = "`/bin/true`, against GNU parallel with a ControlMaster"
    show(work, f"{1 / mine:,.0f} a second; {1 / theirs:.0f}", theirs / mine, "20 or more")

    def copying(line: str, count: int) -> float:
        took = seconds(f"ls in/* | head -{count} | {line} 'cp {{}} out/{{/}}'")
        assert all(file.read_bytes() == (WORK / "in" / file.name).read_bytes() for file in (WORK / "out").iterdir())
        assert len(list((WORK / "out").iterdir())) == count
        return took / count

    # GNU parallel does not make the output's folder, and would remove it once it was empty.
    (SSH / "hidden" / "out" / "kept").mkdir(parents=True)
    (SSH / "hidden" / "in" / "kept").mkdir(parents=True)
    mine, theirs = race(
        lambda: copying(f"{ours} near --map", 5000),
        lambda: copying(f"{parallel} --trc 'out/{{/}}'", 100),
        times=3,
    )
    work = "A file of 10 KB sent and one returned, against its `--trc`"
    show(work, f"{1 / mine:,.0f} a second; {1 / theirs:.0f}", theirs / mine, "30 or more")


def large(ours: str, ssh: str) -> None:
    with (WORK / "large").open("wb") as file:
        file.writelines([os.urandom(1_000_000)] * 2000)
    peaks = SSH / "peaks"
    mine, piped, stored = race(
        lambda: seconds(f"{ours} near large --map ': {{}}; grep VmHWM /proc/$PPID/status' > {peaks}"),
        lambda: seconds(f"{ssh} near 'cat > /dev/null' < large"),
        lambda: seconds(f"{ssh} near 'cat > {WORK}/copy; rm {WORK}/copy' < large"),
        times=9,
    )
    for name, theirs, target in [("cat > /dev/null", piped, "0.8 or more"), ("cat > FILE; rm FILE", stored, "")]:
        show(f"A 2 GB input, against `ssh host '{name}'`", f"{mine:.1f} s; {theirs:.1f} s", theirs / mine, target)
    seconds(f"/usr/bin/time -ao {peaks} -f %M {ours} near large --map true")
    node, here = (int(kilobytes) * 1024 / 1e6 for kilobytes in re.findall(r"\d+", peaks.read_text()))
    show("The memory for it", f"`run` {here:.0f} MB; the node {node:.0f} MB", target="under 64 MB")
    (WORK / "large").unlink()


def latency(ours: str, ssh: str) -> None:
    mine, theirs = race(lambda: seconds(f"{ours} near --map true ::: 1"), lambda: seconds(f"{ssh} near true"), times=15)
    work = "One command on a host that has our binary, over `ssh host true`"
    show(work, f"{mine * 1e3:.0f} ms; {theirs * 1e3:.0f} ms", mine / theirs, "1.5 or less")

    task = "s=$EPOCHREALTIME; sleep 0.1; cp {} out/{/}; echo $s $EPOCHREALTIME"
    seconds(f"ls in/* | head -400 | {ours} far --map '{task}' > {SSH}/times")
    spans = [[float(word) for word in line.split()] for line in (SSH / "times").read_text().splitlines()]
    whole = max(end for _, end in spans) - min(start for start, _ in spans)
    busy = sum(end - start for start, end in spans) / whole / CORES
    work = "400 tasks of 100 ms, each with a file each way, behind 20 ms of delay each way"
    show(work, f"the threads are {busy:.1%} busy from the first start to the last end", target="over 90%")


def main() -> None:
    with contextlib.suppress(PermissionError):
        pathlib.Path("/run/sshd").mkdir(exist_ok=True)
    with sshd():
        (WORK / "in").mkdir()
        for number in range(5000):
            (WORK / "in" / str(number)).write_bytes(os.urandom(10_000))
        ssh = f"ssh -F {SSH}/config"
        ours = f"{NODE} run --ssh '{ssh}' -j {CORES} --hosts"
        seconds(f"{ours} near --map true ::: 1")
        for section in (commands, large, latency):
            section(ours, ssh)


main()
