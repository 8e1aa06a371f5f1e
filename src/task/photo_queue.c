#include "task/photo_queue.h"

#include <stdatomic.h>

#include "base/machine.h"

/* No further photo is begun once those that are ready hold this many pixels. */
enum { ENOUGH_PIXELS = 16 << 20 };

typedef struct refill {
    lm_photo_queue *queue;
    int most;
    atomic_int next;
    atomic_llong pixels;
} refill;

lamina_status lm_photo_queue_open(lm_photo_queue *self, lm_strings files, int threads) {
    *self = (lm_photo_queue){.files = files};
    const int64_t readers = lm_min(threads ? threads : lm_cpu_count(), files.count);
    return lm_team_create((int)lm_clamp(readers, 1, LM_MOST_READERS), &self->team);
}

void lm_photo_queue_close(lm_photo_queue *self) {
    lm_team_free(self->team);
    for (int i = 0; i < LM_MOST_READERS; i++)
        lm_arena_free(&self->arenas[i]);
    *self = (lm_photo_queue){0};
}

static void read_some(void *argument, int member) {
    refill *work = argument;
    lm_photo_queue *self = work->queue;
    lm_arena *arena = &self->arenas[member];
    lm_arena_trim(arena);
    lm_arena_reset(arena);
    for (int index; work->pixels < ENOUGH_PIXELS && (index = work->next++) < work->most;) {
        const char *path = self->files.items[self->first + index];
        struct lm_queued_photo *photo = &self->ready[index];
        if (!lm_is_photo(path))
            continue;
        photo->status = lm_image_read(arena, path, self->least_side, &photo->image);
        if (photo->status == LAMINA_OK)
            work->pixels += (long long)photo->image.width * photo->image.height;
        else
            photo->failure = lm_arena_string(arena, lamina_last_error());
    }
}

/* A lone reader takes one photo at a time, which is then still in cache when it is used. So does a jump in the list. */
static lamina_status read_from(lm_photo_queue *self, int first, int least_side) {
    const int readers = lm_team_size(self->team);
    const int room = readers > 1 && first == self->first + self->count ? readers * LM_PHOTOS_PER_READER : 1;
    refill work = {.queue = self, .most = (int)lm_min(room, self->files.count - first)};
    self->first = first;
    self->count = 0;
    self->least_side = least_side;
    LM_TRY(lm_team_run(self->team, read_some, &work));
    self->count = (int)lm_min(work.next, work.most);
    return LAMINA_OK;
}

/* -1 if it is not in the list. */
static int place_of(const lm_photo_queue *self, const char *path) {
    for (int i = 0; i < self->files.count; i++) {
        const int index = (self->first + i) % self->files.count;
        if (self->files.items[index] == path)
            return index;
    }
    return -1;
}

lamina_status lm_photo_queue_read(lm_photo_queue *self, lm_arena *arena, const char *path, int least_side,
                                  lm_image *image) {
    const int index = self ? place_of(self, path) : -1;
    if (index >= 0 && (index < self->first || index >= self->first + self->count))
        LM_TRY(read_from(self, index, least_side));
    if (index < 0 || least_side != self->least_side)
        return lm_image_read(arena, path, least_side, image);
    const struct lm_queued_photo *photo = &self->ready[index - self->first];
    *image = photo->image;
    if (photo->status == LAMINA_OK)
        return LAMINA_OK;
    return photo->failure ? lm_fail(photo->status, "%s", photo->failure) : lm_out_of_memory();
}
