/* AMX as Intel's manual defines it. Where the processor would fault, this aborts. */
#include <immintrin.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { TILES = 8, MAX_ROWS = 16, MAX_BYTES = 64, WORDS = MAX_BYTES / 4 };

typedef struct tile {
    int rows, bytes;
    union {
        uint8_t unsigned_byte[MAX_BYTES];
        int8_t signed_byte[MAX_BYTES];
        uint16_t bfloat[2 * WORDS];
        uint32_t integer[WORDS];
        float real[WORDS];
    } row[MAX_ROWS];
} tile;

static _Thread_local tile tiles[TILES];

static void fault_unless(bool condition, const char *cause) {
    if (condition)
        return;
    fprintf(stderr, "AMX fault: %s\n", cause);
    abort();
}

void _tile_release(void) {
    memset(tiles, 0, sizeof tiles);
}

void _tile_loadconfig(const void *config) {
    const uint8_t *byte = config;
    fault_unless(byte[0] == 1 && byte[1] == 0, "the palette is not 1, or the start row is not 0");
    for (int i = 2; i < 64; i++)
        fault_unless(!byte[i] || (i >= 16 && i < 32) || (i >= 48 && i < 56), "a reserved byte is set");
    _tile_release();
    for (int i = 0; i < TILES; i++) {
        tile *t = &tiles[i];
        t->bytes = byte[16 + 2 * i] | byte[17 + 2 * i] << 8;
        t->rows = byte[48 + i];
        fault_unless(t->bytes <= MAX_BYTES && t->rows <= MAX_ROWS && !t->bytes == !t->rows, "a shape is invalid");
    }
}

static tile *configured(int index) {
    fault_unless(index >= 0 && index < TILES && tiles[index].rows, "a tile is not configured on this thread");
    fault_unless(tiles[index].bytes % 4 == 0, "a tile's rows are not whole words");
    return &tiles[index];
}

void _tile_loadd(int index, const void *from, int64_t stride) {
    tile *t = configured(index);
    for (int r = 0; r < t->rows; r++)
        memcpy(&t->row[r], (const char *)from + r * stride, (size_t)t->bytes);
}

void _tile_stored(int index, void *to, int64_t stride) {
    const tile *t = configured(index);
    for (int r = 0; r < t->rows; r++)
        memcpy((char *)to + r * stride, &t->row[r], (size_t)t->bytes);
}

static void check_product(int sums, int a, int b) {
    fault_unless(sums != a && sums != b && a != b, "a product names a tile twice");
    fault_unless(configured(sums)->rows == configured(a)->rows && tiles[a].bytes / 4 == configured(b)->rows &&
                     tiles[sums].bytes == tiles[b].bytes,
                 "a product's shapes do not match");
}

void _tile_dpbusd(int sums, int a, int b) {
    check_product(sums, a, b);
    for (int k = 0; k < tiles[b].rows; k++)
        for (int i = 0; i < 4; i++) {
            int16_t weight[WORDS];
            for (int n = 0; n < WORDS; n++)
                weight[n] = tiles[b].row[k].signed_byte[4 * n + i];
            for (int m = 0; m < tiles[sums].rows; m++) {
                const int16_t value = tiles[a].row[m].unsigned_byte[4 * k + i];
                for (int n = 0; n < WORDS; n++)
                    tiles[sums].row[m].integer[n] += (uint32_t)(int16_t)(value * weight[n]);
            }
        }
}

static float real_of(uint16_t bfloat) {
    const uint32_t bits = (uint32_t)bfloat << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return emulated_flush(value);
}

/* Even and odd products are summed apart, and then added to the tile. A product of two bfloats is exact. */
void _tile_dpbf16ps(int sums, int a, int b) {
    check_product(sums, a, b);
    float partial[MAX_ROWS][2][WORDS] = {0};
    for (int k = 0; k < tiles[b].rows; k++)
        for (int i = 0; i < 2; i++) {
            float weight[WORDS];
            for (int n = 0; n < WORDS; n++)
                weight[n] = real_of(tiles[b].row[k].bfloat[2 * n + i]);
            for (int m = 0; m < tiles[sums].rows; m++) {
                const float value = real_of(tiles[a].row[m].bfloat[2 * k + i]);
                for (int n = 0; n < WORDS; n++)
                    partial[m][i][n] += value * weight[n];
            }
        }
    for (int m = 0; m < tiles[sums].rows; m++)
        for (int n = 0; n < WORDS; n++)
            tiles[sums].row[m].real[n] =
                emulated_flush(tiles[sums].row[m].real[n] + (partial[m][0][n] + partial[m][1][n]));
}
