/* What a host is sent in order to profile a model: the files, and the script that runs on them. */
#pragma once

#include "task/profile.h"
#include "task/remote/ssh.h"

typedef struct lm_remote_job {
    lm_ssh_file *files;
    int file_count;
} lm_remote_job;

/* The part that is the same for every host. It lives in the model's arena. */
lamina_status lm_remote_job_create(lm_model_inputs *model, const lm_profile_options *options, lm_remote_job *job);

/* Makes `job` a copy that also holds the command built for a host's machine. */
lamina_status lm_remote_job_add_command(lm_remote_job *job, const lm_ssh *host);
