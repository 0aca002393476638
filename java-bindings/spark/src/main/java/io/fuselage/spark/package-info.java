/**
 * Fuselage scripts over Spark DataFrames.
 *
 * <p>A {@link io.fuselage.spark.Frame} gives a DataFrame's columns the names of matrices. A
 * {@link io.fuselage.spark.SparkProgram} runs a script over it, partition by partition, and gives
 * {@link io.fuselage.spark.SparkResults}.
 */
package io.fuselage.spark;
