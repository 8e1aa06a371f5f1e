#pragma once

#include "task/profile.h"

/* Profiles on all of the options' hosts at once. If some fail, it writes the others' results and then fails too. */
lamina_status lm_profile_on_hosts(lm_model_inputs *model, const lm_profile_options *options, const lm_task_io *io);
