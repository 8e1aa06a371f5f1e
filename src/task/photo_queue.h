/* Decodes the photos of a list ahead of their use, several at once: a JPEG often takes longer than the model. */
#pragma once

#include "base/team.h"
#include "task/task.h"
#include "vision/image.h"

/* Each reader holds a whole photo, and more than these would outrun any model. */
enum { LM_MOST_READERS = 8, LM_PHOTOS_PER_READER = 8 };

/* All zero holds nothing. */
typedef struct lm_photo_queue {
    lm_strings files;
    lm_team *team;
    lm_arena arenas[LM_MOST_READERS];
    int first, count, least_side; /* the files that `ready` holds, and how they were read */
    struct lm_queued_photo {
        lamina_status status;
        const char *failure;
        lm_image image;
    } ready[LM_MOST_READERS * LM_PHOTOS_PER_READER];
} lm_photo_queue;

/* Photos will mostly be asked for in the order of `files`. `threads` is as in lamina_options; the readers take turns
 * with the model, so that together they use no more. */
lamina_status lm_photo_queue_open(lm_photo_queue *self, lm_strings files, int threads);
void lm_photo_queue_close(lm_photo_queue *self);

/* As lm_image_read. If `path` is one of the list's own pointers, the pixels are the queue's until another file is asked
 * for. `self` may be NULL. */
lamina_status lm_photo_queue_read(lm_photo_queue *self, lm_arena *arena, const char *path, int least_side,
                                  lm_image *image);
