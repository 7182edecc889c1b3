/* Hyperscan as a word counter: caseless literals, with word boundaries checked at each match.
 * Usage: hyperscan POSITIVE NEGATIVE FILE. Prints the counts, and the best seconds of the scan alone.
 * It knows only ASCII letters. */
#include <ctype.h>
#include <hs/hs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_WORDS = 20000 };
static const char *words[MOST_WORDS];
static size_t lengths[MOST_WORDS], size;
static unsigned ids[MOST_WORDS], flags[MOST_WORDS], lists[MOST_WORDS], total;
static unsigned char *text;
static long counts[2];

static void read_list(const char *path, unsigned list) {
    char line[256];
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file)) {
        size_t length = strspn(line, "abcdefghijklmnopqrstuvwxyz");
        if (length == 0 || !strchr("\r\n", line[length])) continue;
        words[total] = strndup(line, length);
        lengths[total] = length, lists[total] = list, flags[total] = HS_FLAG_CASELESS, ids[total] = total;
        total++;
    }
}

static int is_letter(unsigned char byte) { return (unsigned)((byte | 32) - 'a') < 26; }

static int on_match(unsigned id, unsigned long long from, unsigned long long to, unsigned flag, void *context) {
    from = to - lengths[id];
    counts[lists[id]] += (from == 0 || !is_letter(text[from - 1])) && !is_letter(text[to]);
    return 0;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    read_list(argv[1], 0);
    read_list(argv[2], 1);
    FILE *file = fopen(argv[3], "r");
    fseek(file, 0, SEEK_END);
    size = ftell(file);
    rewind(file);
    text = calloc(size + 1, 1);
    if (fread(text, 1, size, file) != size) return 1;

    hs_database_t *database;
    hs_compile_error_t *error;
    hs_scratch_t *scratch = NULL;
    if (hs_compile_lit_multi(words, flags, ids, lengths, total, HS_MODE_BLOCK, NULL, &database, &error)) return 1;
    if (hs_alloc_scratch(database, &scratch)) return 1;
    double best = 1e9;
    for (int run = 0; run < 7; run++) {
        counts[0] = counts[1] = 0;
        double began = now();
        hs_scan(database, (const char *)text, size, 0, scratch, on_match, NULL);
        double seconds = now() - began;
        if (seconds < best) best = seconds;
    }
    printf("%ld %ld %f\n", counts[0], counts[1], best);
}
