/**
 * MLlib's estimators, with their passes over the data run by Fuselage.
 *
 * <p>Each extends the class of its name in {@code org.apache.spark.ml}, has its parameters and defaults, and returns
 * its model. It is saved as that class too, so all that is saved loads where Fuselage is not installed. The setters
 * only narrow the return type, so that a chain of them compiles in Java after the import has changed.
 */
package io.fuselage.spark.ml;
