/* Runs a format's module in a child process, which hands back the layout and the open file.
 * HDF5 crashes on about one damaged file in 400, which must be a refusal and not the end of the
 * caller. It also takes 14 MB once loaded, which would count against the memory limit for good. */
#include "core/module.h"
#include "io/file.h"
#include "io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct request {
    const char *module, *package, *symbol;
} request;

typedef struct reply {
    chl_status status;
    chl_error error;
    chl_input input;
    chl_scalar scalar; /* by value: the module's own table is not in the parent */
} reply;

/* A message of one reply and one descriptor. */
typedef struct envelope {
    struct msghdr message;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} envelope;

static void address(envelope *self, reply *content) {
    *self = (envelope){.part = {content, sizeof *content}};
    self->message = (struct msghdr){.msg_iov = &self->part,
                                    .msg_iovlen = 1,
                                    .msg_control = self->control,
                                    .msg_controllen = sizeof self->control};
}

/* The child must not outlive the caller, run its signal handlers, dump core or print. */
static void detach_from_caller(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int number = 1; number < NSIG; number++)
        if (signal(number, SIG_DFL) == SIG_IGN)
            signal(number, SIG_IGN);
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0)
        dup2(nowhere, STDERR_FILENO);
}

static void serve(const request *job, const chl_input *input, int channel) {
    reply result = {.input = *input};
    const void *module;
    result.status =
        chl_module_symbol(job->module, job->package, job->symbol, &module, &result.error);
    if (result.status == CHL_OK)
        result.status = ((const chl_input_module *)module)->open(&result.input, &result.error);
    if (result.status == CHL_OK)
        result.scalar = *result.input.layout.scalar;
    envelope letter;
    address(&letter, &result);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&letter.message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &result.input.file, sizeof(int));
    sendmsg(channel, &letter.message, MSG_NOSIGNAL);
}

/* Returns the descriptor that came with the reply, or -1 if the child ended without one. */
static int receive(int channel, reply *result) {
    envelope letter;
    address(&letter, result);
    int file = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(channel, &letter.message, MSG_CMSG_CLOEXEC)) == sizeof *result &&
        CMSG_FIRSTHDR(&letter.message))
        memcpy(&file, CMSG_DATA(CMSG_FIRSTHDR(&letter.message)), sizeof file);
    return file;
}

/* A sanitizer turns a crash into an exit code. Other signals come from outside. */
static chl_status explain_death(const request *job, int how, chl_error *error) {
    const int cause = WIFSIGNALED(how) ? WTERMSIG(how) : 0;
    if (cause == SIGSEGV || cause == SIGBUS || cause == SIGABRT || cause == SIGFPE ||
        (WIFEXITED(how) && WEXITSTATUS(how) != 0))
        return chl_fail(error, CHL_INVALID, "corrupt: it crashes the library of the %s module",
                        job->module);
    return chl_fail(error, CHL_FAILED, "the %s module stopped: %s", job->module,
                    cause ? strsignal(cause) : "no reply");
}

chl_status chl_input_open_by_module(chl_input *input, const char *module, const char *package,
                                    const char *symbol, chl_error *error) {
    const request job = {module, package, symbol};
    int ends[2] = {-1, -1};
    const bool paired = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    const pid_t child = paired ? fork() : -1;
    if (child == 0) {
        detach_from_caller();
        serve(&job, input, ends[1]);
        _exit(0);
    }
    const int cause = errno;
    chl_file_close(&ends[1]);
    reply result = {0};
    const int file = child > 0 ? receive(ends[0], &result) : -1;
    chl_file_close(&ends[0]);
    if (child < 0)
        return chl_fail(error, CHL_FAILED, "cannot start the %s module: %s", module,
                        strerror(cause));
    int how = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &how, 0));
    if (file < 0)
        return explain_death(&job, how, error);

    chl_file_close(&input->file);
    *input = result.input;
    input->file = file;
    chl_file_layout *layout = &input->layout;
    layout->scalar = chl_scalar_find(result.scalar.kind, result.scalar.bytes);
    layout->planes[0].scalar = layout->planes[1].scalar = layout->scalar;
    if (result.status != CHL_OK)
        chl_error_set(error, "%s", result.error.message);
    return result.status;
}
