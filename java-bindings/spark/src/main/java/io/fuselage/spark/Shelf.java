package io.fuselage.spark;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** A cache of values that must be closed, for several threads. A value is never closed while it is lent. */
final class Shelf<K, V> {
    private final Consumer<V> dispose;
    /** The least recently used come first. */
    private final Map<K, Item> items = new LinkedHashMap<>(16, 0.75f, true);
    private long weight;

    /** A value that is lent until this is closed, once for each time that it was lent. */
    final class Item implements AutoCloseable {
        private final K key;
        private final long size;
        private final Object making = new Object();
        private V value;
        private int users;

        private Item(K key, long size) {
            this.key = key;
            this.size = size;
        }

        /** The value. The first borrower makes it, and after a failure the next one tries again. */
        V get(Supplier<V> make) {
            synchronized (making) {
                if (value == null) {
                    value = make.get();
                }
                return value;
            }
        }

        @Override
        public void close() {
            synchronized (Shelf.this) {
                if (--users == 0 && value == null) {
                    remove(this);
                }
            }
        }
    }

    Shelf(Consumer<V> dispose) {
        this.dispose = dispose;
    }

    /** Lends the item of a key, unless it is new and evicting what may be evicted would not make room for it. */
    synchronized Optional<Item> lend(K key, long size, long capacity, Predicate<K> mayEvict) {
        if (!items.containsKey(key)) {
            List<Item> idle = idle(mayEvict);
            if (weight + size - idle.stream().mapToLong(item -> item.size).sum() > capacity) {
                return Optional.empty();
            }
            for (int next = 0; weight + size > capacity; next++) {
                remove(idle.get(next));
            }
            items.put(key, new Item(key, size));
            weight += size;
        }
        Item item = items.get(key);
        item.users++;
        return Optional.of(item);
    }

    /** Closes the values of some keys, but for those that are lent. */
    synchronized void evict(Predicate<K> which) {
        idle(which).forEach(this::remove);
    }

    private List<Item> idle(Predicate<K> which) {
        List<Item> idle = new ArrayList<>(items.values());
        idle.removeIf(item -> item.users > 0 || !which.test(item.key));
        return idle;
    }

    private void remove(Item item) {
        items.remove(item.key);
        weight -= item.size;
        if (item.value != null) {
            dispose.accept(item.value);
        }
    }
}
