package io.fuselage;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.ShortBuffer;

/**
 * The Java side of a transfer: the remaining cells of a buffer. The native library reads the fields by name. It copies
 * an array itself, and leaves other buffers to {@link #copy}, which knows their byte order and their lifetime.
 */
final class Cells {
    private final Buffer buffer;
    private final Object array;
    private final int offset;
    private final int count;
    private final int storage;

    /** The buffer is a slice, so that no other thread can move its bounds. */
    private Cells(Buffer slice, Storage storage) {
        buffer = slice;
        array = slice.hasArray() ? slice.array() : null;
        offset = slice.hasArray() ? slice.arrayOffset() : 0;
        count = slice.capacity();
        this.storage = storage.ordinal();
    }

    static Cells of(DoubleBuffer cells) {
        return new Cells(cells.slice(), Storage.F64);
    }

    static Cells of(FloatBuffer cells) {
        return new Cells(cells.slice(), Storage.F32);
    }

    static Cells of(ByteBuffer bytes, Storage storage) {
        if (bytes.remaining() % storage.bytes() != 0) {
            throw new ShapeException(bytes.remaining() + " bytes are not whole cells of " + storage);
        }
        Buffer view = switch (storage) {
            case F64 -> bytes.asDoubleBuffer();
            case F32 -> bytes.asFloatBuffer();
            case F16, BF16 -> bytes.asShortBuffer();
        };
        return new Cells(view, storage);
    }

    Cells writable() {
        if (buffer.isReadOnly()) {
            throw new ReadOnlyBufferException();
        }
        return this;
    }

    /** Called by the native library, to fill or drain a piece of its memory that is valid only during the call. */
    private void copy(int first, ByteBuffer piece, boolean fill) {
        piece.order(ByteOrder.nativeOrder());
        if (buffer instanceof DoubleBuffer all) {
            DoubleBuffer theirs = piece.asDoubleBuffer();
            DoubleBuffer ours = all.slice(first, theirs.capacity());
            (fill ? theirs : ours).put(fill ? ours : theirs);
        } else if (buffer instanceof FloatBuffer all) {
            FloatBuffer theirs = piece.asFloatBuffer();
            FloatBuffer ours = all.slice(first, theirs.capacity());
            (fill ? theirs : ours).put(fill ? ours : theirs);
        } else {
            ShortBuffer theirs = piece.asShortBuffer();
            ShortBuffer ours = ((ShortBuffer) buffer).slice(first, theirs.capacity());
            (fill ? theirs : ours).put(fill ? ours : theirs);
        }
    }
}
