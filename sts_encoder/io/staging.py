"""The name of `store.remote` that Spark uses."""

from sts_encoder.store.remote import upload_file

__all__ = ["upload_file"]
