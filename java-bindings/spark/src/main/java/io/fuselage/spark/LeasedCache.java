package io.fuselage.spark;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** A thread-safe LRU cache of values that must be closed. A value is never evicted while a thread has a lease on it. */
final class LeasedCache<K, V> {
    private final Consumer<V> dispose;
    /** The least recently used come first. */
    private final Map<K, Entry> entries = new LinkedHashMap<>(16, 0.75f, true);
    private long totalSize;

    /** A cached value. Each call of {@code close} ends one lease on it. */
    final class Entry implements AutoCloseable {
        private final K key;
        private final long size;
        private final Object creationLock = new Object();
        private volatile V value;
        private int leases;

        private Entry(K key, long size) {
            this.key = key;
            this.size = size;
        }

        /** The value. The first caller makes it, and after a failure the next one tries again. */
        V get(Supplier<V> make) {
            synchronized (creationLock) {
                if (value == null) {
                    value = make.get();
                }
                return value;
            }
        }

        /** The value, or null if it has not been made. */
        V get() {
            return value;
        }

        @Override
        public void close() {
            synchronized (LeasedCache.this) {
                if (--leases == 0 && value == null) {
                    remove(this);
                }
            }
        }
    }

    LeasedCache(Consumer<V> dispose) {
        this.dispose = dispose;
    }

    /** Leases the entry of a key. A new key is refused if evicting all that may be evicted would not make room. */
    synchronized Optional<Entry> acquire(K key, long size, long capacity, Predicate<K> mayEvict) {
        if (!entries.containsKey(key)) {
            List<Entry> idle = idle(mayEvict);
            if (totalSize + size - idle.stream().mapToLong(entry -> entry.size).sum() > capacity) {
                return Optional.empty();
            }
            for (int next = 0; totalSize + size > capacity; next++) {
                remove(idle.get(next));
            }
            entries.put(key, new Entry(key, size));
            totalSize += size;
        }
        Entry entry = entries.get(key);
        entry.leases++;
        return Optional.of(entry);
    }

    /** Leases the entry of a key, if its value has been made. */
    synchronized Optional<Entry> acquireIfPresent(K key) {
        Optional<Entry> found = Optional.ofNullable(entries.get(key)).filter(entry -> entry.value != null);
        found.ifPresent(entry -> entry.leases++);
        return found;
    }

    /** Closes the values of some keys, except those that are leased. */
    synchronized void evict(Predicate<K> which) {
        idle(which).forEach(this::remove);
    }

    private List<Entry> idle(Predicate<K> which) {
        List<Entry> idle = new ArrayList<>(entries.values());
        idle.removeIf(entry -> entry.leases > 0 || !which.test(entry.key));
        return idle;
    }

    private void remove(Entry entry) {
        entries.remove(entry.key);
        totalSize -= entry.size;
        if (entry.value != null) {
            dispose.accept(entry.value);
        }
    }
}
