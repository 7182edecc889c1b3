"""Word count on Spark in local mode, with DataFrames, as its guide advises. Prints the seconds of a warm run."""

import sys
import time

from pyspark.sql import SparkSession, functions


def count(spark: SparkSession, text: str, output: str) -> float:
    began = time.perf_counter()
    words = spark.read.text(text).select(functions.explode(functions.split("value", "[^A-Za-z]+")).alias("word"))
    words.where("word != ''").groupBy("word").count().orderBy("word").write.mode("overwrite").csv(output)
    return time.perf_counter() - began


session = SparkSession.builder.master("local[*]").config("spark.sql.shuffle.partitions", sys.argv[3]).getOrCreate()
print(min(count(session, sys.argv[1], sys.argv[2]) for _ in range(3)))
