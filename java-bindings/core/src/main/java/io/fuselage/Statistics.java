package io.fuselage;

import java.util.Arrays;
import java.util.Locale;
import java.util.stream.Collectors;

/** An engine's totals since it was opened, as they were at one moment. */
public final class Statistics {
    /** In the order in which the native side gives them. */
    private enum Total {
        PLANS, COMPILES, MEMORY_HITS, DISK_HITS, LAUNCHES, UPLOADS, UPLOAD_BYTES, DOWNLOADS, DOWNLOAD_BYTES,
        LIVE_BYTES, PEAK_SCRATCH_BYTES, ANALYSES, ANALYSIS_NANOSECONDS, ANALYSIS_BYTES, OPEN_HANDLES
    }

    private final long[] totals;

    Statistics(long[] totals) {
        this.totals = totals;
    }

    /** {@return the plans made; a call that finds its plan counts in none of the first four totals} */
    public long plans() {
        return total(Total.PLANS);
    }

    /** {@return the kernels that NVRTC compiled; the CPU compiles none} */
    public long compiles() {
        return total(Total.COMPILES);
    }

    /** {@return the kernels that a new plan found loaded already} */
    public long memoryHits() {
        return total(Total.MEMORY_HITS);
    }

    /** {@return the kernels that a new plan found in the disk cache} */
    public long diskHits() {
        return total(Total.DISK_HITS);
    }

    /** {@return the kernel launches and library calls; on the CPU, the operators run} */
    public long launches() {
        return total(Total.LAUNCHES);
    }

    /** {@return the transfers into matrices} */
    public long uploads() {
        return total(Total.UPLOADS);
    }

    /** {@return the size of the uploads, as stored} */
    public long uploadBytes() {
        return total(Total.UPLOAD_BYTES);
    }

    /** {@return the transfers out of matrices} */
    public long downloads() {
        return total(Total.DOWNLOADS);
    }

    /** {@return the size of the downloads, as stored} */
    public long downloadBytes() {
        return total(Total.DOWNLOAD_BYTES);
    }

    /** {@return the memory that is in use now, in whole blocks of the pool} */
    public long liveBytes() {
        return total(Total.LIVE_BYTES);
    }

    /** {@return the most memory that one call has needed besides its inputs and outputs} */
    public long peakScratchBytes() {
        return total(Total.PEAK_SCRATCH_BYTES);
    }

    /** {@return the steps of the work that is done once for a sparse matrix, such as checking or transposing it} */
    public long analyses() {
        return total(Total.ANALYSES);
    }

    /** {@return the time that the analyses took} */
    public long analysisNanoseconds() {
        return total(Total.ANALYSIS_NANOSECONDS);
    }

    /** {@return the memory on the device that the analyses filled, beyond the matrices' own compressed rows} */
    public long analysisBytes() {
        return total(Total.ANALYSIS_BYTES);
    }

    /** {@return the number of the engine's objects that are not closed yet} */
    public long openHandles() {
        return total(Total.OPEN_HANDLES);
    }

    @Override
    public String toString() {
        return Arrays.stream(Total.values())
                .map(total -> total.name().toLowerCase(Locale.ROOT).replace('_', ' ') + ": " + total(total))
                .collect(Collectors.joining(", "));
    }

    private long total(Total total) {
        return totals[total.ordinal()];
    }
}
