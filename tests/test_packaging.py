import shutil
import subprocess
import sys
import zipfile

from support import ROOT

FOLDERS = {"src/topictrail": "topictrail"} | {
    name: f"topictrail/{name}" for name in ("flows", "tasks", "models", "sql")
}


def test_the_wheel_holds_every_source_file_in_one_package(tmp_path):
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info", "topictrail-*"),
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    packed = {name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if ".dist-info/" not in name}
    files = [
        (path, source / folder, package) for folder, package in FOLDERS.items() for path in (source / folder).rglob("*")
    ]
    assert packed == {f"{package}/{path.relative_to(folder)}" for path, folder, package in files if path.is_file()}
