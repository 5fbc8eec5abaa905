import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
DEPLOY = ROOT / "deploy"


def run(*command, status=0, **options):
    """What it prints, or its error if it is to fail."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def build_with_sdk(source, prefix, directory):
    """Builds a program in a project of its own, which finds the SDK under `prefix`."""
    (directory / "main.cc").write_text(source)
    (directory / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(outside CXX)\n"
        "find_package(tensord 0.1 REQUIRED)\n"
        "add_executable(outside main.cc)\n"
        "target_link_libraries(outside PRIVATE tensord::client)\n"
    )
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=directory)
    run("cmake", "--build", "build", cwd=directory)
    return directory / "build" / "outside"
