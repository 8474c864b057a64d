import os

import pytest

import minio
from faulty_proxy import Proxy
from file_ops import Files


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    if not minio.is_available():
        pytest.skip("needs MinIO: see tools/minio")
    with minio.Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(store):
    return store.new_bucket()


@pytest.fixture
def proxy(store, tmp_path, monkeypatch):
    """Every server that a daemon might ask is this one, and none of the user's keys is seen."""
    with Proxy(store.address) as proxy:
        for name in [name for name in os.environ if name.startswith(("AWS_", "S3_"))]:
            monkeypatch.delenv(name)
        for name, value in {**store.environment(), "AWS_ENDPOINT_URL": proxy.url,
                            "AWS_EC2_METADATA_SERVICE_ENDPOINT": proxy.url + "/",
                            "GCE_METADATA_HOST": proxy.address,
                            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials",
                            "AWS_CONFIG_FILE": tmp_path / "config"}.items():
            monkeypatch.setenv(name, str(value))
        yield proxy


@pytest.fixture
def serve(start, bucket, proxy, tmp_path):
    """Starts a daemon whose roots are the bucket, under both schemes, and a folder."""
    def serve(storage="", root=""):
        return Files(start(f'storage = {{ roots = [ "{bucket.url}{root}", "{tmp_path}", '
                           f'"gs://{bucket.name}{root}" ]; gs_endpoint = "{proxy.url}";'
                           f"{storage} }};"))
    return serve
