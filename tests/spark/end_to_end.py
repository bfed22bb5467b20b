"""One run on whichever Spark this Python has: python end_to_end.py FOLDER [connect] [state]"""

import sys
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.functions import udf

sys.path.insert(0, str(Path(__file__).parents[2]))

import sts_encoder
from sts_encoder.spark import dedup, embed

folder, kinds = Path(sys.argv[1]), sys.argv[2:]
builder = SparkSession.builder.config("spark.sql.shuffle.partitions", "4").config("spark.ui.enabled", "false")
if "connect" in kinds:
    builder = builder.config("spark.sql.codegen.wholeStage", "false").config(
        "spark.sql.codegen.factoryMode", "NO_CODEGEN"
    )
    builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1").remote("local[2]")
spark = builder.getOrCreate()
spark.conf.set("spark.sts.rowsPerTask", "30")

texts = [
    f"{who} lost the {what}{end}"
    for who in ("I", "We")
    for what in ("key", "card", "pin")
    for end in ("", "!", " 2")
]
rows = [(number, text, [number]) for number, text in enumerate([*texts, *texts[:5], None])]
frame = spark.createDataFrame(rows, "id long, text string, tags array<long>")
ours = dedup(frame, folder / "out", keep="longest", against=["We lost the pin 2"])
local = sts_encoder.dedup(
    {"id": [row[0] for row in rows], "text": [row[1] for row in rows]},
    keep="longest",
    against=["We lost the pin 2"],
)
assert [row.asDict() for row in ours.clusters.orderBy("id").collect()] == local.clusters.to_pylist()
assert ours.kept.orderBy("id").collect() == [rows[number] for number in local.kept["id"].to_pylist()]
assert ours.pairs.count() == local.pairs.num_rows > 0
if "state" in kinds:
    sts_encoder.dedup({"id": [0, 99], "text": texts[:2]}, state=folder / "state", match="identical")
    night = dedup(
        frame.where("id > 0"), folder / "night", state=folder / "state", snapshot=True, max_forget=1
    )
    assert sorted(row.id for row in night.changes.collect()) == [0, 99]
    assert sorted(row.kept_id for row in night.removed.collect()) == [1, 2, 3, 4]
dimensions = len(embed(frame).first().embedding)


def own_function():
    from sts_encoder import Encoder

    return Encoder.load().dimensions


assert spark.range(2).select(udf(own_function, "int")()).first()[0] == dimensions
print(f"the same rows on Spark {spark.version}")
spark.stop()
