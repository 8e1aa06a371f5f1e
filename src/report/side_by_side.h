/* Finished reports of one model from any number of hosts, as one table with a column for each. */
#pragma once

#include "report/write.h"

/* `reports` are chained as series. Each has a "host" among its details. */
typedef lamina_status lm_side_by_side_writer(const lm_report *reports, lm_style style, FILE *out);

/* NULL for a format that is not a plain table. */
lm_side_by_side_writer *lm_side_by_side_for(const lm_writer *writer);
