package io.fuselage.spark;

/**
 * What the work on a partition knows of its Spark task. The classes that take it need no Spark.
 *
 * @param gpu the address of the task's GPU, or null
 * @param checkKilled throws if the task has been killed
 */
record Task(String executor, String gpu, Runnable checkKilled) {}
