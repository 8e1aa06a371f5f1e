#include "task/remote/ssh.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/size.h"
#include "report/read.h"
#include "report/text.h"

enum { SSH_FAILED = 255, TAR_BLOCK = 512 };

#define READY "lamina-ready "

/* The whole remote command, the same for every job. It is one line with no inner apostrophe or backslash, so that any
 * login shell passes it on. The blank line every two seconds fails once nobody listens, which stops the job. */
static const char remote_command[] =
    "exec sh -c '"
    "folder=; tidy() { cd /; test -z \"$folder\" || rm -rf \"$folder\"; }; "
    "trap tidy EXIT; trap \"exit 1\" HUP INT PIPE TERM; "
    "for base in \"${TMPDIR:-/tmp}\" /var/tmp \"$HOME\"; do "
    "  folder=$(mktemp -d \"$base/lamina.XXXXXX\" 2>/dev/null) || continue; "
    "  touch \"$folder/job\" && chmod +x \"$folder/job\" && test -x \"$folder/job\" && break; "
    "  rm -rf \"$folder\"; folder=; "
    "done; "
    "test -n \"$folder\" || { echo found no folder in which programs can be written and run >&2; exit 1; }; "
    "cd \"$folder\" && rm job && echo && echo " READY "$(uname -s) $(uname -m) && tar -xf - || exit; "
    "sh job >output & job=$! ; "
    "(trap \"\" PIPE; while sleep 2 >/dev/null && echo; do :; done; kill $job) 2>/dev/null & watch=$! ; "
    "wait $job; status=$?; kill -KILL $watch 2>/dev/null; cat output; exit $status'";

lamina_status lm_ssh_check_host(const char *host) {
    bool is_plain = *host && *host != '-' && !strstr(host, "@-");
    for (const unsigned char *at = (const unsigned char *)host; *at; at++)
        is_plain &= isalnum(*at) || *at > 127 || strchr("._-+@:%/[]", *at);
    return is_plain ? LAMINA_OK : lm_fail(LAMINA_ERROR_ARGUMENT, "--host takes [USER@]HOST, not '%s'", host);
}

void lm_shell_word(FILE *script, const char *word) {
    fputs(" '", script);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", script);
        else
            fputc(*word, script);
    fputc('\'', script);
}

static int spawn(lm_ssh *ssh, const char *const *arguments, int socket) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(ssh->errors), STDERR_FILENO);
    const int error = posix_spawnp(&ssh->process, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    ssh->process = error ? 0 : ssh->process;
    return error;
}

/* A socket, since writing to a closed one need raise no signal. Errors go to a file, which a master connection that
 * stays in the background cannot keep us waiting on. */
static lamina_status start(lm_ssh *ssh, const char *const *arguments) {
    int ends[2];
    ssh->errors = fdopen(memfd_create("ssh", MFD_CLOEXEC), "r");
    if (!ssh->errors || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return lm_fail(LAMINA_ERROR_IO, "cannot start ssh: %m");
    errno = (ssh->channel = fdopen(ends[0], "r")) ? spawn(ssh, arguments, ends[1]) : ENOMEM;
    const lamina_status status = errno ? lm_fail(LAMINA_ERROR_IO, "cannot start ssh: %m") : LAMINA_OK;
    close(ends[1]);
    if (!ssh->channel)
        close(ends[0]);
    return status;
}

/* What is left of `stream`, without blank space at either end. */
static lamina_status read_rest(FILE *stream, lm_arena *arena, const char **text) {
    char *all = NULL;
    size_t length = 0;
    for (int byte; (byte = getc(stream)) != EOF;) {
        LM_REQUIRE(length < LM_MAX_REPORT_BYTES, "it printed more than %zu MiB", LM_MAX_REPORT_BYTES >> 20);
        if (byte && byte != '\r' && (length || !isspace(byte)))
            LM_PUSH(arena, all, length, (char)byte);
    }
    while (length && isspace((unsigned char)all[length - 1]))
        length--;
    LM_ALLOCATED(*text = lm_arena_substring(arena, all ? all : "", length));
    return LAMINA_OK;
}

static int await_exit(lm_ssh *ssh) {
    int status = -1;
    while (waitpid(ssh->process, &status, 0) < 0 && errno == EINTR)
        continue;
    ssh->process = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : SSH_FAILED;
}

static lamina_status finish(lm_ssh *ssh, const char **output) {
    LM_TRY(read_rest(ssh->channel, ssh->arena, output));
    const int status = await_exit(ssh);
    rewind(ssh->errors);
    LM_TRY(read_rest(ssh->errors, ssh->arena, &ssh->messages));
    if (status == SSH_FAILED)
        return lm_fail(LAMINA_ERROR_IO, "%s", ssh->machine ? "the connection was lost" : "cannot connect");
    if (status > 128)
        return lm_fail(LAMINA_ERROR_IO, "the run was ended by a signal (%s)", strsignal(status - 128));
    return status ? lm_fail(LAMINA_ERROR_IO, "the run failed") : LAMINA_OK;
}

/* What the user's configuration comes to for this host, a setting on each line. */
static lamina_status read_settings(lm_arena *arena, const char *host, const char **settings) {
    lm_ssh query = {.arena = arena};
    lamina_status status = start(&query, (const char *[]){"ssh", "-G", "-T", "--", host, NULL});
    if (status == LAMINA_OK)
        status = read_rest(query.channel, arena, settings);
    lm_ssh_close(&query);
    return status;
}

static lamina_status await_ready(lm_ssh *ssh) {
    char line[256], system[64], machine[64];
    while (fgets(line, sizeof line, ssh->channel)) /* a login script may print first */
        if (lm_starts_with(line, READY) && sscanf(line, READY "%63s %63s", system, machine) == 2) {
            LM_ALLOCATED(ssh->system = lm_arena_string(ssh->arena, system));
            LM_ALLOCATED(ssh->machine = lm_arena_string(ssh->arena, machine));
            return LAMINA_OK;
        }
    const char *output;
    LM_TRY(finish(ssh, &output));
    return lm_fail(LAMINA_ERROR_IO, "the account does not run commands");
}

lamina_status lm_ssh_open(lm_ssh *ssh, lm_arena *arena, const char *host) {
    *ssh = (lm_ssh){.arena = arena};
    const char *settings, *arguments[12] = {"ssh", "-T", "-oClearAllForwardings=yes", "-oRemoteCommand=none"};
    int count = 4;
    LM_TRY(lm_ssh_check_host(host));
    LM_TRY(read_settings(arena, host, &settings));
    /* Left alone, ssh waits for minutes on a board that is off, and for hours on one that loses power. */
    if (strstr(settings, "\nconnecttimeout none"))
        arguments[count++] = "-oConnectTimeout=20";
    if (strstr(settings, "\nserveraliveinterval 0"))
        arguments[count++] = "-oServerAliveInterval=10";
    arguments[count++] = "--";
    arguments[count++] = host;
    arguments[count] = remote_command;
    LM_TRY(start(ssh, arguments));
    return await_ready(ssh);
}

/* A failure shows later, in how ssh ends. */
static void send_bytes(const lm_ssh *ssh, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t sent = send(fileno(ssh->channel), (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return;
        done += (size_t)lm_max(sent, 0);
    }
}

static const char zeros[2 * TAR_BLOCK];

/* As a member of a POSIX tar archive. */
static void send_file(const lm_ssh *ssh, const lm_ssh_file *file) {
    struct {
        char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8], type, link[100], magic[6];
        char version[2], unused[247];
    } header = {.mode = "0000700",
                .user = "0000000",
                .group = "0000000",
                .time = "00000000001",
                .type = '0',
                .magic = "ustar",
                .version = {'0', '0'}};
    _Static_assert(sizeof header == TAR_BLOCK, "a header fills a block");
    snprintf(header.name, sizeof header.name, "%s", file->name);
    snprintf(header.size, sizeof header.size, "%011o", (unsigned)file->content.size);
    unsigned short sum = ' ' * sizeof header.checksum;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    send_bytes(ssh, &header, sizeof header);
    send_bytes(ssh, file->content.data, file->content.size);
    send_bytes(ssh, zeros, -file->content.size % TAR_BLOCK);
}

lamina_status lm_ssh_run(lm_ssh *ssh, const lm_ssh_file *files, int count, const char **output) {
    for (int i = 0; i < count; i++)
        send_file(ssh, &files[i]);
    send_bytes(ssh, zeros, sizeof zeros);
    shutdown(fileno(ssh->channel), SHUT_WR);
    return finish(ssh, output);
}

void lm_ssh_close(lm_ssh *ssh) {
    if (ssh->process) {
        kill(ssh->process, SIGTERM);
        await_exit(ssh);
    }
    if (ssh->channel)
        fclose(ssh->channel);
    if (ssh->errors)
        fclose(ssh->errors);
    ssh->channel = ssh->errors = NULL;
}
