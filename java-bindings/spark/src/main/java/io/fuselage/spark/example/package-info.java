/** Programs for {@code spark-submit}. They are not part of the API. */
package io.fuselage.spark.example;
