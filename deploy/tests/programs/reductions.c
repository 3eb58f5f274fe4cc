/* Asks for what test_reductions.py describes. */
#undef NDEBUG
#include <assert.h>
#include <slabwire.h>
#include <stdio.h>
#include <string.h>

#define OK(call) assert((call) == SLABWIRE_OK || !fputs(slabwire_message(), stderr))

static void print(slabwire_reader *reader, slabwire_reducer reduction) {
    slabwire_array array;
    OK(slabwire_get_reduced(reader, "result", "u", NULL, &reduction, 60));
    OK(slabwire_read(reader, "result", &array));
    for (size_t i = 0; i < array.elements; i++) {
        if (array.type == SLABWIRE_DOUBLE) printf("%g ", ((const double *)array.data)[i]);
        else printf("%ld ", (long)((const int64_t *)array.data)[i]);
    }
    puts("");
    slabwire_array_free(&array);
}

int main(void) {
    slabwire_reader *reader;
    slabwire_stats stats;
    const slabwire_found *found;
    size_t count;
    OK(slabwire_reader_open(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, NULL, NULL));
    OK(slabwire_subscribe_reduced(reader, "stats", "u", NULL, &(slabwire_reducer){.name = "stats"}));
    OK(slabwire_subscribe_reduced(reader, "found", "u", NULL, &(slabwire_reducer){.name = "where", .range = (double[]){20, 21}}));
    assert(slabwire_subscribe_reduced(reader, "x", "u", NULL, &(slabwire_reducer){.name = "median"}) == SLABWIRE_INVALID);
    assert(strstr(slabwire_message(), "median"));
    OK(slabwire_next(reader, 60, NULL));
    OK(slabwire_read_stats(reader, "stats", &stats));
    assert(stats.mean == 11.5 && stats.variance == 101.25);
    printf("%d %g %g %d %d\n", (int)stats.count, stats.min, stats.max, (int)stats.argmin, (int)stats.argmax);
    print(reader, (slabwire_reducer){.name = "histogram", .bins = 3});
    print(reader, (slabwire_reducer){.name = "mean", .axes = (int[]){1}, .axis_count = 1, .weights = "w"});
    print(reader, (slabwire_reducer){.name = "max", .factors = (size_t[]){1, 2}, .factor_count = 2});
    assert(slabwire_read_stats(reader, "found", &stats) == SLABWIRE_INVALID);
    OK(slabwire_read_found(reader, "found", &found, &count));
    for (size_t i = 0; i < count; i++) printf("%d %g ", (int)found[i].index, found[i].value);
    OK(slabwire_reader_close(&reader));
    return 0;
}
