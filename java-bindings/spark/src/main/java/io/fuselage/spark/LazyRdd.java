package io.fuselage.spark;

import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import scala.collection.Iterator;

/**
 * The elements of another RDD, whose partition is not opened until a task asks for one of them.
 *
 * <p>Spark opens a parent's partition before a task's function runs. That reads it back if it was spilled to disk, and
 * computes it again if it was dropped, which is wasted on a task that finds it on the device. The dependency is narrow,
 * so tasks still go to the executor that caches the partition.
 */
final class LazyRdd<T> extends RDD<T> {
    private static final long serialVersionUID = 1;

    private final RDD<T> source;

    LazyRdd(JavaRDD<T> source) {
        super(source.rdd(), source.classTag());
        this.source = source.rdd();
    }

    @Override
    public Partition[] getPartitions() {
        return source.partitions();
    }

    @Override
    @SuppressWarnings("deprecation") // Scala 2.12 lacks the successor of `JavaConverters`.
    public Iterator<T> compute(Partition partition, TaskContext context) {
        return scala.collection.JavaConverters.asScalaIterator(new java.util.Iterator<T>() {
            private Iterator<T> opened;

            private Iterator<T> opened() {
                if (opened == null) {
                    opened = source.iterator(partition, context);
                }
                return opened;
            }

            @Override
            public boolean hasNext() {
                return opened().hasNext();
            }

            @Override
            public T next() {
                return opened().next();
            }
        });
    }
}
