"""A bucket on MinIO behind TLS, with a certificate that no system trusts."""

import contextlib

import pytest
import tensorflow as tf

from faulty_proxy import Proxy
from minio import Minio


class SecureStore(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.certificate = folder, folder / "certificate"
        minio = self.enter_context(Minio(folder))
        front = self.enter_context(Proxy(minio.address, tls=folder))
        self.bucket = minio.new_bucket()
        self.prefix = f"{self.bucket.url}/model"
        self.environment = {**minio.environment(), "AWS_ENDPOINT_URL": front.url}

    def _save_from(self, address):
        with tf.compat.v1.Session(f"grpc://{address}", graph=tf.Graph()) as session:
            session.run(tf.raw_ops.SaveV2(prefix=self.prefix, tensor_names=["x"],
                                          shape_and_slices=[""], tensors=[tf.range(1000)]))

    def assert_takes_checkpoint_from(self, address):
        self._save_from(address)
        copy = self.bucket.download(self.prefix, self.folder)
        assert tf.train.load_variable(copy, "x").tolist() == list(range(1000))

    def assert_distrusted_by(self, address):
        """A daemon that had found no list of CAs would complain of that instead."""
        with pytest.raises(tf.errors.FailedPreconditionError, match="self.signed"):
            self._save_from(address)
