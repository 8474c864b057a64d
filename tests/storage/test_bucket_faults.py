"""A store that throttles, fails, lies or hangs costs a delay or a clear error, and no data."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow.compat.v1 as tf

from cluster import until
from faulty_proxy import (BEGIN, COMPLETE, LIST, PART, READ, Stall, cut_reply, error, hang_up,
                          lose_reply)
from file_ops import saving_range

COUNT = 5 << 20  # of four bytes: three parts
DATA = "model.data-00000-of-00001"
IMPATIENT = 'retry_for = "1s";'


def assert_no_uploads(bucket):
    assert not bucket.has_upload(DATA) and not bucket.has_upload("model.index")


def test_trouble_that_passes_is_only_a_delay(serve, bucket, proxy):
    files, url = serve(), f"{bucket.url}/model"
    rules = [proxy.on(pattern, action, times=1)
             for pattern in (PART, READ, LIST)
             for action in (error(503, "SlowDown"), error(429, "Busy"), hang_up, lose_reply)]
    rules += [proxy.on(BEGIN, error(500, "InternalError"), times=1),
              proxy.on(PART, error(400, "RequestTimeout"), times=1),
              proxy.on(READ, cut_reply, times=2, after=5), proxy.on(LIST, cut_reply, times=1),
              proxy.on(COMPLETE, lose_reply, times=1),
              proxy.on(COMPLETE, error(200, "InternalError"), times=1)]
    files.save(f"{url}.part", COUNT, 3)
    rules.append(proxy.on(PART, error(200, "InternalError"), times=1, after=1))  # The copy.
    files.merge([f"{url}.part"], url)
    assert files.restore(url) == (COUNT, 3)
    assert files.match(f"{url}*") == [f"{bucket.url}/{key}" for key in (DATA, "model.index")]
    assert [rule.hits for rule in rules] == [rule.times for rule in rules]
    assert files.task.ask("stats")["bucket_retries"] >= 10 and "SlowDown" in files.task.log()
    assert_no_uploads(bucket)
    files.task.stop()


@pytest.mark.parametrize("pattern, action, failure", [
    (r"^POST .*index\?uploads", error(403, "AccessDenied"), tf.errors.PermissionDeniedError),
    (r"^PUT .*data.*partNumber=2", error(503, "SlowDown"), tf.errors.AbortedError),
    (r"^PUT .*index\?part", error(507, "XMinioStorageFull"), tf.errors.ResourceExhaustedError),
    (COMPLETE, error(200, "InternalError"), tf.errors.AbortedError),
], ids=["denied", "throttled", "full", "failing late"])
def test_a_failed_save_over_a_checkpoint_leaves_it_whole(serve, bucket, proxy, pattern, action,
                                                         failure):
    files, url = serve(IMPATIENT), f"{bucket.url}/model"
    files.save(url, 10, 1)
    files.save(f"{url}.part", COUNT * 2, 2)
    idle = files.task.ask("status")["memory_used_bytes"]
    proxy.on(pattern, action)
    with ThreadPoolExecutor() as pool:
        for attempt in [pool.submit(files.save, url, COUNT, 2),
                        pool.submit(files.merge, [f"{url}.part"], url)]:
            with pytest.raises(failure, match=f"{url}.* on /job:ps.*HTTP|cannot write {url}.*HTTP"):
                attempt.result()
    assert len(proxy.headers_of(pattern)) < 20, "it does not back off"
    proxy.rules.clear()
    assert files.restore(url) == (10, 1)
    assert_no_uploads(bucket)
    files.task.until("status", lambda status: status["memory_used_bytes"] < idle + (1 << 20))
    files.merge([f"{url}.part"], url)
    assert files.restore(url) == (COUNT * 2, 2)
    files.task.stop()


def test_an_upload_that_the_store_has_forgotten_is_not_taken_for_done(serve, bucket, proxy):
    files, url = serve(), f"{bucket.url}/model"
    files.save(url, 10, 1)
    proxy.on(COMPLETE, error(404, "NoSuchUpload"))
    proxy.on(COMPLETE, error(500, "InternalError"), times=1)
    with pytest.raises(tf.errors.NotFoundError, match="NoSuchUpload"):
        files.save(url, 10, 2)


def test_a_kill_in_mid_upload_loses_nothing(serve, bucket, proxy):
    files, url = serve(), f"{bucket.url}/model"
    files.save(url, COUNT, 1)
    settings = files.task.cluster.admin_socket("ps", 0).with_suffix(".conf").read_text()
    for moment in (r"^PUT .*data.*partNumber=3", r"^PUT .*index", COMPLETE):
        with Stall() as stall:
            proxy.on(moment, stall, times=1)
            saving = files.task.run(lambda: saving_range(url, COUNT, 2))
            assert stall.reached.wait(120)
            files.task.restart(settings.split("\n", 1)[1])
            assert saving.code().name == "UNAVAILABLE"
        assert files.restore(url) == (COUNT, 1)


def test_a_store_that_hangs_holds_up_only_its_own_step(serve, bucket, proxy):
    files, url = serve('retry_for = "1h";'), f"{bucket.url}/model"
    with Stall() as stall, ThreadPoolExecutor() as pool:
        stalled = proxy.on(PART, stall)
        snapshot = pool.submit(files.task.ctl, "snapshot", f"{bucket.url}/snapshot")
        step = files.task.run(lambda: tf.io.write_file(f"{url}.index", b""))
        until(lambda: stalled.hits == 2)
        files.task.assign({"goes on": 1})
        assert bucket.has_upload("model.index")
        step.cancel()
        until(lambda: not bucket.has_upload("model.index"))
        files.task.stop()
        assert snapshot.result().returncode
    assert stalled.hits == 2 and not bucket.has_upload("snapshot.data-00000-of-00001")


def test_silence_does_not_last(serve, bucket, proxy):
    files = serve(IMPATIENT)
    with Stall() as stall:
        proxy.on(PART, stall)
        with pytest.raises(tf.errors.AbortedError, match="gave up .* silent for 5 s"):
            files.write(f"{bucket.url}/x", b"x")


def test_a_listing_is_whole_or_an_error(serve, bucket, proxy):
    files = serve()
    bucket.put("a/x", b"")
    page = ("<ListBucketResult><IsTruncated>true</IsTruncated>"
            "<NextContinuationToken>again</NextContinuationToken></ListBucketResult>").encode()
    proxy.on(LIST, lambda request: request.reply(200, page), times=2)
    with pytest.raises(tf.errors.InternalError, match="where the listing goes on"):
        files.match(f"{bucket.url}/*")
    proxy.on(r"prefix=a%2F", error(301, "PermanentRedirect", "", {"x-amz-bucket-region": "eu-9"}))
    with pytest.raises(tf.errors.FailedPreconditionError, match="AWS_REGION .* to eu-9"):
        files.match(f"{bucket.url}/*/*")


def test_a_read_gives_the_bytes_of_one_object_or_an_error(serve, bucket, proxy):
    files, url, contents = serve(), f"{bucket.url}/x", bytes(range(256)) * 4096
    bucket.put("x", contents)

    def replace(request):
        bucket.put("x", contents[::-1])
        request.reply(*request.forward())

    def shift(request):
        code, body, headers = request.forward()
        request.reply(code, body, {**headers, "content-range": f"bytes 1-9/{len(contents)}"})

    for action, message in [(replace, "replaced after it was opened"), (shift, "other bytes"),
                            (lambda request: request.reply(200, b"short"), "size has changed"),
                            (lambda request: request.reply(200, contents * 2), "too long")]:
        proxy.on(READ, action, times=1, after=1)
        with pytest.raises(tf.errors.OpError, match=message):
            files.read(url)
    assert files.read(url) == contents[::-1]
    files.task.stop()
