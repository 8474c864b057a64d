"""Where keys and tokens come from, that they are renewed, and that they show nowhere."""

import json
import subprocess
import time
from urllib.parse import parse_qs

import pytest
import tensorflow.compat.v1 as tf

from cluster import daemon_under_test, until
from faulty_proxy import COMPLETE, READ, Proxy, as_cloud_storage, error, lose_reply
from minio import KEY_ID, SECRET

ASKS = "ask_metadata_server = true;"
METADATA = r"^\w+ /(latest|computeMetadata|container)"


@pytest.fixture
def no_keys(proxy, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def assert_works(files, url):
    files.write(f"{url}/x", b"contents")
    assert files.read(f"{url}/x") == b"contents"


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


def test_the_shared_files_as_people_save_them(serve, bucket, proxy, no_keys, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "team")
    (tmp_path / "config").write_text("[default]\nregion=no\n[profile team]\nregion = eu-9 # home\n")
    path = tmp_path / "credentials"
    text = (f"[team]\r\n; ours\r\nAWS_ACCESS_KEY_ID={KEY_ID} \r\n"
            f"aws_secret_access_key = '{SECRET}'\r\n\r\n[default]\r\naws_access_key_id = other")
    files = serve()
    for contents, message in [(b"", "no aws_access_key_id in a profile team"),
                              (text.encode("utf-16"), "UTF-16"),
                              (b"[team]\nrole_arn = x", "has role_arn"),
                              (b"[team]\naws_access_key_id = x", "half a key"),
                              (text.replace(SECRET, "old").encode(), "SignatureDoesNotMatch")]:
        path.write_bytes(contents)
        with pytest.raises(tf.errors.OpError, match=message):
            files.read(f"{bucket.url}/x")
    path.write_bytes(text.encode("utf-8-sig"))
    assert_works(files, bucket.url)
    assert "/eu-9/s3/" in proxy.headers_of(READ)[-1]["authorization"]

    (tmp_path / "link").symlink_to(path)
    for use in (lambda: files.read(str(path)), lambda: files.read(f"{tmp_path}/link"),
                lambda: files.write(f"{tmp_path}/config", b"")):
        with pytest.raises(tf.errors.PermissionDeniedError, match="credentials for buckets"):
            use()
    files.task.stop()


def test_a_web_identity_is_renewed(serve, bucket, store, proxy, no_keys, tmp_path, monkeypatch):
    token, forms, keys, lifetime = tmp_path / "token", [], [], [3600]
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::1:role/a+b")

    def sts(request):
        forms.append(parse_qs(request.body.decode()))
        keys.append({**store.temporary_key(), "Expiration": in_seconds(lifetime[0])})
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys[-1].items())
        request.reply(200, f"<Response><Credentials>{fields}</Credentials></Response>".encode())

    proxy.on("^POST /$", sts)
    proxy.on("^POST /$", error(503, "Busy"), times=1)
    proxy.on("^POST /$", error(400, "InvalidIdentityToken", "first.token= is bad"), times=1)
    files = serve()
    with pytest.raises(tf.errors.FailedPreconditionError, match=f"cannot read {token}"):
        files.read(f"{bucket.url}/x")
    token.write_text("first.token=\n")
    with pytest.raises(tf.errors.PermissionDeniedError, match="InvalidIdentityToken") as refusal:
        files.read(f"{bucket.url}/x")
    assert "first.token" not in refusal.value.message + files.task.log()
    assert_works(files, bucket.url)
    assert [(form["WebIdentityToken"], form["RoleArn"]) for form in forms] == [
        (["first.token="], ["arn:aws:iam::1:role/a+b"])]

    token.write_text("second")
    lifetime[0] = 2
    proxy.on(READ, error(400, "ExpiredToken"), times=1)
    assert files.read(f"{bucket.url}/x") and forms[1]["WebIdentityToken"] == ["second"]
    until(lambda: files.read(f"{bucket.url}/x") and len(keys) > 2)  # No refusal asks for this one.
    assert proxy.headers_of(READ)[-1]["x-amz-security-token"] == keys[-1]["SessionToken"]
    files.task.stop()


@pytest.mark.parametrize("kind", ["instance", "container"])
def test_a_metadata_server_is_asked_only_when_allowed(serve, bucket, store, proxy, no_keys,
                                                      monkeypatch, kind):
    key = store.temporary_key()
    key = json.dumps({**key, "Token": key["SessionToken"], "Expiration": in_seconds(3600)})

    def answer(text, header=None):
        return lambda request: request.reply(
            200 if not header or request.headers.get(header) == "proof" else 401, text.encode())

    if kind == "container":
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{proxy.url}/container")
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "proof")
        proxy.on("^GET /container$", answer(key, "authorization"))
    else:
        roles = "^GET /latest/meta-data/iam/security-credentials/"
        header = "x-aws-ec2-metadata-token"
        proxy.on("^PUT /latest/api/token$", answer("proof"))
        proxy.on(f"{roles}$", answer("trainer\n", header))
        proxy.on(f"{roles}trainer$", answer(key, header))
    files = serve()
    for url in (bucket.url, f"gs://{bucket.name}"):
        with pytest.raises(tf.errors.PermissionDeniedError, match="no credentials were found"):
            files.read(f"{url}/x")
    assert not proxy.headers_of(METADATA)
    files.task.reconfigure("gs_endpoint", f"{ASKS} gs_endpoint")
    assert_works(files, bucket.url)
    files.task.stop()


def test_cloud_storage(serve, bucket, proxy, no_keys, tmp_path):
    url, token, valid = f"gs://{bucket.name}", tmp_path / "token", {"first"}
    proxy.on("", as_cloud_storage(valid))
    token.write_text("first\n")
    files = serve(f'gs_token_file = "{token}";')
    files.save(f"{url}/model_temp/part", 9 << 20, 4)
    valid ^= {"first", "second"}
    token.write_text("second")
    files.merge([f"{url}/model_temp/part"], f"{url}/model")
    assert files.restore(f"{url}/model") == (9 << 20, 4)
    assert bucket.keys() == ["model.data-00000-of-00001", "model.index"]

    valid ^= {"second", "issued"}
    proxy.on("^GET /computeMetadata/v1/instance/service-accounts/default/token$",
             lambda request: request.reply(200 * (request.headers["metadata-flavor"] == "Google"),
                                           b'{"access_token": "issued", "expires_in": 3599}'))
    files.task.reconfigure(f'gs_token_file = "{token}";', ASKS)
    assert_works(files, url)

    proxy.rules.clear()
    proxy.on(COMPLETE, lose_reply, times=1)
    (tmp_path / "credentials").write_text(
        f"[google]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}")
    files.task.reconfigure(ASKS, 'gs_profile = "google";')
    assert_works(files, url)
    files.task.stop()


def test_secrets_show_nowhere(serve, bucket, store, proxy, monkeypatch):
    key = store.temporary_key()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key["SecretAccessKey"] + "\n")
    monkeypatch.setenv("AWS_SESSION_TOKEN", key["SessionToken"])
    files = serve('}; log = { level = "debug";')
    assert_works(files, bucket.url)
    proxy.on(READ, error(400, "InvalidToken", f"{key['SessionToken']} is bad"))
    proxy.on(READ, error(500, "InternalError"), times=1)
    with pytest.raises(tf.errors.PermissionDeniedError, match="InvalidToken") as refusal:
        files.read(f"{bucket.url}/x")

    config = files.task.cluster.admin_socket("ps", 0).with_suffix(".conf")
    shown, good = refusal.value.message + files.task.log(), config.read_text()
    user = f"me:{key['SecretAccessKey']}@"
    for text, status in [(good, 0), (good.replace("s3://", f"s3://{user}"), 78),
                         (good.replace("http://", f"http://{user}"), 78)]:
        config.write_text(text)
        printed = subprocess.run([daemon_under_test(), "--config", config, "--print-config"],
                                 capture_output=True, text=True)
        assert printed.returncode == status
        shown += printed.stdout + printed.stderr
    assert "InternalError" in shown and bucket.url in shown
    assert key["SecretAccessKey"] not in shown and key["SessionToken"] not in shown


def test_https_trusts_only_what_it_is_given(serve, bucket, store, tmp_path, monkeypatch):
    with Proxy(store.address, tls=tmp_path) as secure:
        files = serve(f's3_endpoint = "{secure.url}/";')
        with pytest.raises(tf.errors.FailedPreconditionError, match="certificate"):
            files.read(f"{bucket.url}/x")
        files.task.stop()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "certificate"))
        assert_works(serve(f's3_endpoint = "{secure.url}/";'), bucket.url)
        assert secure.headers_of(READ)
