import re
import shutil
import subprocess

import pytest


def test_an_outside_project_builds_against_the_installed_sdk(bin_dir, daemon, tmp_path):
    cache = bin_dir.parent / "CMakeCache.txt"
    if not cache.exists() or not shutil.which("cmake"):
        pytest.skip("the binaries are not in a CMake build tree")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(outside CXX)\n"
        "find_package(tensord 0.1 REQUIRED)\n"
        "add_executable(outside main.cc)\n"
        "target_link_libraries(outside PRIVATE tensord::client)\n"
    )
    (tmp_path / "main.cc").write_text(
        "#include <tensord/tensord.h>\n"
        "int main() { tensord::Session s; return Sum(Arange(s, 0, 4) * 7).Item<int>(); }\n"
    )
    sanitizers = re.search(r"TENSORD_SANITIZE:STRING=(.*)", cache.read_text())[1]
    flags = f"-DCMAKE_CXX_FLAGS={sanitizers and '-fsanitize=' + sanitizers}"
    for command in [
        ["--install", cache.parent, "--component", "sdk", "--prefix", tmp_path / "sdk"],
        ["-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'sdk'}", flags],
        ["--build", "build"],
    ]:
        subprocess.run(["cmake", *command], check=True)
    assert subprocess.run(["build/outside"], env=daemon.env, timeout=60).returncode == 42
