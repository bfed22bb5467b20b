from sts_encoder.pipeline.workers import Workers as LocalEngine

__all__ = ["LocalEngine"]
