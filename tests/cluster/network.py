"""Hosts on one machine. Each has its own network namespace, a veth link to one switch, and its own disk.

This process is on a host too, at `HERE`. Only `disk` differs between hosts: all other paths are like a shared mount.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

HERE = "10.77.0.1"


def obstacle():
    return os.environ.get("PREGEL_NO_CLUSTER", "needs namespaces of its own: run it through tests/cluster/inside")


def call(*words):
    subprocess.run(" ".join(map(str, words)).split(), check=True)


class Host:
    def __init__(self, number, disk):
        self.address, self.port, self._mac = f"10.77.0.{number}", f"port{number}", f"02:00:00:00:00:{number:02x}"
        setup = f"mount -t tmpfs -o size=6g disk {disk} && echo && exec sleep infinity"
        self._holder = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", setup], stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self._mount, self.disk = disk, Path(f"/proc/{self._holder.pid}/root{disk}")
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount", f"--wd={os.getcwd()}"]
        call("ip link add name", self.port, "type veth peer name eth0 address", self._mac, "netns", self._holder.pid)
        call("ip link set", self.port, "master switch up")
        for words in (f"address add {self.address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            call(*self.enter, "ip", words)

    def introduce(self, others):
        """Spares it asking for their hardware addresses. Linux keeps only 1,024 such answers for all hosts together."""
        lines = "".join(f"neighbour add {x.address} lladdr {x._mac} dev eth0 nud permanent\n" for x in others)
        subprocess.run([*self.enter, "ip", "-batch", "-"], input=lines, text=True, check=True)

    def move_in(self):
        """Moves the calling thread into its network."""
        with open(f"/proc/{self._holder.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    def processes(self, marker=""):
        """Those with this text on their command line."""
        own, found = os.readlink(f"/proc/{self._holder.pid}/ns/net"), []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{process.pid}/ns/net") == own and marker in " ".join(process.cmdline()):
                    found += [process] * (process.pid != self._holder.pid)
        return found

    def live_copies(self):
        """Our folders in the local directories of its running executors."""
        roots = set()
        for process in self.processes("pyspark.daemon"):
            with contextlib.suppress(psutil.Error, KeyError):
                roots.update(process.environ()["SPARK_LOCAL_DIRS"].split(","))
        return [path for root in roots for path in (self.disk / Path(root).relative_to(self._mount)).glob("pregel-*")]

    def listeners(self):
        """Addresses and ports."""
        lines = subprocess.check_output([*self.enter, "ss", "-Hltn"], text=True).splitlines()
        return {(host, int(port)) for host, _, port in (line.split()[3].rpartition(":") for line in lines)}

    def connections(self):
        return len(subprocess.check_output([*self.enter, "ss", "-Htn", "state", "established"]).splitlines())

    def bytes_sent(self):
        return psutil.net_io_counters(pernic=True)[self.port].bytes_recv

    def bytes_on_disk(self):
        return shutil.disk_usage(self.disk).used

    def crash(self):
        """Ends its processes and empties its disk."""
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        for folder in self.disk.iterdir():
            shutil.rmtree(folder, ignore_errors=True)

    def close(self):
        self.crash()
        call("ip link delete", self.port)
        self._holder.kill()
        self._holder.communicate()

    def cut(self, inward=True, outward=True):
        """Drops packets without a word."""
        return self._queueing("pfifo limit 0", inward, outward)

    def throttled(self, rate):
        return self._queueing(f"tbf rate {rate} burst 256kb latency 50ms", True, True)

    @contextlib.contextmanager
    def delayed(self, seconds):
        """Each way. Not every kernel has netem, so the link passes through a process."""
        near, far = f"near{self.port}", f"far{self.port}"
        call("ip link add name", near, "up master switch type veth peer name", far)
        call("ip link set", far, "up")
        command = [sys.executable, Path(__file__).with_name("delay_line.py"), self.port, far, str(seconds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as line:
            try:
                line.stdout.readline()
                call("ip link set", self.port, "nomaster")
                yield
            finally:
                line.kill()
                call("ip link delete", near)
                call("ip link set", self.port, "master switch")

    @contextlib.contextmanager
    def full(self):
        """Shrinks the disk to what it holds."""
        filler = self.disk / "filler"
        size = self.bytes_on_disk() + (32 << 20)
        call(*self.enter, f"mount -o remount,size={size}", self._mount)
        try:
            with contextlib.suppress(OSError), filler.open("wb", 0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            yield
        finally:
            filler.unlink(missing_ok=True)
            call(*self.enter, "mount -o remount,size=6g", self._mount)

    @contextlib.contextmanager
    def _queueing(self, discipline, inward, outward):
        with contextlib.ExitStack() as stack:
            for enter, device in [([], self.port)] * inward + [(self.enter, "eth0")] * outward:
                call(*enter, "tc qdisc add dev", device, "root", discipline)
                stack.callback(call, *enter, "tc qdisc delete dev", device, "root")
            yield


@contextlib.contextmanager
def hosts(count, disk):
    assert not obstacle(), obstacle()
    with contextlib.ExitStack() as stack:
        call("ip link add name switch address 02:00:00:00:00:01 up type bridge")
        stack.callback(call, "ip link delete switch")
        call(f"ip address add {HERE}/24 dev switch")
        yield [stack.enter_context(contextlib.closing(Host(2 + number, disk))) for number in range(count)]
