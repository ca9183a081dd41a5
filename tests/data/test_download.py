import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from neaw.data import download, load_dataset
from support.clouds import off_text, write


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A server on loopback that stands in for ModelNet10's, behind a first URL that has nothing."""
    for name in ("bed/train/a.off", "bed/test/b.off", "desk/train/c.off"):
        write(tmp_path / "ModelNet10" / name, off_text())
    archive = tmp_path / "site" / "ModelNet10.zip"
    shutil.make_archive(archive.with_suffix(""), "zip", tmp_path, "ModelNet10")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    checksums = {archive.name: "sha256:" + hashlib.sha256(archive.read_bytes()).hexdigest()}
    monkeypatch.setitem(download.PUBLISHED, "modelnet10", download.Published((f"{url}/old", f"{url}/site"), checksums))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path / "site")

    def stop():
        server.shutdown()
        server.server_close()

    yield SimpleNamespace(archive=archive, requests=requests, url=url, stop=stop)
    stop()


def test_a_set_is_downloaded_once_with_progress(publisher, capsys):
    dataset = load_dataset("modelnet10", progress=True)
    assert (dataset.class_names, len(dataset.train), len(dataset.test)) == (["bed", "desk"], 2, 1)
    assert "Downloading ModelNet10.zip" in capsys.readouterr().err
    load_dataset("modelnet10")
    assert publisher.requests.count("/site/ModelNet10.zip") == 1


def test_a_wrong_file_is_not_kept(publisher, cache):
    publisher.archive.write_bytes(publisher.archive.read_bytes()[:-1])
    with pytest.raises(OSError, match=r"HTTP 404.*wrong checksum"):
        load_dataset("modelnet10")
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]


def test_offline_the_error_says_what_to_put_where(publisher, cache):
    publisher.stop()
    folder = cache / "downloads" / "modelnet10"
    with pytest.raises(OSError, match="cannot download") as error:
        load_dataset("modelnet10")
    assert f"{publisher.url}/old/ModelNet10.zip" in str(error.value)
    assert str(folder) in str(error.value)
    shutil.copy(publisher.archive, folder)
    assert load_dataset("modelnet10").class_names == ["bed", "desk"]
