"""The wheel that scripts/build-wheel makes, installed outside the checkout."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.installed import Installed
from support.paths import ROOT
from support.pythons import interpreter
from support.target import started

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
TOOLCHAIN = Path(os.environ.get("GPUTAP_TOOLCHAIN") or ROOT / "build" / "toolchain")
OLD_GLIBC = TOOLCHAIN / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
MARKED = """#include <gnu/libc-version.h>
#include <gputap.h>
#include <pthread.h>
static void* work(void* nothing) { return gputap_mark(gnu_get_libc_version()), nothing; }
int main(void) {
  pthread_t thread;
  return pthread_create(&thread, 0, work, 0) || pthread_join(thread, 0);
}"""


@pytest.fixture(scope="module")
def wheel():
    if not shutil.which("micromamba"):
        pytest.skip("the wheel's toolchain is installed with micromamba")
    subprocess.run([ROOT / "scripts" / "build-wheel"], check=True)
    (path,) = (ROOT / "dist").glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("with space")).install(wheel)


def test_it_does_the_main_job(installed):
    installed.does_the_main_job()
    built = [c for c in installed.answer("doctor")["checks"] if c["name"].startswith("built with")]
    assert built and all(check["ok"] for check in built)


def test_it_attaches(installed):
    script = "import gputap\nprint(flush=True)\nwhile True: gputap.mark('here'), sum(range(9999))"
    with started(installed.python, "-c", script) as target:
        target.read_line()
        installed.run("gputap", "attach", target.pid, "--duration", "1s", "-d", "attached")
    assert installed.answer("summary", "attached")["marks"]["here"] > 0


def test_it_holds_its_licences_header_and_types(wheel):
    names = "\n".join(zipfile.ZipFile(wheel).namelist())
    for ending in ("/LICENSE", "/THIRD_PARTY_NOTICES.md", "LGPLV3", "gputap/py.typed", "/gputap.h"):
        assert re.search(f"{ending}$", names, re.MULTILINE)
    bundled = set(re.findall(r"gputap\.libs/(lib[a-z0-9]+)", names))
    assert bundled == {"libdw", "libelf", "libsqlite3", "libbz2", "liblzma", "libzstd"}, (
        "THIRD_PARTY_NOTICES.md must list what is bundled"
    )


def test_every_native_file_loads_on_glibc_2_28_with_only_the_wheels_libraries(installed):
    (folder,) = installed.folder.glob("venv/lib/*/site-packages/gputap/_native/lib")
    loader = [OLD_GLIBC / "ld-2.28.so", "--library-path", f"{OLD_GLIBC}:{TOOLCHAIN}/lib", "--list"]
    files = [path for path in folder.iterdir() if path.suffix not in (".json", ".js")]
    assert files
    for path in files:
        listed = installed.run(*loader, path)
        assert listed.stderr == ""
        for name, found in re.findall(r"(\S+) => (.*) \(0x", listed.stdout):
            assert "gputap.libs" in found or str(OLD_GLIBC) in found or name == "libz.so.1"


def test_it_records_a_program_on_glibc_2_28(installed):
    include = installed.run("python", "-c", "import gputap; print(gputap.get_include())").stdout
    linking = f"-Wl,--dynamic-linker={OLD_GLIBC}/ld-2.28.so,--disable-new-dtags,-rpath={OLD_GLIBC}"
    compiler, program = TOOLCHAIN / "bin" / "x86_64-conda-linux-gnu-gcc", installed.folder / "old"
    command = [compiler, "-xc", "-", "-I", include.strip(), "-pthread", linking, "-o", program]
    subprocess.run(command, input=MARKED, text=True, check=True)
    installed.run("gputap", "run", "--strict", "-d", "on-old", "--", program)
    assert installed.answer("summary", "on-old")["marks"] == {"2.28": 1}
    assert len(installed.answer("threads", "on-old")["threads"]) == 2


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_it_serves_other_pythons(wheel, tmp_path, version):
    Installed(tmp_path, interpreter(version)).install(wheel).does_the_main_job()
