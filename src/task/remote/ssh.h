/* One job on another machine, through one connection of the user's own `ssh`. The other side needs only what BusyBox
 * has. Its files live in a temporary folder, which it removes itself however the job or the connection ends. */
#pragma once

#include <sys/types.h>

#include "base/file.h"

typedef struct lm_ssh_file {
    const char *name; /* short, and of our own choosing */
    lm_bytes content;
} lm_ssh_file;

typedef struct lm_ssh {
    lm_arena *arena;
    pid_t process;
    FILE *channel, *errors;
    const char *system, *machine; /* as uname names them */
    const char *messages;         /* once it has ended: what ssh and the job wrote to standard error */
} lm_ssh;

/* Refuses what ssh would take for an option, or could pass to a shell through a ProxyCommand. */
lamina_status lm_ssh_check_host(const char *host);

/* Connects, and learns the system and the machine. Close it whether or not this succeeds. */
lamina_status lm_ssh_open(lm_ssh *ssh, lm_arena *arena, const char *host);
/* Sends the files, and runs the one named "job" with sh, in their folder. `output` is all that it printed, whether or
 * not it succeeded. Ends the connection. */
lamina_status lm_ssh_run(lm_ssh *ssh, const lm_ssh_file *files, int count, const char **output);
void lm_ssh_close(lm_ssh *ssh);

/* Writes a space, then `word` as one word of sh. */
void lm_shell_word(FILE *script, const char *word);
