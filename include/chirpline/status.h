/* How every call reports failure. The library never prints, exits or aborts. */
#ifndef CHIRPLINE_STATUS_H
#define CHIRPLINE_STATUS_H

#ifdef __cplusplus
#define CHL_API extern "C" __attribute__((visibility("default")))
#else
#define CHL_API __attribute__((visibility("default")))
#endif

/* The values are also the command's exit codes. */
typedef enum chl_status {
    CHL_OK = 0,
    CHL_FAILED = 1,  /* failed while running: disk full, device lost, out of memory */
    CHL_INVALID = 2, /* bad usage or input */
    CHL_UNMET = 3,   /* the work was done and the answer is no: a tolerance is exceeded */
} chl_status;

/* Filled by a call that does not return CHL_OK. Pass NULL to go without the message. */
typedef struct chl_error {
    char message[1024];
} chl_error;

/* The library's version, such as "0.1.0". */
CHL_API const char *chl_version(void);

#endif
